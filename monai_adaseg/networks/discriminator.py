"""The discriminator of the adversarial baseline."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from monai.networks.layers import Conv
from torch import nn

from monai_adaseg.errors import InputError


class OutputDiscriminator(nn.Module):
    """Tells source from target by the segmenter's softmax maps (Tsai et al. 2018), in 2D or 3D.

    Five convolutions of kernel 4 and stride 2, with LeakyReLU 0.2 between them and no normalisation, give one logit
    for every 32 voxels along each axis. A shorter axis is halved until it has one voxel and then stays so.

    Args:
        spatial_dims: 2 or 3.
        in_channels: the segmenter's classes, with the background.
        channels: width of the first convolution. The next three each double it.
    """

    def __init__(self, spatial_dims: int, in_channels: int, channels: int = 64) -> None:
        super().__init__()
        if spatial_dims not in (2, 3):
            raise InputError(f"OutputDiscriminator's spatial_dims must be 2 or 3, not {spatial_dims}.")
        widths = [in_channels, channels, 2 * channels, 4 * channels, 8 * channels, 1]
        self.convolutions = nn.ModuleList(
            Conv[Conv.CONV, spatial_dims](inputs, outputs, kernel_size=4, stride=2, padding=1)
            for inputs, outputs in pairwise(widths)
        )

    def forward(self, probabilities: torch.Tensor) -> torch.Tensor:
        """Map ``(B, in_channels, *size)`` to logits ``(B, 1, *(max(length // 32, 1) for length in size))``."""
        x = probabilities
        for depth, convolution in enumerate(self.convolutions):
            if depth:
                x = F.leaky_relu(x, 0.2)
            if 1 in x.shape[2:]:
                x = F.pad(x, [side for length in reversed(x.shape[2:]) for side in (0, int(length == 1))])
            x = convolution(x)
        return x
