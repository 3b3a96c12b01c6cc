"""Finding cases on disk.

A case is a plain dict: ``name`` (unique, and safe as a relative path), ``image`` (a path, or the paths of a DICOM
series), ``patient`` (a digest, for splitting only; "" if unknown) and, only when it is labelled, ``label``
(a path, or one path per lung).
"""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from monai_adaseg.data.case_lists import is_case_list, read_case_list, with_patients
from monai_adaseg.data.files import Entry, Files, absolute, entries_of, raise_problems, unique_names, walk
from monai_adaseg.data.layouts import (
    choose_contrast,
    in_mask_folder,
    is_image_folder,
    is_test,
    match_masks,
    split_masks,
)
from monai_adaseg.data.predictions import pair_masks, without_predictions
from monai_adaseg.data.splits import split_cases
from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.io.formats import SUFFIXES, PathLike, Source, paths_of, split_suffix

__all__ = ["Case", "find_cases", "find_images", "pair_masks", "split_cases"]

logger = logging.getLogger(__name__)

type Case = dict[str, Any]
type Labels = Literal["required", "optional", "ignored"]

_NO_IMAGES = f"holds no images. Looked for DICOM and for {' '.join(SUFFIXES)}"


def find_images(inputs: Source, exclude: Sequence[PathLike] = ()) -> list[Case]:
    """The unlabelled cases to predict, in files, folders (searched to any depth) and case lists.

    A folder's masks, clutter and earlier predictions are passed over. A damaged image is listed, to fail when read.

    Args:
        inputs: one path or several.
        exclude: folders not to enter, such as the one that the masks will be written to.
    """
    problems: list[str] = []
    images: list[Entry] = []
    files: list[Path] = []
    paths = [absolute(path) for path in paths_of(inputs)]
    for path in dict.fromkeys(paths):
        if not os.path.exists(path):
            problems.append(f"{path} does not exist.")
        elif path.is_dir():
            images += _folder_images(path, {absolute(folder) for folder in exclude})
        elif is_case_list(path) and len(paths) == 1:  # among the files of a shell pattern, it is a sidecar
            images += [image for image, _ in read_case_list(path, problems, with_labels=False)]
        elif path.is_file():
            files.append(path)
    images += entries_of(files)
    if not images and not problems:
        problems = [f"{path} {_NO_IMAGES}." for path in paths] or ["No image or folder was given."]
    raise_problems(problems)
    taken = {file for image in images for file in paths_of(image.source)}
    for file in files:
        if file not in taken and not split_suffix(file.name)[1].startswith(".img"):  # Analyze is listed by its .hdr
            logger.warning("%s is not an image in a known format, and is passed over.", file)
    return _cases([(image, None) for image in images])


def find_cases(locations: Source, labels: Labels, contrast: str | None = None) -> list[Case]:
    """The cases to train on, in data set folders, Decathlon datalists and CSV case lists.

    Args:
        locations: one path or several.
        labels: whether an image without a mask is an error ("required") or an unlabelled case ("optional"). With
            "ignored" no case has a mask, and the result is the same whether masks exist or not.
        contrast: which file of each scan to take, by the end of its name: "wat" for ``01/01_wat.nii``.

    Raises:
        InputError: with every problem that was found, one per line.
    """
    if labels not in get_args(Labels.__value__):
        raise unknown_name("labels mode", labels, get_args(Labels.__value__))
    contrast = None if contrast in (None, "") else str(contrast)
    problems: list[str] = []
    pairs: list[tuple[Entry, Files | None]] = []
    for path in dict.fromkeys(map(absolute, paths_of(locations))):
        known = len(problems)
        try:
            found = _location_pairs(path, labels != "ignored", contrast, problems)
        except InputError as error:
            problems.append(str(error))
            continue
        unlabelled = [image for image, label in found if label is None and labels == "required"]
        if not found and len(problems) == known:
            problems.append(f"{path} {_NO_IMAGES}.")
        elif len(unlabelled) == len(found) > 0:
            problems.append(
                f"{path} has no mask for any image, such as {unlabelled[0].path}. Name a folder with images/ and "
                "labels/ whose files have the same names, or a list with an image and a label for each case."
            )
        else:
            problems += [f"{image.path} has no mask. Add one of the same name, or remove it." for image in unlabelled]
        pairs += found
    raise_problems(problems if pairs or problems else ["No data folder was given."])
    return _cases(pairs)


def _folder_images(root: Path, exclude: set[Path]) -> list[Entry]:
    entries = entries_of(without_predictions(list(walk(root, exclude)), root), root)
    images, masks = split_masks(entries)
    # A name alone is too little to drop an input for: a mask is in a folder of masks, or belongs to an image.
    owned = {str(path) for label in match_masks(images, masks, []) if label for path in paths_of(label)}
    kept = [entry for entry in entries if not in_mask_folder(entry.folders) and entry.path not in owned] or entries
    if len(kept) < len(entries):
        logger.info("%s: %d mask(s) passed over.", root, len(entries) - len(kept))
    return kept


def _location_pairs(
    path: Path, with_labels: bool, contrast: str | None, problems: list[str]
) -> list[tuple[Entry, Files | None]]:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist.")
    if is_case_list(path):
        pairs = read_case_list(path, problems, with_labels, training_only=True)
        if contrast is None:
            return pairs
        label_of = {image.source: label for image, label in pairs}
        chosen = choose_contrast([image for image, _ in pairs], contrast, problems)
        return [(image, label_of[image.source]) for image in chosen]
    if not path.is_dir():
        raise InputError(f"{path} is one file. Name a folder, a .json datalist or a .csv case list.")
    files = without_predictions(list(walk(path)), path)
    if not with_labels:  # not even to look for a DICOM header
        files = [file for file in files if not in_mask_folder(file.relative_to(path).parts[:-1])]
    images, masks = split_masks([entry for entry in entries_of(files, path) if not is_test(entry)])
    images = choose_contrast(images, contrast, problems)
    labels = match_masks(images, masks if with_labels else [], problems)
    return list(zip(_named_by_folder(with_patients(images, path)), labels, strict=True))


def _named_by_folder(images: Sequence[Entry]) -> list[Entry]:
    """A scan that was chosen by contrast, and has a folder to itself, takes that folder's name."""
    scans = Counter(image.folders for image in images)
    named = []
    for image in images:
        chosen = isinstance(image.source, str) and image.stem != split_suffix(Path(image.path).name)[0]
        own_folder = image.folders and scans[image.folders] == 1 and not is_image_folder(image.folders[-1])
        named.append(replace(image, stem=image.folders[-1]) if chosen and own_folder else image)
    return named


def _cases(pairs: Sequence[tuple[Entry, Files | None]]) -> list[Case]:
    first: dict[Files, tuple[Entry, Files | None]] = {}
    for image, label in pairs:
        known, mask = first.setdefault(image.source, (image, label))
        if label and label != mask:  # a list with one row per lung
            parts = tuple(dict.fromkeys(str(path) for source in (mask, label) if source for path in paths_of(source)))
            first[image.source] = known, parts if len(parts) > 1 else parts[0]
    names = unique_names([image for image, _ in first.values()])
    return [
        {"name": name, "image": image.source, "patient": image.patient, **({"label": label} if label else {})}
        for name, (image, label) in zip(names, first.values(), strict=True)
    ]
