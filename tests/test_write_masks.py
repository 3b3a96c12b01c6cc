import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from image_files import (
    AXIS_ORDERS,
    LPS,
    PATIENT_NAME,
    blob,
    dicom,
    film,
    random_affine,
    save_dicom,
    save_enhanced,
    save_picture,
    save_series,
    save_volume,
)
from monai.transforms import Resize
from PIL import Image, ImageOps

from monai_adaseg.errors import InputError
from monai_adaseg.io import atomic_path, mask_suffix, read_image, read_mask, write_mask, write_picture


def segment(source, folder, num_classes=3):
    """Saves a mask that is a function of each voxel's value, so that any misplaced voxel shows."""
    image = read_image(source)
    mask = image[0].numpy().astype(int) % num_classes
    write_mask(mask, image, path := folder / f"mask{mask_suffix(image)}", num_classes)
    assert np.array_equal(read_mask(path, image, num_classes)[0], mask)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".hdr", ".nrrd", ".mha"])
@pytest.mark.parametrize("one_slice", [False, True])
def test_a_mask_lands_on_the_grid_of_any_volume_file(tmp_path, suffix, one_slice):
    rng = np.random.default_rng(0)
    for axes in AXIS_ORDERS:
        shape = rng.integers(2, 9, 3)
        if one_slice:
            shape[rng.integers(3)] = 1
        volume = rng.integers(0, 999, shape, np.int16)
        source = save_volume(tmp_path / f"a{suffix}", volume, random_affine(rng, axes, oblique=rng.random() < 0.5))
        original, mask = sitk.ReadImage(source), sitk.ReadImage(segment(source, tmp_path))
        assert np.array_equal(sitk.GetArrayFromImage(mask), sitk.GetArrayFromImage(original) % 3)
        for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert np.allclose(getattr(mask, getter)(), getattr(original, getter)(), atol=1e-4)


@pytest.mark.parametrize("enhanced", [False, True])
def test_a_mask_of_any_dicom_stack_lands_in_the_same_place_in_the_patient(tmp_path, enhanced):
    rng = np.random.default_rng(1)
    for seed, axes in enumerate(AXIS_ORDERS):
        volume, affine = rng.integers(0, 999, rng.integers(2, 6, 3), np.uint16), random_affine(rng, axes)
        save = save_enhanced if enhanced else save_series
        mask = sitk.ReadImage(segment(save(tmp_path / str(seed), volume, affine, seed=seed), tmp_path))
        assert mask.GetSize() == volume.shape
        for index in np.ndindex(volume.shape):
            point = (LPS @ affine @ [*index, 1])[:3].tolist()
            found = mask.TransformPhysicalPointToContinuousIndex(point)
            assert np.allclose(found, np.rint(found), atol=0.01)
            assert mask[mask.TransformPhysicalPointToIndex(point)] == volume[index] % 3


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".gif", ".dcm"])
def test_a_mask_overlays_any_picture_as_it_is_shown(tmp_path, suffix):
    rng = np.random.default_rng(2)
    for orientation in range(1, 9):
        shown = rng.integers(0, 256, rng.integers(2, 40, 2), np.uint8)
        if suffix == ".dcm":
            source = save_dicom(tmp_path / "a.dcm", dicom(shown, PixelSpacing=[0.1, 0.2]))
        else:
            exif = Image.Exif()
            exif[0x0112] = orientation
            with Image.open(source := save_picture(tmp_path / f"a{suffix}", shown, exif=exif)) as picture:
                picture.load()
                shown = np.asarray(ImageOps.exif_transpose(picture).convert("L"))
        assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(segment(source, tmp_path, 2))), shown % 2 * 255)


def test_several_classes_get_a_palette_of_distinct_colours(tmp_path):
    with Image.open(segment(save_picture(tmp_path / "a.png", film()), tmp_path, 12)) as mask:
        assert np.array_equal(mask, film() % 12)
        assert len(mask.convert("RGB").getcolors()) == 12


@pytest.mark.parametrize("codes", [(1, 1), (0, 1), (2, 0), (0, 0)])
def test_a_nifti_mask_repeats_both_affines_and_no_text(tmp_path, codes):
    rng = np.random.default_rng(3)
    stored = nib.Nifti1Image(rng.integers(0, 99, (4, 5, 6), np.int16), None)
    stored.header.set_sform(random_affine(rng), codes[0])
    stored.header.set_qform(random_affine(rng), codes[1])
    stored.header.set_xyzt_units("micron")
    stored.header["descrip"] = PATIENT_NAME
    nib.save(stored, tmp_path / "a.nii")
    original, mask = nib.load(tmp_path / "a.nii"), nib.load(segment(tmp_path / "a.nii", tmp_path))
    assert np.allclose(mask.affine, original.affine, atol=1e-4)
    assert not codes[1] or np.allclose(mask.get_qform(), original.get_qform(), atol=1e-4)
    assert (mask.header["sform_code"], mask.header["qform_code"], mask.header.get_xyzt_units()[0]) == (*codes, "micron")
    assert PATIENT_NAME.encode() not in mask.header.binaryblock


def test_only_a_mask_of_the_files_own_shape_is_saved(tmp_path):
    resized = Resize((8, 8))(read_image(save_picture(tmp_path / "a.png", film())))
    path = tmp_path / "out/mask.png"
    for mask, cause in ((blob((8, 8)), "shape"), (blob().T, "shape"), (blob() * 2, "whole"), (blob() / 2, "whole")):
        with pytest.raises(ValueError, match=cause):
            write_mask(mask, resized, path, 2)
    with pytest.raises(InputError, match=r"must end in \.png"):
        write_mask(blob(), resized, path.with_suffix(".jpg"), 2)
    assert not path.parent.exists()
    write_mask(blob(), resized, path, 2)
    assert np.array_equal(read_mask(path)[0], blob())


def test_a_synthetic_picture_says_what_it_is(tmp_path):
    write_picture(film() / 255, read_image(save_picture(tmp_path / "a.png", film())), tmp_path / "b.png", "Synthetic")
    with Image.open(tmp_path / "b.png") as picture:
        assert np.array_equal(picture, film())
        assert picture.info["Description"] == "Synthetic"


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / ("x" * 250 + ".png")

    def write(text, interrupted):
        with atomic_path(path) as temporary:
            temporary.write_text(text)
            if interrupted:
                raise KeyboardInterrupt

    write("old", interrupted=False)
    with pytest.raises(KeyboardInterrupt):
        write("half", interrupted=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
