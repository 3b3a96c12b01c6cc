import json
import math
import os

import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from PIL import Image

from monai_adaseg.errors import InputError
from monai_adaseg.priors import (
    PRIORS,
    SourcePrior,
    TablePrior,
    TagsPrior,
    TargetCase,
    TrueSizePrior,
    VoxelGrid,
    make_prior,
)

INF = math.inf
SHAPE, AFFINE = (10, 8, 6), np.diag([1.0, 2.0, 5.0, 1.0])  # 10 mm3 a voxel, and 2 mm2 in an axial slice
VOLUME = VoxelGrid(SHAPE, AFFINE)
PICTURE = VoxelGrid((20, 10), np.diag([0.5, 0.2, 1.0]))
UNMEASURED = VoxelGrid((20, 10), np.eye(3), spacing_known=False)
AREA = {"lower": 10, "upper": 40, "unit": "mm2"}


def box(width=4, second_class=False):
    """Class 1 is ``width`` x 3 voxels in axial slices 1 and 2; class 2 is 5 voxels in slice 4."""
    mask = np.zeros(SHAPE, np.uint8)
    mask[:width, 2:5, 1:3] = 1
    mask[:5, 0, 4] = 2 * second_class
    return mask


def tensor(mask, affine=AFFINE):
    return MetaTensor(mask[None], affine=torch.tensor(affine))


def saved(path, mask, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(mask, affine), path)
    return path


def bounds(prior, grid=VOLUME, axis=None, label=None, name="a.nii.gz"):
    return prior(TargetCase(name, grid, label), axis).on(grid, axis)


def assert_bounds(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.fixture
def csv(tmp_path):
    def write(text):
        (tmp_path / "prior.csv").write_text(text, encoding="utf-8")
        return tmp_path / "prior.csv"

    return write


@pytest.mark.parametrize("form", ["path", "meta_tensor", "tensor", "array", "other_axis_order"])
def test_true_size_is_the_masks_own_with_a_margin(form, tmp_path):
    mask = box(second_class=True)
    turned = np.array([[0, 0, 1, 0], [0, 2, 0, 0], [-5, 0, 0, 25], [0, 0, 0, 1.0]])
    label = {
        "path": saved(tmp_path / "a.nii", mask),
        "meta_tensor": tensor(mask),
        "tensor": torch.tensor(mask[None]),
        "array": mask[None],
        "other_axis_order": saved(tmp_path / "b.nii", mask.T[::-1], turned),
    }[form]
    prior = TrueSizePrior(3, margin=0.5)
    assert_bounds(bounds(prior, label=label), [[12, 36], [2.5, 7.5]])
    areas = np.array([[0, 12, 12, 0, 0, 0], [0, 0, 0, 0, 5, 0]])
    assert_bounds(bounds(prior, axis=2, label=label), areas[..., None] * [0.5, 1.5])


def test_a_pictures_mask_may_be_smaller_and_in_two_files(tmp_path):
    paths = [tmp_path / "left.png", tmp_path / "right.png"]
    for column, path in enumerate(paths):
        lung = np.zeros((10, 5), np.uint8)
        lung[:6, 3 * column] = 255
        Image.fromarray(lung).save(path)
    assert_bounds(bounds(TrueSizePrior(margin=0), PICTURE, label=paths), [[48, 48]])


def test_a_mask_file_is_read_as_training_reads_it_and_again_when_it_changes(tmp_path):
    for width in (4, 2):
        path = saved(tmp_path / "a.nii", box(width) * 7)  # with two classes, any one value is the foreground
        os.utime(path, (width, width))  # two quick writes can share one clock tick
        assert_bounds(bounds(TrueSizePrior(margin=0), label=path), [[6 * width] * 2])


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, "has no mask"),
        (tensor(box(second_class=True)), "holds class 2"),
        (tensor(box() / 2), "class indices"),
        (tensor(-box().astype(int)), "class indices"),
        (np.stack([box(), box()]), "one channel"),
        (box()[None, :5], "not on its image's grid"),
    ],
)
def test_unusable_masks_are_refused(label, message):
    with pytest.raises(InputError, match=message):
        bounds(TrueSizePrior(), label=label)


