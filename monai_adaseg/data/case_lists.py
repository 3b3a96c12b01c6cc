"""Cases that are listed in a file: a Decathlon datalist or a CSV."""

import json
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai_adaseg.data.files import Entry, Files, absolute, entries_of, fold, walk
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import patient_key, split_suffix
from monai_adaseg.io.tables import MissingColumnsError, read_table

_LABEL_KEYS = ("label", "mask")
_PATIENT_KEYS = ("patient", "patient_id", "patientid", "subject", "subject_id", "subjectid")
_SECTIONS = ("training", "validation", "test", "testing")


def is_case_list(path: Path) -> bool:
    """Whether a path is named as a datalist or a CSV."""
    return path.suffix.lower() in (".json", ".csv", ".tsv") and not path.is_dir()


def read_case_list(
    path: Path, problems: list[str], with_labels: bool, training_only: bool = False
) -> list[tuple[Entry, Files | None]]:
    """The (image, mask) pairs of a list, whose paths are relative to its folder.

    Args:
        path: the list.
        problems: receives what is wrong with single entries.
        with_labels: if False, the masks' entries are not even looked at.
        training_only: leave out a datalist's validation and test sections.
    """
    pairs: list[tuple[Entry, Files | None]] = []
    for where, item in _json_items(path, training_only) if path.suffix.lower() == ".json" else _csv_items(path):
        try:
            image = _image(where, _resolve(where, "image", item.get("image"), path.parent))
            label = _first(item, _LABEL_KEYS) if with_labels else None
            masks = tuple(map(str, _resolve(where, "label", label, path.parent))) if label else ()
        except InputError as error:
            problems.append(str(error))
            continue
        image = replace(image, patient=patient_key(_first(item, _PATIENT_KEYS)) or image.patient)
        pairs.append((image, masks[0] if len(masks) == 1 else masks or None))
    return pairs


def with_patients(images: Sequence[Entry], root: Path) -> list[Entry]:
    """Add patients from the nearest cases.csv with the columns image and patient, in ``root`` or two levels above.

    ``image`` is the path of a file or of its folder; in ``root``'s own table, a file's name or stem will do.
    """
    for folder in (root, *root.parents[:2]):
        if not os.path.isfile(table := folder / "cases.csv"):
            continue
        try:
            rows = read_table(table, ["image"], _PATIENT_KEYS)
        except MissingColumnsError:
            continue
        patients = {}
        for row in rows:
            if patient := patient_key(next(filter(None, map(row.text, _PATIENT_KEYS)), None)):
                listed = row.text("image").replace("\\", "/")
                patients[fold(str(absolute(folder / listed)))] = patient
                if folder == root:
                    patients[fold(listed)] = patient
        found = []
        for image in images:
            path = Path(image.path)
            keys = (fold(str(key)) for key in (path, path.parent, path.name, image.stem))
            found.append(
                replace(image, patient=next((patients[key] for key in keys if key in patients), image.patient))
            )
        if found != list(images):
            return found
    return list(images)


def _first(item: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) not in (None, "", [])), None)


def _csv_items(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    optional = (*_LABEL_KEYS, *_PATIENT_KEYS)
    for row in read_table(path, ["image"], optional):
        yield row.where, {column: row.text(column) for column in ("image", *optional)}


def _json_items(path: Path, training_only: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable JSON datalist: {error}.") from None
    sections = _lower_keys(content) if isinstance(content, dict) else {"training": content}
    wanted = [name for name in _SECTIONS[: 1 if training_only else None] if isinstance(sections.get(name), list)]
    if not wanted:
        raise InputError(f'{path} has no "training" list. It needs {{"training": [{{"image": ..., "label": ...}}]}}.')
    for name in wanted:
        for number, item in enumerate(sections[name], 1):
            yield f"{path}, {name} entry {number}", _lower_keys(item) if isinstance(item, dict) else {"image": item}


def _lower_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}


def _resolve(where: str, what: str, value: Any, folder: Path) -> list[Path]:
    texts = value if isinstance(value, list) else [value]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"{where} gives no path for the {what}. Fill it in, or remove the entry.")
    return [_existing(where, what, text.strip().replace("\\", "/"), folder) for text in texts]


def _existing(where: str, what: str, text: str, folder: Path) -> Path:
    # macOS spells an accent as two characters, in lists and in file names alike.
    spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    paths = [absolute(folder / os.path.expanduser(spelling)) for spelling in spellings]
    if (path := next(filter(os.path.exists, paths), None)) is None:
        raise InputError(f"{where}: the {what} {paths[0]} does not exist. Paths are relative to the list's folder.")
    return path


def _image(where: str, paths: Sequence[Path]) -> Entry:
    if len(paths) == 1 and not paths[0].is_dir():
        return next(iter(entries_of(paths)), Entry(str(paths[0]), (), split_suffix(paths[0].name)[0]))
    entries = entries_of(list(walk(paths[0])) if len(paths) == 1 else paths)
    if len(entries) != 1:
        raise InputError(f"{where} names {len(entries)} images. A case is one file or one DICOM series: one contrast.")
    return entries[0]
