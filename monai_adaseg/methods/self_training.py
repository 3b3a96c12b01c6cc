"""Self-training: a teacher labels a plain view of the target, and the student learns that on a hard view."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from monai.inferers import Inferer, SimpleInferer
from torch import nn

from monai_adaseg.methods.adain_kd_views import HardView
from monai_adaseg.methods.averaging import WeightAverage
from monai_adaseg.methods.base import Batch
from monai_adaseg.methods.constrained import ConstrainedAdaptation


class SelfTraining(ConstrainedAdaptation):
    """
    Adds ``weight * L(network(hard(x_target)), hard(labeller(teacher(x_target))))`` to the adaptation stage.

    Args:
        labeller: makes masks of the teacher's logits and the target batch, as ``PseudoLabeller`` does.
        hard_view: augments the images with their masks.
        weight: of this term.
        decay: the teacher is the moving average of the network's weights at this decay. With None it stays the network
            as it was before adaptation, so that a small bias in the labels cannot build up.
        teacher: another network in its place, which is left as it is. That is distillation.
        inferer: slides the teacher over images that are larger than its window.
        options: those of :class:`ConstrainedAdaptation`.
    """

    def __init__(
        self,
        network: nn.Module,
        labeller: Callable[[torch.Tensor, Mapping[str, torch.Tensor]], torch.Tensor],
        hard_view: HardView,
        weight: float = 1.0,
        decay: float | None = 0.99,
        teacher: nn.Module | None = None,
        inferer: Inferer | None = None,
        target_terms: Mapping[str, nn.Module] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(network, target_terms or {}, **options)
        self.labeller = labeller
        self.hard_view = hard_view
        self.weight = weight
        self.teaches_itself, self.follows_student = teacher is None, decay is not None
        self.teacher = WeightAverage(network if teacher is None else teacher, decay or 0)
        self.inferer = inferer or SimpleInferer()

    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        terms = super().forward(batch, update)
        if self.stage.uses_target:
            if self.teaches_itself and (self.follows_student or self.stage_step == 0):
                self.teacher.update(self.network)
            target = batch["target"]
            with torch.no_grad():
                masks = self.labeller(self.inferer(target["image"], self.teacher.module), target)
            images, masks = self.hard_view(target["image"], masks)
            terms["pseudo_labels"] = self.weight * self.supervised_loss(
                self.network(images).float().contiguous(), masks
            )
        return terms

    def plan_step(self) -> Hashable | None:
        return None if self.stage.uses_target else ()
