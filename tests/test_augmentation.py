import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from monai_adaseg.transforms import (
    RandClassContrastd,
    RandGIN,
    RandGINd,
    RandIntensityCurve,
    RandIntensityCurved,
    RandWarpd,
)

SHAPES = [(1, 20, 24), (3, 20, 24), (1, 6, 20, 24), (2, 1, 20, 24)]


@pytest.mark.parametrize("kind", [RandGIN, RandIntensityCurve])
@pytest.mark.parametrize("shape", SHAPES)
def test_appearance_changes_by_its_seed_and_keeps_range_shape_and_device(kind, shape):
    image = torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 6 - 2
    first, again, other = (kind(1.0).set_random_state(seed)(image) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.01)
    for bound in (torch.amin, torch.amax):
        torch.testing.assert_close(bound(first.flatten(1), 1), bound(image.flatten(1), 1))
    assert kind(1.0)(image.to("meta")).shape == shape
    assert kind(0.0)(image) is image
    assert torch.equal(kind(1.0)(torch.ones(shape)), torch.ones(shape))


@pytest.mark.parametrize("kind", [RandGINd, RandIntensityCurved])
def test_the_dictionary_forms_keep_the_geometry(kind):
    image = MetaTensor(torch.rand(1, 8, 8), affine=2 * torch.eye(4))
    changed = kind("image", 1.0).set_random_state(0)({"image": image})["image"]
    assert torch.equal(changed.affine, image.affine)
    assert not torch.equal(changed, image)


def test_a_curve_keeps_the_order_of_intensities_only_when_it_is_monotone():
    ramp = torch.linspace(0, 1, 100).view(1, 10, 10)

    def rises(chance, seed):
        return bool(
            (
                RandIntensityCurve(1.0, monotone_prob=chance, bias=0).set_random_state(seed)(ramp).flatten().diff() >= 0
            ).all()
        )

    assert all(rises(1.0, seed) for seed in range(10))
    assert not all(rises(0.0, seed) for seed in range(10))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_warp_moves_image_and_mask_together(shape):
    mask = (torch.rand(shape, generator=torch.Generator().manual_seed(0)) > 0.5).float()
    rotate = [0.3] if len(shape) == 3 else [0.3, 0, 0]
    warp = RandWarpd(["image", "label"], 1.0, rotate, 0.2, 0.1, 0.05).set_random_state(0)
    warped = warp({"image": 3 * mask - 1, "label": mask})
    torch.testing.assert_close(warped["image"], 3 * warped["label"] - 1)
    assert (warped["label"] - mask).abs().mean() > 0.2
    torch.testing.assert_close(
        RandWarpd("label", 1.0, [0] * len(rotate))({"label": mask})["label"], mask, atol=1e-4, rtol=0
    )
    assert warp({"image": mask.to("meta"), "label": mask.to("meta")})["image"].is_meta


def test_turning_an_oblong_picture_keeps_a_disc_round():
    rows, columns = np.mgrid[-20:21, -50:51]
    disc = torch.tensor(np.clip(15 - np.hypot(rows, columns), 0, 1))[None].float()
    turned = RandWarpd("image", 1.0, [1.5]).set_random_state(0)({"image": disc})["image"]
    assert 0 < (turned - disc).abs().sum() < 0.03 * disc.sum()


@pytest.mark.parametrize("seed", range(5))
def test_class_contrast_parts_tissues_that_looked_alike_and_leaves_the_background(seed):
    image, shares = torch.full((1, 12, 12), 0.5), torch.zeros(2, 12, 12)
    image[0, 0, :2], shares[0, 2:5], shares[1, 7:9] = torch.tensor([0, 1]), 1, 1
    changed = RandClassContrastd("image", prob=1.0).set_random_state(seed)({"image": image, "label": shares})["image"][
        0
    ]
    assert torch.equal(changed[shares.sum(0) == 0], image[0, shares.sum(0) == 0])
    assert len(changed[1:].unique()) == 3
    assert 0 <= changed.min() <= changed.max() <= 1
