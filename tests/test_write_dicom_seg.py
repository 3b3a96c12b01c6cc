import numpy as np
import pydicom
import pytest
from image_files import (
    AXIS_ORDERS,
    LPS,
    PATIENT_ID,
    PATIENT_NAME,
    blob,
    dicom,
    film,
    random_affine,
    save_dicom,
    save_enhanced,
    save_picture,
    save_series,
)

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_image, write_dicom_seg

highdicom = pytest.importorskip("highdicom")


def frames_of(path):
    """(pixels, class, source reference, frame's tags) by pydicom alone."""
    seg = pydicom.dcmread(path)
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for pixels, tags in zip(frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        segment = tags if "SegmentIdentificationSequence" in tags else seg.SharedFunctionalGroupsSequence[0]
        number = segment.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        yield pixels, number, tags.DerivationImageSequence[0].SourceImageSequence[0], tags


@pytest.mark.parametrize("enhanced", [False, True])
def test_each_frame_lies_on_the_slice_that_it_refers_to(tmp_path, enhanced):
    rng = np.random.default_rng(0)
    for seed, axes in enumerate(AXIS_ORDERS[::7]):
        volume, affine = rng.integers(0, 999, rng.integers(3, 8, 3), np.uint16), random_affine(rng, axes)
        source = (save_enhanced if enhanced else save_series)(tmp_path / str(seed), volume, affine, seed=seed)
        originals = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, [source] if enhanced else source)}
        write_dicom_seg(read_image(source)[0].numpy() % 3, source, tmp_path / "seg.dcm", ["background", "a", "b"])
        frames = list(frames_of(tmp_path / "seg.dcm"))
        assert len(frames) == 2 * volume.shape[2]
        for pixels, number, reference, tags in frames:
            original = originals[reference.ReferencedSOPInstanceUID].pixel_array
            original = original[reference.ReferencedFrameNumber - 1] if enhanced else original
            assert np.array_equal(pixels, original % 3 == number)
            corner = np.linalg.solve(LPS @ affine, [*tags.PlanePositionSequence[0].ImagePositionPatient, 1])
            assert np.array_equal(original, volume[..., round(corner[2])].T)


@pytest.mark.parametrize(("mask", "spacing"), [(blob(), None), (blob(), [0.1, 0.2]), (blob() * 0, None)])
def test_a_radiographs_seg_joins_its_study_and_tells_no_one_else(tmp_path, recwarn, caplog, mask, spacing):
    original = dicom(film(), "MONOCHROME1", PixelSpacing=spacing)
    write_dicom_seg(mask, save_dicom(tmp_path / "a.dcm", original), tmp_path / "seg.dcm", ["background", "lung"])
    ((pixels, _, reference, _),) = frames_of(tmp_path / "seg.dcm")
    assert np.array_equal(pixels, mask)
    assert reference.ReferencedSOPInstanceUID == original.SOPInstanceUID
    assert PATIENT_NAME not in str([caplog.text, [warning.message for warning in recwarn]])
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert (seg.StudyInstanceUID, seg.PatientID, seg.SegmentSequence[0].SegmentLabel) == ("1.2.3", PATIENT_ID, "lung")


@pytest.mark.filterwarnings("ignore:.*exceeds the maximum")
@pytest.mark.parametrize(
    "tags",
    [
        {"PatientName": None, "PatientID": None},
        {"PatientName": "Müller^山田", "SpecificCharacterSet": "ISO_IR 192"},
        {"PatientName": "Müller^Jörg", "SpecificCharacterSet": "ISO_IR 100"},
        {"PatientName": PATIENT_NAME * 9, "PatientID": PATIENT_ID * 9, "PatientSex": "U", "PatientBirthDate": "anon"},
    ],
)
def test_patient_details_are_copied_as_they_are(tmp_path, caplog, tags):
    source = save_dicom(tmp_path / "a.dcm", dicom(film(), **tags))
    write_dicom_seg(blob(), source, tmp_path / "seg.dcm", ["background", "Lungenflügel"])
    assert PATIENT_NAME not in caplog.text
    assert PATIENT_ID not in caplog.text
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert seg.PatientName == (tags["PatientName"] or "")
    assert seg.SegmentSequence[0].SegmentLabel == "Lungenflügel"


def test_a_source_that_cannot_be_referred_to_is_refused(tmp_path):
    for source, cause in (
        (save_picture(tmp_path / "a.png", film()), "is not DICOM"),
        (save_dicom(tmp_path / "a.dcm", dicom(film(), StudyInstanceUID=None)), "StudyInstanceUID"),
    ):
        with pytest.raises(InputError, match=cause):
            write_dicom_seg(blob(), source, tmp_path / "seg.dcm", ["background", "lung"])
    assert not (tmp_path / "seg.dcm").exists()
