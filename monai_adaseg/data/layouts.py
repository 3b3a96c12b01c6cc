"""What the names in a data set folder mean: which files are masks, and whose."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_adaseg.data.files import Entry, Files, fold
from monai_adaseg.errors import unknown_name

_MASK_WORD = r"(?:masks?|labels?|segs?|segmentations?|gt)"
_SIDE = r"(left|right)[ _-]?(?:lungs?)?"
_IMAGE_FOLDER = re.compile(r"images?|imgs?|imagest[rs]|cxr_png")
_MASK_FOLDER = re.compile(rf"(?:manual|lung)?[ _-]?{_MASK_WORD}|labelst[rs]|annotations|ground[ _-]?truth")
_SIDE_FOLDER = re.compile(rf"{_SIDE}[ _-]?(?:masks?)?")
_MASK_ENDING = re.compile(rf"(?:^|[ _.-])(?:{_SIDE}[ _-]?)?{_MASK_WORD}(?:[ _-]{_SIDE})?$")
_SIDE_ENDING = re.compile(rf"[ _.-]{_SIDE}$")
_CONTRAST_ENDING = re.compile(r"[_-](wat|fat|inn|opp|water|t1|t1w|t1ce|t2|t2w|flair|stir)$")
_CHANNEL_ENDING = re.compile(r"_(000\d)$")
_IMAGE_ENDING = re.compile(r"[_-](0000|img|image|pred|prediction)$")


def in_mask_folder(folders: Sequence[str]) -> bool:
    """Whether the innermost folder that says anything says "masks". A bare left/ does not: it may hold images."""
    verdict = False
    for folder in map(fold, folders):
        if _IMAGE_FOLDER.fullmatch(folder):
            verdict = False
        elif _MASK_FOLDER.fullmatch(folder) or (_SIDE_FOLDER.fullmatch(folder) and folder not in ("left", "right")):
            verdict = True
    return verdict


def is_image_folder(name: str) -> bool:
    """Whether a folder's name says that it holds a data set's images."""
    return bool(_IMAGE_FOLDER.fullmatch(fold(name)))


def is_test(entry: Entry) -> bool:
    """Whether an entry is in the test part of a Decathlon or nnU-Net data set."""
    return bool({"imagests", "labelsts"} & set(map(fold, entry.folders)))


def split_masks(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """(images, masks), by name alone. Beside an images/ folder, whatever is not a mask is neither."""
    datasets = {
        entry.folders[:depth] for entry in entries for depth, name in enumerate(entry.folders) if is_image_folder(name)
    }
    images, masks = [], []
    for entry in entries:
        beside = not any(map(is_image_folder, entry.folders)) and any(
            entry.folders[:depth] in datasets for depth in range(len(entry.folders) + 1)
        )
        if in_mask_folder(entry.folders) or _MASK_ENDING.search(fold(entry.stem)) or (beside and _side_folder(entry)):
            masks.append(entry)
        elif not beside:
            images.append(entry)
    return images, masks


def scope_of(folders: Sequence[str]) -> tuple[str, ...]:
    """The folders that an image and its mask have in common: all but images/, labels/ and their like."""
    patterns = (_IMAGE_FOLDER, _MASK_FOLDER, _SIDE_FOLDER)
    return tuple(name for name in map(fold, folders) if not any(pattern.fullmatch(name) for pattern in patterns))


def mask_stem(stem: str) -> str:
    """The stem of the image that a mask with this stem belongs to."""
    ending = _MASK_ENDING.search(stem.lower()) or _SIDE_ENDING.search(stem.lower())
    return stem[: len(stem) - len(ending[0])] if ending else stem


def image_keys(stem: str) -> list[str]:
    """The stems under which an image's mask may be filed, the most exact first."""
    stem = fold(stem)
    return list(dict.fromkeys([stem, _IMAGE_ENDING.sub("", stem), _CONTRAST_ENDING.sub("", stem)]))


