"""The four absolute differences of Oh and Ye (2021). They differ in sign and in which side learns."""

import torch
import torch.nn.functional as F
from monai.utils import LossReduction
from torch.nn.modules.loss import _Loss

from monai_adaseg.errors import InputError


class _AbsoluteDifference(_Loss):
    def __init__(self, reduction: LossReduction | str = LossReduction.MEAN) -> None:
        super().__init__(reduction=LossReduction(reduction).value)

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        if input.shape != target.shape:
            shapes = f"{tuple(input.shape)} and {tuple(target.shape)}"
            raise InputError(f"{type(self).__name__} compares two tensors of one shape, not {shapes}.")
        return F.l1_loss(input.float(), target.float(), reduction=self.reduction)


class StyleReconstructionLoss(_AbsoluteDifference):
    """
    ``|a - S(G(x, a))|`` (Eq. 4 and 8): ``input`` is the code read back from an output, ``target`` the code given.

    Both sides learn, so that the code generator and the style encoder agree on what a code means.
    """


class CycleConsistencyLoss(_AbsoluteDifference):
    """``|x - G(G(x, a_there), a_back)|`` (Eq. 7): ``input`` is the image after its round trip, ``target`` before."""


class StyleDiversityLoss(_AbsoluteDifference):
    """
    ``-|G(x, a) - G(x, a')|`` (Eq. 9), for one image translated with two codes.

    It is negative, so that adding it to a loss rewards variety. No gradient reaches ``target``.
    """

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return -super().forward(input, target.detach())


class SelfConsistencyLoss(_AbsoluteDifference):
    """
    ``|student - teacher|`` on logits. No gradient reaches ``target``, the teacher.

    Between domains (Eq. 12) the teacher segments the translated image; within the source (Eq. 13), the image itself.
    """

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return super().forward(input, target.detach())
