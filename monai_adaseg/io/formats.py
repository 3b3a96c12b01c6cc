"""Telling image files apart by name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike]

SUFFIXES = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif"), "picture"),
    **dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
}


def split_suffix(name: str) -> tuple[str, str]:
    """A file name's stem and its image suffix in lower case. Other dots, as in a DICOM UID, stay in the stem."""
    lower = name.lower()
    suffix = next((suffix for suffix in SUFFIXES if lower.endswith(suffix)), "")
    return name[: len(name) - len(suffix)], suffix


def format_of(path: Path) -> str | None:
    """One of the values of ``SUFFIXES``, or None. A file with no image suffix is opened to see if it is DICOM."""
    suffix = split_suffix(path.name)[1]
    if suffix in ("", ".img"):  # some scanners name their DICOM files .img
        with path.open("rb") as file:
            if file.read(132)[128:] == b"DICM":
                return "dicom"
    return SUFFIXES.get(suffix)


def paths_of(source: Source) -> list[Path]:
    """The one or several files of a source."""
    return [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]


def describe(source: Source) -> str:
    """One path that stands for a source in messages and tables: its only or first file."""
    return str(paths_of(source)[0])
