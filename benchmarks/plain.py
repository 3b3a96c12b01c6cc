"""The baselines: what a competent user writes from the papers and MONAI's tutorials, in eager float32."""

import copy
import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from monai import transforms
from monai.data import DataLoader, Dataset, decollate_batch
from monai.inferers import SimpleInferer, SlidingWindowInferer
from torch import nn

from monai_adaseg.networks.adain_blocks import AdaptiveInstanceNorm, DecoderBlock, EncoderBlock


class PlainNorm(AdaptiveInstanceNorm):
    def forward(self, x: torch.Tensor, style: torch.Tensor | None = None) -> torch.Tensor:
        if style is None:
            return F.instance_norm(x)
        gain, shift = self.affine(style)[..., None, None].chunk(2, dim=-3)
        return (1 + gain) * F.instance_norm(x) + shift


class PlainEncoderBlock(EncoderBlock):
    def forward(self, x: torch.Tensor, style: torch.Tensor | None = None) -> torch.Tensor:
        pool = nn.AvgPool2d(2) if self.halve else nn.Identity()
        x = x.contiguous()
        y = pool(self.conv1(F.leaky_relu(self.norm1(x, style) if self.norm1 else x, 0.2)))
        y = self.conv2(F.leaky_relu(self.norm2(y, style) if self.norm2 else y, 0.2))
        return (pool(self.shortcut(x)) + y) / math.sqrt(2)


class PlainDecoderBlock(DecoderBlock):
    def forward(self, x: torch.Tensor, style: torch.Tensor | None = None) -> torch.Tensor:
        enlarge = nn.Upsample(scale_factor=2) if self.upsample else nn.Identity()
        y = self.conv1(enlarge(F.leaky_relu(self.norm1(x, style), 0.2)))
        return (self.shortcut(enlarge(x)) + self.conv2(F.leaky_relu(self.norm2(y, style), 0.2))) / math.sqrt(2)


def layer_by_layer(module: nn.Module) -> Any:
    """A copy with the same weights, whose AdaIN blocks follow the paper's layer tables in torch's default layout."""
    plain = {AdaptiveInstanceNorm: PlainNorm, EncoderBlock: PlainEncoderBlock, DecoderBlock: PlainDecoderBlock}
    module = copy.deepcopy(module).to(memory_format=torch.contiguous_format)
    for layer in module.modules():
        layer.__class__ = plain.get(type(layer), type(layer))
    return module


def stock_windows() -> SlidingWindowInferer:
    return SlidingWindowInferer((32, 96, 96), sw_batch_size=4, overlap=0.25)


def stock_predict(network: nn.Module, plan: Any, files: list[Path], output: Path, device: torch.device) -> None:
    """MONAI's tutorial pipeline, with a loader worker: pictures are resized, and volumes go in 96x96x32 windows."""
    is_picture = plan.spacing is None
    regrid = (
        [transforms.Resized("image", plan.window)]
        if is_picture
        else [transforms.Orientationd("image", "RAS", labels=None), transforms.Spacingd("image", plan.spacing)]
    )
    load = transforms.LoadImaged("image", ensure_channel_first=True)
    scale = transforms.ScaleIntensityRangePercentilesd("image", 0.5, 99.5, -1, 1, clip=True)
    before = transforms.Compose([load, *regrid, scale])
    clean = [transforms.KeepLargestConnectedComponentd("pred", num_components=2), transforms.FillHolesd("pred")]
    suffix = ".png" if is_picture else ".nii.gz"
    after = transforms.Compose([
        transforms.Activationsd("pred", softmax=True),
        transforms.Invertd("pred", before, "image", nearest_interp=False),
        transforms.AsDiscreted("pred", argmax=True),
        *(clean if is_picture else []),
        transforms.SaveImaged("pred", output_dir=output, output_ext=suffix, output_dtype="uint8", print_log=False),
    ])  # fmt: skip
    inferer = SimpleInferer() if is_picture else stock_windows()
    with torch.no_grad():
        for batch in DataLoader(
            Dataset([{"image": file} for file in files], before), num_workers=1, multiprocessing_context="fork"
        ):
            batch["pred"] = inferer(batch["image"].to(device), network)
            for case in decollate_batch(batch):
                after(case)
