"""The size regressor of Bateson et al. 2021."""

from collections.abc import Sequence

import torch
from monai.networks.blocks import Convolution
from torch import nn

_NORM = ("group", {"num_groups": 4})


class SizeRegressor(nn.Module):
    """
    Predicts the share of an image, or of each of its slices, that each foreground class fills.

    Args:
        spatial_dims: 2 or 3.
        in_channels: of the image.
        out_channels: classes, with the background.
        slice_axis: gives ``(B, C - 1, S)`` shares along this spatial axis, in place of ``(B, C - 1)``.
        channels: the widths of the layers. All but the last halve the other axes.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        slice_axis: int | None = None,
        channels: Sequence[int] = (8, 16, 32, 32),
    ) -> None:
        super().__init__()
        self.pooled_axes = [2 + axis for axis in range(spatial_dims) if axis != slice_axis]
        layers = []
        for level, (before, after) in enumerate(zip([in_channels, *channels], channels, strict=False)):
            # Slices keep their number, and see their neighbours through dilation.
            strides = [1 if axis == slice_axis or level == len(channels) - 1 else 2 for axis in range(spatial_dims)]
            dilation = [2**level if axis == slice_axis else 1 for axis in range(spatial_dims)]
            layers.append(Convolution(spatial_dims, before, after, strides, dilation=dilation, norm=_NORM))
        self.layers = nn.Sequential(*layers, Convolution(spatial_dims, after, out_channels, 1, 1, conv_only=True))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x).float().softmax(1)[:, 1:].mean(self.pooled_axes)