def test_a_mask_file_that_lost_its_spacing_is_refused(tmp_path):
    with pytest.raises(InputError, match="not on its image's grid"):
        bounds(TrueSizePrior(), label=saved(tmp_path / "a.nii", box(), np.eye(4)))


def test_source_sizes_are_percentiles_in_mm():
    prior = SourcePrior([tensor(box(width)) for width in range(1, 10)], margin=0.1)
    lower, upper = 0.9 * 6 * 1.4, 1.1 * 6 * 8.6  # 6 voxels for each unit of width; 5% and 95% of the way from 1 to 9
    assert_bounds(bounds(prior), [[lower, upper]])
    assert_bounds(bounds(prior, VoxelGrid((10, 16, 30), np.eye(4))), [[10 * lower, 10 * upper]])


def test_source_slices_are_matched_by_anatomical_plane_and_may_be_empty():
    prior = SourcePrior([tensor(box())], margin=0)
    assert_bounds(bounds(prior, axis=2), [[[0, 12]] * 6])
    axial_first = VoxelGrid((4, 16, 10), np.array([[0, 0, 1, 0], [0, 1, 0, 0], [7, 0, 0, 0], [0, 0, 0, 1.0]]))
    assert_bounds(bounds(prior, axial_first, axis=0), [[[0, 4 * 6]] * 4])
    assert_bounds(bounds(prior, axial_first, axis=2)[0, 0], [0, 6 * 10 / 7])


@pytest.mark.parametrize(
    ("mask", "physical", "spacing_known"),
    [(tensor(box()), False, True), (tensor(box()), True, False), (box()[None], True, True)],
)
def test_source_sizes_are_fractions_without_spacing(mask, physical, spacing_known):
    prior = SourcePrior([mask], margin=0, physical=physical)
    assert_bounds(bounds(prior, VoxelGrid((10, 10, 10), np.eye(4), spacing_known)), [[50, 50]])  # 24 of 480


def test_a_class_that_some_source_masks_lack_has_no_lower_bound():
    prior = SourcePrior([tensor(box()), tensor(box(second_class=True))], num_classes=4, margin=0)
    assert_bounds(bounds(prior), [[24, 24], [0, 5], [0, 0]])
    assert_bounds(bounds(TagsPrior(prior), label=tensor(box(1, second_class=True))), [[24, 24], [5, 5], [0, 0]])


def test_source_refuses_what_it_cannot_fit_or_apply_to():
    for masks, message in [([], "not empty"), ([tensor(box(0))], "not empty"), ([box()[None], box()[:1]], "mix")]:
        with pytest.raises(InputError, match=message):
            SourcePrior(masks)
    with pytest.raises(InputError, match="fitted on 3D"):
        bounds(SourcePrior([tensor(box())]), PICTURE)


@pytest.mark.parametrize("physical", [True, False])
@pytest.mark.parametrize("dims", [2, 3])
def test_a_source_prior_survives_json(dims, physical):
    rng = np.random.default_rng(dims)
    masks = [tensor(rng.integers(0, 2 + index % 2, SHAPE[:dims])) for index in range(5)]
    prior = SourcePrior(masks, margin=0.2, physical=physical)
    state = json.loads(json.dumps(prior.state_dict(), allow_nan=False))
    restored = SourcePrior.from_state(state)
    assert (restored.num_classes, restored.annotation, restored.state_dict()) == (3, "none", state)
    for spacing_known in (True, False):
        grid = VoxelGrid((7, 9, 11)[:dims], np.diag([*rng.uniform(1, 3, dims), 1]), spacing_known)
        for axis in (None, *range(dims)):
            assert_bounds(bounds(restored, grid, axis), bounds(prior, grid, axis))
            wider = SourcePrior(masks, margin=0.5, physical=physical)
            assert_bounds(bounds(SourcePrior.from_state(state, margin=0.5), grid, axis), bounds(wider, grid, axis))


