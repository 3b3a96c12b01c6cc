"""Pairing predicted masks with reference masks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monai_adaseg.data.case_lists import is_case_list, read_case_list
from monai_adaseg.data.files import Entry, Files, absolute, entries_of, fold, raise_problems, unique_names, walk
from monai_adaseg.data.layouts import (
    image_keys,
    is_image_folder,
    join_masks,
    mask_stem,
    match_masks,
    scope_of,
    side_of,
    split_masks,
)
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import PathLike, describe, paths_of, split_suffix
from monai_adaseg.io.tables import MissingColumnsError, read_table


@dataclass
class _Mask:
    """A predicted or reference mask, with all that is known of the image it belongs to."""

    source: Files | None
    name: str
    scope: tuple[str, ...]
    stems: list[str]
    images: list[str] = field(default_factory=list)


def pair_masks(predictions: PathLike, labels: PathLike) -> list[tuple[str, Files | None, Files]]:
    """Find the prediction for each reference mask.

    Args:
        predictions: an output folder of ``predict``, or any folder of masks.
        labels: a folder of masks, or any labelled layout that ``find_cases`` reads.

    Returns:
        (name, prediction, label) for every label, with None where the prediction failed or is absent. A label with
        predictions on several contrasts appears once for each, under the prediction's name.

    Raises:
        InputError: nothing matches, or a name could mean several masks.
    """
    predictions, labels = absolute(predictions), absolute(labels)
    raise_problems([f"{path} does not exist." for path in (predictions, labels) if not os.path.exists(path)])
    problems: list[str] = []
    predicted, references = read_predictions(predictions), _masks(labels, problems)
    if not references and labels != predictions:  # two models' masks can be compared
        references = read_predictions(labels) or []
    if predicted is None:
        predicted = _masks(predictions, problems)
    references = [reference for reference in references if reference.source]
    for path, masks in ((predictions, predicted), (labels, references)):
        if not masks:
            problems.append(f"{path} holds no masks.")
    raise_problems(problems)

    if predictions.is_file() and labels.is_file() and len(predicted) == len(references) == 1:
        claims = {0: predicted}
    else:
        claims = _claims(predicted, references, problems)
    if not claims and not problems:
        raise InputError(
            f"No mask in {predictions} (such as {predicted[0].name}) has the name of one in {labels} "
            f"(such as {references[0].name}). Check that both are for the same images."
        )
    raise_problems(problems)
    pairs = []
    for index, reference in enumerate(references):
        found = claims.get(index, [])
        named = [(mask.name if len(found) > 1 else reference.name, mask.source) for mask in found]
        pairs += [(name, source, reference.source or "") for name, source in named or [(reference.name, None)]]
    return pairs


def read_predictions(folder: Path) -> list[_Mask] | None:
    """The rows of a ``predict`` output folder, or None if it is not one."""
    if not os.path.isfile(table := folder / "cases.csv"):
        return None
    try:
        rows = read_table(table, ["input", "mask", "status"])
    except MissingColumnsError:
        return None
    masks = []
    for row in rows:
        image, mask = (Path(row.text(column).replace("\\", "/")) for column in ("input", "mask"))
        name = split_suffix(mask.as_posix().removeprefix("masks/"))[0] if mask.name else split_suffix(image.name)[0]
        source = str(folder / mask) if mask.name and row.text("status").lower() == "ok" else None
        stems = [name.rpartition("/")[2], split_suffix(image.name)[0]]
        masks.append(_Mask(source, name, scope_of(image.parts[:-1]), stems, [str(absolute(image))]))
    return masks


def without_predictions(files: Sequence[Path], root: Path) -> list[Path]:
    """The files under ``root`` that ``predict`` did not write, which must pass for neither images nor true masks."""
    kept = list(files)
    for output in (path.parent for path in files if path.name == "cases.csv"):
        if (predicted := read_predictions(output)) is not None:
            made = {split_suffix(str(mask.source))[0] for mask in predicted if mask.source}
            folder = output / "synthetic" if output == root else output
            kept = [path for path in kept if not path.is_relative_to(folder) and split_suffix(str(path))[0] not in made]
    return kept


def _masks(path: Path, problems: list[str]) -> list[_Mask]:
    if is_case_list(path):
        pairs, loose = read_case_list(path, problems, with_labels=True), []
    else:
        entries = entries_of(without_predictions(list(walk(path)), path), path) if path.is_dir() else entries_of([path])
        images, masks = split_masks(entries)
        pairs = list(zip(images, match_masks(images, masks, problems), strict=True))
        owned = {str(file) for _, label in pairs if label for file in paths_of(label)}
        is_dataset = owned or any(is_image_folder(name) for entry in entries for name in entry.folders)
        loose = [mask for mask in masks if mask.path not in owned] if is_dataset else entries
        # Beside "left lung" and "right lung", SCR has folders for the heart and the clavicles.
        halves = {(scope_of(entry.folders), entry.stem) for entry in entries if side_of(entry)}
        loose = [mask for mask in loose if side_of(mask) or (scope_of(mask.folders[:-1]), mask.stem) not in halves]

    owners: dict[Files, list[Entry]] = {}
    for image, label in pairs:
        if label:
            owners.setdefault(label, []).append(image)
    found: list[tuple[Entry, _Mask]] = []
    for label, images in owners.items():
        own = split_suffix(Path(describe(label)).name)[0]
        stems = [*(image.stem for image in images), own, mask_stem(own)]
        entry = images[0] if len(images) == 1 else Entry(images[0].source, (), mask_stem(own) or images[0].stem)
        scope = scope_of(images[0].folders or Path(entry.path).parts[:-1])
        found.append((entry, _Mask(label, "", scope, stems, [image.path for image in images])))
    found += _loose_masks(loose, problems)
    for name, (_, mask) in zip(unique_names([entry for entry, _ in found]), found, strict=True):
        mask.name = name
    return [mask for _, mask in found]


def _loose_masks(entries: Sequence[Entry], problems: list[str]) -> list[tuple[Entry, _Mask]]:
    """Masks whose images are unknown, with left and right halves joined."""
    groups: dict[tuple[tuple[str, ...], str] | str, list[Entry]] = {}
    for entry in entries:
        # A name that only ends in _left may well be a whole case.
        is_half = side_of(entry) and not fold(entry.stem).endswith(("_left", "_right"))
        key = (scope_of(entry.folders), fold(mask_stem(entry.stem))) if is_half else entry.path
        groups.setdefault(key, []).append(entry)
    masks = []
    for key, (first, *others) in groups.items():
        whole = isinstance(key, str)
        stem = first.stem if whole and side_of(first) else mask_stem(first.stem) or Path(first.path).parent.name
        source = join_masks(stem, [first, *others], problems, both_sides=not whole)
        masks.append((Entry(first.source, (), stem), _Mask(source, "", scope_of(first.folders), [first.stem, stem])))
    return masks


def _claims(predicted: Sequence[_Mask], references: Sequence[_Mask], problems: list[str]) -> dict[int, list[_Mask]]:
    """The predictions for each reference, by its index: by the image's path, else by name and nearest folders."""
    index: dict[str, list[int]] = {}
    for number, reference in enumerate(references):
        stems = [key for stem in reference.stems for key in (fold(stem), fold(stem).removesuffix("_0000"))]
        for alias in {*reference.images, *stems} - {""}:
            index.setdefault(alias, []).append(number)

    bids: dict[int, list[tuple[tuple[int, ...], _Mask]]] = {}
    for mask in predicted:
        keys = [*mask.images, *(key for stem in mask.stems for key in image_keys(stem))]
        if (key := next((key for key in keys if key in index), None)) is None:
            continue
        fits = {number: (key in mask.images, *_nearness(mask.scope, references[number].scope)) for number in index[key]}
        best = [number for number, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            options = ", ".join(describe(references[number].source or "") for number in best[:4])
            problems.append(f"The prediction {mask.name} could belong to any of {options}. Name a narrower folder.")
        bids.setdefault(best[0], []).append((fits[best[0]][:2], mask))

    claims = {}
    for number, offers in bids.items():
        best_fit = max(fit for fit, _ in offers)
        claims[number] = [mask for fit, mask in offers if fit == best_fit]
        if len({mask.scope for mask in claims[number]}) > 1:
            problems.append(
                f"{describe(references[number].source or '')} could belong to any of the predictions "
                f"{', '.join(mask.name for mask in claims[number][:4])}. Put it in a folder named as its image's."
            )
    return claims


def _nearness(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[int, bool]:
    """How many of their innermost folders two scopes share, and whether that is all of the second."""
    shared = max(count for count in range(len(second) + 1) if first[::-1][:count] == second[::-1][:count])
    return shared, shared == len(second)
