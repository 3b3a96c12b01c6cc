"""Images that are already in memory: arrays, tensors, and ITK's and SimpleITK's images."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import SUFFIXES, split_suffix
from monai_adaseg.io.itk_images import check_scalar, itk_affine
from monai_adaseg.io.raster import LUMA, FileGrid, FirstAxis, Raster, check_shape, flat_raster, world_raster
from monai_adaseg.io.reading import read_image, to_image


def as_image(obj: Any, first_axis: FirstAxis = "auto") -> MetaTensor:
    """What ``read_image`` gives, from a path or from an image in memory, which is left unchanged.

    Args:
        obj: a path or the paths of a series; a SimpleITK or ITK image; a ``MetaTensor``; or an array or tensor of
            unknown spacing. Arrays are (rows, columns) or (X, Y, Z), with or without one leading channel, or 8-bit
            (rows, columns, RGB or RGBA).
        first_axis: see ``read_image``.
    """
    if _is_source(obj):
        return read_image(obj, first_axis)
    name = f"<{type(obj).__name__}>"
    if isinstance(obj, MetaTensor):
        name = str(obj.meta.get("filename_or_obj", name))
    return to_image(_raster(obj, name, first_axis), name)


def mask_like(mask: np.ndarray, obj: Any, first_axis: FirstAxis = "auto") -> Any:
    """Return a mask of ``as_image(obj)`` as the same kind of object as ``obj``, with its axes and geometry.

    A path gives a channel-first ``MetaTensor``, so passing ``as_image(path)`` instead spares a second read.
    """
    if _is_source(obj):
        obj = read_image(obj, first_axis)
    raster = _raster(obj, "The image", first_axis)
    mask = np.asarray(mask, dtype=np.uint8)
    if mask.shape != raster.array.shape:
        raise ValueError(f"The mask has the shape {mask.shape}, but its image has {raster.array.shape}.")
    if raster.grid and not (isinstance(obj, MetaTensor) and "file_grid" in obj.meta):
        mask = raster.grid.to_file_axes(mask)

    if _library(obj) == "SimpleITK":
        import SimpleITK as sitk

        result = sitk.GetImageFromArray(mask.T)
        result.CopyInformation(obj)
        return result
    if _library(obj) == "itk":
        import itk

        result = itk.image_from_array(mask.T.copy())
        result.SetSpacing(obj.GetSpacing())
        result.SetOrigin(obj.GetOrigin())
        result.SetDirection(obj.GetDirection())
        return result
    if _is_transposed(obj):
        mask = mask.T
    if mask.size == np.prod(obj.shape):
        mask = mask.reshape(obj.shape)
    elif _has_colour_first(obj):
        mask = mask[None]
    if isinstance(obj, np.ndarray):
        return mask.copy()
    tensor = torch.from_numpy(mask.copy()).to(obj.device)
    if isinstance(obj, MetaTensor):
        return MetaTensor(tensor, meta={**obj.meta, "affine": obj.affine.clone()})
    return tensor


def _is_source(obj: Any) -> bool:
    parts = obj if isinstance(obj, tuple | list) else [obj]
    return all(isinstance(part, str | os.PathLike) for part in parts)


def _library(obj: Any) -> str:
    return type(obj).__module__.partition(".")[0]


def _raster(obj: Any, name: str, first_axis: FirstAxis) -> Raster:
    if _library(obj) in ("SimpleITK", "itk"):
        return _itk_raster(obj, name, first_axis)
    if not isinstance(obj, np.ndarray | torch.Tensor):
        raise InputError(f"{name} is not an image. Pass a path, an array, a tensor, or an ITK or SimpleITK image.")
    array = _spatial_array(obj)
    check_shape(name, array.shape)
    if not isinstance(obj, MetaTensor):
        return Raster(array.squeeze())

    affine = np.eye(4)
    given = np.asarray(obj.affine.cpu(), dtype=float)
    dims = min(len(given) - 1, 3)
    affine[:dims, :dims], affine[:dims, 3] = given[:dims, :dims], given[:dims, -1]
    if "file_grid" in obj.meta:  # one of ours; the file's grid holds only while it has not been resampled
        unchanged = array.shape == tuple(obj.meta["spatial_shape"]) and np.allclose(affine, obj.meta["original_affine"])
        return Raster(array, affine, bool(obj.meta["spacing_known"]), FileGrid.of(obj) if unchanged else None)
    if _is_transposed(obj):
        return flat_raster(array.T, None)
    raster = world_raster(name, array, affine, first_axis)
    known = obj.meta.get("spacing_known", "original_affine" in obj.meta or not np.allclose(affine, np.eye(4)))
    return replace(raster, spacing_known=raster.spacing_known and bool(known))


def _spatial_array(obj: np.ndarray | torch.Tensor) -> np.ndarray:
    """The values without their channel axis."""
    if isinstance(obj, torch.Tensor):
        tensor = obj.as_tensor() if isinstance(obj, MetaTensor) else obj
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    else:
        array = obj
    if _is_transposed(obj) and array.ndim == 3:
        array = np.moveaxis(array, 0, -1) if _has_colour_first(obj) else array
        return array[..., :3] @ LUMA if array.shape[-1] > 2 else array[..., 0]
    if array.ndim == 3 and array.dtype == np.uint8 and array.shape[-1] in (3, 4) and not isinstance(obj, MetaTensor):
        return array[..., :3] @ LUMA
    return array[0] if array.ndim > 2 and len(array) == 1 else array


def _is_transposed(obj: Any) -> bool:
    """Whether MONAI's ``LoadImage`` read this from a picture, which it does as (columns, rows)."""
    if not isinstance(obj, MetaTensor) or "file_grid" in obj.meta:
        return False
    if SUFFIXES.get(split_suffix(str(obj.meta.get("filename_or_obj", "")))[1]) != "picture":
        return False
    size = tuple(int(length) for length in obj.meta.get("spatial_shape", ()))
    # With reverse_indexing=False the array is the transpose of the size that the reader records.
    return size[::-1] not in (obj.shape[:2], obj.shape[1:]) or size[0] == size[1]


def _has_colour_first(obj: Any) -> bool:
    return _is_transposed(obj) and obj.ndim == 3 and obj.shape[0] < obj.shape[-1] and obj.shape[0] <= 4


def _itk_raster(image: Any, name: str, first_axis: FirstAxis) -> Raster:
    check_scalar(name, image.GetNumberOfComponentsPerPixel())
    if _library(image) == "SimpleITK":
        import SimpleITK as sitk

        array, direction = sitk.GetArrayViewFromImage(image), image.GetDirection()
    else:
        import itk

        array, direction = np.asarray(itk.array_view_from_image(image)), itk.array_from_matrix(image.GetDirection())
    check_shape(name, array.T.shape)
    affine = itk_affine(tuple(image.GetSpacing()), tuple(image.GetOrigin()), direction)
    return world_raster(name, array.T, affine, first_axis)
