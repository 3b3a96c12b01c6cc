"""The report beside a folder of predictions."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.data import MetaTensor

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_image, read_mask
from monai_adaseg.io.formats import split_suffix
from monai_adaseg.reporting.charts import size_charts
from monai_adaseg.reporting.evidence import FLAG_NOTE, SIZES_TITLE, doubt_order, evidence_strip, evidence_table
from monai_adaseg.reporting.inputs import NO_IMAGE, blank_like, source_of
from monai_adaseg.reporting.page import MOST_SHOWN, Card, Page, Picture, Strip, Table
from monai_adaseg.reporting.thumbnails import make_thumbnails
from monai_adaseg.reporting.views import choose_views

type Row = Mapping[str, Any]


class PredictionReport:
    """
    Keeps thumbnails of the most doubtful results as they go by, and no others, so that its memory is bounded.

    Args:
        folder: the output folder.
        class_names: by index, the background first.
        settings: shown as they are.
    """

    def __init__(self, folder: Path, class_names: Sequence[str], settings: Mapping[str, Any]) -> None:
        self.folder = folder
        self.class_names = class_names
        self.settings = settings
        self._kept: dict[tuple, Callable[[], list[Strip]]] = {}
        self._lock = threading.Lock()

    def offer(self, row: Row, image: MetaTensor, result: torch.Tensor) -> None:
        """A case's columns of ``cases.csv``, its image on the model's grid, and its result on the file's."""
        place = _place(row)
        with self._lock:
            if len(self._kept) < MOST_SHOWN or place < max(self._kept):
                self._kept[place] = _drawing(row, image, result)
            if len(self._kept) > MOST_SHOWN:
                del self._kept[max(self._kept)]

    def write(self, rows: Sequence[Row], preprocessing: Callable) -> Path:
        """``rows`` are all those of ``cases.csv``. Any to be shown that another job made are read again."""
        done = sorted((row for row in rows if row["status"] == "ok"), key=_place)
        evidence, shown = {_name(row): row for row in done}, done[:MOST_SHOWN]
        flagged, judged = sum(row.get("flag") == "yes" for row in done), any("flag" in row for row in done)
        outcome = f", {flagged} of them flagged for a look" if judged else ""
        return Page(
            "predict",
            f"{len(done)} done{outcome}; {len(rows) - len(done)} failed.",
            rows[0]["target_annotation"],
            notes=[FLAG_NOTE] * judged,
            failures=Table.of_failures({row["input"]: row["error"] for row in rows if row["status"] != "ok"}),
            cards_title=f"The {len(shown)} most doubtful of {len(done)}" if judged else f"{len(shown)} of {len(done)}",
            cards=[Card(_name(row), self._strips(row, preprocessing)) for row in shown],
            classes=dict(enumerate(self.class_names[1:], 1)) if any("mask" in row for row in shown) else {},
            charts={SIZES_TITLE: size_charts(evidence, self.class_names)},
            cases=evidence_table("All cases, the most doubtful first", evidence, self.class_names) if judged else None,
            settings=self.settings,
        ).write(self.folder)

    def _strips(self, row: Row, preprocessing: Callable) -> list[Strip]:
        if kept := self._kept.get(_place(row)):
            return kept()
        try:
            result = (read_mask if "mask" in row else read_image)(self.folder / _file(row))
        except InputError as error:
            return [Strip("", [], str(error))]
        try:
            image = preprocessing({"image": source_of(row["input"], result)})["image"]
        except InputError, OSError, RuntimeError:  # Compose wraps the first two in the last
            image = None
        if image is None or tuple(image.meta["spatial_shape"]) != result.shape[1:]:
            return [strip._replace(caption=NO_IMAGE) for strip in _drawing(row, blank_like(result), result)()[-1:]]
        return _drawing(row, image, result)()


def _file(row: Row) -> str:
    return row.get("mask") or row["synthetic_image"]


def _name(row: Row) -> str:
    return split_suffix(_file(row).partition("/")[2])[0]


def _place(row: Row) -> tuple:
    return doubt_order(_name(row), row)


def _drawing(row: Row, image: MetaTensor, result: torch.Tensor) -> Callable[[], list[Strip]]:
    """Shrinks a case now, and leaves the drawing until it is certain to be shown."""
    result = MetaTensor(result.as_subclass(torch.Tensor), image.meta.get("original_affine", image.affine))
    if "mask" in row:
        thumbnails = make_thumbnails(choose_views(image, [result]))
        return lambda: [evidence_strip(thumbnails, row)]
    real, translated = (make_thumbnails(choose_views(each, [])) for each in (image, result))
    pictures = [Picture(each.image, None, each.plane) for each in real]
    return lambda: [Strip("The input", pictures), Strip.of_translation(translated)]
