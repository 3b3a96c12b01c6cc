"""The logistic adversarial loss and its gradient penalty."""

import torch
import torch.nn.functional as F
from monai.utils import LossReduction
from torch.nn.modules.loss import _Loss

from monai_adaseg.errors import InputError


class LogisticAdversarialLoss(_Loss):
    """
    ``-log D`` for images that should pass as real and ``-log(1 - D)`` for the others (Eq. 6), from D's logits.

    A generator passes ``is_real=True`` for its own images, the non-saturating form. MONAI's ``PatchAdversarialLoss``
    takes the sigmoid first, which loses the gradient of a confident verdict and is refused under CUDA autocast.
    """

    def __init__(self, reduction: LossReduction | str = LossReduction.MEAN) -> None:
        super().__init__(reduction=LossReduction(reduction).value)

    def forward(self, input: torch.Tensor, is_real: bool) -> torch.Tensor:
        logits = input.float()
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_real), reduction=self.reduction)


class R1PenaltyLoss(_Loss):
    """
    ``|dD(x)/dx|^2 / 2`` for each real image x. A map of verdicts counts as its mean.

    Example:
        >>> real = torch.rand(2, 1, 4, 4, requires_grad=True)
        >>> R1PenaltyLoss()(3 * real.sum((1, 2, 3)), real).item()
        72.0
    """

    def __init__(self, reduction: LossReduction | str = LossReduction.MEAN) -> None:
        super().__init__(reduction=LossReduction(reduction).value)

    def forward(self, input: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        """``input`` holds the logits that the discriminator gave for ``images``."""
        if not (images.requires_grad and input.requires_grad):
            raise InputError("R1PenaltyLoss needs gradients: call images.requires_grad_() before the discriminator.")
        verdicts = input.float().reshape(len(images), -1).mean(1)
        (gradient,) = torch.autograd.grad(verdicts.sum(), images, create_graph=True)
        penalties = 0.5 * gradient.float().square().flatten(1).sum(1)
        if self.reduction == LossReduction.NONE:
            return penalties
        return penalties.sum() if self.reduction == LossReduction.SUM else penalties.mean()
