"""Listing the images under a folder, and naming them."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import SUFFIXES, format_of, split_suffix

type Files = str | tuple[str, ...]

_SYSTEM_FOLDERS = ("@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information")
_DATA_HALVES = {".img": ".hdr", ".img.gz": ".hdr.gz"}


@dataclass(frozen=True)
class Entry:
    """One image or mask on disk.

    Attributes:
        source: its file, or the files of its series.
        folders: the folders between the location that was searched and the entry.
        stem: its file's name without the suffix; for a series, its folder's name.
        patient: the ``patient_key`` that one patient's images share; "" if unknown.
    """

    source: Files
    folders: tuple[str, ...]
    stem: str
    patient: str = ""

    @property
    def path(self) -> str:
        """The only or first file."""
        return self.source if isinstance(self.source, str) else self.source[0]


def fold(text: str) -> str:
    """``text`` as a file system that ignores letter case and Unicode form would compare it."""
    return unicodedata.normalize("NFC", text).casefold()


def absolute(path: str | os.PathLike[str]) -> Path:
    """The absolute path, with links left as they are so that names stay the user's."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def walk(root: Path, skip: Collection[Path] = (), _above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every visible file under ``root``, in a fixed order. Links to folders are followed, but not in circles."""
    real = os.path.realpath(root)
    if real in _above:
        return
    try:
        children = sorted(os.scandir(root), key=lambda child: child.name)
    except OSError as error:
        raise InputError(f"{root} cannot be listed: {error.strerror}.") from None
    for child in children:
        if child.name.startswith(".") or child.name in _SYSTEM_FOLDERS or (path := root / child.name) in skip:
            continue
        if child.is_dir():
            yield from walk(path, skip, (*_above, real))
        elif child.is_file() or not path.exists():  # a broken link is listed, to fail by name; a pipe is not
            yield path


def entries_of(files: Sequence[Path], root: Path | None = None) -> list[Entry]:
    """The images among ``files``, with DICOM series joined and clutter dropped. Only DICOM headers are read."""

    def folders(path: Path) -> tuple[str, ...]:
        return path.parts[len(root.parts) : -1] if root else ()

    present = {fold(str(path)) for path in files}
    entries, dicom = [], []
    for path in files:
        stem, suffix = split_suffix(path.name)
        if suffix in _DATA_HALVES and fold(str(path.with_name(stem + _DATA_HALVES[suffix]))) in present:
            continue
        try:
            kind = format_of(path)
        except OSError:
            kind = SUFFIXES.get(suffix)
        if kind == "dicom":
            dicom.append(path)
        elif kind:
            entries.append(Entry(str(path), folders(path), stem))
    if dicom:
        from monai_adaseg.io.dicom_series import group_dicom

        groups = group_dicom(dicom)
        series = Counter(group.paths[0].parent for group in groups if len(group.paths) > 1)
        seen: Counter[Path] = Counter()
        for group in groups:
            first = group.paths[0]
            if len(group.paths) == 1:
                entries.append(Entry(str(first), folders(first), split_suffix(first.name)[0], group.patient))
                continue
            seen[first.parent] += 1
            number = f"_series{group.series_number or seen[first.parent]}" if series[first.parent] > 1 else ""
            source = tuple(map(str, group.paths))
            entries.append(Entry(source, folders(first.parent), first.parent.name + number, group.patient))
    return sorted(entries, key=lambda entry: entry.path)


def unique_names(entries: Sequence[Entry]) -> list[str]:
    """A name for each entry that is safe as a relative path on any system.

    It is the stem. Entries that clash get as many parent folders as tell them apart, then their suffix or a number.
    """
    stems = [_safe(entry.stem) for entry in entries]
    namesakes: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        namesakes.setdefault(fold(stem), []).append(index)
    names = list(stems)
    for indices in namesakes.values():
        if len(indices) == 1:
            continue
        parents = [_parents(entries[index]) for index in indices]
        distinct = len({fold("/".join(parts)) for parts in parents})
        depth = 0
        while len({fold("/".join(parts[:depth])) for parts in parents}) < distinct:
            depth += 1
        # A folder that they all share, such as images/, tells nothing.
        telling = [level for level in range(depth) if len({parts[level : level + 1] for parts in parents}) > 1]
        for index, parts in zip(indices, parents, strict=True):
            names[index] = "/".join([*(parts[level] for level in telling[::-1] if level < len(parts)), stems[index]])

    counts = Counter(map(fold, names))
    taken = {name for name, count in counts.items() if count == 1}
    for index in sorted(range(len(names)), key=lambda index: entries[index].path):
        if counts[fold(names[index])] > 1:
            name = base = names[index] + split_suffix(entries[index].path)[1].replace(".", "_")
            number = 1
            while fold(name) in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(fold(name))
            names[index] = name
    return names


def _parents(entry: Entry) -> tuple[str, ...]:
    """The folders above an entry, nearest first, without the one that it is named after."""
    parts = Path(entry.path).parts[-2:0:-1]
    named_after = parts[:1] == (entry.stem,) or not isinstance(entry.source, str)
    return tuple(map(_safe, parts[1:] if named_after else parts))


def _safe(part: str) -> str:
    part = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]|^[. ]|[. ]$', "_", part) or "_"
    if re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", part, re.IGNORECASE):  # devices on Windows
        part = f"_{part}"
    return part.encode()[:220].decode(errors="ignore")


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one error with all of ``problems``, if there are any."""
    if len(problems) > 1:
        raise InputError("\n  ".join([f"{len(problems)} problems with the data:", *problems]))
    if problems:
        raise InputError(problems[0])
