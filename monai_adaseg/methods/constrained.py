"""Constrained domain adaptation (Bateson et al. 2019)."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import nn

from monai_adaseg.methods.base import Batch, Stage
from monai_adaseg.methods.schedules import constant
from monai_adaseg.methods.source_only import NETWORK_UPDATE, SourceOnly, SupervisedLoss


class ConstrainedAdaptation(SourceOnly):
    """
    ``L(p_source, y_source) + weight * F(p_target)`` (Eq. 2), after a source stage.

    The two domains take separate forward passes, so they may differ in shape and have their own batch statistics.

    Args:
        target_terms: by name; each maps the target's logits and batch to a weighted scalar, as ``BoundsTerm`` does.
        adapt_steps: the length of the adaptation stage.
        adapt_lr_factor: its learning-rate schedule.

    The other arguments are those of :class:`SourceOnly`.
    """

    def __init__(
        self,
        network: nn.Module,
        target_terms: Mapping[str, nn.Module],
        adapt_steps: int,
        source_steps: int = 0,
        supervised_loss: SupervisedLoss = F.cross_entropy,
        source_lr_factor: Callable[[float], float] = constant,
        adapt_lr_factor: Callable[[float], float] = constant,
    ) -> None:
        adapt = Stage("adapt", adapt_steps, (NETWORK_UPDATE,), lr_factor=adapt_lr_factor)
        super().__init__(network, source_steps, supervised_loss, source_lr_factor, [adapt])
        self.target_terms = nn.ModuleDict(target_terms)

    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        terms = super().forward(batch, update)
        if self.stage.uses_target:
            logits = self.network(batch["target"]["image"])
            terms.update({name: term(logits, batch["target"]) for name, term in self.target_terms.items()})
        return terms
