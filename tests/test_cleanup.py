import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import ndimage

from monai_adaseg.errors import InputError
from monai_adaseg.transforms.cleanup import KeepLargestRegions, KeepLargestRegionsd


def drawn(*rows):
    return np.array([[[int(digit) for digit in row.replace(".", "0")] for row in rows]], np.uint8)


def test_two_lungs_stay_and_a_speck_and_a_hole_go():
    mask = drawn("111..11.1", "1.1..11..", "111..11..")
    before = mask.copy()
    np.testing.assert_array_equal(KeepLargestRegions()(mask), drawn("111..11..", "111..11..", "111..11.."))
    np.testing.assert_array_equal(mask, before)


def test_an_enclosed_class_is_not_overwritten():
    np.testing.assert_array_equal(KeepLargestRegions()(drawn("1111", "12.1", "1111")), drawn("1111", "1211", "1111"))


@pytest.mark.parametrize("shape", [(24, 31), (7, 9, 8)])
@pytest.mark.parametrize("density", [0, 0.1, 0.4, 0.7, 1])
def test_random_masks_match_scipy(shape, density):
    mask = np.random.default_rng(0).random(shape) < density
    regions, count = ndimage.label(mask, np.ones((3,) * len(shape)))
    largest = sorted(range(1, count + 1), key=lambda region: -(regions == region).sum())[:2]
    kept = np.isin(regions, largest)
    np.testing.assert_array_equal(KeepLargestRegions(fill_holes=False)(mask[None])[0], kept)
    np.testing.assert_array_equal(KeepLargestRegions()(mask[None])[0], ndimage.binary_fill_holes(kept))


def test_the_dictionary_form_keeps_type_and_affine():
    mask = MetaTensor(drawn("11.1"), affine=2 * torch.eye(4))
    cleaned = KeepLargestRegionsd("pred", count=1)({"pred": mask})["pred"]
    assert cleaned.tolist() == [[[1, 1, 0, 0]]]
    assert cleaned.dtype == torch.uint8
    assert torch.equal(cleaned.affine, mask.affine)


@pytest.mark.parametrize("wrong", [torch.zeros(2, 4, 4), torch.full((1, 4, 4), 0.3)])
def test_scores_are_refused(wrong):
    with pytest.raises(InputError, match="AsDiscrete"):
        KeepLargestRegions()(wrong)
