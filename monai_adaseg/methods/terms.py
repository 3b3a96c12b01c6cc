"""Terms that act on the target. A recipe is a list of them."""

from collections.abc import Mapping

import torch
from torch import nn

from monai_adaseg.errors import InputError
from monai_adaseg.losses import LogBarrierPenalty, SizeConstraintLoss, SoftSize
from monai_adaseg.losses.penalties import quadratic_penalty


class BoundsTerm(nn.Module):
    """``weight * loss(target logits, target bounds)``, for any constraint loss. Each call steepens a log-barrier."""

    def __init__(self, loss: nn.Module, weight: float = 1.0) -> None:
        super().__init__()
        if isinstance(weight, str) or weight < 0:
            raise InputError(f"The constraint's weight must be a number, 0 or more, not {weight!r}.")
        self.loss = loss
        self.weight = weight

    def forward(self, logits: torch.Tensor, target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        if isinstance(barrier := getattr(self.loss, "penalty", None), LogBarrierPenalty) and self.training:
            barrier.step()
        return self.weight * self.loss(logits, _bounds_of(target))


class EntropyTerm(nn.Module):
    """``weight *`` the mean entropy of the target's voxels."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, logits: torch.Tensor, target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        log_scores = logits.float().log_softmax(1)
        return -self.weight * (log_scores.exp() * log_scores).sum(1).mean()


class ClassRatioTerm(nn.Module):
    """
    ``weight * KL(predicted class ratio, prior ratio)``, which keeps entropy from emptying a class.

    The prior ratio is the one nearest to the prediction within the bounds, so the term is 0 where they hold.

    Args:
        slice_axis: the spatial axis along which the bounds run, if they are per slice.
    """

    def __init__(self, weight: float = 1.0, slice_axis: int | None = None) -> None:
        super().__init__()
        self.weight = weight
        self.size = SoftSize(slice_axis)

    def forward(self, logits: torch.Tensor, target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        sizes = self.size(logits.float().softmax(1))
        voxels = sizes.detach().sum(1, keepdim=True)
        allowed = sizes.detach()[:, 1:].clamp(*_bounds_of(target)[:, 1:].unbind(-1))
        prior = torch.cat([voxels - allowed.sum(1, keepdim=True), allowed], 1)
        # One voxel more on both sides keeps an absent class finite.
        log_ratio = (sizes + 1).log() - (prior.clamp(min=0) + 1).log()
        return self.weight * (((sizes + 1) * log_ratio - sizes + prior) / voxels).sum(1).mean()


def is_stateless(term: nn.Module) -> bool:
    """Whether a term is known to be the same function at every step."""
    if type(term) is BoundsTerm:
        return type(term.loss) is SizeConstraintLoss and term.loss.penalty is quadratic_penalty
    return type(term) in (EntropyTerm, ClassRatioTerm)


def _bounds_of(target: Mapping[str, torch.Tensor]) -> torch.Tensor:
    if "bounds" not in target:
        raise InputError("The target batch has no bounds. Choose a prior, or end its transforms in SizeBoundsd.")
    return target["bounds"]
