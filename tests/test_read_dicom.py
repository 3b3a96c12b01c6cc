import io
import logging

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from image_files import (
    PATIENT_ID,
    PATIENT_NAME,
    dicom,
    film,
    item,
    random_affine,
    save_dicom,
    save_enhanced,
    save_series,
    touch,
    unit_range,
)
from PIL import Image
from pydicom import uid

from monai_adaseg.data.cases import find_images
from monai_adaseg.errors import InputError
from monai_adaseg.io import read_image

FILM = film()
DEEP = FILM.astype(np.uint16) * 16
VOLUME = np.random.default_rng(0).integers(0, 4000, (7, 6, 5), np.uint16)
AFFINE = random_affine(np.random.default_rng(0), np.eye(3))
# The darkest and brightest pixels lie far outside the anatomy, as collimation and lead markers do.
WIDE = np.select([FILM == 0, FILM == 255], [0, 16000], DEEP.astype(int) + 6000).astype(np.uint16)
RAMP = np.arange(4081)


def lookup(values, first, bits):
    table = item()
    table[0].add_new("LUTDescriptor", "US", [len(values), first, bits])
    table[0].add_new("LUTData", "OW", np.asarray(values).astype("<u2").tobytes())
    return table


RADIOGRAPHS = {
    "plain": dicom(DEEP),
    "signed": dicom(DEEP.astype(np.int16) - 2048),
    "negative": dicom(4095 - DEEP, "MONOCHROME1"),
    "negative by both tags": dicom(4095 - DEEP, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "negative by presentation": dicom(4095 - DEEP, PresentationLUTShape="INVERSE"),
    "negative slope": dicom(4095 - DEEP, RescaleSlope=-1, RescaleIntercept=4095),
    "window": dicom(WIDE, WindowCenter=8040, WindowWidth=4080),
    "first of two windows": dicom(WIDE, WindowCenter=[8040, 100], WindowWidth=[4080, 50]),
    "rescale, window, polarity": dicom(
        16080 - WIDE, "MONOCHROME1", RescaleSlope=0.5, RescaleIntercept=-100, WindowCenter=3920, WindowWidth=2040
    ),
    "zero window": dicom(DEEP, WindowCenter=0, WindowWidth=0),
    "empty tags": dicom(DEEP, WindowCenter="", WindowWidth="", RescaleSlope="", RescaleIntercept="", PixelSpacing=""),
    "window and empty rescale": dicom(WIDE, WindowCenter=8040, WindowWidth=4080, RescaleSlope="", RescaleIntercept=""),
    "table before window": dicom(
        4080 - DEEP, VOILUTSequence=lookup(4080 - RAMP, 0, 12), WindowCenter=10, WindowWidth=5
    ),
    "8-bit table": dicom(WIDE, VOILUTSequence=lookup(RAMP // 16, 6000, 8)),
    "modality table": dicom(4080 - DEEP, ModalityLUTSequence=lookup(4080 - RAMP, 0, 16)),
    "colour": dicom(np.dstack([FILM] * 3), "RGB"),
}


@pytest.mark.parametrize("kind", RADIOGRAPHS)
def test_a_radiograph_is_read_as_a_viewer_shows_it(tmp_path, kind):
    image = read_image(save_dicom(tmp_path / "a.dcm", RADIOGRAPHS[kind]))
    assert np.abs(unit_range(image[0]) - unit_range(FILM)).max() < 0.002


def compressed(array, syntax, folder):
    if syntax == uid.RLELossless:
        return pydicom.pixels.compress(dicom(array), syntax, encoding_plugin="pydicom").PixelData
    if syntax in (uid.JPEG2000Lossless, uid.JPEGBaseline8Bit):
        options = {"format": "JPEG2000", "no_jp2": True} if array.itemsize == 2 else {"format": "JPEG", "quality": 100}
        Image.fromarray(array).save(stream := io.BytesIO(), **options)
        return pydicom.encaps.encapsulate([stream.getvalue()])
    sitk.WriteImage(sitk.GetImageFromArray(array), folder / "gdcm.dcm", useCompression=True, compressor="JPEG")
    written = pydicom.dcmread(folder / "gdcm.dcm")
    assert written.file_meta.TransferSyntaxUID == syntax
    return written.PixelData


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1])
def test_a_compressed_negative_is_decoded_and_inverted_once(tmp_path, syntax):
    stored = 255 - FILM if syntax == uid.JPEGBaseline8Bit else 4095 - DEEP
    dataset = dicom(stored, "MONOCHROME1", RescaleSlope=2, RescaleIntercept=0, ImagerPixelSpacing=[0.2, 0.3])
    dataset.PixelData = compressed(stored, syntax, tmp_path)
    dataset.file_meta.TransferSyntaxUID = syntax
    image = read_image(save_dicom(tmp_path / "a.dcm", dataset))
    assert np.abs(unit_range(image[0]) - unit_range(FILM)).max() < 0.01
    assert float(np.ptp(image.numpy())) == pytest.approx(2 * int(np.ptp(stored)), abs=4)
    assert np.allclose(image.affine.diag()[:2], [0.2, 0.3])


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({"PixelSpacing": [0.1, 0.2], "ImagerPixelSpacing": [0.3, 0.4]}, [0.1, 0.2]),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.3, 0.4]}, [0.3, 0.4]),
        ({"PixelSpacing": [1, 1]}, [1, 1]),
        ({}, None),
    ],
)
def test_radiograph_spacing(tmp_path, tags, spacing):
    image = read_image(save_dicom(tmp_path / "a.dcm", dicom(DEEP, **tags)))
    assert image.meta["spacing_known"] == (spacing is not None)
    assert np.allclose(image.affine.diag()[:2], spacing or [1, 1])


