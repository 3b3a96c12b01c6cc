import csv
import json
import statistics

import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_adaseg.errors import InputError
from monai_adaseg.reporting.evaluation import evaluate_masks, format_summary


def box(shape=(20, 30), shift=0, value=1):
    """A block 10 long on the last axis: moved along it by n, it has Dice 1 - n / 10 and is n voxels away."""
    mask = np.zeros(shape, np.uint8)
    mask[..., 4:8, 4 + shift : 14 + shift] = value
    return mask


def save(path, mask, spacing=(4.0, 1.0, 2.5)):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        Image.fromarray(mask * np.uint8(255)).save(path)
    else:
        nibabel.save(nibabel.Nifti1Image(mask, np.diag([*spacing, 1.0])), path)


def save_pair(folder, name, prediction, label):
    save(folder / "predicted/masks" / name, prediction)
    save(folder / "labels" / name, label)


def evaluate(folder, predictions="predicted"):
    summary = evaluate_masks(folder / predictions, folder / "labels", folder / "scores")
    assert json.loads((folder / "scores/summary.json").read_text()) == summary
    with (folder / "scores/scores.csv").open(newline="") as file:
        return summary, list(csv.DictReader(file))


def test_volumes_are_scored_in_millimetres_and_summarised(tmp_path):
    for shift in (1, 2, 6):
        save_pair(tmp_path, f"scan{shift}.nii.gz", box((3, 20, 30), shift), box((3, 20, 30)))
    summary, rows = evaluate(tmp_path)
    assert list(rows[0])[:3] == ["case", "class", "dice"]
    assert [(row["case"], row["dice"], row["hausdorff"], row["true_size"], row["size_unit"]) for row in rows] == [
        ("scan1", "0.9", "2.5", "1.2", "mL"),
        ("scan2", "0.8", "5.0", "1.2", "mL"),
        ("scan6", "0.4", "15.0", "1.2", "mL"),
    ]
    spread = statistics.stdev([0.9, 0.8, 0.4])
    assert summary["dice"] == pytest.approx(
        {"mean": 0.7, "sd": spread, "median": 0.8, "p10": 0.48, "p90": 0.88, "min": 0.4, "max": 0.9, "n": 3}
    )
    assert (summary["cases"], summary["failed"], summary["target_annotation"]) == (3, 0, "unknown")
    assert "Hausdorff (mm) 7.50 6.61 5.00" in " ".join(format_summary(summary).split())


def test_a_prediction_in_another_axis_order_is_aligned(tmp_path):
    save_pair(tmp_path, "scan.nii.gz", box((3, 20, 30), 2), box((3, 20, 30)))
    path = tmp_path / "predicted/masks/scan.nii.gz"
    nibabel.save(nibabel.load(path).as_reoriented(np.array([[2, 1], [0, -1], [1, -1]])), path)
    (row,) = evaluate(tmp_path)[1]
    assert (row["dice"], row["hausdorff"]) == ("0.8", "5.0")


def test_misses_count_in_dice_but_not_in_distances(tmp_path):
    shape = (3, 20, 30)
    save_pair(tmp_path, "both.nii.gz", box(shape, 2) + box(shape, 16, 2), box(shape) + box(shape, 16, 2))
    save_pair(tmp_path, "miss.nii.gz", box(shape) * 0, box(shape))
    save_pair(tmp_path, "nothing.nii.gz", box(shape) * 0, box(shape) * 0)
    summary, rows = evaluate(tmp_path)
    assert [row["dice"] for row in rows] == ["0.8", "1.0", "0.0", "", "", ""]
    assert [row["hd95"] for row in rows[2:]] == [""] * 4
    assert (summary["dice"]["mean"], summary["dice"]["n"]) == (pytest.approx(0.45), 2)
    assert (summary["hausdorff"]["mean"], summary["empty_predictions"], summary["both_empty"]) == (2.5, 1, 3)
    assert {name: scores["dice"]["mean"] for name, scores in summary["classes"].items()} == {"1": 0.4, "2": 1.0}
    assert "not predicted at all (Dice 0, no distances): 1" in format_summary(summary)


