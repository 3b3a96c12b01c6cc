"""The normalisation and residual blocks that the AdaIN networks share."""

import torch
import torch.nn.functional as F
from monai.networks.layers import Conv
from torch import nn

from monai_adaseg.errors import InputError


class AdaptiveInstanceNorm(nn.Module):
    """
    ``(1 + g) * instance_norm(x) + b``, where ``g`` and ``b`` are linear in a style code.

    The map has no constant term, so a code of zeros, like no code, is the paper's "(0, 1)": plain instance norm.
    """

    def __init__(self, channels: int, style_dim: int) -> None:
        super().__init__()
        self.affine = nn.Linear(style_dim, 2 * channels, bias=False)

    def forward(self, x: torch.Tensor, style: torch.Tensor | None = None) -> torch.Tensor:
        """``style`` is ``(style_dim,)`` for the whole batch or ``(B, style_dim)``."""
        if style is None:
            return instance_norm(x)
        gain, shift = self.affine(style).to(self.affine.weight.dtype).chunk(2, dim=-1)
        return instance_norm(x, 1 + gain, shift)


class EncoderBlock(nn.Module):
    """
    A pre-activation residual block that may halve the grid by average pooling after its first convolution.

    It has AdaIN layers if ``style_dim`` is given, and no normalisation otherwise.
    """

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, halve: bool, style_dim: int | None = None
    ) -> None:
        super().__init__()
        self.halve = halve
        self.norm1 = AdaptiveInstanceNorm(in_channels, style_dim) if style_dim else None
        self.conv1 = convolution(spatial_dims, in_channels, in_channels, 3)
        self.norm2 = AdaptiveInstanceNorm(in_channels, style_dim) if style_dim else None
        self.conv2 = convolution(spatial_dims, in_channels, out_channels, 3)
        self.shortcut = _shortcut(spatial_dims, in_channels, out_channels)

    def forward(self, x: torch.Tensor, style: torch.Tensor | None = None) -> torch.Tensor:
        y = activate(x if self.norm1 is None else self.norm1(x, style))
        if self.halve:
            x, y = _average(x, stride=2, padding=0), _convolve_and_halve(y, self.conv1.weight, self.conv1.bias)
        else:
            y = self.conv1(y)
        y = activate(y if self.norm2 is None else self.norm2(y, style))
        return _merge(self.shortcut(x), self.conv2(y))


class DecoderBlock(nn.Module):
    """A pre-activation residual block with AdaIN that may double the grid, by repetition, before its convolutions."""

    def __init__(self, spatial_dims: int, in_channels: int, out_channels: int, double: bool, style_dim: int) -> None:
        super().__init__()
        self.upsample = double
        self.norm1 = AdaptiveInstanceNorm(in_channels, style_dim)
        self.conv1 = convolution(spatial_dims, in_channels, out_channels, 3)
        self.norm2 = AdaptiveInstanceNorm(out_channels, style_dim)
        self.conv2 = convolution(spatial_dims, out_channels, out_channels, 3)
        self.shortcut = _shortcut(spatial_dims, in_channels, out_channels)

    def forward(self, x: torch.Tensor, style: torch.Tensor | None = None) -> torch.Tensor:
        y = activate(self.norm1(x, style))
        x = self.shortcut(x)
        if self.upsample:
            x, y = F.interpolate(x, scale_factor=2.0), _double_and_convolve(y, self.conv1.weight, self.conv1.bias)
        else:
            y = self.conv1(y)
        return _merge(x, self.conv2(activate(self.norm2(y, style))))


def activate(x: torch.Tensor) -> torch.Tensor:
    return F.leaky_relu(x, 0.2)


