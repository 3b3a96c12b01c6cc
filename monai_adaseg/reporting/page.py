"""The one HTML page behind every report: what it holds, and where it may be written."""

import base64
import functools
import io
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
from PIL import Image

from monai_adaseg import __version__
from monai_adaseg.io import atomic_path
from monai_adaseg.io.formats import PathLike
from monai_adaseg.reporting.charts import Chart
from monai_adaseg.reporting.thumbnails import LABEL_COLOUR, Thumbnail, class_colour

#: Cases with pictures, and rows in a table. They bound a report's size and the time to make it.
MOST_SHOWN, MOST_ROWS = 16, 2000

type Command = Literal["train", "predict", "evaluate"]


class Picture(NamedTuple):
    image: Image.Image
    overlay: Image.Image | None
    plane: str


class Strip(NamedTuple):
    """One look at a case, in each of its planes."""

    caption: str
    pictures: Sequence[Picture]
    alert: str = ""

    @classmethod
    def of_masks(
        cls, caption: str, thumbnails: Sequence[Thumbnail], mask: int = 0, label: int | None = None, alert: str = ""
    ) -> Strip:
        """``mask`` and ``label`` are places among the thumbnails' masks."""
        return cls(caption, [Picture(each.image, each.overlay(mask, label), each.plane) for each in thumbnails], alert)

    @classmethod
    def of_translation(cls, thumbnails: Sequence[Thumbnail]) -> Strip:
        pictures = [Picture(each.marked_synthetic(), None, each.plane) for each in thumbnails]
        return cls("Translated to the source's look", pictures, "Synthetic. Not for diagnosis.")


class Card(NamedTuple):
    name: str
    strips: Sequence[Strip]


class Table(NamedTuple):
    """``columns`` maps the keys of a row to their headings."""

    title: str
    columns: Mapping[str, str]
    rows: Sequence[Mapping[str, Any]]

    @classmethod
    def of_failures(cls, causes: Mapping[str, str]) -> Table | None:
        rows = [{"case": case, "cause": cause} for case, cause in causes.items()]
        return cls(f"Failed: {len(rows)}", {"case": "Case", "cause": "Cause"}, rows) if rows else None


@dataclass(frozen=True)
class Page:
    """All of it is text, never markup. An empty part is left out."""

    command: Command
    verdict: str
    target_annotation: str
    notes: Sequence[str] = ()
    summary: Table | None = None
    failures: Table | None = None
    cards_title: str = ""
    cards: Sequence[Card] = ()
    classes: Mapping[int, str] = field(default_factory=dict)
    charts: Mapping[str, Sequence[Chart]] = field(default_factory=dict)
    cases: Table | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def write(self, folder: PathLike) -> Path:
        path = report_path(folder, self.command)
        html = _opening(self.command) + _template().render(page=self)
        with atomic_path(path) as temporary:
            temporary.write_bytes(html.encode(errors="replace"))  # a file's name need not be valid Unicode
        return path


def report_path(folder: PathLike, command: Command) -> Path:
    """Where a command's report is or will be: ``report.html``, unless a user or another command has that name."""
    numbered = (f"report-{command}-{number}.html" for number in itertools.count(2))
    paths = (Path(folder, name) for name in itertools.chain(["report.html", f"report-{command}.html"], numbered))
    return next(path for path in paths if not os.path.lexists(path) or _opens_with(path, _opening(command).encode()))


def _opening(command: Command) -> str:
    return f"<!doctype html><!-- adaseg {command} replaces this file -->\n"


def _opens_with(path: Path, opening: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(opening)) == opening
    except OSError:
        return False


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_uri": _data_uri, "plain": _plain}
    constants = {"version": __version__, "most_rows": MOST_ROWS, "label_colour": LABEL_COLOUR}
    return environment.get_template("report.html.jinja", globals=constants | {"class_colour": class_colour})


def _data_uri(image: Image.Image) -> str:
    file, kind = io.BytesIO(), "png" if image.mode == "P" else "jpeg"
    image.save(file, kind, quality=85, compress_level=3)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _plain(value: Any) -> str:
    """A value as a reader would write it."""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_plain(each)}" for key, each in value.items() if each is not None)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_plain, value))}]"
    return "" if value is None else str(value)
