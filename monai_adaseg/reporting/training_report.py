"""The report in a run folder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from monai.data import MetaTensor

from monai_adaseg.reporting.charts import history_charts, size_charts
from monai_adaseg.reporting.evidence import FLAG_NOTE, SIZES_TITLE, doubt_order, evidence_strip, evidence_table
from monai_adaseg.reporting.page import MOST_SHOWN, Card, Page, Strip, Table
from monai_adaseg.reporting.thumbnails import make_thumbnails
from monai_adaseg.reporting.views import choose_views

if TYPE_CHECKING:
    from monai_adaseg.engines.review import ReviewedCase

_WHEN = {"before": "Before adaptation", "after": "After adaptation"}
_SHOWN_ELSEWHERE = ("format_version", "target_annotation", "adaptation")

type Translate = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def write_training_report(
    folder: Path,
    record: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]],
    cases: Sequence[ReviewedCase],
    class_names: Sequence[str],
    translate: Translate | None = None,
) -> Path:
    """
    Args:
        folder: the run folder.
        record: its ``run.json``.
        history: the trainer's rows.
        cases: the target images that the review looked at.
        class_names: by index, the background first.
        translate: the ``infer`` of a pipeline that translates, if the network can.
    """
    cases = sorted(cases, key=lambda case: doubt_order(case.name, case.evidence["after"]))
    before, after = ({case.name: case.evidence[when] for case in cases if when in case.evidence} for when in _WHEN)
    review, shown = record.get("adaptation"), cases[:MOST_SHOWN]
    if review:
        verdict, notes = f"Judged without labels, the adaptation {review['verdict']}.", [FLAG_NOTE]
    else:
        verdict, notes = "Trained on the source alone.", ["To see this model's masks, run adaseg predict."]
    if record["status"] != "finished":
        notes.append(f"The run stopped early, after {record['steps']} steps.")
    if dice := [row["source_dice"] for row in history if "source_dice" in row]:
        notes.append(
            f"Dice on {len(record['cases']['validation'])} held-out source case(s) at the end: {dice[-1]:.3f}."
        )
    settings = {key.replace("_", " "): value for key, value in record.items() if key not in _SHOWN_ELSEWHERE}
    return Page(
        "train",
        verdict,
        record["target_annotation"],
        notes,
        summary=_summary(review) if review else None,
        cards_title=f"Target images: the {len(shown)} most doubtful of the {len(cases)} looked at",
        cards=[_card(case, translate) for case in shown],
        classes=dict(enumerate(class_names[1:], 1)),
        charts={
            SIZES_TITLE: size_charts(after, class_names, before),
            "Dice and weighted loss terms": history_charts(history),
        },
        cases=evidence_table("Target images after adaptation", after, class_names),
        settings=settings | {"cases": {group: len(names) for group, names in record["cases"].items()}},
    ).write(folder)


def _summary(review: Mapping[str, Any]) -> Table:
    columns = {"when": "", "flagged": "Flagged", "confidence": "Mean confidence", "collapsed": "Empty or full"}
    rows = [
        {"when": text, **review[when]} | {key: f"{review[when][key]:.0%}" for key in ("flagged", "collapsed")}
        for when, text in _WHEN.items()
        if when in review
    ]
    return Table(f"Masks of {review['cases']} target images", columns, rows)


def _card(case: ReviewedCase, translate: Translate | None) -> Card:
    image: Any = case.image
    # The mask after adaptation comes first, since the slices go through the first.
    order = [when for when in ("after", "before") if when in case.masks]
    masks = [MetaTensor(case.masks[when].as_subclass(torch.Tensor), image.affine) for when in order]
    thumbnails = make_thumbnails(choose_views(image, masks))
    strips = [evidence_strip(thumbnails, case.evidence[when], _WHEN[when], order.index(when)) for when in order[::-1]]
    if translate:
        translated = MetaTensor(translate({"image": image})["pred"].cpu(), image.affine)
        strips.append(Strip.of_translation(make_thumbnails(choose_views(translated, masks))))
    return Card(case.name, strips)