def instance_norm(x: torch.Tensor, gain: torch.Tensor | None = None, shift: torch.Tensor | None = None) -> torch.Tensor:
    """Unlike torch's, keeps the channels-last layout, and takes ``gain`` and ``shift`` as ``(C,)`` or ``(B, C)``."""
    if not torch.jit.is_scripting() and _takes_images_singly(x):
        # Batch norm of one image is the same sum. Its kernels are vectorised over channels; group norm's are not.
        if gain is None or shift is None:
            images = [F.batch_norm(image, None, None, training=True) for image in x.split(1)]
        else:
            gains, shifts = gain.expand(len(x), -1), shift.expand(len(x), -1)
            images = [F.batch_norm(image, None, None, gains[i], shifts[i], True) for i, image in enumerate(x.split(1))]
        return images[0] if len(images) == 1 else torch.cat(images)
    if gain is None or shift is None or gain.dim() == 1:
        return F.group_norm(x, x.shape[1], gain, shift)
    shape = [-1, x.shape[1]] + [1] * (x.dim() - 2)
    return torch.addcmul(shift.reshape(shape), F.group_norm(x, x.shape[1]), gain.reshape(shape))


def _takes_images_singly(x: torch.Tensor) -> bool:
    return not (torch.jit.is_tracing() or torch.compiler.is_compiling()) and (x.is_cpu or len(x) == 1)


def convolution(spatial_dims: int, in_channels: int, out_channels: int, kernel: int, bias: bool = True) -> nn.Conv2d:
    """A 2D or 3D convolution that keeps the grid."""
    if spatial_dims not in (2, 3):
        raise InputError(f"spatial_dims must be 2 or 3, not {spatial_dims!r}.")
    return Conv[Conv.CONV, spatial_dims](in_channels, out_channels, kernel, padding=kernel // 2, bias=bias)


def doubling_widths(width: int, max_width: int, depth: int) -> list[int]:
    """The channels before the first of ``depth`` halvings of the grid, and after each."""
    if width < 1 or depth < 1 or max_width < width:
        raise InputError(f"Need depth >= 1 and 1 <= width <= max_width; got {depth=}, {width=}, {max_width=}.")
    return [min(width * 2**level, max_width) for level in range(depth + 1)]


def prepare_input(x: torch.Tensor, multiple: int) -> torch.Tensor:
    """Repeats the far edges until every side is two or more times ``multiple``, in the channels-last layout."""
    padding: list[int] = []
    for size in x.shape[2:]:
        # Instance norm needs more than one value on the coarsest grid.
        padding = [0, max(-size % multiple, 2 * multiple - size)] + padding  # noqa: RUF005 (TorchScript has no *)
    if max(padding) > 0:
        x = F.pad(x, padding, mode="replicate")
    # With one channel both layouts look alike; without this the first, largest layers would run in the slower one.
    return x.to(memory_format=torch.channels_last if x.dim() == 4 else torch.channels_last_3d)


def initialize_he(network: nn.Module) -> None:
    """He-normal weights and zero biases, as in StarGAN v2."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _merge(shortcut: torch.Tensor, branch: torch.Tensor) -> torch.Tensor:
    """Their sum, scaled back to the variance of one."""
    return (shortcut + branch) * 0.5**0.5


def _shortcut(spatial_dims: int, in_channels: int, out_channels: int) -> nn.Module:
    """Pointwise, so it commutes with resampling and can run on the coarser grid."""
    if in_channels == out_channels:
        return nn.Identity()
    return convolution(spatial_dims, in_channels, out_channels, 1, bias=False)


def _average(x: torch.Tensor, stride: int, padding: int) -> torch.Tensor:
    if x.dim() == 4:
        return F.avg_pool2d(x, 2, stride, padding)
    return F.avg_pool3d(x, 2, stride, padding)


def _convolve_and_halve(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """A 3-wide convolution then average pooling, exactly, as one 4-wide convolution of stride 2."""
    kernel = _average(weight, stride=1, padding=1)
    if x.dim() == 4:
        return F.conv2d(x, kernel, bias, stride=2, padding=1)
    return F.conv3d(x, kernel, bias, stride=2, padding=1)


def _double_and_convolve(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Nearest-neighbour doubling then a 3-wide convolution, exactly, as one 4-wide transposed convolution."""
    axes = list(range(2, x.dim()))
    kernel = _average(weight.flip(axes) * 2 ** len(axes), stride=1, padding=1).transpose(0, 1)
    if x.dim() == 4:
        return F.conv_transpose2d(x, kernel, bias, stride=2, padding=1)
    return F.conv_transpose3d(x, kernel, bias, stride=2, padding=1)
