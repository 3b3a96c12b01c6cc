"""Plans, resampling there and back, and windows."""

import nibabel
import numpy as np
import pytest
import torch
from image_files import random_affine, save_volume
from monai.data import MetaTensor
from torch import nn

from monai_adaseg.data import plan_volumes
from monai_adaseg.data.survey import CaseFacts
from monai_adaseg.inference import PlannedWindowInferer
from monai_adaseg.io import read_image, write_mask
from monai_adaseg.priors import VoxelGrid
from monai_adaseg.transforms import ToFileGridd, ToModelGridd


def world_points(shape, affine):
    return nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


@pytest.mark.parametrize("seed", range(12))
def test_a_mask_lands_on_the_inputs_grid_and_in_the_same_place_in_the_patient(seed, tmp_path):
    """The "network" marks one side of a plane in the patient, knowing only the affine of the grid that it is given."""
    random = np.random.default_rng(seed)
    shape, affine = tuple(random.integers(9, 30, 3)), random_affine(random)
    image = read_image(save_volume(tmp_path / "scan.nii.gz", random.random(shape, np.float32), affine))
    case = ToModelGridd("image", spacing=random.uniform(0.7, 1.6, 3).tolist())({"image": image})
    assert nibabel.aff2axcodes(case["image"].affine) == ("R", "A", "S")
    points, normal = world_points(shape, affine), random.normal(size=3)
    centre = points.mean((0, 1, 2))
    side = torch.tensor((world_points(case["image"].shape[1:], case["image"].affine.numpy()) - centre) @ normal)
    mask = ToFileGridd("pred")({**case, "pred": torch.stack([0 * side, side / 50])})["pred"]
    write_mask(mask.numpy()[0], case["image"], tmp_path / "mask.nii.gz", 2)
    saved = nibabel.load(tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(saved.affine, affine, atol=1e-3)
    assert np.mean((saved.get_fdata() > 0) == ((points - centre) @ normal > 0)) > 0.995


def test_a_coarse_mask_keeps_each_classes_volume():
    mask = torch.zeros(1, 30, 30, 30)
    mask[:, 5:12, 7:20, 9:22], mask[:, 15, 4:25, 4:25] = 1, 2
    coarse = ToModelGridd("label", spacing=[3, 2, 2.5], num_classes=3)({"label": MetaTensor(mask)})["label"]
    assert (coarse.sum((1, 2, 3)) * 15).tolist() == pytest.approx([7 * 13 * 13, 21 * 21], rel=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_a_plan_follows_the_data(seed):
    random = np.random.default_rng(seed)
    spacing, shape, thickness = random.uniform(0.4, 5, 3), random.integers(12, 300, 3), random.uniform(4, 60, 3)
    facts = CaseFacts(VoxelGrid(tuple(shape), np.diag([*spacing, 1])), {1: thickness}, {})
    order = random.permutation(3)
    turned = CaseFacts(VoxelGrid(tuple(shape[order]), facts.grid.affine[:, [*order, 3]]), {1: thickness[order]}, {})
    plan = plan_volumes([facts], 100_000)
    assert plan == plan_volumes([turned], 100_000)
    assert plan.num_classes == 2
    assert (np.array(plan.spacing) >= spacing - 1e-3).all()
    assert np.prod(plan.window) < 2.5 * 100_000
    assert not (np.array(plan.window) % np.prod(plan.strides, 0)).any()
    assert plan_volumes([facts], None).spacing == pytest.approx(spacing, abs=1e-3)


@pytest.mark.parametrize("shape", [(3, 5, 7), (8, 16, 16), (9, 17, 18), (21, 50, 37)])
@pytest.mark.parametrize("slice_axis", [None, 0, 2])
def test_windows_give_what_one_pass_of_a_pointwise_network_gives(shape, slice_axis):
    torch.manual_seed(0)
    image, whole = torch.randn(1, 1, *shape), nn.Conv3d(1, 3, 1)
    window = [1 if axis == slice_axis else length for axis, length in enumerate([8, 16, 16])]
    multiple = [min(length, 4) for length in window]

    def network(patch):
        assert patch.ndim == (5 if slice_axis is None else 4)
        assert all(length % 4 == 0 for length in patch.shape[2:])
        assert patch[0].numel() <= 1.5 * np.prod(window)
        return whole(patch) if slice_axis is None else whole(patch[:, :, None])[:, :, 0]

    with torch.no_grad():
        torch.testing.assert_close(PlannedWindowInferer(window, multiple, slice_axis)(image, network), whole(image))
