"""Scoring a folder of predicted masks against a folder of labels."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from monai_adaseg.data.cases import pair_masks
from monai_adaseg.errors import InputError
from monai_adaseg.io import Row, atomic_path, read_mask, read_table, write_table
from monai_adaseg.io.formats import PathLike, Source, describe, format_of, paths_of
from monai_adaseg.io.tables import MissingColumnsError
from monai_adaseg.reporting.evaluation_report import ScoredFiles, write_evaluation_report
from monai_adaseg.reporting.scores import METRICS, score_masks
from monai_adaseg.reporting.summary import format_summary, summarize_scores

__all__ = ["COLUMNS", "evaluate_masks", "format_summary"]

COLUMNS = (
    *("case", "class", *METRICS, "predicted_size", "true_size", "size_unit", "distance_unit", "empty"),
    *("status", "error", "target_annotation"),
)
_MAX_THREADS = 4  # Each holds several copies of a volume.


def evaluate_masks(predictions: PathLike, labels: PathLike, output: PathLike) -> dict[str, Any]:
    """Score every label against its prediction, and write ``scores.csv``, ``summary.json`` and a report.

    A label with no prediction, or a pair that cannot be read or aligned, fails alone and is named in ``failures``.

    Args:
        predictions: the output of ``predict``, or any folder of masks.
        labels: the true masks. Each case is scored on its label's grid.
        output: the folder for these. Only an earlier evaluation is ever replaced there.

    Returns:
        The content of ``summary.json``.
    """
    pairs = pair_masks(predictions, labels)
    if all(prediction is None for _, prediction, _ in pairs):
        raise InputError(f"No mask in {predictions} is named like a label in {labels}. Check the two folders.")
    table = _read_cases_table(Path(predictions))
    annotation = ", ".join(sorted({row.text("target_annotation") for _, row in table} - {""})) or "unknown"
    records = dict(table)
    files: dict[str, ScoredFiles] = {}
    scores_path, summary_path = _claim_outputs(Path(output))

    def score(name: str, prediction: Source | None, label: Source) -> list[dict[str, Any]]:
        record = records.get(paths_of(prediction)[0].resolve()) if prediction else None
        case = {"case": name, "target_annotation": (record and record.text("target_annotation")) or annotation}
        try:
            if prediction is None:
                raise InputError(f"{describe(label)} has no prediction in {predictions}. Predict its image.")
            files[name] = ScoredFiles(
                prediction, label, *(record.text(key) if record else "" for key in ("input", "why"))
            )
            return [case | row | {"status": "ok"} for row in _score_pair(prediction, label, record)]
        except InputError as error:
            return [case | {"status": "failed", "error": str(error)}]

    with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_THREADS)) as pool:
        rows = _one_row_per_class(list(pool.map(lambda pair: score(*pair), pairs)))
    summary = summarize_scores(rows, annotation)
    write_table(scores_path, map(_rounded, rows), COLUMNS)
    with atomic_path(summary_path) as temporary:
        temporary.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    folders = {"predictions": Path(predictions).resolve().name, "labels": Path(labels).resolve().name}
    write_evaluation_report(Path(output), rows, summary, files, folders)
    return summary


def _read_cases_table(predictions: Path) -> list[tuple[Path, Row]]:
    """The rows of the ``cases.csv`` that ``predict`` left, each with the path of its mask."""
    table = predictions / "cases.csv"
    if not table.is_file() and predictions.resolve().name == "masks":
        table = predictions.resolve().parent / "cases.csv"
    if not table.is_file():
        return []
    try:
        rows = read_table(table, required=[], optional=["input", "mask", "spacing_mm", "target_annotation", "why"])
    except MissingColumnsError:  # Somebody's own table of the same name.
        return []
    return [((table.parent / row.text("mask")).resolve(), row) for row in rows]


def _claim_outputs(output: Path) -> tuple[Path, Path]:
    """The two files to write, once it is certain that they would replace nothing but earlier scores."""
    scores_path, summary_path = output / "scores.csv", output / "summary.json"
    openings = {
        scores_path: [",".join(COLUMNS)],
        summary_path: ["{", '  "cases"', '  "failed"', '  "target_annotation"'],
    }
    try:
        output.mkdir(parents=True, exist_ok=True)
        for path, opening in openings.items():
            if not path.exists():
                continue
            lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
            if [line.partition(":")[0] for line in lines[: len(opening)]] != opening:
                raise InputError(f"{path} exists and is not from an earlier evaluation. Choose another output folder.")
    except OSError as error:
        raise InputError(f"Cannot write scores to {output}: {error.strerror}. Choose another output folder.") from None
    return scores_path, summary_path


def _score_pair(prediction: Source, label: Source, record: Row | None) -> list[dict[str, Any]]:
    true = read_mask(label)
    predicted = read_mask(prediction, like=true)
    spacing = _spacing_of(true) if true.meta["spacing_known"] else _spacing_from_prediction(prediction, true, record)
    return score_masks(predicted, true, spacing) or score_masks(predicted, true, spacing, classes=[1])


def _spacing_of(mask: MetaTensor) -> list[float]:
    return np.linalg.norm(mask.affine.numpy()[:3, : mask.ndim - 1], axis=0).tolist()


def _spacing_from_prediction(prediction: Source, label: MetaTensor, record: Row | None) -> list[float] | None:
    """The spacing on the label's grid, from the prediction's header or else from its row in ``cases.csv``."""
    stated = record.text("spacing_mm") if record else ""
    if not stated and format_of(paths_of(prediction)[0]) == "picture":
        return None
    mask = read_mask(prediction)
    if mask.ndim == 4:  # Volumes are only ever paired on one grid.
        return _spacing_of(label) if mask.meta["spacing_known"] else None
    if mask.meta["spacing_known"]:
        spacing = _spacing_of(mask)
    elif record and stated:
        try:
            row_mm, column_mm = map(float, stated.split("x"))
        except ValueError:
            raise InputError(
                f"{record.where}: spacing_mm is {stated!r}. Write it as 1.2x1.3, or leave it blank."
            ) from None
        spacing = [row_mm, column_mm]
    else:
        return None
    return (np.multiply(spacing, mask.shape[1:]) / label.shape[1:]).tolist()


def _one_row_per_class(cases: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Give every scored case a row for each class that any mask holds."""
    found = {row["class"] for case in cases for row in case if row["status"] == "ok" and row["empty"] != "both"}
    absent = dict.fromkeys(METRICS) | {"predicted_size": 0.0, "true_size": 0.0, "empty": "both"}
    rows = []
    for case in cases:
        if case[0]["status"] == "failed":
            rows += case
        else:
            by_class = {row["class"]: row for row in case}
            rows += [by_class.get(index) or case[0] | absent | {"class": index} for index in sorted(found or {1})]
    return rows


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    return {column: round(value, 6) if isinstance(value, float) else value for column, value in row.items()}
