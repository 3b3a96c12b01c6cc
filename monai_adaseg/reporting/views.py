"""The one 2D view of a case that a figure shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor
from nibabel import orientations

from monai_adaseg.errors import InputError


class View(NamedTuple):
    """Rows-by-columns arrays as a reader expects to see them, and a pixel's height over its width."""

    image: np.ndarray
    masks: list[np.ndarray]
    pixel_aspect: float


def choose_view(image: MetaTensor, masks: Sequence[MetaTensor]) -> View:
    """A picture as it is; of a volume, a sagittal slice with the head up and the front to the left.

    The slice passes through the middle of the structure in the first mask that is not empty.

    Args:
        image: channel first, with its affine.
        masks: channel first, on the image's grid.
    """
    arrays = [tensor[0].numpy() for tensor in (image, *masks)]
    if any(array.shape != arrays[0].shape for array in arrays):
        raise InputError(f"Cannot draw masks on another grid than the image's: {[array.shape for array in arrays]}.")
    affine = image.affine.numpy()
    spacing = np.linalg.norm(affine[:-1, :-1], axis=0)
    if arrays[0].ndim == 2:
        return View(arrays[0], arrays[1:], float(spacing[0] / spacing[1]))

    to_sagittal = orientations.ornt_transform(orientations.io_orientation(affine), orientations.axcodes2ornt("RIP"))
    arrays = [orientations.apply_orientation(array, to_sagittal) for array in arrays]
    _, height, width = spacing[np.argsort(to_sagittal[:, 0])]
    structure = next((mask for mask in arrays[1:] if mask.any()), np.ones_like(arrays[0]))
    # The median slice always cuts the structure; the mean can fall between two parts of it.
    running_size = np.count_nonzero(structure, axis=(1, 2)).cumsum()
    middle = np.searchsorted(running_size, running_size[-1] / 2)
    return View(arrays[0][middle], [mask[middle] for mask in arrays[1:]], float(height / width))
