"""Region priors, and what is built on them: pseudo-labels, clean-up and evidence."""

import json

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import ndimage

from monai_adaseg.methods import PseudoLabeller
from monai_adaseg.priors import SourcePrior, VoxelGrid
from monai_adaseg.priors.anatomy import Anatomy
from monai_adaseg.priors.regions import RegionPrior, Regions
from monai_adaseg.transforms import ComputeSizeBounds, ConformToAnatomyd, MaskEvidenced
from monai_adaseg.transforms.grids import resize_linearly


def blocks(count, side=6, ring=False):
    mask = np.zeros((12, 64), np.int64)
    for index in range(count):
        mask[2 : 2 + side, 2 + 10 * index : 2 + 10 * index + side] = 1
        mask[4:6, 4 + 10 * index : 6 + 10 * index] = not ring
    return mask


def anatomy_of(*masks):
    masks *= 5
    sizes = SourcePrior([mask[None] for mask in masks])
    return Anatomy.fit(sizes, [{i: Regions.of(mask == i) for i in range(1, mask.max() + 1)} for mask in masks])


def logits_of(mask, margin=8.0):
    return margin * torch.nn.functional.one_hot(torch.as_tensor(mask), max(2, mask.max() + 1)).movedim(-1, 0).float()


def test_rules_are_taken_only_where_the_source_masks_agree():
    specked = blocks(3, side=8)
    specked[11, 63] = 1
    assert anatomy_of(blocks(3), specked).regions == [RegionPrior([3, 3], 0.167, True)]
    assert anatomy_of(blocks(1), blocks(2), blocks(4)).regions[0].count is None
    assert not anatomy_of(blocks(2, ring=True)).regions[0].solid


def test_a_few_masks_make_no_rule():
    assert RegionPrior.fit([Regions.of(blocks(1) > 0)] * 4) == RegionPrior()


@pytest.mark.parametrize(("count", "length"), [(2, 24), (9, 128)])
def test_another_field_of_view_may_hold_another_number_of_structures(count, length):
    def scan(count, length):
        mask = np.tile(blocks(1)[:, :10], (1, 13))[:, :length] * (np.arange(length) < 10 * count)
        return MetaTensor(torch.as_tensor(mask)[None])

    source, target = scan(5, 64), scan(count, length)
    anatomy = Anatomy.fit(SourcePrior([source]), [{1: Regions.of(source[0].numpy() > 0)}] * 5)
    assert anatomy.describes([VoxelGrid.of(source)])
    assert not anatomy.describes([VoxelGrid.of(target)])
    lower, upper = ComputeSizeBounds(anatomy.sizes)(target)[1]
    assert lower <= target.sum() <= upper
    assert (
        MaskEvidenced("pred", anatomy)({"image": target, "pred": logits_of(target[0].numpy())})["evidence"]["why"] == ""
    )


def test_a_stored_anatomy_is_the_same_anatomy():
    anatomy = anatomy_of(blocks(3), blocks(3, 5))
    assert Anatomy.from_state(json.loads(json.dumps(anatomy.state_dict()))).state_dict() == anatomy.state_dict()


def test_the_clean_up_keeps_rings_and_lesions_that_the_source_has():
    for source, mask in [([blocks(2, ring=True)], blocks(2, ring=True)), ([blocks(1), blocks(2)], blocks(5))]:
        cleaned = ConformToAnatomyd("pred", anatomy_of(*source))({"pred": logits_of(mask)})["pred"]
        assert np.array_equal(cleaned.argmax(0), mask)


def test_a_hole_that_holds_another_class_stays():
    nested = np.where(blocks(2) > blocks(2, ring=True), 2, blocks(2))
    anatomy = Anatomy(anatomy_of(nested).sizes, [RegionPrior(solid=True)] * 2)
    assert np.array_equal(anatomy.conform(nested, logits_of(nested).numpy()), nested)


@pytest.mark.parametrize("seed", range(10))
def test_a_cleaned_mask_stays_clean_when_it_is_enlarged(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(32, 32)), 1.5)
    logits = torch.tensor(np.stack([0 * noise, 30 * noise]), dtype=torch.float32)
    assert ndimage.label(noise > 0)[1] + ndimage.label(noise < 0)[1] > 3
    cleaned = ConformToAnatomyd("pred", anatomy_of(blocks(2)))({"pred": logits})["pred"]
    large = resize_linearly(cleaned.softmax(0)[1:], (480, 480))[0].numpy() > 0.5
    assert ndimage.label(large, np.ones((3, 3)))[1] <= 2
    assert np.array_equal(ndimage.binary_fill_holes(large, np.ones((3, 3))), large)


