"""What every size prior provides."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from monai_adaseg.errors import InputError
from monai_adaseg.io import read_mask
from monai_adaseg.priors.bounds import SizeBounds, VoxelGrid

#: What a result can have used of the target, from least to most.
ANNOTATIONS = ("none", "tags", "sizes", "masks")


@dataclass(frozen=True)
class TargetCase:
    """A target image as a prior sees it: its name, the grid of its file, and its mask or mask's path if it has one."""

    name: str
    grid: VoxelGrid
    label: Any = None


class SizePrior(ABC):
    """
    Says how large each class is in a target image.

    Attributes:
        annotation: what it needs to know of the target: ``"none"``, ``"tags"`` or ``"sizes"``.
        opens_masks: whether it reads target masks.
        per_slice: whether it says most about a volume slice by slice, rather than as a whole.
    """

    annotation = "none"
    opens_masks = False
    per_slice = False

    def __init__(self, num_classes: int) -> None:
        if num_classes < 2:
            raise InputError(f"num_classes counts the background too, so it must be 2 or more, not {num_classes}.")
        self.num_classes = num_classes

    @abstractmethod
    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        """Bounds for the whole image, or for each slice along ``axis`` of ``case.grid``."""


class UniformPrior(SizePrior):
    """A prior that knows how large a class is where it is present, but not which slices hold it."""

    @abstractmethod
    def where_present(self, case: TargetCase, axis: int | None) -> np.ndarray:
        """``(classes, 2)`` bounds in voxels for an image, or a slice along ``axis``, that holds each class."""

    def may_be_absent(self) -> np.ndarray:
        """For each class, whether a whole image may lack it."""
        return np.zeros(self.num_classes - 1, dtype=bool)

    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        values = self.where_present(case, axis)
        values[self.may_be_absent(), 0] = 0
        if axis is not None:
            values = np.repeat(values[:, None], case.grid.shape[axis], axis=1)
            values[..., 0] = 0  # any one slice may be empty
        return SizeBounds(values, case.grid, axis)


@dataclass(frozen=True)
class MaskSizes:
    """The voxels of each class in each slice along each axis of a mask: all that priors keep of it."""

    grid: VoxelGrid
    counts: Mapping[int, list[np.ndarray]]

    @classmethod
    def of(cls, mask: Any) -> MaskSizes:
        """From a path, or from a ``(1, ...)`` tensor of class indices."""
        if not isinstance(mask, torch.Tensor | np.ndarray):
            paths = tuple(mask) if isinstance(mask, list | tuple) else (mask,)
            return _sizes_in_files(paths, tuple(os.stat(path).st_mtime_ns for path in paths if os.path.exists(path)))
        mask = mask if isinstance(mask, MetaTensor) else MetaTensor(mask, meta={"spacing_known": False})
        indices = mask.as_tensor().cpu().numpy()
        values = np.unique(indices)
        if indices.shape[0] != 1 or indices.ndim not in (3, 4) or (values != np.round(values)).any():
            raise InputError(f"A mask must be one channel of whole class indices, (1, ...); got {indices.shape}.")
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
def _sizes_in_files(paths: tuple[Any, ...], modified: tuple[int, ...]) -> MaskSizes:
    return MaskSizes.of(read_mask(paths if len(paths) > 1 else paths[0]))


def true_sizes(case: TargetCase, num_classes: int, axis: int | None) -> tuple[np.ndarray, VoxelGrid, int | None]:
    """The sizes in a target case's own mask, with the grid and the axis that they are counted on."""
    if case.label is None:
        raise InputError(f"{case.name} has no mask to take sizes or tags from. Add it, or use the source prior.")
    mask = MaskSizes.of(case.label)
    if len(case.grid.shape) == 2 and not isinstance(case.label, torch.Tensor):
        # A picture's mask has no position of its own, and is often smaller than the picture.
        if axis is not None:
            raise InputError("A picture has no slices. Use slice_axis=None.")
        return mask.sizes(num_classes, None) * case.grid.voxels() / mask.grid.voxels(), case.grid, None
    mask_axis = None if axis is None else case.grid.axis_in(mask.grid, axis)
    return mask.sizes(num_classes, mask_axis), mask.grid, mask_axis


def check_margin(margin: float) -> float:
    if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin <= 1:
        raise InputError(f"The margin is a share of the size, from 0 to 1 (0.1 for +-10%), not {margin!r}.")
    return float(margin)
