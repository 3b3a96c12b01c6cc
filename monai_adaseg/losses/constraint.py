"""Inequality constraints on a network's output (Bateson et al. 2019, Eq. 1-3)."""

from collections.abc import Callable

import torch
from monai.utils import LossReduction
from torch.nn.modules.loss import _Loss

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.losses.penalties import Penalty, quadratic_penalty

type Descriptor = Callable[[torch.Tensor], torch.Tensor]


def plain_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """Drops a MetaTensor's metadata, which costs time in every operation and means nothing on a loss."""
    return tensor.as_subclass(torch.Tensor)


class ConstraintLoss(_Loss):
    """
    ``penalty(lower - d(p)) + penalty(d(p) - upper)``: keeps a descriptor ``d`` of the probabilities within bounds.

    The descriptor maps ``(B, C, *spatial)`` probabilities to ``(B, C, ...)`` values, and is any differentiable
    function. It always runs in float32 or wider, whatever the autocast state.

    Args:
        descriptor: what to measure, such as ``SoftSize()``, ``soft_centroid`` or ``soft_spread``.
        penalty: the cost of the constraint ``z <= 0``, element by element, such as ``LogBarrierPenalty()``.
        include_background: if False, channel 0 is left out. A single channel is always kept.
        sigmoid: apply a sigmoid to the input.
        softmax: apply a softmax over the input's channels.
        reduction: ``"mean"``, ``"sum"``, or ``"none"`` for one value per bound.

    Example:
        >>> brightest = ConstraintLoss(lambda p: p.flatten(2).amax(-1), sigmoid=True)
        >>> brightest(torch.zeros(1, 1, 4, 4), torch.tensor([[0.75, 1.0]]))
        tensor(0.0625)
    """

    def __init__(
        self,
        descriptor: Descriptor,
        penalty: Penalty = quadratic_penalty,
        include_background: bool = True,
        sigmoid: bool = False,
        softmax: bool = False,
        reduction: LossReduction | str = LossReduction.MEAN,
    ) -> None:
        reductions = [option.value for option in LossReduction]
        if reduction not in reductions:
            raise unknown_name("reduction", reduction, reductions)
        super().__init__(reduction=LossReduction(reduction).value)
        if sigmoid and softmax:
            raise InputError("Set sigmoid=True or softmax=True, not both.")
        self.descriptor = descriptor
        self.penalty = penalty
        self.include_background = include_background
        self.sigmoid = sigmoid
        self.softmax = softmax

    def forward(self, input: torch.Tensor, bounds: torch.Tensor) -> torch.Tensor:
        """
        Args:
            input: ``(B, C, *spatial)`` logits, or probabilities if no activation is set.
            bounds: lower and upper bound in the last axis, for each of the input's C channels: ``(C, 2)`` for all
                images, ``(B, C, 2)`` for each, or the descriptor's own shape and 2. An infinite bound is no bound.

        Raises:
            InputError: if the bounds have another shape, or a lower bound lies above its upper bound. Bounds on a
                GPU are not read back for that check; there the loss is NaN instead.
        """
        if not isinstance(input, torch.Tensor):
            raise InputError(f"The input must be one tensor, not a {type(input).__name__}. Pass the main output only.")
        if input.ndim < 3:
            raise InputError(f"The input must be (batch, channels, *spatial), not {tuple(input.shape)}.")
        bounds = plain_tensor(torch.as_tensor(bounds))
        with torch.autocast("cpu" if input.is_meta else input.device.type, enabled=False):
            probabilities = self._probabilities(plain_tensor(input))
            values = self.descriptor(probabilities)
            bounds = _broadcastable(bounds.to(values.dtype), values.shape, input.shape)
            ordered = _check_order(bounds)
            bounds = bounds.to(values, non_blocking=values.is_cuda)
            if not self.include_background and values.shape[1] > 1:
                values, bounds = values[:, 1:], bounds[:, 1:]
            loss = self._penalise(values, bounds, probabilities.shape)
            if ordered is not None:
                loss = loss * torch.where(ordered, 1.0, torch.nan)
        if self.reduction == LossReduction.MEAN.value:
            return loss.mean()
        return loss.sum() if self.reduction == LossReduction.SUM.value else loss

    def _probabilities(self, input: torch.Tensor) -> torch.Tensor:
        input = input.to(torch.promote_types(input.dtype, torch.float32))
        if self.softmax and input.shape[1] == 1:
            raise InputError("A softmax over one channel is always 1. Use sigmoid=True for a one-channel output.")
        if self.softmax:
            return input.softmax(1)
        return input.sigmoid() if self.sigmoid else input

    def _penalise(self, values: torch.Tensor, bounds: torch.Tensor, input_shape: torch.Size) -> torch.Tensor:
        if self.penalty is quadratic_penalty:  # the same values in a third of the operations, which small inputs feel
            return (values - values.detach().clamp(*bounds.unbind(-1))).square()
        # An infinite bound is swapped out before the penalty sees it, or its gradient would be NaN.
        open_ended = bounds.isinf()
        lower, upper = bounds.masked_fill(open_ended, 0).unbind(-1)
        costs = self.penalty(torch.stack([lower - values, values - upper], dim=-1))
        return costs.masked_fill(open_ended, 0).sum(-1)


def _broadcastable(bounds: torch.Tensor, values: torch.Size, input: torch.Size) -> torch.Tensor:
    """The bounds with one axis for each of the descriptor's, and the last of length 2."""
    batch, channels = values[:2]
    accepted = list(dict.fromkeys([(channels, 2), (batch, channels, 2), (*values, 2)]))
    if bounds.shape not in [*accepted, (1, channels, 2), (1, *values[1:], 2)]:
        is_label = bounds.ndim >= len(input) - 1 and bounds.shape[-(len(input) - 2) :] == input[2:]
        cause = "A label was given in place of bounds" if is_label else "The bounds do not fit the input"
        raise InputError(
            f"{cause}: got shape {tuple(bounds.shape)} for an input of {tuple(input)}. Give a (lower, upper) pair for "
            f"each channel, background included, shaped {' or '.join(map(str, accepted))}. "
            "monai_adaseg.transforms.SizeBoundsd makes them from a prior."
        )
    if bounds.ndim == 2:
        bounds = bounds[None]
    return bounds.reshape(*bounds.shape[:-1], *[1] * (len(values) + 1 - bounds.ndim), 2)


def _check_order(bounds: torch.Tensor) -> torch.Tensor | None:
    """Raises for disordered bounds on the CPU. For others it returns the verdict unread, to spare a wait."""
    lower, upper = bounds.unbind(-1)
    ordered = upper - lower >= 0  # also False for NaN, and for two infinities of one sign
    if bounds.device.type != "cpu":
        return ordered.all()
    if not ordered.all():
        position = (~ordered).nonzero()[0].tolist()
        low, high = bounds[tuple(position)].tolist()
        raise InputError(
            f"The lower bound {low:g} is not at or below the upper bound {high:g} for channel {position[1]}. "
            "Give (lower, upper) in that order, with inf for no upper bound."
        )
    return None