def test_pseudo_labels_drop_the_least_likely_of_too_many_regions():
    logits = logits_of(blocks(4))
    logits[1, :, 10:20] *= 0.1
    expected = blocks(4)
    expected[:, 10:20] = 0
    assert np.array_equal(PseudoLabeller(anatomy_of(blocks(3)))(logits[None], {})[0, 1], expected)


def test_regions_that_touch_do_not_make_the_others_look_small():
    mask = blocks(5)
    mask[3, 2:40] = 1
    assert np.array_equal(PseudoLabeller(anatomy_of(blocks(5)))(logits_of(mask)[None], {})[0, 1], mask)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_pseudo_labels_meet_their_bounds_with_the_likeliest_voxels(axis, seed):
    torch.manual_seed(seed)
    logits, units = torch.randn(1, 2, 10, 10), 1 if axis is None else 10
    wanted = torch.randint(0, 100 // units, (units,)).float()
    bounds = wanted.view(1, 1, -1, 1).expand(1, 2, -1, 2)
    mask = PseudoLabeller(slice_axis=axis)(logits, {"bounds": bounds[:, :, 0] if axis is None else bounds})[0, 1]
    margins = logits[0, 1] - logits[0, 0]
    for size, kept, margin in zip(
        wanted, *((x.T if axis else x).reshape(units, -1) for x in (mask, margins)), strict=True
    ):
        assert set(kept.nonzero()[:, 0].tolist()) == set(margin.topk(int(size)).indices.tolist())


def test_pseudo_labels_give_up_an_edge_that_looks_like_the_surroundings():
    image, true, guessed = np.ones((60, 60), np.float32), np.s_[15:45, 15:45], np.s_[15:45, 15:47]
    image[true] = 0
    mask = np.zeros((60, 60), np.int64)
    mask[guessed] = 1
    labeller = PseudoLabeller(intensity_weight=1.0)
    assert np.array_equal(
        labeller(logits_of(mask, 2)[None], {"image": torch.tensor(image)[None, None]})[0, 1], 1 - image
    )
    assert np.array_equal(labeller(logits_of(mask, 2)[None], {"image": torch.zeros(1, 1, 60, 60)})[0, 1], mask)


def test_pseudo_labels_keep_a_rind_that_is_unlike_the_core_and_the_surroundings():
    image, mask = np.ones((60, 60), np.float32), np.zeros((60, 60), np.int64)
    mask[15:45, 15:45], image[15:45, 15:45], image[16:44, 16:44] = 1, 0, 0.5
    labels = PseudoLabeller(intensity_weight=1.0)(logits_of(mask, 1)[None], {"image": torch.tensor(image)[None, None]})
    assert np.array_equal(labels[0, 1], mask)


@pytest.mark.parametrize(
    ("mask", "margin", "why"),
    [
        (blocks(3), 8, ""),
        (blocks(3), 0.5, "unsure"),
        (blocks(0), 8, "empty"),
        (blocks(3, 9), 8, "large"),
        (blocks(3, 4), 8, "small"),
        (blocks(2, 7), 8, "too few regions"),
    ],
)
def test_evidence_names_what_is_odd(mask, margin, why):
    image = MetaTensor(torch.zeros(1, 12, 64), affine=torch.diag(torch.tensor([2.0, 1.5, 1, 1])))
    case = MaskEvidenced("pred", anatomy_of(blocks(3)))({"image": image, "pred": logits_of(mask, margin)})
    evidence = case["evidence"]
    assert (evidence["size"], evidence["size_unit"]) == (3 * mask.sum(), "mm2")
    assert evidence["flag"] == ("yes" if why else "no")
    assert why in evidence["why"]


@pytest.mark.parametrize(("shift", "stability", "flag"), [(0, 1, "no"), (2, 0.667, "yes")])
def test_a_sure_mask_is_flagged_when_a_second_look_disagrees(shift, stability, flag):
    mask, image = blocks(3), MetaTensor(torch.zeros(1, 12, 64))
    case = {"image": image, "pred": logits_of(mask), "second_look": logits_of(np.roll(mask, shift, 0))}
    evidence = MaskEvidenced("pred", anatomy_of(mask))(case)["evidence"]
    assert (evidence["stability"], evidence["flag"]) == (stability, flag)
