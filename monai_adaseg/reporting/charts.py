"""The geometry of a report's charts. The template draws them as SVG."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple

MOST_POINTS = 1000

type Row = Mapping[str, Any]


class Series(NamedTuple):
    """A band's points go out along its lower edge and back along its upper one. ``style`` is a CSS class."""

    name: str
    shape: Literal["line", "dots", "band"]
    style: str
    points: Sequence[tuple[float, float]]
    point_names: Sequence[str] = ()


class Axis:
    """Places values between two pixel positions, and picks round ones to label."""

    def __init__(self, values: Sequence[float], start: float, end: float, whole: bool = False) -> None:
        self.start, self.end = start, end
        self.low, self.high = min(0, *values), max(0, *values)
        if self.high == self.low:
            self.high = 1
        rough = max((self.high - self.low) / 5, whole)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step + 1e-9)
        self.ticks = [step * index for index in range(first, last + 1)]

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)


@dataclass(frozen=True)
class Chart:
    """Both axes include 0. ``spans`` are named stretches of x, and ``y_top`` is a value that y must reach."""

    title: str
    x_label: str
    series: Sequence[Series]
    spans: Sequence[tuple[str, float, float]] = ()
    y_top: float = 0
    width: int = 560
    height: int = 240
    counts: bool = True

    @cached_property
    def x(self) -> Axis:
        values = [x for each in self.series for x, _ in each.points] + [end for *_, end in self.spans]
        return Axis(values, 52, self.width - 16, whole=self.counts)

    @cached_property
    def y(self) -> Axis:
        return Axis([self.y_top, *(y for each in self.series for _, y in each.points)], self.height - 36, 18)


def history_charts(history: Sequence[Row]) -> list[Chart]:
    """Dice where it was measured, then each loss term alone, since they differ by orders of magnitude."""
    ends = {stage: max(row["step"] for row in rows) for stage, rows in groupby(history, lambda row: row["stage"])}
    spans = list(zip(ends, [0, *ends.values()], ends.values(), strict=False))

    def points(key: str) -> list[tuple[float, float]]:
        return [(row["step"], row[key]) for row in history if key in row]

    def chart(title: str, series: Sequence[Series], y_top: float = 0) -> Chart:
        return Chart(title, "step", series, spans, y_top, width=360, height=200)

    dice = [
        Series("held-out source", "line", "plain", points("source_dice")),
        Series("target (report only)", "line", "flagged", points("target_dice")),
    ]
    dice = [each for each in dice if each.points]
    terms = dict.fromkeys(key for row in history for key in row if "/" in key)
    return [chart("Dice", dice, 1)] * bool(dice) + [chart(t, [Series("", "line", "plain", points(t))]) for t in terms]


def class_suffixes(class_names: Sequence[str]) -> dict[str, str]:
    """The name of each foreground class, by how its keys end in a mask's evidence."""
    return {"" if len(class_names) == 2 else f"_{index}": name for index, name in enumerate(class_names) if index}


def size_charts(
    evidence: Mapping[str, Row], class_names: Sequence[str], before: Mapping[str, Row] | None = None
) -> list[Chart]:
    """For each class and unit, the size of each case against its bounds. ``evidence`` is by case name."""
    by_unit = defaultdict(list)
    for name, row in evidence.items():
        if "size_unit" in row:
            by_unit[row["size_unit"]].append(name)
    charts = []
    for suffix, class_name in class_suffixes(class_names).items():
        keys = [key + suffix for key in ("size", "size_lower", "size_upper")]
        for unit, names in by_unit.items():
            title = f"{class_name} ({'share of the image' if unit == 'fraction' else unit})"
            series = _size_series({name: evidence[name] for name in names}, before, *keys)
            charts.append(Chart(title, "cases, smallest first", series))
    return charts


def _size_series(
    evidence: Mapping[str, Row], before: Mapping[str, Row] | None, size: str, lower: str, upper: str
) -> list[Series]:
    ranked = _ranked({name: row[size] for name, row in evidence.items()})
    edges = [
        [(rank + side, evidence[name][key]) for rank, name in ranked for side in (-0.5, 0.5)] for key in (lower, upper)
    ]
    series = [Series("the source's range", "band", "range", edges[0] + edges[1][::-1])]
    if before:
        series.append(_dots("before adaptation", "before", ranked, {name: row[size] for name, row in before.items()}))
    for label, style, flag in (("not flagged", "plain", "no"), ("flagged", "flagged", "yes")):
        sizes = {name: row[size] for name, row in evidence.items() if row["flag"] == flag}
        series.append(_dots(label, style, ranked, sizes))
    return [each for each in series if each.points]


def dice_chart(dice: Mapping[str, float]) -> Chart:
    return Chart("Dice", "cases, worst first", [_dots("", "plain", _ranked(dice), dice)], y_top=1)


def true_size_chart(title: str, rows: Sequence[Row]) -> Chart:
    """Predicted against true size, for rows of ``scores.csv`` with one class and unit."""
    rows = [rows[index] for index in _even_sample(len(rows))]
    points = [(row["true_size"], row["predicted_size"]) for row in rows]
    largest = max(map(max, points))
    equal = Series("equal", "line", "before", [(0, 0), (largest, largest)])
    cases = Series("", "dots", "plain", points, [row["case"] for row in rows])
    return Chart(title, "true size", [equal, cases], counts=False)


def _even_sample(count: int) -> list[int]:
    """The first and the last are always kept."""
    kept = min(count, MOST_POINTS)
    return [index * (count - 1) // max(kept - 1, 1) for index in range(kept)]


def _ranked(values: Mapping[str, float]) -> list[tuple[int, str]]:
    names = sorted(values, key=values.__getitem__)
    return [(index + 1, names[index]) for index in _even_sample(len(names))]


def _dots(label: str, style: str, ranked: Sequence[tuple[int, str]], values: Mapping[str, float]) -> Series:
    kept = [(rank, name) for rank, name in ranked if name in values]
    return Series(label, "dots", style, [(rank, values[name]) for rank, name in kept], [name for _, name in kept])
