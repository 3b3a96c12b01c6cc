import nibabel as nib
import numpy as np
import pytest
from image_files import AXIS_ORDERS, blob, film, random_affine, save_picture, save_volume
from scipy import ndimage

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_image, read_mask

MASK = blob()
WHITE, BLACK = MASK * 255, MASK * 0
CLASSES = MASK + MASK[::-1]
AFFINE = random_affine(np.random.default_rng(0))
VOLUME = np.random.default_rng(0).integers(0, 3, (7, 6, 5), np.uint8)

BINARY = {
    "ones.png": (MASK, {}),
    "white.png": (WHITE, {}),
    "white.gif": (WHITE, {}),
    "white.bmp": (WHITE, {}),
    "white.jpg": (WHITE, {"quality": 60}),
    "one bit.png": (MASK > 0, {}),
    "sixteen bits.png": (MASK * np.uint16(65535), {}),
    "float.tif": (MASK.astype(np.float32), {}),
    "smoothed.png": (ndimage.gaussian_filter(WHITE, 0.6), {}),
    "rgb.png": (np.dstack([WHITE] * 3), {}),
    "red.png": (np.dstack([WHITE // 2, BLACK, BLACK]), {}),
    "white on transparent.png": (np.dstack([BLACK + 255, WHITE]), {}),
    "black on transparent.png": (np.dstack([BLACK, BLACK, BLACK, WHITE]), {}),
    "palette.png": (MASK, {"palette": [0, 0, 0, 128, 0, 0]}),
    "white first.png": (1 - MASK, {"palette": [255, 255, 255, 0, 0, 0]}),
    "red first.png": (1 - MASK, {"palette": [128, 0, 0, 0, 0, 0]}),
}


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("num_classes", [None, 2])
def test_a_binary_mask_becomes_zero_and_one(tmp_path, name, num_classes):
    array, options = BINARY[name]
    assert np.array_equal(read_mask(save_picture(tmp_path / name, array, **options), None, num_classes), MASK[None])


@pytest.mark.parametrize("palette", [None, [0, 0, 0, 255, 0, 0, 0, 90, 0], [0, 0, 0, 128, 128, 128, 255, 255, 255]])
def test_class_numbers_are_kept(tmp_path, palette):
    assert np.array_equal(read_mask(save_picture(tmp_path / "a.png", CLASSES, palette))[0], CLASSES)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.gif"])
def test_an_empty_mask_stays_empty(tmp_path, name):
    assert not read_mask(save_picture(tmp_path / name, BLACK)).any()


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("bad.png", CLASSES, "0, 1, 2, which"),
        ("bad.png", np.array([0, 128, 255], np.uint8)[CLASSES], "0, 128, 255"),
        ("bad.png", film(), "Check that it is a mask"),
        ("bad.jpg", film(), "Check that it is a mask"),
        ("bad.jpg", MASK, "JPEG cannot keep"),
        ("bad.tif", MASK * np.float32(0.7), "fractions"),
        ("bad.tif", MASK - np.float32(1), "-1, 0"),
        ("bad.png", np.dstack([WHITE, WHITE[::-1], BLACK]), "several colours"),
    ],
)
def test_unknown_values_are_refused_by_file(tmp_path, name, array, cause):
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        read_mask(save_picture(tmp_path / name, array), num_classes=2)


def test_one_smaller_mask_per_lung_is_joined_on_the_images_grid(tmp_path):
    image = read_image(save_picture(tmp_path / "a.png", film((120, 84))))
    lungs = [save_picture(tmp_path / "left.gif", WHITE), save_picture(tmp_path / "right.png", MASK[::-1])]
    assert np.array_equal(read_mask(lungs, image)[0], np.kron(MASK | MASK[::-1], np.ones((3, 3))))


def test_a_larger_mask_is_sampled_at_pixel_centres(tmp_path):
    large = np.random.default_rng(0).integers(0, 2, (120, 84), np.uint8)
    image = read_image(save_picture(tmp_path / "a.png", film()))
    assert np.array_equal(read_mask(save_picture(tmp_path / "b.png", large), image)[0], large[1::3, 1::3])


@pytest.mark.parametrize("shape", [(28, 40), (40, 40), (40, 26)])
def test_another_aspect_ratio_is_refused(tmp_path, shape):
    image = read_image(save_picture(tmp_path / "a.png", film()))
    with pytest.raises(InputError, match=r"b\.png is not on the grid of .*a\.png"):
        read_mask(save_picture(tmp_path / "b.png", blob(shape)), image)


def test_a_label_in_any_axis_order_is_aligned(tmp_path):
    image = read_image(save_volume(tmp_path / "a.nrrd", VOLUME, AFFINE))
    for axes in AXIS_ORDERS:
        order = nib.io_orientation(nib.affines.from_matvec(axes))
        nib.save(nib.Nifti1Image(VOLUME, AFFINE).as_reoriented(order), tmp_path / "b.nii")
        assert np.array_equal(read_mask(tmp_path / "b.nii", image)[0], VOLUME)


@pytest.mark.parametrize(
    ("array", "change"),
    [
        (VOLUME, nib.affines.from_matvec(np.eye(3), [0, 0.5, 0])),
        (VOLUME, np.diag([1, 1.1, 1, 1])),
        (VOLUME, np.diag([-1, 1, 1, 1])),
        (VOLUME[:-1], np.eye(4)),
        (VOLUME[..., :1], np.eye(4)),
    ],
)
def test_a_label_on_another_grid_is_refused(tmp_path, array, change):
    image = read_image(save_volume(tmp_path / "a.nii", VOLUME, AFFINE))
    with pytest.raises(InputError, match=r"b\.nii is not on the grid of .*a\.nii"):
        read_mask(save_volume(tmp_path / "b.nii", array, AFFINE @ change), image)
