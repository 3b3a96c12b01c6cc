"""ENet, the light encoder-decoder that the constrained adaptation paper trains."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from monai.networks.layers import Conv, Dropout, Pool, get_act_layer, get_norm_layer
from torch import nn

from monai_adaseg.errors import InputError

_STRIDE = 8
_ASYMMETRIC_KERNEL = 5


class ENet(nn.Module):
    """ENet (Paszke et al. 2016, arXiv:1606.02147) in 2D or 3D. It maps an image of any size to logits of that size.

    An initial block and two downsampling bottlenecks reduce every axis eightfold. Two runs of regular, dilated and
    asymmetric bottlenecks gather context there, and a small decoder returns by max-unpooling.

    With one input channel, two classes and the default widths it has 0.36 M parameters in 2D and 0.67 M in 3D. The
    variant trained by Bateson et al. 2019 has 0.46 M.

    Args:
        spatial_dims: 2 or 3.
        in_channels: channels of the image.
        out_channels: classes, with the background.
        channels: widths at 1/2, 1/4 and 1/8 of the image's resolution.
        dropout: probability of dropping a whole feature map in the first stage, and in the later ones.
        norm: MONAI's name for the normalisation, or a pair of the name and its arguments.

    Example:
        >>> ENet(spatial_dims=2, in_channels=1, out_channels=2)(torch.rand(1, 1, 256, 36)).shape
        torch.Size([1, 2, 256, 36])
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        channels: Sequence[int] = (16, 64, 128),
        dropout: Sequence[float] = (0.01, 0.1),
        norm: str | Sequence[Any] = "batch",
    ) -> None:
        super().__init__()
        if spatial_dims not in (2, 3):
            raise InputError(f"ENet's spatial_dims must be 2 or 3, not {spatial_dims}.")
        if len(channels) != 3 or not max(in_channels + 1, 4) <= channels[0] <= channels[1] <= channels[2]:
            raise InputError(
                f"ENet's channels must be three widths that do not decrease, the first at least 4 and above "
                f"in_channels={in_channels}, such as (16, 64, 128). Got {tuple(channels)}."
            )
        if isinstance(dropout, int | float) or len(dropout) != 2:
            raise InputError(f"ENet's dropout must be two probabilities, such as (0.01, 0.1). Got {dropout}.")
        self.spatial_dims = spatial_dims
        self.in_channels = in_channels
        self.out_channels = out_channels
        narrow, middle, wide = channels
        early, late = (_Layers(spatial_dims, norm, probability) for probability in dropout)

        self.initial = _InitialBlock(early, in_channels, narrow)
        self.down1 = _DownBottleneck(early, narrow, middle)
        self.encoder1 = nn.Sequential(*(_Bottleneck(early, middle) for _ in range(4)))
        self.down2 = _DownBottleneck(late, middle, wide)
        self.encoder2 = nn.Sequential()
        for dilation in (2, 8, 2, 8):
            self.encoder2.append(_Bottleneck(late, wide))
            self.encoder2.append(_Bottleneck(late, wide, dilation=dilation))
            self.encoder2.append(_Bottleneck(late, wide, asymmetric=True))
            self.encoder2.append(_Bottleneck(late, wide, dilation=2 * dilation))
        self.up2 = _UpBottleneck(late, wide, middle)
        self.decoder2 = nn.Sequential(_Bottleneck(late, middle), _Bottleneck(late, middle))
        self.up1 = _UpBottleneck(late, middle, narrow)
        self.decoder1 = _Bottleneck(late, narrow)
        self.head = Conv[Conv.CONVTRANS, spatial_dims](narrow, out_channels, kernel_size=4, stride=2, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Map ``(B, in_channels, *size)`` to logits ``(B, out_channels, *size)``."""
        size = x.shape[2:]
        padding = [side for length in reversed(size) for side in (0, (_STRIDE - length % _STRIDE) % _STRIDE)]
        if self.training and max(size) <= _STRIDE:
            padding[1] += _STRIDE  # Normalisation needs more than one voxel at the coarsest level.
        x, indices1 = self.down1(self.initial(F.pad(x, padding)))
        x, indices2 = self.down2(self.encoder1(x))
        x = self.decoder2(self.up2(self.encoder2(x), indices2))
        x = self.head(self.decoder1(self.up1(x, indices1)))
        return x[(..., *(slice(length) for length in size))]


class _Layers:
    """Builds the layers of one stage, which share a dimension, a normalisation and a dropout rate."""

    def __init__(self, spatial_dims: int, norm: str | Sequence[Any], dropout: float) -> None:
        self.spatial_dims = spatial_dims
        self._norm = norm if isinstance(norm, str) else tuple(norm)
        self._dropout = dropout

    def conv(
        self, inputs: int, outputs: int, kernel: int | Sequence[int], stride: int = 1, dilation: int = 1
    ) -> nn.Module:
        kernels = [kernel] * self.spatial_dims if isinstance(kernel, int) else kernel
        padding = [dilation * (length - 1) // 2 for length in kernels]
        return Conv[Conv.CONV, self.spatial_dims](inputs, outputs, kernels, stride, padding, dilation, bias=False)

    def pool(self, return_indices: bool) -> nn.Module:
        return Pool[Pool.MAX, self.spatial_dims](2, return_indices=return_indices)

    def norm(self, channels: int) -> nn.Module:
        return get_norm_layer(self._norm, self.spatial_dims, channels)

    def act(self, channels: int) -> nn.Module:
        return get_act_layer(("prelu", {"num_parameters": channels}))

    def branch(self, reduce: nn.Module, core: nn.Module, inner: int, outputs: int) -> nn.Sequential:
        """A bottleneck's residual branch: narrow to ``inner`` channels, convolve, widen and drop out."""
        return nn.Sequential(
            *(reduce, self.norm(inner), self.act(inner)),
            *(core, self.norm(inner), self.act(inner)),
            *(self.conv(inner, outputs, 1), self.norm(outputs)),
            Dropout[Dropout.DROPOUT, self.spatial_dims](self._dropout),
        )


class _InitialBlock(nn.Module):
    """Halves the image by a strided convolution and by pooling, side by side."""

    def __init__(self, layers: _Layers, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = layers.conv(inputs, outputs - inputs, 3, stride=2)
        self.pool = layers.pool(return_indices=False)
        self.norm = layers.norm(outputs)
        self.act = layers.act(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.conv(x)
        return self.act(self.norm(torch.cat([features, self.pool(x).to(features.dtype)], dim=1)))


class _Bottleneck(nn.Module):
    """A regular, dilated or asymmetric (one axis at a time) residual block."""

    def __init__(self, layers: _Layers, channels: int, dilation: int = 1, asymmetric: bool = False) -> None:
        super().__init__()
        inner = channels // 4
        core: nn.Module
        if asymmetric:
            axes = range(layers.spatial_dims)
            kernels = [[_ASYMMETRIC_KERNEL if axis == long_axis else 1 for axis in axes] for long_axis in axes]
            core = nn.Sequential(*(layers.conv(inner, inner, kernel) for kernel in kernels))
        else:
            core = layers.conv(inner, inner, 3, dilation=dilation)
        self.branch = layers.branch(layers.conv(channels, inner, 1), core, inner, channels)
        self.act = layers.act(channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.act(x + self.branch(x))


class _DownBottleneck(nn.Module):
    """Halves the resolution, and also returns where each pooled maximum came from."""

    def __init__(self, layers: _Layers, inputs: int, outputs: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.pool = layers.pool(return_indices=True)
        self.channel_padding = [0, 0] * layers.spatial_dims + [0, outputs - inputs]
        reduce = layers.conv(inputs, inner, 2, stride=2)
        self.branch = layers.branch(reduce, layers.conv(inner, inner, 3), inner, outputs)
        self.act = layers.act(outputs)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pooled, indices = self.pool(x)
        return self.act(F.pad(pooled.to(x.dtype), self.channel_padding) + self.branch(x)), indices


class _UpBottleneck(nn.Module):
    """Doubles the resolution, putting the shortcut's values where the encoder found its maxima."""

    def __init__(self, layers: _Layers, inputs: int, outputs: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.shortcut = nn.Sequential(layers.conv(inputs, outputs, 1), layers.norm(outputs))
        core = Conv[Conv.CONVTRANS, layers.spatial_dims](inner, inner, 3, 2, padding=1, output_padding=1, bias=False)
        self.branch = layers.branch(layers.conv(inputs, inner, 1), core, inner, outputs)
        self.act = layers.act(outputs)

    def forward(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        branch = self.branch(x)
        # Max-unpooling as a scatter: torch's own has no deterministic mode and no ONNX operator.
        summed = branch.flatten(2).scatter_add(2, indices.flatten(2), self.shortcut(x).flatten(2).to(branch.dtype))
        return self.act(summed.view_as(branch))
