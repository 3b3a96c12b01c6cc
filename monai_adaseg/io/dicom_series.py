"""Sorting DICOM files into radiographs and series."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom

from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import patient_key
from monai_adaseg.io.raster import decoding

_PROJECTIONS = ("CR", "DX", "MG", "RF", "RG", "XA")
# Dixon contrasts and echoes often share one series.
_STACK_TAGS = ("SeriesInstanceUID", "Rows", "Columns", "ImageType", "EchoNumbers")
_LAST_TAG = 0x00280011  # Columns: nothing after it is needed, and vendors' private blocks there are large


@dataclass
class DicomGroup:
    """The files of one image. ``patient`` is the ``patient_key`` of its patient id."""

    paths: list[Path]
    patient: str = ""
    series_number: str = ""
    stack: tuple[object, ...] | None = None
    orientation: np.ndarray | None = None


def group_dicom(paths: Iterable[Path]) -> list[DicomGroup]:
    """Join the slices of each series within a folder, and drop what is no image (DICOMDIR, reports, segmentations).

    A radiograph stays alone, and so does a damaged file, which then fails when it is read.
    """
    groups: list[DicomGroup] = []
    stacks: dict[tuple[object, ...], list[DicomGroup]] = {}
    for path in paths:
        try:
            with decoding(path):
                found = _inspect(path)
        except InputError:
            found = DicomGroup([path])
        if found is None:
            continue
        if found.stack is not None:
            known = stacks.setdefault(found.stack, [])
            if parallel := next((group for group in known if _parallel(group, found)), None):
                parallel.paths.append(path)
                continue
            known.append(found)
        groups.append(found)
    return groups


def _parallel(first: DicomGroup, second: DicomGroup) -> bool:
    return bool(np.abs(np.asarray(first.orientation) - np.asarray(second.orientation)).max() < 1e-3)


def _inspect(path: Path) -> DicomGroup | None:
    with path.open("rb") as file:
        header = pydicom.filereader.read_partial(file, lambda tag, vr, length: tag > _LAST_TAG, force=True)
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if kind and "Image" not in kind.name and (kind.keyword or "Rows" not in header):
        return None
    # The stored bytes: pydicom would quote an id that it finds invalid in a warning.
    patient = getattr(header.get_item("PatientID"), "value", None) or b""
    group = DicomGroup([path], patient_key(patient.decode("latin-1").strip("\0")))
    is_slice = header.get("Modality") not in _PROJECTIONS and int(header.get("NumberOfFrames") or 1) == 1
    if is_slice and header.get("ImageOrientationPatient") and header.get("ImagePositionPatient"):
        group.series_number = str(header.get("SeriesNumber") or "")
        group.stack = (path.parent, *(str(header.get(tag)) for tag in _STACK_TAGS))
        group.orientation = np.array(header.ImageOrientationPatient, float).reshape(6)
    return group
