"""Segmentation networks and the companions that train them."""

from monai_adaseg.networks.adain import AdaINGenerator
from monai_adaseg.networks.adain_blocks import AdaptiveInstanceNorm
from monai_adaseg.networks.adain_companions import AdaINCodeGenerator, MultiHeadDiscriminator, MultiHeadStyleEncoder
from monai_adaseg.networks.discriminator import OutputDiscriminator
from monai_adaseg.networks.enet import ENet

__all__ = [
    "AdaINCodeGenerator",
    "AdaINGenerator",
    "AdaptiveInstanceNorm",
    "ENet",
    "MultiHeadDiscriminator",
    "MultiHeadStyleEncoder",
    "OutputDiscriminator",
]
