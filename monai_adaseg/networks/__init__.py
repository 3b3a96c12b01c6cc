"""Segmentation networks and the companions that train them."""

from monai_adaseg.networks.discriminator import OutputDiscriminator
from monai_adaseg.networks.enet import ENet

__all__ = ["ENet", "OutputDiscriminator"]
