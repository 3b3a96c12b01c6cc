"""Reading masks: what their values mean, and where they lie on their image."""

import itertools
from dataclasses import replace

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel import orientations
from scipy import ndimage

from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import Source, describe, paths_of
from monai_adaseg.io.raster import FileGrid, FirstAxis, Raster, is_placeholder
from monai_adaseg.io.reading import decode

_GRID_TOLERANCE = 0.1  # voxels, at the corners: room for headers rounded to a few decimals

# A mask whose only value is this or more is black and white, and not of that class.
_LEAST_WHITE = 100


def read_mask(
    source: Source, like: MetaTensor | None = None, num_classes: int | None = None, first_axis: FirstAxis = "auto"
) -> MetaTensor:
    """Read a mask as uint8 class indices with one leading channel. A black and white mask becomes 0 and 1.

    Args:
        source: a file, or several (one per lung) whose union is the mask.
        like: an image from ``read_image``, on whose grid the mask is placed. A volume may differ from it in axis
            order, and a 2D mask in size if the aspect ratio is the same. Anything else is refused.
        num_classes: if given, higher values are refused; but with two classes any single value is the foreground.
        first_axis: see ``read_image``.
    """
    union: MetaTensor | None = None
    for path in paths_of(source):
        raster = decode(path, is_mask=True, first_axis=first_axis)
        raster = replace(raster, array=_class_indices(str(path), raster, num_classes))
        reference = like if union is None else union
        mask = (raster if reference is None else _place(str(path), raster, reference)).to_tensor(describe(source))
        if union is not None:
            mask.copy_(torch.maximum(union.as_tensor(), mask.as_tensor()))
        union = mask
    if union is None:
        raise InputError("A mask was given as an empty list of files.")
    return union


def _class_indices(name: str, raster: Raster, num_classes: int | None) -> np.ndarray:
    array = raster.array
    if array.dtype.kind == "f":
        rounded = np.rint(array)
        # A NIfTI's scale factor leaves whole numbers slightly off.
        if not (np.isfinite(array).all() and (np.abs(array - rounded) < 0.01).all()):
            raise InputError(f"{name} holds fractions or non-finite values. A mask needs class numbers 0, 1, 2...")
        array = rounded
    top = int(array.max())
    if array.min() >= 0:
        if top < min(num_classes or _LEAST_WHITE, 255) and not (raster.lossy and top):
            return array.astype(np.uint8)
        if (binary := _black_and_white(array, top, raster.lossy, any_level=num_classes in (2, None))) is not None:
            return binary.astype(np.uint8)
        if top < (num_classes or 255) and not raster.lossy:
            return array.astype(np.uint8)
    values = [str(int(value)) for value in np.unique(array)]
    shown = ", ".join(values if len(values) <= 8 else [*values[:6], "...", values[-1]])
    classes = f"0 to {num_classes - 1}" if num_classes else "0, 1, 2..."
    raise InputError(
        f"{name} holds the values {shown}, which are neither black and white nor the class numbers {classes}"
        f"{' (JPEG cannot keep class numbers)' if raster.lossy else ''}. Check that it is a mask, and renumber it."
    )


def _black_and_white(array: np.ndarray, top: int, lossy: bool, any_level: bool) -> np.ndarray | None:
    """The foreground, if the only greys are those that smoothing or JPEG leave along its edge."""
    white = top in (255, 65535) or (lossy and top >= 128)
    foreground = array > top / 2
    grey = (array > 0) & (array < top)
    if not grey.any():
        return foreground if white or any_level else None
    levels = len(np.unique(array[grey]))
    if not white or (levels < 3 and not lossy):
        return None
    allowed = 0.0
    if lossy or levels > 16:
        grey, allowed = (array > top / 8) & (array < top * 7 / 8), 0.05 * foreground.sum()
    solid = ndimage.minimum_filter(grey, size=5 if array.ndim == 2 else 3)
    return foreground if solid.sum() <= allowed else None


def _place(name: str, mask: Raster, like: MetaTensor) -> Raster:
    shape, affine, grid = tuple(like.shape[1:]), np.asarray(like.affine.cpu(), dtype=float), FileGrid.of(like)
    image = like.meta.get("filename_or_obj", "its image")
    if len(shape) == mask.array.ndim == 2:
        array, fix = _resized(_same_view(mask, grid), shape), "A 2D mask must have the aspect ratio of its image"
    elif len(shape) == mask.array.ndim:
        array, fix = _reoriented(mask, shape, affine), "Resample the mask onto the image, or copy the image's header"
    else:
        array, fix = None, "One is 2D and the other a volume"
    if array is None:
        cause = "their spacing, origin or direction differ"
        if sorted(mask.array.shape) != sorted(shape) or len(shape) == 2:
            cause = f"{' x '.join(map(str, mask.array.shape))} against {' x '.join(map(str, shape))}"
        raise InputError(f"{name} is not on the grid of {image}: {cause}. {fix}.")
    return Raster(array, affine, bool(like.meta.get("spacing_known", False)), grid)


def _same_view(mask: Raster, grid: FileGrid | None) -> np.ndarray:
    """A one-slice mask that was saved as a bare array follows the axes of its image's file."""
    if grid and grid.view and mask.grid and is_placeholder(np.array(mask.grid.sform)):
        turned = orientations.apply_orientation(np.atleast_3d(mask.grid.to_file_axes(mask.array)), np.array(grid.view))
        if turned.shape[2] == 1:
            return turned[..., 0]
    return mask.array


def _resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    if array.shape == shape:
        return array
    small, large = sorted((array.shape, shape), key=sum)
    # Each side of the smaller one may have been rounded by up to a pixel.
    if abs(small[0] * large[1] - small[1] * large[0]) > max(large) or array.shape == shape[::-1]:
        return None
    centres = [((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(array.shape, shape, strict=True)]
    return array[np.ix_(*centres)]


def _reoriented(mask: Raster, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray | None:
    to_image = np.linalg.solve(affine, mask.affine)
    order = orientations.io_orientation(to_image)
    array = orientations.apply_orientation(mask.array, order)
    residual = to_image @ orientations.inv_ornt_aff(order, mask.array.shape) - np.eye(4)
    corners = np.array(list(itertools.product(*((0, length - 1) for length in shape), (1,))))
    return array if array.shape == shape and np.abs(corners @ residual.T).max() <= _GRID_TOLERANCE else None
