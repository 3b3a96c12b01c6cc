"""Bounds, appearance augmentation, grids and clean-up, in array and dictionary form."""

from monai_adaseg.transforms.appearance import RandGIN, RandGINd, RandIntensityCurve, RandIntensityCurved
from monai_adaseg.transforms.bounds import ComputeSizeBounds, SizeBoundsd
from monai_adaseg.transforms.class_contrast import RandClassContrastd
from monai_adaseg.transforms.cleanup import KeepLargestRegions, KeepLargestRegionsd
from monai_adaseg.transforms.evidence import ConformToAnatomyd, MaskEvidenced
from monai_adaseg.transforms.grids import AddBackgroundd, ToFileGridd, ToModelGridd
from monai_adaseg.transforms.opacities import RandMottle, RandMottled, RandOpacity, RandOpacityd
from monai_adaseg.transforms.stretch import RandStretchd
from monai_adaseg.transforms.warps import RandWarpd

__all__ = [
    "AddBackgroundd",
    "ComputeSizeBounds",
    "ConformToAnatomyd",
    "KeepLargestRegions",
    "KeepLargestRegionsd",
    "MaskEvidenced",
    "RandClassContrastd",
    "RandGIN",
    "RandGINd",
    "RandIntensityCurve",
    "RandIntensityCurved",
    "RandMottle",
    "RandMottled",
    "RandOpacity",
    "RandOpacityd",
    "RandStretchd",
    "RandWarpd",
    "SizeBoundsd",
    "ToFileGridd",
    "ToModelGridd",
]
