"""CSV tables as spreadsheets save them."""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_adaseg.errors import InputError
from monai_adaseg.io.atomic import atomic_path

_DELIMITERS = ",;\t|"
# Text that a spreadsheet would run. Leading apostrophes are included so that the escape can be undone exactly.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class MissingColumnsError(InputError):
    """No line of a table names all the required columns."""


@dataclass(frozen=True)
class Row:
    """One row of a table. ``where`` is "file, line N", for messages."""

    cells: Mapping[str, str]
    where: str
    decimal_marks: frozenset[str] = frozenset(".")

    def text(self, column: str) -> str:
        """The cell's text; "" if it is blank or the table has no such column."""
        return self.cells.get(_column_key(column), "")

    def number(self, column: str) -> float | None:
        """The cell's value, with a decimal point or comma; None if it is blank or the table has no such column."""
        text = self.text(column)
        if not text:
            return None
        if not _DECIMAL.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise InputError(
                f"{self.where}: {column} is {text!r}, which is not a plain number. "
                "Write it with no unit and no thousands separator, or leave the cell blank."
            )
        if _ONE_GROUP.fullmatch(text) and self.decimal_marks != {text[-4]}:
            raise InputError(
                f"{self.where}: {column} is {text!r}, which could mean {value:g} or {value * 1000:.0f}. "
                "Remove the thousands separator, or add a fourth decimal."
            )
        return value


def read_table(path: str | os.PathLike[str], required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """Read the rows of a UTF-8 CSV file.

    The header is the first line that names every required column, in any letter case and with spaces for
    underscores. It settles the delimiter (comma, semicolon, tab or bar). Lines above it and empty rows are skipped.

    Args:
        path: the file.
        required: columns that the header must name.
        optional: further columns to keep. All others are ignored.
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    wanted = [_column_key(column) for column in (*required, *optional)]
    delimiter, header_line, header = _find_header(path, text, required, wanted)
    if repeated := [key for key in wanted if header.count(key) > 1]:
        raise InputError(f"{path}, line {header_line}: the column {repeated[0]!r} appears twice. Keep one.")

    records = []
    for line, cells in _records(path, text, delimiter):
        if line <= header_line or [_column_key(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells but the header has {len(header)}. Put quotes around "
                f"values that hold {delimiter!r}, such as numbers with a decimal comma."
            )
        kept = {key: _unescape(cell) for key, cell in zip(header, cells, strict=False) if key in wanted}
        if any(kept.values()):
            records.append((line, kept))
    marks = _decimal_marks([cell for _, cells in records for cell in cells.values()], delimiter)
    return [Row(cells, f"{path}, line {line}", marks) for line, cells in records]


def write_table(path: str | os.PathLike[str], rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> None:
    """Write ``columns`` of ``rows`` as CSV, atomically.

    None and absent values are left blank. Text that a spreadsheet would take for a formula gets a leading apostrophe,
    which :func:`read_table` removes.
    """
    with atomic_path(path) as temporary, temporary.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape, columns))
        writer.writerows([_escape(row.get(column)) for column in columns] for row in rows)


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", _unescape(name).strip().casefold())


def _escape(value: object) -> object:
    if isinstance(value, str | os.PathLike) and _FORMULA.match(str(value)):
        return f"'{value}"
    return value


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _records(path: object, text: str, delimiter: str, strict: bool = True) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line} is not valid CSV ({error}). Check its quotation marks.") from None


def _find_header(path: object, text: str, required: Sequence[str], wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, line number and column keys of the header."""
    candidates = [
        (delimiter, line, [_column_key(cell) for cell in cells])
        for delimiter in _DELIMITERS
        for line, cells in _records(path, "\n".join(text.split("\n", 50)[:50]), delimiter, strict=False)
    ]

    def fit(candidate: tuple[str, int, list[str]]) -> tuple[int, int, int, int]:
        _, line, keys = candidate
        return sum(_column_key(name) in keys for name in required), len(set(wanted) & set(keys)), -line, len(keys)

    best = max(candidates, key=fit, default=(",", 0, []))
    missing = [name for name in required if _column_key(name) not in best[2]]
    if missing or not set(wanted) & set(best[2]):
        raise MissingColumnsError(
            f"{path} has no column named {' or '.join(map(repr, missing or wanted))}. "
            f"It needs a header line with the columns: {', '.join(required or wanted)}."
        )
    return best


def _decimal_marks(cells: Sequence[str], delimiter: str) -> frozenset[str]:
    """The decimal marks that the table demonstrably uses, by which a value such as 1,234 is settled."""
    plain = [cell for cell in cells if _DECIMAL.fullmatch(cell) and not _ONE_GROUP.fullmatch(cell)]
    marks = {mark for cell in plain for mark in ".," if mark in cell}
    return frozenset(marks or ("." if delimiter == "," else ""))
