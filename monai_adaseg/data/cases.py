"""Finding cases on disk."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from monai_adaseg.data.splits import split_cases
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import Source, paths_of, split_suffix

__all__ = ["Case", "find_cases", "find_images", "pair_masks", "split_cases"]

Case = dict[str, Any]


def _files(path: Path, inner: str) -> dict[str, str]:
    path = path / inner if (path / inner).is_dir() else path
    files = [path] if path.is_file() else sorted(path.rglob("[!.]*"))
    found = {split_suffix(file.name)[0]: str(file) for file in files if split_suffix(file.name)[1]}
    if not found:
        raise InputError(f"{path} holds no images.")
    return found


def find_images(inputs: Source) -> list[Case]:
    return [
        {"name": name, "image": image, "patient": None}
        for path in paths_of(inputs)
        for name, image in _files(path, "images").items()
    ]


def find_cases(locations: Source, labels: str, contrast: str | None = None) -> list[Case]:
    cases = []
    for path in paths_of(locations):
        masks = _files(path, "labels") if labels != "ignored" and (path / "labels").is_dir() else {}
        for case in find_images(path):
            if case["name"] in masks:
                case["label"] = masks[case["name"]]
            elif labels == "required":
                raise InputError(f"{case['image']} has no mask.")
            cases.append(case)
    return cases


def pair_masks(predictions: Any, labels: Any) -> list[tuple[str, Any, Any]]:
    masks = _files(Path(predictions), "masks")
    return [(name, masks.get(name), label) for name, label in _files(Path(labels), "labels").items()]
