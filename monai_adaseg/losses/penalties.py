"""What it costs to break, or to come near to breaking, a constraint ``z <= 0``."""

import math
from collections.abc import Callable

import torch
from torch import nn

from monai_adaseg.errors import InputError

type Penalty = Callable[[torch.Tensor], torch.Tensor]


def quadratic_penalty(violation: torch.Tensor) -> torch.Tensor:
    """``max(0, z) ** 2`` for the constraint ``z <= 0``."""
    return torch.relu(violation).square()


class LogBarrierPenalty(nn.Module):
    """
    ``-log(-z) / t`` where ``z <= -1 / t^2``, and its tangent ``t z + (2 log t + 1) / t`` beyond (Kervadec et al.).

    It also pushes away from a bound that is met, less so as ``t`` grows. Its value can be negative.

    Args:
        t: the first slope outside the bounds. It is a buffer, so the loss's ``state_dict`` holds its present value.
        growth: what :meth:`step` multiplies it by.
        max_t: where it stops growing.

    Example:
        >>> LogBarrierPenalty(t=1.0)(torch.tensor([-0.5, 2.0]))
        tensor([0.5000, 3.0000])
    """

    t: torch.Tensor

    def __init__(self, t: float = 5.0, growth: float = 1.1, max_t: float = 100.0) -> None:
        super().__init__()
        if not (0 < t <= max_t < math.inf and growth >= 1):
            raise InputError(f"The barrier needs 0 < t <= max_t and growth >= 1, not {t=}, {max_t=} and {growth=}.")
        self.register_buffer("t", torch.tensor(float(t)))
        self.growth = growth
        self.max_t = max_t

    def step(self) -> None:
        """Steepens the barrier. Call it as you would a learning-rate scheduler's, such as once an epoch."""
        self.t = (self.t * self.growth).clamp(max=self.max_t)

    def forward(self, violation: torch.Tensor) -> torch.Tensor:
        t = self.t.to(violation.dtype)
        inside = violation <= -1 / t.square()
        # The logarithm must never see the other branch's values: its NaN would reach the gradient.
        slack = torch.where(inside, -violation, 1.0)
        return torch.where(inside, -slack.log() / t, t * violation + (2 * t.log() + 1) / t)
