"""Saving masks and synthetic images on the grid of the file they belong to."""

import colorsys
from pathlib import Path

import numpy as np
from monai.data import MetaTensor
from PIL import Image, PngImagePlugin

from monai_adaseg.errors import InputError
from monai_adaseg.io.atomic import atomic_path
from monai_adaseg.io.formats import PathLike, split_suffix
from monai_adaseg.io.nifti import save_nifti
from monai_adaseg.io.raster import FileGrid

# Golden-ratio steps in hue keep neighbouring classes apart.
_PALETTE = [0, 0, 0] + [round(255 * part) for i in range(255) for part in colorsys.hsv_to_rgb(i * 0.618 % 1, 0.8, 1)]


def mask_suffix(image: MetaTensor) -> str:
    """The suffix of the mask of ``image``: ".png" for a picture or radiograph, else ".nii.gz"."""
    return ".png" if _grid(image) is None else ".nii.gz"


def write_mask(mask: np.ndarray, like: MetaTensor, path: PathLike, num_classes: int) -> None:
    """Save a mask, atomically, so that it overlays the file that ``like`` was read from.

    A PNG holds 0 and 255 for two classes, and palette indices for more. A NIfTI holds the class indices.

    Args:
        mask: class indices, with the spatial shape that ``read_image`` gave.
        like: that image. Only its metadata is used, so it may have been transformed since.
        path: the file, ending in ``mask_suffix(like)``.
        num_classes: the number of classes, background included.
    """
    mask = np.asarray(mask)
    grid = _checked_grid(mask, like, path)
    if not 0 <= mask.min() <= mask.max() < min(num_classes, 255) or (mask.dtype.kind == "f" and (mask % 1).any()):
        raise ValueError(f"The mask for {path} must hold whole numbers from 0 to {min(num_classes, 255) - 1}.")
    mask = mask.astype(np.uint8)
    with atomic_path(path) as temporary:
        if grid is not None:
            save_nifti(mask, grid, temporary)
        elif num_classes <= 2:
            Image.fromarray(mask * np.uint8(255)).save(temporary)
        else:
            picture = Image.fromarray(mask)
            picture.putpalette(_PALETTE[: 3 * num_classes])
            picture.save(temporary)


def write_picture(image: np.ndarray, like: MetaTensor, path: PathLike, description: str) -> None:
    """Save a synthetic grey image with values in 0..1 on the grid of ``like``, as an 8-bit PNG or a float NIfTI.

    ``description`` goes into the PNG's text chunk "Description", or (its first 79 characters) the NIfTI's ``descrip``.
    """
    image = np.clip(np.asarray(image, dtype=np.float32), 0, 1)
    grid = _checked_grid(image, like, path)
    with atomic_path(path) as temporary:
        if grid is not None:
            save_nifti(image, grid, temporary, description)
        else:
            text = PngImagePlugin.PngInfo()
            text.add_text("Description", description)
            Image.fromarray(np.rint(image * 255).astype(np.uint8)).save(temporary, pnginfo=text)


def _shape(image: MetaTensor) -> tuple[int, ...]:
    return tuple(int(length) for length in image.meta.get("spatial_shape", image.shape[1:]))


def _grid(image: MetaTensor) -> FileGrid | None:
    if (grid := FileGrid.of(image)) or len(_shape(image)) == 2:
        return grid
    return FileGrid(image.meta.get("original_affine", image.affine).tolist())


def _checked_grid(array: np.ndarray, like: MetaTensor, path: PathLike) -> FileGrid | None:
    if array.shape != _shape(like):
        raise ValueError(f"{path} would have the shape {array.shape}, but its image has {_shape(like)}.")
    suffix = mask_suffix(like)
    if split_suffix(Path(path).name)[1] not in (suffix, suffix.removesuffix(".gz")):
        raise InputError(f"{path} must end in {suffix} to overlay its image.")
    return _grid(like)
