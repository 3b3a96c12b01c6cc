"""Bounds must describe the image as it is now. The reference is its mask, sent through the same transforms."""

import nibabel
import numpy as np
import pytest
import torch
from monai import transforms as T
from monai.data import MetaTensor
from PIL import Image

from monai_adaseg.errors import InputError
from monai_adaseg.io import LoadImageCased
from monai_adaseg.priors import SourcePrior, TablePrior, TagsPrior, TrueSizePrior
from monai_adaseg.transforms.bounds import ComputeSizeBounds, SizeBoundsd

EXACT = TrueSizePrior(margin=0)
STOCK = T.LoadImaged("image", ensure_channel_first=True, reader="NibabelReader")
LOADERS = pytest.mark.parametrize("load", [STOCK, LoadImageCased("image")], ids=["stock", "ours"])


def save_case(path, mask, spacing):
    """The image is its own mask, so its sum after any transform is the structure's size then."""
    nibabel.save(nibabel.Nifti1Image(mask.astype(np.float32), np.diag([*spacing, 1.0])), path)
    return {"image": str(path), "label": str(path)}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    x, y, z = np.indices((40, 36, 24))
    egg = np.hypot(np.hypot((x - 19) / 10, (y - 18) / 8), (z - 10) / 6.5) < 1  # off centre, so that a flip shows
    return save_case(tmp_path_factory.mktemp("bounds") / "egg.nii", egg, (1.0, 1.5, 2.0))


def moves(name):
    return {
        "coarser": [T.Spacingd("image", (2.0, 2.0, 3.0))],
        "finer": [T.Spacingd("image", (0.8, 1.0, 1.0))],
        "resize": [T.Resized("image", (30, 40, 16), mode="trilinear")],
        "zoom_out": [T.RandZoomd("image", 1, 0.7, 0.9, mode="trilinear")],
        "zoom_in": [T.RandZoomd("image", 1, 1.1, 1.3, mode="trilinear")],
        "flip": [T.Flipd("image", (0, 2))],
        "pad": [T.DivisiblePadd("image", 16)],
        "reorient": [T.Orientationd("image", "IRP", labels=(("L", "R"), ("P", "A"), ("I", "S")))],
        "affine": [T.RandAffined("image", prob=1, rotate_range=(0, 0, 0.4), scale_range=0.2, translate_range=2)],
        "chain": [T.Spacingd("image", (1.5, 1.5, 1.5)), T.RandFlipd("image", 1, 2), T.RandRotate90d("image", 1)],
    }[name]


@LOADERS
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "name", ["coarser", "finer", "resize", "zoom_out", "zoom_in", "flip", "pad", "reorient", "affine", "chain"]
)
def test_bounds_follow_spatial_transforms(case, load, lazy, name):
    coverage = 0.3 if name in ("zoom_in", "affine") else 1.0
    for seed, axis in enumerate([None, 2, 0] if name != "affine" else [None, 2]):
        pipeline = T.Compose([load, *moves(name), SizeBoundsd("image", EXACT, axis, min_coverage=coverage)], lazy=lazy)
        result = pipeline.set_random_state(seed)(case)
        sizes = result["image"].as_tensor()[0].sum([other for other in range(3) if other != axis])
        background, structure = result["bounds"]
        assert (background == torch.tensor([0, torch.inf])).all()
        assert structure[..., 0].sum().item() == pytest.approx(sizes.sum().item(), rel=0.03)
        # Interpolating between slices and sharing them out differ a little at the structure's two ends.
        assert (structure - sizes[..., None]).abs().sum() / 2 < 0.06 * sizes.sum()


def test_transforms_that_are_still_pending_are_counted(case):
    both = T.LoadImaged(["image", "label"], ensure_channel_first=True, reader="NibabelReader")(case)
    pending = T.Resized(["image", "label"], (20, 18, 12), mode="nearest", lazy=True)(both)
    assert pending["image"].pending_operations
    for label in (case["label"], pending["label"]):
        bounds = ComputeSizeBounds(EXACT)(pending["image"], label=label)
        assert bounds[1, 0].item() == pytest.approx(nibabel.load(case["label"]).get_fdata().sum() / 8)


@LOADERS
@pytest.mark.parametrize("thickness", [1, 5])
def test_a_slab_gets_the_bounds_of_its_own_slices(case, load, thickness):
    slab = [T.RandFlipd("image", 0.5, 2), T.RandSpatialCropd("image", (-1, -1, thickness))]
    pipeline = T.Compose([load, *slab, SizeBoundsd("image", EXACT, slice_axis=-1, include_background=False)])
    for seed in range(8):
        result = pipeline.set_random_state(seed)(case)
        torch.testing.assert_close(result["bounds"][..., 0], result["image"].as_tensor().sum((1, 2)))


