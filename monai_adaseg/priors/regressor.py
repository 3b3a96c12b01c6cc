"""Bounds around the sizes that a regressor predicts (Bateson et al. 2021)."""

from collections.abc import Mapping

import numpy as np

from monai_adaseg.errors import InputError
from monai_adaseg.priors.base import SizePrior, TargetCase, check_margin
from monai_adaseg.priors.bounds import SizeBounds, VoxelGrid


class RegressorPrior(SizePrior):
    """
    ``(1 -+ margin) * size -+ error`` for each target image, or for each of its slices. It needs no annotation.

    Args:
        shares: by case name, the grid that the regressor saw and its ``(classes,)`` or ``(classes, slices)`` output.
        errors: the regressor's mean error for each class on the source, as a share too.
        axis: of those grids, along which the slices run.
        margin: the share by which each bound is moved outwards.
    """

    def __init__(
        self,
        shares: Mapping[str, tuple[VoxelGrid, np.ndarray]],
        errors: np.ndarray,
        axis: int | None = None,
        margin: float = 0.1,
    ) -> None:
        super().__init__(len(errors) + 1)
        self.shares = shares
        self.errors = errors
        self.axis = axis
        self.margin = check_margin(margin)
        self.per_slice = axis is not None

    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        if case.name not in self.shares:
            raise InputError(f"The size regressor has not seen {case.name}. Fit it with that case among the targets.")
        grid, shares = self.shares[case.name]
        if axis is not None and case.grid.axis_in(grid, axis) != self.axis:
            raise InputError(f"The size regressor was not fitted on slices along axis {axis}.")
        slack = self.margin * shares + self.errors.reshape(-1, *[1] * (shares.ndim - 1))
        values = np.stack([shares - slack, shares + slack], -1).clip(0, 1) * grid.voxels(self.axis)
        if axis is None and self.axis is not None:
            return SizeBounds(values.sum(1), grid)
        return SizeBounds(values, grid, self.axis)
