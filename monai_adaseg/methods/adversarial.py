"""Output-space adversarial adaptation (Tsai et al. 2018), the constrained paper's baseline."""

from collections.abc import Callable, Hashable

import torch
import torch.nn.functional as F
from torch import nn

from monai_adaseg.methods.base import Batch, Stage, Update
from monai_adaseg.methods.schedules import constant
from monai_adaseg.methods.source_only import NETWORK_UPDATE, SourceOnly, SupervisedLoss

DISCRIMINATOR_UPDATE = Update("discriminator", ("discriminator",))


class AdversarialAdaptation(SourceOnly):
    """
    ``L(p_source, y_source) - weight * log D(p_target)``, while D learns to say 1 of source maps and 0 of target maps.

    Args:
        discriminator: maps softmax outputs to logits, as ``OutputDiscriminator`` does.
        adapt_steps: the length of the adaptation stage.
        weight: of the adversarial term.
        adapt_lr_factor: the adaptation stage's learning-rate schedule.

    The other arguments are those of :class:`SourceOnly`.
    """

    def __init__(
        self,
        network: nn.Module,
        discriminator: nn.Module,
        adapt_steps: int,
        weight: float = 0.1,
        source_steps: int = 0,
        supervised_loss: SupervisedLoss = F.cross_entropy,
        source_lr_factor: Callable[[float], float] = constant,
        adapt_lr_factor: Callable[[float], float] = constant,
    ) -> None:
        adapt = Stage("adapt", adapt_steps, (NETWORK_UPDATE, DISCRIMINATOR_UPDATE), lr_factor=adapt_lr_factor)
        super().__init__(network, source_steps, supervised_loss, source_lr_factor, [adapt])
        self.discriminator = discriminator
        self.weight = weight
        self._maps: tuple[torch.Tensor, ...] = ()

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        return {**super().parameter_groups(), "discriminator": list(self.discriminator.parameters())}

    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        if not self.stage.uses_target:
            return super().forward(batch, update)
        if update == DISCRIMINATOR_UPDATE.name:
            # It judges the maps of this step's network update, which spares two forward passes.
            (source, target), self._maps = self._maps, ()
            return {"source": 0.5 * self._error(source, True), "target": 0.5 * self._error(target, False)}
        logits = self.network(batch["source"]["image"])
        target = self.network(batch["target"]["image"]).softmax(1)
        self._maps = logits.detach().softmax(1), target.detach()
        return {**self.source_terms(logits, batch["source"]), "adversarial": self.weight * self._error(target, True)}

    def plan_step(self) -> Hashable | None:
        return self.weight

    def _error(self, maps: torch.Tensor, is_source: bool) -> torch.Tensor:
        verdict = self.discriminator(maps).float()
        return F.softplus(-verdict if is_source else verdict).mean()
