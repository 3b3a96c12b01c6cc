"""Finding a prediction's image again, to draw it."""

from pathlib import Path

import torch
from monai.data import MetaTensor

from monai_adaseg.data.files import entries_of
from monai_adaseg.io.formats import Source, format_of

NO_IMAGE = "The image was not found."


def source_of(first_file: str, mask: MetaTensor) -> Source:
    """The input that ``cases.csv`` names. Of a DICOM series it names the first file only."""
    path = Path(first_file)
    if mask.ndim == 4 and format_of(path) == "dicom":
        neighbours = sorted(each for each in path.parent.iterdir() if each.is_file())
        return next((entry.source for entry in entries_of(neighbours) if entry.path == first_file), first_file)
    return first_file


def blank_like(mask: MetaTensor) -> MetaTensor:
    """What stands under a mask whose image is gone."""
    return MetaTensor(torch.zeros(mask.shape, dtype=torch.uint8), mask.affine)
