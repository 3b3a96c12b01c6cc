"""Constrained domain adaptation (Bateson et al. 2019)."""

from collections.abc import Callable, Hashable, Mapping

import torch
import torch.nn.functional as F
from torch import nn

from monai_adaseg.errors import InputError
from monai_adaseg.methods.base import Batch, Stage, Update
from monai_adaseg.methods.schedules import constant
from monai_adaseg.methods.source_only import NETWORK_UPDATE, SourceOnly, SupervisedLoss
from monai_adaseg.methods.terms import is_stateless


class ConstrainedAdaptation(SourceOnly):
    """
    ``L(p_source, y_source) + weight * F(p_target)`` (Eq. 2), after a source stage.

    The two domains take separate forward passes, so they may differ in shape and have their own batch statistics.

    Args:
        target_terms: by name; each maps the target's logits and batch to a weighted scalar, as ``BoundsTerm`` does.
        adapt_steps: the length of the adaptation stage.
        adapt_lr_factor: its learning-rate schedule.
        source_free: adapt a trained network by the target's terms alone.
        norm_only: adapt only the normalisation layers' parameters.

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
        source_free: bool = False,
        norm_only: bool = False,
    ) -> None:
        update = Update("network", ("norms",)) if norm_only else NETWORK_UPDATE
        adapt = Stage("adapt", adapt_steps, (update,), lr_factor=adapt_lr_factor, uses_source=not source_free)
        super().__init__(network, source_steps, supervised_loss, source_lr_factor, [adapt])
        self.target_terms = nn.ModuleDict(target_terms)
        self.norm_only = norm_only

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        groups = super().parameter_groups()
        if self.norm_only:
            layers = [layer for layer in self.network.modules() if "Norm" in type(layer).__name__]
            groups["norms"] = [parameter for layer in layers for parameter in layer.parameters()]
            if not groups["norms"]:
                raise InputError("This network's normalisation layers have no parameters. Set norm_only to false.")
        return groups

    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        terms = super().forward(batch, update) if self.stage.uses_source else {}
        if self.stage.uses_target and self.target_terms:
            logits = self.network(batch["target"]["image"])
            terms.update({name: term(logits, batch["target"]) for name, term in self.target_terms.items()})
        return terms

    def plan_step(self) -> Hashable | None:
        return () if not self.stage.uses_target or all(map(is_stateless, self.target_terms.values())) else None
