"""A supervised loss and a constraint as one loss, for MONAI's stock ``SupervisedTrainer``."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from monai.engines.utils import default_prepare_batch
from torch import nn

from monai_adaseg.errors import InputError


class TwoStreamLoss:
    """
    ``supervised(pred, label) + weight * constraint(network(target image), target bounds)`` (Eq. 2).

    Give the trainer a ``TwoStreamLoader``, this as its ``loss_function``, and :meth:`prepare_batch`. The trainer then
    sees only the source, so its inferer, postprocessing and metrics stay as they are, while the target takes a forward
    pass of its own here.
    """

    def __init__(
        self,
        network: nn.Module,
        supervised: Callable[[Any, Any], torch.Tensor],
        constraint: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        weight: float = 1.0,
    ) -> None:
        self.network = network
        self.supervised = supervised
        self.constraint = constraint
        self.weight = weight
        self._target: tuple[torch.Tensor, torch.Tensor] | None = None

    def prepare_batch(
        self, batch: Mapping[str, Any], device: torch.device | str | None = None, non_blocking: bool = False
    ) -> Any:
        """Returns the source's image and label, and keeps the target for the next call of the loss."""
        if "target" not in batch or "bounds" not in batch["target"]:
            raise InputError("The batch has no target bounds. Use a TwoStreamLoader whose target ends in SizeBoundsd.")
        self._target = batch["target"]["image"].to(device, non_blocking=non_blocking), batch["target"]["bounds"]
        return default_prepare_batch(batch["source"], device, non_blocking)

    def __call__(self, pred: Any, label: Any) -> torch.Tensor:
        if self._target is None:
            raise InputError("There is no target batch. Pass prepare_batch=loss.prepare_batch to the trainer.")
        (image, bounds), self._target = self._target, None
        return self.supervised(pred, label) + self.weight * self.constraint(self.network(image), bounds)
