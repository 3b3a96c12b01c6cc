"""The multi-head networks that train the AdaIN generator and are dropped afterwards (Tables A.7 to A.9)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from monai.networks.layers import Conv
from torch import nn

from monai_adaseg.errors import InputError
from monai_adaseg.networks.adain_blocks import (
    EncoderBlock,
    activate,
    convolution,
    doubling_widths,
    initialize_he,
    prepare_input,
)

_LAST_KERNEL = 4


class AdaINCodeGenerator(nn.Module):
    """
    Maps random ``(B, latent_dim)`` vectors to ``(B, num_domains, style_dim)`` codes (Table A.7; 4.0 M parameters).

    Four shared layers feed four more for each domain. By default three heads are the paper's F_d (source, target and
    mask) and the fourth is its F_e.
    """

    def __init__(self, latent_dim: int = 4, style_dim: int = 16, num_domains: int = 4, width: int = 512) -> None:
        super().__init__()
        self.latent_dim, self.style_dim, self.num_domains = latent_dim, style_dim, num_domains
        self.shared = _perceptron([latent_dim, *[width] * 4])
        self.heads = nn.ModuleList(_perceptron([width] * 4) for _ in range(num_domains))
        self.outputs = nn.ModuleList(nn.Linear(width, style_dim) for _ in range(num_domains))
        initialize_he(self)

    def forward(self, latent: torch.Tensor) -> torch.Tensor:
        shared = self.shared(latent)
        return torch.stack([output(head(shared)) for head, output in zip(self.heads, self.outputs, strict=True)], 1)

    @torch.no_grad()
    def shift(self, offsets: torch.Tensor) -> None:
        """Adds ``(num_domains, style_dim)`` offsets to all future codes."""
        for output, offset in zip(self.outputs, offsets, strict=True):
            output.get_parameter("bias").add_(offset)


class MultiHeadStyleEncoder(nn.Module):
    """
    Reads ``(B, num_domains, style_dim)`` codes from an image or a mask (Table A.8; 20.9 M parameters).

    Args:
        spatial_dims: 2 or 3.
        in_channels: of an image.
        mask_channels: of a mask, which holds the probability of each class.
        style_dim: the length of a code.
        num_domains: heads; by default source, target and mask.
        image_size: the side that the layers reduce to one value: 8, 16, 32 and so on. Larger inputs are averaged.
        width: channels at full resolution. They double at each halving of the grid.
        max_width: where they stop doubling.
    """

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        mask_channels: int = 2,
        style_dim: int = 16,
        num_domains: int = 3,
        image_size: int = 256,
        width: int = 64,
        max_width: int = 512,
    ) -> None:
        super().__init__()
        self.style_dim, self.num_domains = style_dim, num_domains
        self.image_stem = convolution(spatial_dims, in_channels, width, 1)
        self.mask_stem = convolution(spatial_dims, mask_channels, width, 1)
        self.shared = _Trunk(spatial_dims, image_size, width, max_width)
        self.heads = nn.Linear(self.shared.out_channels, num_domains * style_dim)
        initialize_he(self)

    def forward(self, x: torch.Tensor, is_mask: bool = False) -> torch.Tensor:
        stem = self.mask_stem if is_mask else self.image_stem
        features = self.shared(stem(prepare_input(x, self.shared.grid_multiple)))
        return self.heads(features.flatten(2).mean(2)).unflatten(1, (self.num_domains, self.style_dim))


class MultiHeadDiscriminator(nn.Module):
    """
    Gives ``(B, num_domains, ...)`` logits that an image is a real one of each domain (Table A.9; 20.9 M parameters).

    An image of side ``image_size`` gets one verdict, and a larger one a map of them. So a small ``image_size`` makes a
    patch discriminator, which judges texture and cannot see anatomy. The other arguments are those of
    :class:`MultiHeadStyleEncoder`.
    """

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        num_domains: int = 2,
        image_size: int = 256,
        width: int = 64,
        max_width: int = 512,
    ) -> None:
        super().__init__()
        self.num_domains = num_domains
        self.stem = convolution(spatial_dims, in_channels, width, 1)
        self.shared = _Trunk(spatial_dims, image_size, width, max_width)
        self.heads = convolution(spatial_dims, self.shared.out_channels, num_domains, 1)
        initialize_he(self)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.heads(self.shared(self.stem(prepare_input(x, self.shared.grid_multiple))))


class _Trunk(nn.Module):
    """Residual blocks that halve ``image_size`` down to 4, then one convolution that spans those 4."""

    def __init__(self, spatial_dims: int, image_size: int, width: int, max_width: int) -> None:
        super().__init__()
        if not isinstance(image_size, int) or image_size < 2 * _LAST_KERNEL or image_size.bit_count() != 1:
            raise InputError(f"image_size must be a power of two, 8 or more, not {image_size!r}. Images may differ.")
        self.grid_multiple = image_size // _LAST_KERNEL
        widths = doubling_widths(width, max_width, depth=self.grid_multiple.bit_length() - 1)
        self.out_channels = widths[-1]
        self.blocks = nn.Sequential(*(EncoderBlock(spatial_dims, *pair, halve=True) for pair in pairwise(widths)))
        self.conv = Conv[Conv.CONV, spatial_dims](self.out_channels, self.out_channels, _LAST_KERNEL)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = activate(self.blocks(x))
        padding = [amount for size in reversed(x.shape[2:]) for amount in (0, max(_LAST_KERNEL - size, 0))]
        return activate(self.conv(F.pad(x, padding)))


def _perceptron(widths: list[int]) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))
