from pathlib import Path

import pytest
from image_files import touch

from monai_adaseg.data.cases import find_images, pair_masks
from monai_adaseg.errors import InputError
from monai_adaseg.io import write_table
from monai_adaseg.io.formats import paths_of


def matches(root):
    """(prediction, first label file) relative to their folders."""
    return {
        (found and str(Path(found).relative_to(root / "out")), str(paths_of(label)[0].relative_to(root / "data")))
        for _, found, label in pair_masks(root / "out", root / "data")
    }


def predict(root, failed=()):
    rows = []
    for case in find_images(root / "data"):
        mask = None if case["name"] in failed else f"masks/{case['name']}.png"
        rows.append({"input": case["image"], "mask": mask, "status": "ok" if mask else "failed"})
        touch(root / "out", *filter(None, [mask]))
    write_table(root / "out/cases.csv", rows, ["input", "mask", "status"])


def test_folders_of_masks_are_matched_by_name(tmp_path):
    touch(tmp_path / "out", "a.png", "b_0000.nii.gz", "c_pred.png", "extra.png")
    touch(tmp_path / "data", "a_mask.gif", "b.nii", "c.png", "d.png")
    expected = {("a.png", "a_mask.gif"), ("b_0000.nii.gz", "b.nii"), ("c_pred.png", "c.png"), (None, "d.png")}
    assert matches(tmp_path) == expected


def test_namesakes_are_matched_through_their_inputs(tmp_path):
    touch(tmp_path / "data", *(f"{site}/{kind}/x.png" for site in "abc" for kind in ("images", "labels")))
    predict(tmp_path, failed=["c/x"])
    expected = {(f"masks/{site}/x.png", f"{site}/labels/x.png") for site in "ab"}
    assert matches(tmp_path) == {*expected, (None, "c/labels/x.png")}


def test_each_contrast_is_scored_against_its_scans_label(tmp_path):
    touch(tmp_path / "data", "01/01_wat.nii", "01/01_inn.nii", "01/01_Labels.nii")
    predict(tmp_path)
    assert matches(tmp_path) == {(f"masks/01_{contrast}.png", "01/01_Labels.nii") for contrast in ("wat", "inn")}


def test_lungs_in_two_folders_are_one_label_and_other_organs_none(tmp_path):
    touch(tmp_path, "out/a.png", "data/images/a.png")
    touch(tmp_path / "data/masks", "left lung/a.gif", "right lung/a.gif", "heart/a.gif")
    for labels in ("data", "data/masks"):
        ((_, found, label),) = pair_masks(tmp_path / "out", tmp_path / labels)
        assert found == str(tmp_path / "out/a.png")
        assert [path.parent.name for path in paths_of(label)] == ["left lung", "right lung"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["out/x.png", "data/a/x.png", "data/b/x.png"], "could belong to any"),
        (["out/a/x.png", "out/b/x.png", "data/x.png"], "could belong to any"),
        (["out/x.png", "data/y.png"], "No mask in"),
        (["out/x.png", "data/images/x.png"], "holds no masks"),
        (["out/x.png"], "does not exist"),
    ],
)
def test_a_doubtful_match_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        matches(touch(tmp_path, *files))
