"""Counting the voxels of masks: the only place where a prior opens one."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_mask
from monai_adaseg.io.formats import paths_of
from monai_adaseg.priors.base import TargetCase
from monai_adaseg.priors.bounds import SizeBounds, VoxelGrid


@dataclass(frozen=True)
class MaskSizes:
    """The voxels of each class in each slice along each axis of a mask: all that priors keep of it."""

    grid: VoxelGrid
    counts: Mapping[int, list[np.ndarray]]

    @classmethod
    def of(cls, mask: Any, num_classes: int | None = None) -> MaskSizes:
        """From a path, or from a ``(1, ...)`` tensor of class indices."""
        if not isinstance(mask, torch.Tensor | np.ndarray):
            paths = tuple(os.path.abspath(path) for path in paths_of(mask))
            modified = tuple(os.stat(path).st_mtime_ns for path in paths if os.path.exists(path))
            return _sizes_in_files(paths, modified, num_classes)
        # Built anew, without lazy transforms that are still to be applied: the voxels counted have not had them.
        meta = mask.meta if isinstance(mask, MetaTensor) else {"spacing_known": False}
        mask = MetaTensor(torch.as_tensor(mask).as_subclass(torch.Tensor), meta=meta)
        indices = mask.as_tensor().cpu().numpy()
        if indices.ndim not in (3, 4) or indices.shape[0] != 1:
            raise InputError(f"A mask must be one channel of class indices, (1, *spatial), not {indices.shape}.")
        values = np.unique(indices).astype(float)
        if (values < 0).any() or (values % 1 != 0).any():
            raise InputError("A mask must hold class indices 0, 1, 2... Resample masks with mode='nearest'.")
        axes = range(indices.ndim - 1)
        counts = {}
        for value in values[values != 0]:
            inside = indices[0] == value
            counts[int(value)] = [inside.sum(tuple(other for other in axes if other != axis)) for axis in axes]
        return cls(VoxelGrid.of(mask), counts)

    def sizes(self, num_classes: int, axis: int | None) -> np.ndarray:
        """``(classes,)`` voxel counts, or ``(classes, slices)`` along ``axis``."""
        if self.counts and max(self.counts) >= num_classes:
            raise InputError(f"A mask holds class {max(self.counts)}, but the classes are 0 to {num_classes - 1}.")
        profiles = np.zeros((num_classes - 1, self.grid.shape[axis or 0]))
        for index, per_axis in self.counts.items():
            profiles[index - 1] = per_axis[axis or 0]
        return profiles.sum(1) if axis is None else profiles


@functools.lru_cache(maxsize=8192)
def _sizes_in_files(paths: tuple[str, ...], modified: tuple[int, ...], num_classes: int | None) -> MaskSizes:
    return MaskSizes.of(read_mask(paths, num_classes=num_classes))


def true_sizes(case: TargetCase, num_classes: int, axis: int | None) -> SizeBounds:
    """The sizes in a target case's own mask, as bounds with no margin."""
    if case.label is None:
        raise InputError(f"{case.name} has no mask to take sizes or tags from. Add it, or use the source prior.")
    mask = MaskSizes.of(case.label, num_classes)
    if len(mask.grid.shape) == 2 and axis is not None and not isinstance(case.label, torch.Tensor | np.ndarray):
        raise InputError(f"{case.name} is a picture, which has no slices. Use slice_axis=None.")
    if not isinstance(case.label, MetaTensor):
        mask = replace(mask, grid=_grid_on_image(mask.grid, case))
    mask_axis = None if axis is None else case.grid.axis_in(mask.grid, axis)
    return SizeBounds(mask.sizes(num_classes, mask_axis)[..., None].repeat(2, axis=-1), mask.grid, mask_axis)


def _grid_on_image(mask: VoxelGrid, case: TargetCase) -> VoxelGrid:
    """Where a mask lies that was not loaded and transformed together with its image."""
    image = case.grid
    if isinstance(case.label, torch.Tensor | np.ndarray):
        if mask.shape == image.shape:
            return image
    elif len(mask.shape) == len(image.shape) == 2:
        # A picture's mask has no position of its own, and is often smaller than the picture.
        ratios = np.divide(image.shape, mask.shape)
        return VoxelGrid(mask.shape, image.affine @ from_matvec(np.diag(ratios), (ratios - 1) / 2), image.spacing_known)
    elif len(mask.shape) == len(image.shape) and min(mask.share_kept_in(image), image.share_kept_in(mask)) == 1:
        return mask
    raise InputError(
        f"The mask of {case.name} is not on its image's grid: their shape, spacing, origin or direction differ. "
        "Resample the mask onto the image, or copy the image's header."
    )