def test_the_state_holds_ranges_and_nothing_of_any_case(tmp_path):
    state = SourcePrior([saved(tmp_path / f"{index}.nii", box()) for index in range(3)]).state_dict()
    fractions = state["ranges"].pop("fraction")
    in_mm = {"whole": [[240, 240]], "sagittal": [[60, 60]], "coronal": [[40, 40]], "axial": [[24, 24]]}
    for part, ranges in state.pop("ranges")["mm"].items():
        assert_bounds(ranges, in_mm[part])
    assert list(fractions) == list(in_mm)
    assert state == {"spatial_dims": 3, "margin": 0.1, "may_be_absent": [False], "extent_mm": [10, 16, 30]}


@pytest.mark.parametrize(
    "damage", [{"ranges": {}}, {"ranges": None}, {"spatial_dims": 2}, {"may_be_absent": [True, True]}, {"margin": 3}]
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(InputError, match=r"damaged|margin"):
        SourcePrior.from_state(SourcePrior([tensor(box())]).state_dict() | damage)


@pytest.mark.parametrize(
    ("size", "grid", "expected"),
    [
        ((1, 2, "mL"), VOLUME, (100, 200)),
        ((1, None, "cm³"), VOLUME, (100, INF)),
        ((None, 500, "mm3"), VOLUME, (0, 50)),
        ((0.25, 0.5, "fraction"), VOLUME, (120, 240)),
        ((2, INF, "mm^2"), PICTURE, (20, INF)),
        ((0.1, 0.15, "cm2"), PICTURE, (100, 150)),
        ((0.1, 0.2, "fraction"), UNMEASURED, (20, 40)),
    ],
)
def test_table_units(size, grid, expected):
    assert_bounds(bounds(TablePrior(dict(zip(("lower", "upper", "unit"), size, strict=True))), grid), [expected])


def test_an_area_bounds_each_slice_from_above():
    assert TablePrior(AREA).per_slice
    assert_bounds(bounds(TablePrior(AREA), axis=2), [[[0, 20]] * 6])


def test_a_cases_row_beats_the_general_one_and_a_class_with_none_is_free(csv):
    prior = TablePrior(csv("Class;Case;Lower;Upper;Unit\n1;;0,5;1,5;mL\n1;A.nii;2;3;mL\n3;;;1;mL\n"), num_classes=4)
    assert_bounds(bounds(prior, name="site/a"), [[200, 300], [0, INF], [0, 100]])
    assert_bounds(bounds(prior, name="b"), [[50, 150], [0, INF], [0, 100]])


def test_a_table_of_slices(csv):
    prior = TablePrior(csv("case,slice,lower,upper,unit\na,1,10,20,mm2\na,5,0,0,mm2\n"))
    assert_bounds(bounds(prior, axis=2), [[[0, INF], [5, 10], [0, INF], [0, INF], [0, INF], [0, 0]]])


@pytest.mark.parametrize(
    ("table", "grid", "axis", "message"),
    [
        (AREA | {"lower": 50}, PICTURE, None, "lower bound 50 is above the upper bound 40"),
        (AREA | {"lower": -1}, PICTURE, None, "negative"),
        (AREA | {"unit": "litre"}, PICTURE, None, "Unknown unit"),
        (AREA | {"unit": "fraction"}, PICTURE, None, "Write 25% as 0.25"),
        (AREA | {"uper": 1}, PICTURE, None, "Did you mean 'upper'"),
        (AREA | {"class": 2}, PICTURE, None, "class from 1 to 1"),
        (AREA | {"lower": 30}, PICTURE, None, "more than all of"),
        (AREA, UNMEASURED, None, "no known spacing"),
        (AREA, VOLUME, None, "Give them in mL"),
        (AREA | {"unit": "mL"}, VOLUME, 2, "Give them in mm2"),
        (AREA | {"case": "b"}, PICTURE, None, "no row for the case"),
        (AREA | {"slice": 1}, VOLUME, 2, "needs a name"),
        (AREA | {"case": "a", "slice": 6}, VOLUME, 2, "slices are 0 to 5"),
        (AREA | {"case": "a", "slice": 1}, VOLUME, None, "bounds are for whole images"),
        ([AREA, AREA | {"upper": 41}], PICTURE, None, "earlier row"),
        ([], PICTURE, None, "no rows"),
        ([120, 260], PICTURE, None, "must look like"),
        (120, PICTURE, None, "must look like"),
    ],
)
def test_bad_tables_are_refused(table, grid, axis, message):
    with pytest.raises(InputError, match=message):
        bounds(TablePrior(table), grid, axis)


def test_tags_from_masks_use_presence_and_not_size(tmp_path):
    for label in (saved(tmp_path / "a.nii", box(1)), tensor(box(9))):
        expected = [[[0, 0], [5, 20], [5, 20], [0, 0], [0, 0], [0, 0]]]
        assert_bounds(bounds(TagsPrior(TablePrior(AREA)), axis=2, label=label), expected)


def test_tags_from_a_table(csv):
    prior = TagsPrior(TablePrior(AREA), csv("case,slice,present\na,0,no\na,1,Yes\nb,2,1\nb,,0\n"))
    assert_bounds(bounds(prior, axis=2), [[[0, 0], [5, 20], *[[0, 20]] * 4]])
    assert_bounds(bounds(prior, axis=2, name="b"), [[[0, 0], [0, 0], [5, 20], [0, 0], [0, 0], [0, 0]]])
    whole = TagsPrior(SourcePrior([tensor(box()), tensor(box(0))], margin=0), csv("case,present\na,yes\nb,no\n"))
    assert_bounds([bounds(whole, name=name) for name in "ab"], [[[24, 24]], [[0, 0]]])
    with pytest.raises(InputError, match="line 2: 'present' must be yes or no"):
        TagsPrior(TablePrior(AREA), csv("case,present\na,maybe\n"))


@pytest.mark.parametrize(
    ("name", "table", "sizes", "annotation", "opens_masks"),
    [
        ("source", None, None, "none", False),
        ("table", None, AREA, "none", False),
        ("table", "lower,upper,unit\n1,2,mm2", None, "none", False),
        ("table", "case,lower,upper,unit\na,1,2,mm2", None, "sizes", False),
        ("tags", "case,present\na,1", None, "tags", False),
        ("tags", "case,present\na,1", AREA | {"case": "a"}, "sizes", False),
        ("tags", None, None, "tags", True),
        ("true_size", None, None, "sizes", True),
    ],
)
def test_each_prior_states_its_annotation_and_whether_it_opens_masks(name, table, sizes, annotation, opens_masks, csv):
    prior = make_prior(name, SourcePrior([tensor(box())]), table and csv(table), sizes)
    assert (prior.annotation, prior.opens_masks) == (annotation, opens_masks)
    if opens_masks:
        with pytest.raises(InputError, match=r"missing\.nii"):
            bounds(prior, axis=2, label="missing.nii")
    else:
        assert_bounds(bounds(prior, axis=2, label="missing.nii"), bounds(prior, axis=2, label=tensor(box(1))))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("truesize", {}, ", ".join(sorted(PRIORS))),
        ("table", {}, "from one place"),
        ("table", {"file": "a.csv", "sizes": AREA}, "from one place"),
        ("source", {"file": "a.csv"}, "Add --prior table"),
        (None, {"sizes": AREA}, "Add --prior table"),
        ("true_size", {"margin": 10}, "from 0 to 1"),
        ("true_size", {"margin": "10%"}, "from 0 to 1"),
    ],
)
def test_bad_choices_of_prior_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        make_prior(name, SourcePrior([tensor(box())]), **options)
