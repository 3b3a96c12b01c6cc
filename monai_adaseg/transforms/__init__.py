"""Bounds, appearance augmentation, grids and clean-up, in array and dictionary form."""

from monai_adaseg.transforms.appearance import RandGIN, RandGINd, RandIntensityRemap, RandIntensityRemapd
from monai_adaseg.transforms.bounds import ComputeSizeBounds, SizeBoundsd
from monai_adaseg.transforms.cleanup import KeepLargestRegions, KeepLargestRegionsd
from monai_adaseg.transforms.grids import AddBackgroundd, ToFileGridd, ToModelGridd
from monai_adaseg.transforms.opacities import RandOpacity, RandOpacityd

__all__ = [
    "AddBackgroundd",
    "ComputeSizeBounds",
    "KeepLargestRegions",
    "KeepLargestRegionsd",
    "RandGIN",
    "RandGINd",
    "RandIntensityRemap",
    "RandIntensityRemapd",
    "RandOpacity",
    "RandOpacityd",
    "SizeBoundsd",
    "ToFileGridd",
    "ToModelGridd",
]
