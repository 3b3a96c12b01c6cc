"""A network, made ready to predict."""

from __future__ import annotations

import copy

import torch
from torch import nn

from monai_adaseg.hardware import place
from monai_adaseg.precision import autocast_dtype, reduced_precision


class InferenceNetwork(nn.Module):
    """
    Runs ``network`` without gradients, channels-last, and in bfloat16 where the hardware has it. Returns float32.

    Args:
        network: moved to the device and put in evaluation mode, in place.
        device: where it runs.
        precision: ``"auto"``, ``"float32"`` or ``"bfloat16"``.
        entry: the method of the network to call in place of ``forward``.
    """

    def __init__(
        self, network: nn.Module, device: torch.device, precision: str = "auto", entry: str = "__call__"
    ) -> None:
        super().__init__()
        self.network = place(network, device).eval()
        self.dtype = autocast_dtype(device, precision)
        self.entry = entry

    @torch.no_grad()
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        with reduced_precision(image.device.type, self.dtype):
            return getattr(self.network, self.entry)(image.as_subclass(torch.Tensor)).float()


def optimize_for_inference(network: nn.Module, example: torch.Tensor, precision: str = "auto") -> nn.Module:
    """
    A faster copy of ``network``, for sustained prediction on batches like ``example`` and on its device.

    The network itself is left as it is.
    """
    return InferenceNetwork(copy.deepcopy(network), example.device, precision)