def test_a_bad_case_fails_alone_and_is_named(tmp_path):
    save_pair(tmp_path, "good.png", box(shift=1), box())
    save_pair(tmp_path, "transposed.png", box().T, box())
    save_pair(tmp_path, "damaged.png", box(), box())
    (tmp_path / "predicted/masks/damaged.png").write_bytes(b"not a picture")
    save(tmp_path / "labels/forgotten.png", box())
    summary, rows = evaluate(tmp_path)
    assert (summary["cases"], summary["failed"], summary["dice"]["mean"]) == (4, 3, 0.9)
    assert {row["case"]: row["error"] for row in rows if row["status"] == "failed"} == summary["failures"]
    for name, cause in {"transposed": "grid", "damaged": "is damaged", "forgotten": "no prediction"}.items():
        assert f"{name}.png" in summary["failures"][name]
        assert cause in summary["failures"][name]
        assert summary["failures"][name] in format_summary(summary)


def test_the_summary_survives_when_every_case_fails(tmp_path):
    save_pair(tmp_path, "film.png", box().T, box())
    summary, _ = evaluate(tmp_path)
    assert summary["dice"]["mean"] is None
    assert format_summary(summary).startswith("Scored 0 of 1 cases")


@pytest.mark.parametrize("predictions", ["predicted", "predicted/masks"])
def test_cases_csv_gives_spacing_and_annotation_and_units_never_mix(tmp_path, predictions):
    save_pair(tmp_path, "dicom.png", np.kron(box(shift=2), np.ones((2, 2), np.uint8)), box())
    save_pair(tmp_path, "photo.png", box(shift=9), box())
    save_pair(tmp_path, "typo.png", box(), box())
    (tmp_path / "predicted/cases.csv").write_text(
        "input,mask,status,spacing_mm,target_annotation\n"
        "dicom.dcm,masks/dicom.png,ok,0.5x1.5,sizes\n"
        "photo.jpg,masks/photo.png,ok,,sizes\n"
        "typo.dcm,masks/typo.png,ok,1.5mm,sizes\n"
    )
    summary, rows = evaluate(tmp_path, predictions)
    # The label's pixels are twice the prediction's: 1 x 3 mm.
    assert [(row["hausdorff"], row["distance_unit"], row["true_size"], row["size_unit"]) for row in rows[:2]] == [
        ("6.0", "mm", "120.0", "mm2"),
        ("9.0", "pixels", "40.0", "pixels"),
    ]
    assert (summary["hausdorff"]["mean"], summary["distance_unit"], summary["dice"]["n"]) == (6, "mm", 2)
    assert "no spacing (left out of the distances): 1" in format_summary(summary)
    assert "line 4: spacing_mm" in summary["failures"]["typo"]
    assert {row["target_annotation"] for row in rows} == {summary["target_annotation"]} == {"sizes"}


def test_spacing_comes_from_the_prediction_when_the_label_has_none(tmp_path):
    save(tmp_path / "predicted/film.nii.gz", box(shift=2)[..., None], spacing=(0.5, 1.5, 1.0))
    save(tmp_path / "labels/film.png", box())
    (tmp_path / "predicted/cases.csv").write_text("patient,age\nfilm,40\n")
    (row,) = evaluate(tmp_path)[1]
    assert (row["hausdorff"], row["distance_unit"], row["target_annotation"]) == ("3.0", "mm", "unknown")


@pytest.mark.parametrize(("name", "text"), [("scores.csv", "case,class,dice\n"), ("summary.json", '{"cases": 1}')])
def test_only_earlier_scores_are_replaced(tmp_path, name, text):
    for shift, dice in [(1, 0.9), (2, 0.8)]:
        save_pair(tmp_path, "film.png", box(shift=shift), box())
        assert evaluate(tmp_path)[0]["dice"]["mean"] == dice
    (tmp_path / "scores" / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} exists"):
        evaluate(tmp_path)
    assert (tmp_path / "scores" / name).read_text() == text


def test_unusable_folders_are_refused(tmp_path):
    save(tmp_path / "predicted/first.png", box())
    save(tmp_path / "predicted/second.png", box())
    save(tmp_path / "labels/other.png", box())
    with pytest.raises(InputError, match="labels"):
        evaluate(tmp_path)
    assert not (tmp_path / "scores").exists()
    save(tmp_path / "predicted/other.png", box())
    (tmp_path / "scores").write_text("a file")
    with pytest.raises(InputError, match="another output folder"):
        evaluate(tmp_path)
