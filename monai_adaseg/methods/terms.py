"""Terms that act on the target. A recipe is a list of them."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import nn

from monai_adaseg.errors import InputError


class BoundsTerm(nn.Module):
    """``weight * loss(target logits, target bounds)``, for any constraint loss."""

    def __init__(self, loss: nn.Module, weight: float = 1.0) -> None:
        super().__init__()
        if isinstance(weight, str) or weight < 0:
            raise InputError(f"The constraint's weight must be a number, 0 or more, not {weight!r}.")
        self.loss = loss
        self.weight = weight

    def forward(self, logits: torch.Tensor, target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        if "bounds" not in target:
            raise InputError("The target batch has no bounds. Choose a prior, or end its transforms in SizeBoundsd.")
        return self.weight * self.loss(logits, target["bounds"])
