"""The generator of Oh and Ye (2021), which segments or translates according to its AdaIN codes."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.networks.adain_blocks import (
    DecoderBlock,
    EncoderBlock,
    activate,
    convolution,
    doubling_widths,
    initialize_he,
    instance_norm,
    prepare_input,
)

#: The rows of the paper's Table 1: a_seg, a'_seg, a_da^X, a_da^Y and a_self.
CODE_NAMES = ("seg", "seg_dummy", "to_source", "to_target", "self")
TRANSLATION_CODES = ("to_source", "to_target")


class Encoding(NamedTuple):
    """An image and its features, which can be decoded any number of times."""

    image: torch.Tensor
    features: list[torch.Tensor]


class AdaINGenerator(nn.Module):
    """
    A residual encoder and decoder with AdaIN, a mask head and an image head (Table A.6; 33.6 M parameters).

    ``generator(x)`` gives logits with the stored code, at first plain instance norm. Training fills in the codes of
    ``CODE_NAMES``, which are saved with the weights. Images are scaled to [-1, 1] and may have any size.

    Args:
        spatial_dims: 2 or 3.
        in_channels: of an image, before and after translation.
        out_channels: classes, with the background.
        width: channels at full resolution. They double at each halving of the grid.
        max_width: where they stop doubling.
        depth: halvings of the grid.
        bottleneck_blocks: further blocks on the coarsest grid, in the encoder and again in the decoder.
        style_dim: the length of a code.
        residual_translation: a translation is the image plus a learnt change, and starts near the identity.
        skips: adds the encoder's features to the decoder's on each coarser grid, which a narrow network needs for
            sharp edges. The paper has neither this nor ``residual_translation``.
    """

    prebuilt_codes: torch.Tensor
    stored_code: torch.Tensor

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        out_channels: int = 2,
        width: int = 64,
        max_width: int = 512,
        depth: int = 4,
        bottleneck_blocks: int = 2,
        style_dim: int = 16,
        residual_translation: bool = False,
        skips: bool = False,
    ) -> None:
        super().__init__()
        self.spatial_dims, self.in_channels, self.out_channels = spatial_dims, in_channels, out_channels
        self.width, self.max_width, self.depth, self.style_dim = width, max_width, depth, style_dim
        self.residual_translation = residual_translation
        self.skips = skips
        self.grid_multiple = 2**depth
        widths = doubling_widths(width, max_width, depth)
        levels = [(fine, coarse, True) for fine, coarse in pairwise(widths)]
        levels += [(widths[-1], widths[-1], False)] * bottleneck_blocks
        self.stem = convolution(spatial_dims, in_channels, width, 1)
        self.encoder = nn.ModuleList(
            EncoderBlock(spatial_dims, fine, coarse, resample, style_dim) for fine, coarse, resample in levels
        )
        self.decoder = nn.ModuleList(
            DecoderBlock(spatial_dims, coarse, fine, resample, style_dim) for fine, coarse, resample in levels[::-1]
        )
        self.mask_head = _Head(spatial_dims, width, out_channels)
        self.image_head = _Head(spatial_dims, width, in_channels)
        self.register_buffer("prebuilt_codes", torch.zeros(len(CODE_NAMES), 2, style_dim))
        self.register_buffer("stored_code", torch.zeros(2, style_dim))
        initialize_he(self)
        # The encoder's code is first used in distillation, where the student should start as the trained segmenter.
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Linear):
                nn.init.zeros_(layer.weight)
        if residual_translation:
            # Not zero: the exact identity is a minimum of the cycle loss, which training does not leave.
            nn.init.normal_(self.image_head.conv.weight, std=0.12 / width**0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.segment(x)

    def segment(self, x: torch.Tensor) -> torch.Tensor:
        """The logits under the stored code: the paper's direct path."""
        return self.decode_mask(self.encode(x, self.stored_code[0]), self.stored_code[1])

    def translate(self, x: torch.Tensor) -> torch.Tensor:
        """A synthetic image of the same anatomy with the look of the source domain, in [-1, 1]."""
        return self.apply_code(x, "to_source")

    def translate_then_segment(self, x: torch.Tensor) -> torch.Tensor:
        """The logits of the translated image under the supervised code: the paper's indirect path."""
        return self.apply_code(self.translate(x), "seg")

    def apply_code(self, x: torch.Tensor, name: str) -> torch.Tensor:
        """Runs a pre-built code: ``to_source`` and ``to_target`` give an image in [-1, 1], the others give logits."""
        encoder_style, decoder_style = self.prebuilt_code(name)
        encoding = self.encode(x, encoder_style)
        if name in TRANSLATION_CODES:
            return self.decode_image(encoding, decoder_style).clamp(-1, 1)
        return self.decode_mask(encoding, decoder_style)

    def prebuilt_code(self, name: str) -> torch.Tensor:
        """A ``(2, style_dim)`` view of the code called ``name``: the encoder's style, then the decoder's."""
        if name not in CODE_NAMES:
            raise unknown_name("AdaIN code", name, CODE_NAMES)
        return self.prebuilt_codes[CODE_NAMES.index(name)]

    def select_code(self, name: str) -> None:
        """Stores the pre-built code that ``generator(x)`` segments with. The choice is saved with the weights."""
        if name in TRANSLATION_CODES:
            raise InputError(f"The code {name!r} gives an image, not a mask. Call apply_code(image, {name!r}).")
        self.stored_code.copy_(self.prebuilt_code(name))

    def encode(self, x: torch.Tensor, style: torch.Tensor | None = None) -> Encoding:
        """``style`` is ``(style_dim,)``, ``(B, style_dim)``, or None for instance norm; likewise when decoding."""
        y = self.stem(prepare_input(x, self.grid_multiple))
        features = []
        for block in self.encoder:
            y = block(y, style)
            features.append(y)
        return Encoding(x, features)

    def decode_mask(self, encoding: Encoding, style: torch.Tensor | None = None) -> torch.Tensor:
        """Logits on the grid of the encoded image."""
        return _crop_like(self.mask_head(self._decode(encoding, style)), encoding.image)

    def decode_image(self, encoding: Encoding, style: torch.Tensor | None = None) -> torch.Tensor:
        """The encoded image in another style, not clipped to [-1, 1]."""
        output = _crop_like(self.image_head(self._decode(encoding, style)), encoding.image)
        return encoding.image + output if self.residual_translation else output

    def _decode(self, encoding: Encoding, style: torch.Tensor | None) -> torch.Tensor:
        y = encoding.features[-1]
        level = self.depth - 1
        for block in self.decoder:
            y = block(y, style)
            if block.upsample:
                level -= 1
                if self.skips and level >= 0:
                    y = y + encoding.features[level]
        return y


class _Head(nn.Module):
    """The unshared output layers of Table A.6."""

    def __init__(self, spatial_dims: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(in_channels))
        self.shift = nn.Parameter(torch.zeros(in_channels))
        self.conv = convolution(spatial_dims, in_channels, out_channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.conv(activate(instance_norm(x, self.gain, self.shift)))


def _crop_like(x: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
    for axis in range(2, x.dim()):
        x = x.narrow(axis, 0, image.shape[axis])
    return x
