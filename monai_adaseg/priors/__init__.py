"""Where size bounds come from. Each prior says which target annotation it needs."""

from monai_adaseg.priors.base import ANNOTATIONS, SizePrior, TargetCase
from monai_adaseg.priors.bounds import SizeBounds, VoxelGrid
from monai_adaseg.priors.factory import PRIORS, make_prior
from monai_adaseg.priors.source import SourcePrior
from monai_adaseg.priors.table import TablePrior
from monai_adaseg.priors.tags import TagsPrior
from monai_adaseg.priors.true_size import TrueSizePrior

__all__ = [
    "ANNOTATIONS",
    "PRIORS",
    "SizeBounds",
    "SizePrior",
    "SourcePrior",
    "TablePrior",
    "TagsPrior",
    "TargetCase",
    "TrueSizePrior",
    "VoxelGrid",
    "make_prior",
]
