"""Supervised training on the source: the baseline, and the start of every adaptation."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import nn

from monai_adaseg.methods.base import AdaptationMethod, Batch, Stage, Update, class_fractions
from monai_adaseg.methods.schedules import constant

type SupervisedLoss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

NETWORK_UPDATE = Update("network", ("network",))


class SourceOnly(AdaptationMethod):
    """
    ``L(p_source, y_source)``. Methods that adapt a source model extend it with later stages.

    Args:
        network: any segmentation network that returns logits.
        source_steps: the length of the source stage; 0 for a network that is already trained.
        supervised_loss: takes logits and the share of each class, both ``(B, C, ...)``.
        source_lr_factor: the stage's learning-rate schedule.
        later_stages: what follows the source stage.
    """

    def __init__(
        self,
        network: nn.Module,
        source_steps: int,
        supervised_loss: SupervisedLoss = F.cross_entropy,
        source_lr_factor: Callable[[float], float] = constant,
        later_stages: Sequence[Stage] = (),
    ) -> None:
        source = Stage("source", source_steps, (NETWORK_UPDATE,), uses_target=False, lr_factor=source_lr_factor)
        super().__init__(network, [source, *later_stages])
        self.supervised_loss = supervised_loss

    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        return self.source_terms(self.network(batch["source"]["image"]), batch["source"])

    def plan_step(self) -> Hashable | None:
        return ()

    def source_terms(self, logits: torch.Tensor, source: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        label = class_fractions(source["label"], logits.shape[1])
        return {"segmentation": self.supervised_loss(logits.float().contiguous(), label)}
