"""The size constraint of Bateson et al. 2019."""

import math
from dataclasses import dataclass

import torch
from monai.utils import LossReduction

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.losses.constraint import ConstraintLoss
from monai_adaseg.losses.penalties import Penalty, quadratic_penalty

NORMALIZATIONS = ("voxels", "relative")

# Keeps the relative error of a structure that should be absent, or nearly so, from growing without limit.
SMALLEST_RELATIVE_SCALE = 0.01


@dataclass(frozen=True)
class SoftSize:
    """The sum of each class's probabilities: ``(B, C)``, with a slice axis ``(B, C, S)``, and B = 1 per batch."""

    slice_axis: int | None = None
    batch: bool = False

    def __call__(self, probabilities: torch.Tensor) -> torch.Tensor:
        axes = list(range(2, probabilities.ndim))
        if self.slice_axis is not None:
            if len(axes) < 2 or not -len(axes) <= self.slice_axis < len(axes):
                raise InputError(
                    f"slice_axis={self.slice_axis} does not fit an input with {len(axes)} spatial axes. "
                    "Count spatial axes only, from 0."
                )
            del axes[self.slice_axis]
        sizes = probabilities.sum(axes)
        return sizes.sum(0, keepdim=True) if self.batch else sizes


class SizeConstraintLoss(ConstraintLoss):
    """
    ``(relu(lower - V)^2 + relu(V - upper)^2) / N``, with V the sum of a class's probabilities over N voxels.

    Bounds are in voxels: ``(C, 2)`` or ``(B, C, 2)``, and with ``slice_axis`` also ``(B, C, S, 2)``.

    Args:
        include_background: if False, channel 0 is left out. A single channel is always kept.
        sigmoid: apply a sigmoid to the input.
        softmax: apply a softmax over the input's channels.
        slice_axis: bound each slice along this spatial axis, not the whole image.
        batch: bound the total over the batch. The bounds are then that total's, with no batch axis or one of 1.
        normalization: ``"voxels"`` divides by N, as the paper does; the loss then grows with the image, and the
            paper's weight of 2.5 belongs to N = 9,216. ``"relative"`` measures V and its bounds in units of the
            class's largest finite bound in that image (at least N / 100), so one weight serves any resolution.
        penalty: replaces the squared violation.
        reduction: ``"mean"``, ``"sum"``, or ``"none"`` for one value per bound.

    Example:
        >>> loss = SizeConstraintLoss(softmax=True, include_background=False)
        >>> loss(torch.zeros(1, 2, 4, 4), torch.tensor([[0, torch.inf], [0, 4]]))
        tensor(1.)
    """

    def __init__(
        self,
        include_background: bool = True,
        sigmoid: bool = False,
        softmax: bool = False,
        slice_axis: int | None = None,
        batch: bool = False,
        normalization: str = "voxels",
        penalty: Penalty = quadratic_penalty,
        reduction: LossReduction | str = LossReduction.MEAN,
    ) -> None:
        super().__init__(SoftSize(slice_axis, batch), penalty, include_background, sigmoid, softmax, reduction)
        if normalization not in NORMALIZATIONS:
            raise unknown_name("normalization", normalization, NORMALIZATIONS)
        self.normalization = normalization

    def _penalise(self, values: torch.Tensor, bounds: torch.Tensor, input_shape: torch.Size) -> torch.Tensor:
        bounds_per_class = values.shape[0] * math.prod(values.shape[2:])
        voxels = input_shape[0] * math.prod(input_shape[2:]) // bounds_per_class
        if self.normalization == "voxels":
            return super()._penalise(values, bounds, input_shape) / voxels
        largest = bounds.nan_to_num(posinf=0, neginf=0).amax(tuple(range(2, bounds.ndim)), keepdim=True)
        scale = largest.clamp(min=SMALLEST_RELATIVE_SCALE * voxels)
        return super()._penalise(values / scale[..., 0], bounds / scale, input_shape)