@pytest.mark.parametrize("name", ["IM0001", "1.2.826.0.1", "a.IMA", "a.img"])
def test_dicom_is_found_under_any_name(tmp_path, name):
    save_dicom(tmp_path / name, dicom(DEEP))
    (case,) = find_images(tmp_path)
    assert np.array_equal(read_image(case["image"])[0], DEEP)


def test_dicom_with_no_suffix_and_no_file_header_is_found(tmp_path):
    dataset = dicom(DEEP)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM0001", implicit_vr=True)
    (case,) = find_images(tmp_path)
    assert np.array_equal(read_image(case["image"])[0], DEEP)


def test_a_series_is_sorted_along_its_normal_and_not_windowed(tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 40, "WindowWidth": 10}
    paths = save_series(tmp_path / "scan [1]", VOLUME, AFFINE, **tags)
    for source in (tmp_path / "scan [1]", sorted(paths), save_enhanced(tmp_path / "a.dcm", VOLUME, AFFINE)):
        image = read_image(source)
        assert np.array_equal(image[0], VOLUME if source == tmp_path / "a.dcm" else VOLUME * 2.0 - 1000)
        assert np.allclose(image.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize(("slices", "missing"), [(4, 1), (5, 2), (40, 1), (40, 20), (40, 38)])
def test_a_missing_slice_is_refused(tmp_path, slices, missing):
    save_series(tmp_path, np.ones((4, 4, slices), np.uint16), AFFINE)[missing].unlink()
    with pytest.raises(InputError, match="slice is missing"):
        read_image(tmp_path)


def test_a_repeated_or_cut_slice_is_refused(tmp_path):
    paths = save_series(tmp_path, VOLUME, AFFINE)
    (tmp_path / "copy").write_bytes(paths[2].read_bytes())
    with pytest.raises(InputError, match="same position"):
        read_image(tmp_path)
    paths[2].write_bytes(paths[2].read_bytes()[:-20])
    with pytest.raises(InputError, match=paths[2].name):
        read_image(paths)


def test_several_series_in_one_folder_are_several_cases(tmp_path):
    save_series(tmp_path, VOLUME, AFFINE, number=1)
    save_series(tmp_path, VOLUME + 1, AFFINE, number=2, seed=1, ImageType=["DERIVED", "PRIMARY", "WATER"])
    save_series(tmp_path, VOLUME + 2, AFFINE, number=2, seed=2, ImageType=["DERIVED", "PRIMARY", "FAT"])
    save_dicom(tmp_path / "report.dcm", dicom(DEEP, SOPClassUID=uid.BasicTextSRStorage))
    save_dicom(tmp_path / "DICOMDIR", dicom(DEEP, SOPClassUID=uid.MediaStorageDirectoryStorage))
    touch(tmp_path, "README", "._IM1_0_000", "Thumbs.db")
    cases = find_images(tmp_path)
    assert len({case["name"] for case in cases}) == 3
    for offset, case in enumerate(cases):
        assert np.array_equal(read_image(case["image"])[0], VOLUME + offset)
    with pytest.raises(InputError, match="3 DICOM series"):
        read_image(tmp_path)
    with pytest.raises(InputError, match="one stack"):
        read_image([*cases[0]["image"], *cases[1]["image"]])


def test_radiographs_of_one_series_stay_apart(tmp_path):
    for name in "ab":
        save_dicom(tmp_path / name, dicom(DEEP))
    assert [case["name"] for case in find_images(tmp_path)] == ["a", "b"]


def test_frames_with_no_positions_are_refused(tmp_path):
    with pytest.raises(InputError, match="form no volume"):
        read_image(save_dicom(tmp_path / "cine.dcm", dicom(np.stack([DEEP] * 3))))


@pytest.mark.parametrize(
    "tags", [{}, {"SpecificCharacterSet": "ISO_IR 192", "PatientID": PATIENT_ID.encode() * 9 + b"\xff"}]
)
def test_no_patient_detail_reaches_cases_metadata_or_messages(tmp_path, caplog, recwarn, tags):
    caplog.set_level(logging.INFO)
    save_dicom(tmp_path / "film.dcm", dicom(DEEP, **tags))
    save_series(tmp_path / "whole", VOLUME, AFFINE, **tags)
    save_series(tmp_path / "with gap", VOLUME, AFFINE, **tags)[2].unlink()
    *good, bad = cases = find_images(tmp_path)
    with pytest.raises(InputError) as error:
        read_image(bad["image"])
    metadata = [read_image(case["image"]).meta for case in good]
    said = str([cases, metadata, error.value, caplog.text, [warning.message for warning in recwarn]])
    assert PATIENT_ID not in said
    assert PATIENT_NAME not in said
    assert len({case["patient"] for case in cases} - {""}) == 1
