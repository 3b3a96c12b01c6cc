"""A supervised loss and a constraint as one loss, for MONAI's stock ``SupervisedTrainer``."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from monai.engines.utils import default_prepare_batch

from monai_adaseg.errors import InputError
from monai_adaseg.losses.constraint import plain_tensor


class TwoStreamLoss:
    """
    ``supervised(pred, label) + weight * constraint(network(target image), target bounds)`` (Eq. 2).

    Give the trainer a ``TwoStreamLoader``, this as its ``loss_function``, and :meth:`prepare_batch`. The trainer then
    sees only the source, so its inferer, postprocessing and metrics stay as they are, while the target takes a forward
    pass of its own here.

    Args:
        network: the one being trained, or a function that gives its logits for an image.
        supervised: the source's loss.
        constraint: takes the target's logits and bounds, as ``SizeConstraintLoss`` does.
        weight: of the constraint.
    """

    def __init__(
        self,
        network: Callable[[torch.Tensor], torch.Tensor],
        supervised: Callable[[Any, Any], torch.Tensor],
        constraint: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        weight: float = 1.0,
    ) -> None:
        if isinstance(weight, str) or not weight >= 0:
            raise InputError(f"The constraint's weight must be a number, 0 or more, not {weight!r}.")
        self.network = network
        self.supervised = supervised
        self.constraint = constraint
        self.weight = weight
        self._target: tuple[torch.Tensor, torch.Tensor] | None = None

    def prepare_batch(
        self,
        batch: Mapping[str, Any],
        device: torch.device | str | None = None,
        non_blocking: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Returns the source's image and label, and keeps the target for the next call of the loss."""
        if "target" not in batch or "bounds" not in batch["target"]:
            raise InputError("The batch has no target bounds. Use a TwoStreamLoader whose target ends in SizeBoundsd.")
        image = plain_tensor(batch["target"]["image"]).to(device=device, non_blocking=non_blocking, **kwargs)
        self._target = image, batch["target"]["bounds"]
        return default_prepare_batch(batch["source"], device, non_blocking, **kwargs)

    def __call__(self, pred: Any, label: Any) -> torch.Tensor:
        if self._target is None:
            raise InputError("There is no target batch. Pass prepare_batch=loss.prepare_batch to the trainer.")
        (image, bounds), self._target = self._target, None
        return self.supervised(pred, label) + self.weight * self.constraint(self.network(image), bounds)
