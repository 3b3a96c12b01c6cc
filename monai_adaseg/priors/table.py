"""Sizes that the user knows, from anatomy or from measurement."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.io.tables import Row, read_table
from monai_adaseg.priors.base import TargetCase, UniformPrior
from monai_adaseg.priors.bounds import SizeBounds
from monai_adaseg.priors.rows import CaseRows

#: The dimensions that each unit measures, and its size in mm2 or mm3.
UNITS = {"mm2": (2, 1.0), "cm2": (2, 100.0), "mm3": (3, 1.0), "cm3": (3, 1000.0), "ml": (3, 1000.0), "fraction": (0, 1)}
REQUIRED, OPTIONAL = ("lower", "upper", "unit"), ("class", "case", "slice")

#: A CSV file, its rows, or its one row.
type SizeTable = str | PathLike[str] | Sequence[Mapping[str, Any]] | Mapping[str, Any]


@dataclass(frozen=True)
class SizeRange:
    lower: float
    upper: float
    unit: str

    @classmethod
    def of(cls, row: Row) -> SizeRange:
        lower, upper = row.number("lower") or 0.0, row.number("upper")
        upper = math.inf if upper is None else upper
        unit = row.text("unit").casefold().replace("²", "2").replace("³", "3").replace("^", "")
        if unit not in UNITS:
            raise InputError(f"{row.where}: {unknown_name('unit', row.text('unit'), UNITS)}")
        if not 0 <= lower <= upper:
            cause = "is negative" if lower < 0 else f"is above the upper bound {upper:g}"
            raise InputError(f"{row.where}: the lower bound {lower:g} {cause}. Give 0 <= lower <= upper.")
        if unit == "fraction" and (lower > 1 or 1 < upper < math.inf):
            raise InputError(f"{row.where}: a fraction lies between 0 and 1. Write 25% as 0.25.")
        return cls(lower, upper, unit)

    def in_voxels(self, case: TargetCase, axis: int | None) -> np.ndarray:
        dims, size = UNITS[self.unit]
        voxel = _voxel_size(case, axis, self.unit) if dims else 1 / case.grid.voxels(axis)
        values = np.array([self.lower, self.upper]) * size / voxel
        if values[0] > case.grid.voxels(axis):
            raise InputError(
                f"The lower bound of {self.lower:g} {self.unit} is more than all of {case.name}. Check the unit."
            )
        return values


def _voxel_size(case: TargetCase, axis: int | None, unit: str) -> float:
    grid = case.grid
    if not grid.spacing_known:
        raise InputError(f"{case.name} has no known spacing, so {unit} cannot be used. Give the unit 'fraction'.")
    if UNITS[unit][0] != len(grid.shape) - (axis is not None):
        bounded, fix = ("volume", "mL") if len(grid.shape) == 3 and axis is None else ("picture or slice", "mm2")
        raise InputError(f"Bounds in {unit} do not fit each {bounded} of {case.name}. Give them in {fix}.")
    return grid.voxel_size(axis)


class TablePrior(UniformPrior):
    """
    Sizes from a CSV file, or from rows such as ``[{"class": 1, "lower": 120, "upper": 260, "unit": "mL"}]``.

    A blank bound is no bound, and a class with no row is free. An area bounds each slice of a volume: from above
    only, since a slice may be empty, unless a :class:`TagsPrior` says which are not. Rows that name a ``case``, and
    perhaps a ``slice``, are measurements of the target, and the prior's annotation is then ``"sizes"``.
    """

    def __init__(self, table: SizeTable, num_classes: int = 2) -> None:
        super().__init__(num_classes)
        rows = read_table(table, REQUIRED, OPTIONAL) if isinstance(table, str | PathLike) else _constant_rows(table)
        ranges = [SizeRange.of(row) for row in rows]
        self._rows = CaseRows(zip(rows, ranges, strict=True), num_classes)
        self.per_slice = self._rows.names_slices or any(UNITS[each.unit][0] == 2 for each in ranges)
        self.annotation = "sizes" if self._rows.names_cases else "none"

    def where_present(self, case: TargetCase, axis: int | None) -> np.ndarray:
        values = np.tile([0, np.inf], (self.num_classes - 1, 1))
        for (index, position), size in {**self._rows.general, **self._rows.of(case, axis)}.items():
            if position is None:
                values[index - 1] = size.in_voxels(case, axis)
        return values

    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        bounds = super().__call__(case, axis)
        for (index, position), size in self._rows.of(case, axis).items():
            if position is not None:
                bounds.values[index - 1, position] = size.in_voxels(case, axis)
        return bounds


def _constant_rows(table: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> list[Row]:
    rows = []
    for number, entry in enumerate(table if isinstance(table, Sequence) else [table], start=1):
        if not isinstance(entry, Mapping):
            raise InputError(f"Each size must look like {{lower: 120, upper: 260, unit: mL}}, not {entry!r}.")
        for column in entry:
            if column not in REQUIRED + OPTIONAL:
                raise unknown_name("size column", column, REQUIRED + OPTIONAL)
        cells = {column: str(value) for column, value in entry.items() if value not in (None, math.inf)}
        rows.append(Row(cells, f"Size {number}"))
    return rows
