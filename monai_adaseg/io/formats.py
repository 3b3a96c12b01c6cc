"""Telling image files apart by name."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

type PathLike = str | os.PathLike[str]
type Source = PathLike | Sequence[PathLike]

SUFFIXES = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif"), "picture"),
    **dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
}
# Old archives keep DICOM with no file header. It opens with its group's length, character set, image type or class.
_BARE_DICOM_STARTS = [bytes([0x08, 0, element, 0]) for element in (0x00, 0x05, 0x08, 0x16)]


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
            start = file.read(132)
        if start[128:] == b"DICM" or (not suffix and start[:4] in _BARE_DICOM_STARTS):
            return "dicom"
    return SUFFIXES.get(suffix)


def paths_of(source: Source) -> list[Path]:
    """The one or several files of a source."""
    return [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]


def patient_key(patient: object) -> str:
    """A digest that keeps one patient's images together, so that no id is carried along; "" if there is none."""
    text = "" if patient is None else str(patient).strip()
    return text and hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def describe(source: Source) -> str:
    """One path that stands for a source in messages and tables: its only or first file."""
    return str(paths_of(source)[0])