def test_millilitres_become_voxels_of_the_resampled_image(case):
    prior = TablePrior({"lower": 4, "upper": None, "unit": "mL"})
    result = T.Compose([STOCK, T.Spacingd("image", (2, 2, 2)), SizeBoundsd("image", prior)])(case)
    assert result["bounds"].tolist() == [[0, torch.inf], [500, torch.inf]]


def test_a_thin_volume_may_be_resampled_finer(tmp_path):
    case = save_case(tmp_path / "thin.nii", np.ones((8, 8, 3)), (1.0, 1.0, 6.0))
    result = T.Compose([STOCK, T.Spacingd("image", (1, 1, 1)), SizeBoundsd("image", EXACT)])(case)
    assert result["bounds"][1, 0] == 8 * 8 * 18


@pytest.mark.parametrize("load", [T.LoadImaged("image", ensure_channel_first=True), LoadImageCased("image")])
@pytest.mark.parametrize("lazy", [False, True])
def test_pictures_have_fractions_but_no_millimetres(tmp_path, load, lazy):
    mask = np.zeros((40, 60), np.uint8)
    mask[10:30, 20:50] = 255
    Image.fromarray(mask).save(path := tmp_path / "film.png")

    def bounds(prior):
        pipeline = T.Compose([load, T.Resized("image", (16, 16)), SizeBoundsd("image", prior)], lazy=lazy)
        return pipeline({"image": path, "label": path})["bounds"][1].tolist()

    for prior in (EXACT, SourcePrior([path], margin=0), TablePrior({"lower": 0.25, "upper": 0.25, "unit": "fraction"})):
        assert bounds(prior) == pytest.approx([64, 64])
    with pytest.raises(RuntimeError) as raised:  # Compose wraps what a transform raises
        bounds(TablePrior({"upper": 5, "unit": "mm2"}))
    assert "no known spacing" in str(raised.value.__cause__)


@pytest.mark.parametrize(
    ("move", "axis", "message"),
    [
        (T.RandSpatialCropd("image", (32, 32, 16)), None, "whole image cannot apply to a patch"),
        (T.RandSpatialCropd("image", (32, 32, 16), lazy=True), None, "whole image cannot apply to a patch"),
        (T.RandSpatialCropd("image", (-1, -1, 8)), None, "whole image cannot apply to a patch"),
        (T.RandSpatialCropd("image", (20, -1, 8)), 2, "whole slice cannot apply to a patch"),
        (T.Zoomd("image", 1.3), None, "lower min_coverage"),
        (T.Rotated("image", (0.2, 0, 0)), 2, "tilted"),
        (T.Compose([T.CenterSpatialCropd("image", (-1, -1, 1)), T.SqueezeDimd("image", -1)]), None, "fewer spatial"),
        (T.ToTensord("image", track_meta=False), None, "pass a MetaTensor"),
        (T.Identityd("image"), 3, "slice_axis=3 does not fit"),
    ],
)
def test_bounds_that_cannot_describe_the_image_are_refused(case, move, axis, message):
    if isinstance(move, T.Randomizable):
        move.set_random_state(0)
    with pytest.raises(InputError, match=message):
        SizeBoundsd("image", SourcePrior([case["label"]]), axis)(move(STOCK(case)))


def test_a_mask_cropped_with_its_image_gives_true_sizes_but_not_tags(case):
    keys = ["image", "label"]
    patch = T.CenterSpatialCropd(keys, (10, 10, 10))(LoadImageCased(keys)(case))
    assert SizeBoundsd("image", EXACT)(patch)["bounds"][1, 0] == patch["label"].sum()
    with pytest.raises(InputError, match="cannot apply to a patch"):
        SizeBoundsd("image", TagsPrior(SourcePrior([case["label"]])))(patch)


def test_an_image_made_in_memory_has_a_grid_until_it_is_cropped():
    image = MetaTensor(torch.zeros(1, 10, 10), affine=torch.diag(torch.tensor([2.0, 2, 1, 1])))
    compute = ComputeSizeBounds(TablePrior({"lower": 40, "upper": 80, "unit": "mm2"}))
    assert compute(image)[1].tolist() == pytest.approx([10, 20])
    with pytest.raises(InputError, match="first grid is unknown"):
        compute(T.CenterSpatialCrop(4)(image))


def test_the_mask_goes_no_further_and_reaches_only_a_prior_that_says_it_opens_masks(case):
    seen = []

    class Watchful(TablePrior):
        def __call__(self, case, axis=None):
            seen.append((case.name, case.label))
            return super().__call__(case, axis)

    loaded = STOCK(case)
    for prior in (EXACT, Watchful({"upper": 9, "unit": "mL"})):
        assert "label" not in SizeBoundsd("image", prior)(loaded)
    assert seen == [("egg.nii", None)]
    assert "label" in loaded


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((["a", "b"], EXACT), "one image"), (("a", "source"), "make_prior"), (("a", EXACT, None, True, 90), "0 to 1")],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        SizeBoundsd(*arguments)
