"""Sizes fitted on the source masks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from monai_adaseg.errors import InputError
from monai_adaseg.priors.base import MaskSizes, TargetCase, UniformPrior, check_margin
from monai_adaseg.priors.bounds import VoxelGrid

# A few odd masks should not set the range, nor the slivers at a structure's two ends.
QUANTILES = (0.05, 0.95)


class SourcePrior(UniformPrior):
    """
    The 5th to 95th percentile of each class's size in the source masks, widened by ``margin``.

    A class that some source masks lack has no lower bound, unless tags say where it is present.

    Args:
        masks: paths, or ``(1, ...)`` tensors of class indices.
        num_classes: counts the background. By default, as many as the masks hold.
        margin: the share by which each bound is moved outwards.
        physical: compare sizes in mm where the source's and the image's spacing are both known. Otherwise they are
            compared as shares of the image, which suits pictures that are framed around the patient.
    """

    def __init__(
        self, masks: Iterable[Any], num_classes: int | None = None, margin: float = 0.1, physical: bool = True
    ) -> None:
        self._masks = [MaskSizes.of(mask) for mask in masks]
        found = {index for mask in self._masks for index in mask.counts}
        if not found:
            raise InputError("The source prior needs at least one source mask that is not empty.")
        super().__init__(num_classes or max(found) + 1)
        self.margin = check_margin(margin)
        self.physical = physical and all(mask.grid.spacing_known for mask in self._masks)
        self._always_present = np.all([mask.sizes(self.num_classes, None) > 0 for mask in self._masks], axis=0)
        self._ranges: dict[tuple[int | None, bool], np.ndarray] = {}

    def where_present(self, case: TargetCase, axis: int | None) -> np.ndarray:
        physical = self.physical and case.grid.spacing_known
        plane = None if axis is None else case.grid.anatomical_axes[axis]
        if (plane, physical) not in self._ranges:
            self._ranges[plane, physical] = self._fit(plane, physical)
        return self._ranges[plane, physical] / _size_of_voxel(case.grid, axis, physical)

    def may_be_absent(self) -> np.ndarray:
        return ~self._always_present

    def _fit(self, plane: int | None, physical: bool) -> np.ndarray:
        samples = []
        for mask in self._masks:
            axis = None if plane is None else mask.grid.anatomical_axes.index(plane)
            sizes = mask.sizes(self.num_classes, axis) * _size_of_voxel(mask.grid, axis, physical)
            samples.append(sizes.reshape(self.num_classes - 1, -1))
        ranges = [np.quantile(row[row > 0], QUANTILES) if row.any() else (0, 0) for row in np.hstack(samples)]
        return np.array(ranges) * [1 - self.margin, 1 + self.margin]


def _size_of_voxel(grid: VoxelGrid, axis: int | None, physical: bool) -> float:
    return grid.voxel_size(axis) if physical else 1 / grid.voxels(axis)
