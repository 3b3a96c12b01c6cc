"""The columns that size tables and tag tables share: which class, case and slice a row is about."""

import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import split_suffix
from monai_adaseg.io.tables import Row
from monai_adaseg.priors.base import TargetCase


def case_key(name: str) -> str:
    """Lets a table name a case with or without its file's extension, in either letter case."""
    return unicodedata.normalize("NFC", split_suffix(name.replace("\\", "/"))[0]).casefold()


def whole_number(row: Row, column: str) -> int | None:
    value = row.number(column)
    if value is not None and (value < 0 or not value.is_integer()):
        raise InputError(f"{row.where}: {column} must be a whole number, 0 or more, not {row.text(column)!r}.")
    return None if value is None else int(value)


class CaseRows[Value]:
    """A table's values by case (``""`` for every case), then by class and slice (None for the whole case)."""

    def __init__(self, rows: Iterable[tuple[Row, Value]], num_classes: int) -> None:
        self._cases: dict[str, dict[tuple[int, int | None], Value]] = {}
        for row, value in rows:
            index, position = whole_number(row, "class"), whole_number(row, "slice")
            if index is None and num_classes == 2:
                index = 1
            if index is None or not 1 <= index < num_classes:
                raise InputError(f"{row.where}: give a class from 1 to {num_classes - 1} in the column 'class'.")
            if position is not None and not row.text("case"):
                raise InputError(f"{row.where}: a slice number needs a name in the column 'case'.")
            entries = self._cases.setdefault(case_key(row.text("case")), {})
            if entries.setdefault((index, position), value) != value:
                raise InputError(f"{row.where}: an earlier row says otherwise of the same case and class. Keep one.")
        if not self._cases:
            raise InputError("The prior's table has no rows. Add one for each class.")
        self.names_cases = any(self._cases)
        self.names_slices = any(position is not None for entries in self._cases.values() for _, position in entries)

    @property
    def general(self) -> Mapping[tuple[int, int | None], Value]:
        return self._cases.get("", {})

    def of(self, case: TargetCase, axis: int | None) -> Mapping[tuple[int, int | None], Value]:
        """The rows that name this case. Without any, there must be rows for every case."""
        key = case_key(case.name)
        entries = self._cases.get(key) or self._cases.get(PurePosixPath(key).name, {})
        if not entries and not self.general:
            raise InputError(f"The prior's table has no row for the case {case.name!r}. Add one, with that name.")
        last = max((position for _, position in entries if position is not None), default=None)
        if last is not None and axis is None:
            raise InputError(f"The prior's table names slices of {case.name}, but the bounds are for whole images.")
        if last is not None and axis is not None and last >= case.grid.shape[axis]:
            raise InputError(
                f"The prior's table names slice {last} of {case.name}, whose slices are 0 to "
                f"{case.grid.shape[axis] - 1}. Count from 0, along the file's own axis {axis}."
            )
        return entries
