"""The 2D views of a case that a figure or a report shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor
from nibabel import orientations

#: Across the first, second and third anatomical axis.
PLANES = ("sagittal", "coronal", "axial")


class View(NamedTuple):
    """Rows-by-columns arrays as a reader expects to see them, and the height and width of a pixel of the image."""

    image: np.ndarray
    masks: list[np.ndarray]
    spacing: tuple[float, float]
    plane: str = ""

    @property
    def pixel_aspect(self) -> float:
        return self.spacing[0] / self.spacing[1]


def choose_views(image: MetaTensor, masks: Sequence[MetaTensor]) -> list[View]:
    """A picture as it is; of a volume, one slice in each of ``PLANES``, turned as radiologists turn them.

    The head, or else the front, is up. The patient's right, or else the front, is to the left. Each slice passes
    through the middle of the structure in the first mask that is not empty.

    Args:
        image: channel first, with its affine.
        masks: likewise, each on any grid that has the image's field of view.
    """
    if image.ndim == 3:
        arrays = [tensor.numpy()[0] for tensor in (image, *masks)]
        height, width = np.linalg.norm(image.affine.numpy()[:-1, :2], axis=0).tolist()
        return [View(arrays[0], arrays[1:], (height, width))]

    arrays, spacings = zip(*map(_to_left_back_down, (image, *masks)), strict=True)
    structure = next((mask for mask in arrays[1:] if mask.any()), None)
    views = []
    for axis, plane in enumerate(PLANES):
        depth = 0.5 if structure is None else _middle(structure, axis)
        image_slice, *mask_slices = (np.moveaxis(each, axis, 0)[int(depth * each.shape[axis])].T for each in arrays)
        width, height = np.delete(spacings[0], axis).tolist()
        views.append(View(image_slice, mask_slices, (height, width), plane))
    return views


def _to_left_back_down(volume: MetaTensor) -> tuple[np.ndarray, np.ndarray]:
    affine = volume.affine.numpy()
    turn = orientations.ornt_transform(orientations.io_orientation(affine), orientations.axcodes2ornt("LPI"))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    return orientations.apply_orientation(volume.numpy()[0], turn), spacing


def _middle(structure: np.ndarray, axis: int) -> float:
    """As a share of the axis. The median slice always cuts the structure; the mean can fall between two parts of it."""
    running_size = np.count_nonzero(np.moveaxis(structure, axis, 0), axis=(1, 2)).cumsum()
    return (int(np.searchsorted(running_size, running_size[-1] / 2)) + 0.5) / len(running_size)
