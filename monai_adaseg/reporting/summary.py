"""The statistics of a table of scores, and their form for the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monai_adaseg.reporting.scores import DISTANCES, METRICS, mean_score

type Rows = Sequence[dict[str, Any]]

_STATISTICS = ("mean", "sd", "median", "p10", "p90", "min", "max")
_SHOWN_STATISTICS = _STATISTICS[:5]
_MAX_FAILURES_SHOWN = 10


def summarize_scores(rows: Rows, target_annotation: str) -> dict[str, Any]:
    """Summarise the rows of ``scores.csv``. Each case counts once, by its mean over classes.

    Failed cases and undefined scores are counted, and left out of the statistics. If only some cases have a spacing,
    the distances are those of these cases alone.
    """
    failures = {row["case"]: row["error"] for row in rows if row["status"] == "failed"}
    scored = [row for row in rows if row["status"] == "ok"]
    without_spacing = {row["case"] for row in scored if row["distance_unit"] != "mm"}
    unit = min((row["distance_unit"] for row in scored), key=lambda name: name != "mm", default=None)
    by_class = group_rows(scored, "class")
    return {
        "cases": len({row["case"] for row in rows}),
        "failed": len(failures),
        "target_annotation": target_annotation,
        **_summarize_metrics(scored, unit),
        "distance_unit": unit,
        "cases_without_spacing": len(without_spacing),
        "classes": {str(index): _summarize_metrics(by_class[index], unit) for index in sorted(by_class)},
        "failures": failures,
    }


def summary_table(summary: Mapping[str, Any]) -> list[list[str]]:
    """The headings, then a line of text cells for each score that is defined."""
    unit = f" ({summary['distance_unit']})"
    scores = [("Dice", summary["dice"], ".3f")]
    if len(summary["classes"]) > 1:
        scores += [(f"  class {index}", each["dice"], ".3f") for index, each in summary["classes"].items()]
    scores += [
        ("Hausdorff" + unit, summary["hausdorff"], ".2f"),
        ("HD95" + unit, summary["hd95"], ".2f"),
        ("Surface distance" + unit, summary["surface_distance"], ".2f"),
        ("Size error", summary["size_error"], ".1%"),
        ("Missed", summary["missed"], ".1%"),
    ]
    table = [["", *_SHOWN_STATISTICS, "n"]]
    for name, statistics, style in scores:
        if statistics["n"]:
            cells = ["-" if statistics[key] is None else format(statistics[key], style) for key in _SHOWN_STATISTICS]
            table.append([name, *cells, str(statistics["n"])])
    return table


def summary_notes(summary: Mapping[str, Any]) -> list[str]:
    """Whatever the figures leave out."""
    counts = {
        "Structures not predicted at all (Dice 0, no distances)": summary["empty_predictions"],
        "Structures predicted but not labelled (Dice 0, no distances)": summary["empty_labels"],
        "Structures in neither mask (left out)": summary["both_empty"],
    }
    if summary["distance_unit"] == "mm":
        counts["Cases with no spacing (left out of the distances)"] = summary["cases_without_spacing"]
    counts["Failed, and left out of every figure"] = summary["failed"]
    return [f"{note}: {count}" for note, count in counts.items() if count]


def format_summary(summary: Mapping[str, Any]) -> str:
    """A summary as a small table, followed by whatever its figures leave out."""
    scored = summary["cases"] - summary["failed"]
    lines = [f"Scored {scored} of {summary['cases']} cases. Target annotation: {summary['target_annotation']}."]
    if summary["dice"]["n"]:
        lines += [f"{name:<26}" + "".join(f" {cell:>8}" for cell in cells) for name, *cells in summary_table(summary)]
    lines += summary_notes(summary)
    lines += [f"  {name}: {cause}" for name, cause in summary["failures"].items()][:_MAX_FAILURES_SHOWN]
    if summary["failed"] > _MAX_FAILURES_SHOWN:
        lines.append(f"  and {summary['failed'] - _MAX_FAILURES_SHOWN} more, named in scores.csv")
    return "\n".join(lines)


def group_rows(rows: Rows, column: str) -> dict[Any, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _summarize_metrics(rows: Rows, distance_unit: str | None) -> dict[str, Any]:
    cases = list(group_rows(rows, "case").values())
    in_unit = [case for case in cases if case[0]["distance_unit"] == distance_unit]
    empty = [row["empty"] for row in rows]
    return {
        **{
            metric: _statistics(mean_score(case, metric) for case in (in_unit if metric in DISTANCES else cases))
            for metric in METRICS
        },
        "empty_predictions": empty.count("prediction"),
        "empty_labels": empty.count("label"),
        "both_empty": empty.count("both"),
    }


def _statistics(scores: Iterable[float | None]) -> dict[str, float | None]:
    values = np.array([score for score in scores if score is not None])
    if not values.size:
        return {**dict.fromkeys(_STATISTICS), "n": 0}
    spread = float(values.std(ddof=1)) if values.size > 1 else None
    figures = [float(values.mean()), spread, *np.percentile(values, [50, 10, 90, 0, 100]).tolist()]
    return {**dict(zip(_STATISTICS, figures, strict=True)), "n": values.size}
