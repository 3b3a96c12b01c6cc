"""DICOM Segmentation objects, through highdicom."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from monai_adaseg.io.formats import PathLike, Source


def write_dicom_seg(mask: np.ndarray, source: Source, path: PathLike, class_names: Sequence[str]) -> None:
    """Save a mask as a DICOM Segmentation that refers to the original images."""
    raise NotImplementedError