def choose_contrast(images: Sequence[Entry], contrast: str | None, problems: list[str]) -> list[Entry]:
    """Keep one contrast of each scan (01_wat, or nnU-Net's 01_0000), renamed to the scan where it was chosen."""
    scans: dict[tuple[tuple[str, ...], str], dict[str, list[Entry]]] = {}
    kept = []
    # Only nnU-Net numbers the channels of every file. Other data sets, such as AMOS, number their cases that way.
    channels = all("imagestr" in map(fold, entry.folders) and _CHANNEL_ENDING.search(entry.stem) for entry in images)
    for entry in images:
        scan, found = _scan_and_contrast(entry, contrast, channels)
        if found:
            scans.setdefault((entry.folders, scan), {}).setdefault(found, []).append(entry)
        else:
            kept.append(entry)
    if contrast is not None:
        known = {found for contrasts in scans.values() for found in contrasts}
        if fold(contrast) not in known and images:
            hint = unknown_name("contrast", contrast, known) if known else "Leave the contrast unset for such data."
            problems.append(f"{Path(images[0].path).parent}: no file's name ends in _{contrast}. {hint}")
            return []
        scanned = {folders for folders, _ in scans}
        problems.extend(
            f"{entry.path} is not named <scan>_{contrast}. Rename it, or move it away."
            for entry in kept
            if entry.folders not in scanned
        )
        kept = []
    for (_, scan), contrasts in scans.items():
        first = next(iter(contrasts.values()))[0]
        where = f"{Path(first.path).parent}: the scan {scan} has the contrasts {', '.join(contrasts)}"
        if contrast is None and len(contrasts) > 1:
            problems.append(f"{where}. Choose one, as in --set source_contrast=NAME --set target_contrast=NAME.")
        elif contrast is not None and fold(contrast) not in contrasts:
            problems.append(f"{where}, but not {contrast}. Add it, or move the scan away.")
        else:
            for entry in contrasts[fold(contrast)] if contrast else next(iter(contrasts.values())):
                renamed = contrast is not None or Path(entry.path).parent.name == scan
                kept.append(replace(entry, stem=scan) if renamed else entry)
    return sorted(kept, key=lambda entry: entry.path)


def match_masks(images: Sequence[Entry], masks: Sequence[Entry], problems: list[str]) -> list[Files | None]:
    """The mask of each image: one file, a left and a right one, or None."""
    by_stem: dict[str, list[tuple[tuple[str, ...], Entry]]] = {}
    for mask in masks:
        for key in {fold(mask.stem), fold(mask_stem(mask.stem))}:
            by_stem.setdefault(key, []).append((scope_of(mask.folders), mask))
    scopes = [scope_of(image.folders) for image in images]
    keys = [image_keys(image.stem) for image in images]
    stems = {own[0] for own in keys}
    scans = set(zip(scopes, (own[-1] for own in keys), strict=True))
    scans_in_scope = Counter(scope for scope, _ in scans)
    scopes_of_scan = Counter(scan for _, scan in scans)

    matches: list[Files | None] = []
    for image, scope, (stem, *others) in zip(images, scopes, keys, strict=True):
        found: list[tuple[tuple[str, ...], Entry]] = []
        for key in (stem, *(key for key in others if key not in stems)):
            # If there is an image x_left, the mask x_left is its own and not half of x's.
            found = found or [
                (where, mask)
                for where, mask in by_stem.get(key, ())
                if fold(mask.stem) == key or fold(mask.stem) not in stems
            ]
        if not found and scans_in_scope[scope] == 1:  # a folder per case, with label.nii.gz or mask.png
            found = [(where, mask) for where, mask in by_stem.get("", ()) if where == scope]
        near = [mask for where, mask in found if where == scope]
        if not near and scopes_of_scan[(stem, *others)[-1]] == 1:  # no other image could claim a mask of this name
            near = [mask for _, mask in found if side_of(mask)] or [mask for _, mask in found]
        if own_side := side_of(image):  # the image shows one side, so one side is its whole mask
            near = [mask for mask in near if side_of(mask) in ("", own_side)]
        matches.append(join_masks(image.path, near, problems, both_sides=not own_side) if near else None)
    return matches


def join_masks(owner: str, masks: Sequence[Entry], problems: list[str], both_sides: bool = True) -> Files:
    """The source of the one mask that these files make up: a whole one, or else a left and a right half."""
    chosen = [mask for mask in masks if not side_of(mask)] or sorted(masks, key=side_of)
    sides = [side_of(mask) for mask in chosen]
    paths = ", ".join(mask.path for mask in chosen)
    if both_sides and sides in (["left"], ["right"]):
        problems.append(f"{owner} has a mask for the {sides[0]} side only: {paths}. Add the other side.")
    elif len(chosen) > 1 and sides != ["left", "right"]:
        problems.append(f"{owner} has several masks: {paths}. Keep one, or pair them in a CSV case list.")
    return chosen[0].source if len(chosen) == 1 else tuple(mask.path for mask in chosen)


def _scan_and_contrast(entry: Entry, contrast: str | None, channels: bool) -> tuple[str, str]:
    endings = [_CONTRAST_ENDING]
    if contrast is not None:
        endings.insert(0, re.compile(rf"[_-]({re.escape(contrast.lower())})$"))
    if channels:
        endings.append(_CHANNEL_ENDING)
    for ending in endings:
        if match := ending.search(entry.stem.lower()):
            return entry.stem[: -len(match[0])], fold(match[1])
    return entry.stem, ""


def _side_folder(entry: Entry) -> str:
    return next((match[1] for name in entry.folders[::-1] if (match := _SIDE_FOLDER.fullmatch(fold(name)))), "")


def side_of(entry: Entry) -> str:
    """The side that an entry's name or folder states: "left", "right" or ""."""
    ending = fold(entry.stem[len(mask_stem(entry.stem)) :])
    return next((side for side in ("left", "right") if side in ending), _side_folder(entry))
