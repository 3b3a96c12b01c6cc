"""Sizes fitted on the source masks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monai_adaseg.errors import InputError
from monai_adaseg.priors.base import TargetCase, UniformPrior, check_margin
from monai_adaseg.priors.bounds import VoxelGrid
from monai_adaseg.priors.mask_sizes import MaskSizes

# A few odd masks should not set the range, nor the slivers at a structure's two ends.
QUANTILES = (0.05, 0.95)

# An image whose extent is within this factor of the source's, along each axis, shows as much of a structure.
SAME_VIEW = 1.3

#: The slices across each of ``VoxelGrid.anatomical_axes``, by the number of spatial axes.
PLANES = {2: ("row", "column"), 3: ("sagittal", "coronal", "axial")}


class SourcePrior(UniformPrior):
    """
    The 5th to 95th percentile of each class's size in the source masks, widened by ``margin``.

    A class that some source masks lack has no lower bound, unless tags say where it is present. Nor has any
    class in a field of view much smaller than the source's, in mm; in a much larger one the upper bound grows with it.

    Args:
        masks: paths, or ``(1, ...)`` tensors of class indices.
        num_classes: counts the background. By default, as many as the masks hold.
        margin: the share by which each bound is moved outwards.
        physical: compare sizes in mm where the source's and the image's spacing are both known. Otherwise they are
            compared as shares of the image, which suits pictures that are framed around the patient.

    Example:
        >>> prior = SourcePrior([np.ones((1, 4, 4))])
        >>> SourcePrior.from_state(prior.state_dict()).state_dict()["ranges"]["fraction"]["whole"]
        [[1.0, 1.0]]
    """

    def __init__(
        self, masks: Iterable[Any], num_classes: int | None = None, margin: float = 0.1, physical: bool = True
    ) -> None:
        counted = [MaskSizes.of(mask, num_classes) for mask in masks]
        found = {index for mask in counted for index in mask.counts}
        if not found:
            raise InputError("The source prior needs at least one source mask that is not empty.")
        super().__init__(num_classes or max(found) + 1)
        self.margin = check_margin(margin)
        self.spatial_dims = len(counted[0].grid.shape)
        if any(len(mask.grid.shape) != self.spatial_dims for mask in counted):
            raise InputError("The source masks mix pictures and volumes. Fit the prior on one kind.")
        self._may_be_absent = np.any([mask.sizes(self.num_classes, None) == 0 for mask in counted], axis=0)
        units = ["fraction", "mm"] if physical and all(mask.grid.spacing_known for mask in counted) else ["fraction"]
        self._extent = (
            np.median([_extent(mask.grid) for mask in counted], 0).round().tolist() if "mm" in units else None
        )
        parts = ("whole", *PLANES[self.spatial_dims])
        self._ranges = {unit: {part: self._fit(counted, part, unit) for part in parts} for unit in units}

    def state_dict(self) -> dict[str, Any]:
        """The fitted prior as plain values that JSON can hold: ranges before the margin, with no entry for any case."""
        return {
            "spatial_dims": self.spatial_dims,
            "margin": self.margin,
            "extent_mm": self._extent,
            "may_be_absent": self._may_be_absent.tolist(),
            "ranges": {
                unit: {part: ranges.tolist() for part, ranges in parts.items()} for unit, parts in self._ranges.items()
            },
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], margin: float | None = None) -> SourcePrior:
        """The prior that :meth:`state_dict` describes, with another ``margin`` if one is given. It needs no masks."""
        prior = cls.__new__(cls)
        try:
            prior.spatial_dims, stored_margin, ranges = state["spatial_dims"], state["margin"], state["ranges"]
            prior._extent = state.get("extent_mm")
            prior._may_be_absent = np.array([bool(each) for each in state["may_be_absent"]])
            prior._ranges = {
                unit: {
                    part: _checked_ranges(ranges[unit][part], len(prior._may_be_absent))
                    for part in ("whole", *PLANES[prior.spatial_dims])
                }
                for unit in (["fraction", "mm"] if "mm" in ranges else ["fraction"])
            }
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The stored source prior is damaged ({error!r}). Copy it again, or fit it on the source masks."
            ) from error
        UniformPrior.__init__(prior, len(prior._may_be_absent) + 1)
        prior.margin = check_margin(stored_margin if margin is None else margin)
        return prior

    def where_present(self, case: TargetCase, axis: int | None) -> np.ndarray:
        if len(case.grid.shape) != self.spatial_dims:
            raise InputError(
                f"{case.name} is {len(case.grid.shape)}D, but the source prior was fitted on {self.spatial_dims}D "
                "masks. Fit it on masks of the same kind."
            )
        unit = "mm" if "mm" in self._ranges and case.grid.spacing_known else "fraction"
        part = "whole" if axis is None else PLANES[self.spatial_dims][case.grid.anatomical_axes[axis]]
        ratios = np.delete(self.view_ratios(case.grid), [] if axis is None else case.grid.anatomical_axes[axis])
        factors = [(1 - self.margin) * (ratios >= 1).all(), (1 + self.margin) * ratios.clip(min=1).prod()]
        return self._ranges[unit][part] * factors / _size_of_voxel(case.grid, axis, unit)

    def view_ratios(self, grid: VoxelGrid) -> np.ndarray:
        """The grid's extent over the source's along each anatomical axis; 1 where they are alike or unknown."""
        if self._extent is None or not grid.spacing_known:
            return np.ones(self.spatial_dims)
        ratios = _extent(grid) / np.maximum(self._extent, 1)
        return np.where(np.maximum(ratios, 1 / ratios) > SAME_VIEW, ratios, 1.0)

    def may_be_absent(self) -> np.ndarray:
        return self._may_be_absent

    def _fit(self, masks: Sequence[MaskSizes], part: str, unit: str) -> np.ndarray:
        samples = []
        for mask in masks:
            axis = None if part == "whole" else mask.grid.anatomical_axes.index(PLANES[self.spatial_dims].index(part))
            sizes = mask.sizes(self.num_classes, axis) * _size_of_voxel(mask.grid, axis, unit)
            samples.append(sizes.reshape(self.num_classes - 1, -1))
        return np.array([np.quantile(row[row > 0], QUANTILES) if row.any() else (0, 0) for row in np.hstack(samples)])


def _checked_ranges(stored: Any, classes: int) -> np.ndarray:
    ranges = np.array(stored, dtype=float)
    if ranges.shape != (classes, 2) or not all(0 <= lower <= upper for lower, upper in ranges):
        raise ValueError(f"{stored} is not a (lower, upper) pair for each class")
    return ranges


def _extent(grid: VoxelGrid) -> np.ndarray:
    return (grid.spacing * grid.shape)[np.argsort(grid.anatomical_axes)]


def _size_of_voxel(grid: VoxelGrid, axis: int | None, unit: str) -> float:
    return grid.voxel_size(axis) if unit == "mm" else 1 / grid.voxels(axis)
