"""The report beside a table of scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_image, read_mask
from monai_adaseg.io.formats import Source
from monai_adaseg.reporting.charts import dice_chart, true_size_chart
from monai_adaseg.reporting.inputs import NO_IMAGE, blank_like, source_of
from monai_adaseg.reporting.page import MOST_SHOWN, Card, Page, Strip, Table
from monai_adaseg.reporting.scores import mean_score
from monai_adaseg.reporting.summary import Rows, group_rows, summary_notes, summary_table
from monai_adaseg.reporting.thumbnails import make_thumbnails
from monai_adaseg.reporting.views import choose_views

_COLUMNS = {
    **{"case": "Case", "class": "Class", "dice": "Dice", "hd95": "HD95", "surface_distance": "Surface distance"},
    **{"distance_unit": "Unit", "predicted_size": "Predicted size", "true_size": "True size", "size_unit": "Unit"},
}


class ScoredFiles(NamedTuple):
    """``image`` and ``flagged_because`` are from ``predict``'s ``cases.csv``, or empty."""

    prediction: Source
    label: Source
    image: str
    flagged_because: str


def write_evaluation_report(
    folder: Path, rows: Rows, summary: Mapping[str, Any], files: Mapping[str, ScoredFiles], settings: Mapping[str, Any]
) -> Path:
    """From the rows of ``scores.csv`` and their summary. Only the cases that are shown are read again."""
    scored = [row for row in rows if row["status"] == "ok"]
    by_case = group_rows(scored, "case")
    dice = {name: score for name, case in by_case.items() if (score := mean_score(case, "dice")) is not None}
    names = sorted(by_case, key=lambda name: (dice.get(name, 2), name))
    shown = names[:MOST_SHOWN]
    sizes = [
        true_size_chart(f"Predicted size of class {index} ({unit})", in_unit)
        for index, of_class in group_rows(scored, "class").items()
        for unit, in_unit in group_rows(of_class, "size_unit").items()
    ]
    mean = f" Mean Dice {summary['dice']['mean']:.3f}." if dice else ""
    headings, *lines = summary_table(summary)
    statistics = [dict(zip(headings, line, strict=True)) for line in lines]
    return Page(
        "evaluate",
        f"Scored {len(by_case)} of {summary['cases']} cases.{mean}",
        summary["target_annotation"],
        notes=summary_notes(summary),
        summary=Table("Scores", {heading: heading for heading in headings}, statistics) if lines else None,
        failures=Table.of_failures(summary["failures"]),
        cards_title=f"The {len(shown)} worst of {len(names)}",
        cards=[Card(name, [_strip(files[name], dice.get(name))]) for name in shown],
        classes={int(index): f"predicted class {index}" for index in summary["classes"]},
        charts={"Case by case": [dice_chart(dice), *sizes] if dice else []},
        cases=Table("All cases, the worst first", _COLUMNS, [row for name in names for row in by_case[name]]),
        settings=settings,
    ).write(folder)


def _strip(files: ScoredFiles, dice: float | None) -> Strip:
    label = read_mask(files.label)
    masks = [label, read_mask(files.prediction, like=label)]
    image, caption = blank_like(label), "Both masks are empty." if dice is None else f"Dice {dice:.3f}."
    if files.image:
        try:
            found = read_image(source_of(files.image, label))
            read_mask(files.prediction, like=found)  # refuses a file that is no longer this mask's image
            image = found
        except InputError, OSError:
            caption += f" {NO_IMAGE}"
    alert = files.flagged_because and f"Flagged: {files.flagged_because}."
    return Strip.of_masks(caption, make_thumbnails(choose_views(image, masks)), mask=1, label=0, alert=alert)
