import struct
import subprocess
import sys
import time
import tracemalloc
import zlib

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from image_files import blob, dicom, film, save_dicom, save_picture, save_volume
from PIL import Image

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_image

FILM = film()
OPAQUE = np.full_like(FILM, 255)


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif", "a.bmp", "a.gif", "Röntgen [1] 胸部.1.2.png"])
def test_a_picture_is_rows_by_columns_with_no_spacing(tmp_path, name):
    image = read_image(save_picture(tmp_path / name, FILM))
    assert np.array_equal(image, FILM[None])
    assert not image.meta["spacing_known"]


@pytest.mark.parametrize("layers", [[FILM, OPAQUE], [FILM] * 3, [FILM] * 3 + [OPAQUE]])
def test_colour_and_alpha_become_one_channel(tmp_path, layers):
    assert np.array_equal(read_image(save_picture(tmp_path / "a.png", np.dstack(layers)))[0], FILM)


def test_the_palette_of_an_image_is_applied(tmp_path):
    greys = np.random.default_rng(0).permutation(256)
    path = save_picture(tmp_path / "a.png", np.argsort(greys).astype(np.uint8)[FILM], palette=greys.repeat(3))
    assert np.array_equal(read_image(path)[0], FILM)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("factor", [16, 257])
def test_sixteen_bits_keep_their_range(tmp_path, name, factor):
    deep = FILM.astype(np.uint16) * factor
    assert np.array_equal(read_image(save_picture(tmp_path / name, deep))[0], deep)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_colour_is_never_flattened_to_a_few_greys(tmp_path, name):
    def saved(factor):
        sitk.WriteImage(sitk.Compose([sitk.GetImageFromArray(FILM.astype(np.uint16) * factor)] * 3), tmp_path / name)
        return tmp_path / name

    assert np.array_equal(read_image(saved(257))[0], FILM)
    with pytest.raises(InputError, match="16-bit plain grey"):
        read_image(saved(16))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_tiff_whose_zero_is_white_is_inverted_once(tmp_path, dtype):
    path = save_picture(tmp_path / "a.tif", (255 - FILM).astype(dtype))
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    path.write_bytes(path.read_bytes().replace(black_is_zero, white_is_zero))
    assert np.array_equal(read_image(path)[0], FILM)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation_is_applied_as_viewers_do(tmp_path, suffix):
    stored = [FILM, FILM[:, ::-1], FILM[::-1, ::-1], FILM[::-1], FILM.T, FILM.T[::-1], FILM.T[::-1, ::-1], FILM[::-1].T]
    for orientation, array in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        image = read_image(save_picture(tmp_path / f"a{suffix}", array, exif=exif))
        assert np.abs(image[0].numpy() - FILM).mean() < 2, orientation


def test_a_picture_under_another_pictures_suffix_is_read(tmp_path):
    assert np.array_equal(read_image(save_picture(tmp_path / "a.jpg", FILM, format="PNG"))[0], FILM)


def test_a_stack_of_pictures_is_refused(tmp_path):
    path = save_picture(tmp_path / "a.tif", FILM, save_all=True, append_images=[Image.fromarray(FILM)])
    with pytest.raises(InputError, match="several frames"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".gif", ".dcm", ".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_missing_empty_cut_or_foreign_file_is_refused_by_name(tmp_path, suffix):
    path = tmp_path / f"broken{suffix}"
    with pytest.raises(InputError, match=r"broken.* cannot be read"):
        read_image(path)
    noise = np.random.default_rng(0).integers(0, 255, (40, 28, 6), np.uint8)
    if suffix == ".dcm":
        save_dicom(path, dicom(noise[..., 0]))
    elif suffix in (".nii", ".nii.gz", ".nrrd", ".mha"):
        save_volume(path, noise, np.eye(4))
    else:
        save_picture(path, noise[..., 0])
    whole = path.read_bytes()
    for content in (b"", whole[:20], whole[: len(whole) * 3 // 4], b"<html>Not found</html>" * 30):
        path.write_bytes(content)
        with pytest.raises(InputError, match="broken"):
            read_image(path)


def huge_png(path, side):
    content = bytearray(save_picture(path, FILM).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def huge_nifti(path):
    header = nib.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    with nib.openers.Opener(path, "wb") as file:
        header.write_to(file)


HUGE = {
    "a.png": lambda path: huge_png(path, 9_000),
    "b.png": lambda path: huge_png(path, 12_000),
    "c.png": lambda path: huge_png(path, 100_000),
    "a.nii.gz": huge_nifti,
    "a.dcm": lambda path: save_dicom(path, dicom(FILM, Rows=60_000, Columns=60_000)),
    "b.dcm": lambda path: save_dicom(path, dicom(FILM, NumberOfFrames=10**7)),
    "a.nrrd": lambda path: path.write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 3000 3000 3000\nendian: little\nencoding: raw\n\n"
    ),
    "a.mha": lambda path: path.write_text(
        "NDims = 3\nDimSize = 3000 3000 3000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    ),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", HUGE)
def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path, name):
    HUGE[name](tmp_path / name)
    start = time.process_time()
    tracemalloc.start()
    try:
        # The pixels are absent, so a decoder that had started would report damage instead.
        with pytest.raises(InputError, match="over the limit"):
            read_image(tmp_path / name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert time.process_time() - start < 3


def test_png_and_nifti_work_does_not_load_itk(tmp_path):
    for folder, array in (("images", FILM), ("labels", blob())):
        save_picture(tmp_path / folder / "a.png", array)
        save_volume(tmp_path / folder / "b.nii.gz", np.dstack([array] * 3), np.eye(4))
    program = """
import sys
from monai_adaseg.data.cases import find_cases
from monai_adaseg.io import LoadImageCased, mask_suffix, write_mask
for case in map(LoadImageCased(["image", "label"]), find_cases(".", "required")):
    write_mask(case["label"][0], case["image"], case["name"] + mask_suffix(case["image"]), 2)
# MONAI itself imports the itk package, which is a stub until its compiled modules are first used.
print([name for name in sys.modules if "SimpleITK" in name or "ITKCommonPython" in name])
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "[]"
    assert (tmp_path / "a.png").exists()
    assert (tmp_path / "b.nii.gz").exists()
