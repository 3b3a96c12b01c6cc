"""Tensors in, tensor out, by MONAI's loss conventions."""

from monai_adaseg.losses.adversarial import LogisticAdversarialLoss, R1PenaltyLoss
from monai_adaseg.losses.consistency import (
    CycleConsistencyLoss,
    SelfConsistencyLoss,
    StyleDiversityLoss,
    StyleReconstructionLoss,
)
from monai_adaseg.losses.constraint import ConstraintLoss
from monai_adaseg.losses.moments import soft_centroid, soft_spread
from monai_adaseg.losses.penalties import LogBarrierPenalty, quadratic_penalty
from monai_adaseg.losses.size import SizeConstraintLoss, SoftSize
from monai_adaseg.losses.two_stream import TwoStreamLoss

__all__ = [
    "ConstraintLoss",
    "CycleConsistencyLoss",
    "LogBarrierPenalty",
    "LogisticAdversarialLoss",
    "R1PenaltyLoss",
    "SelfConsistencyLoss",
    "SizeConstraintLoss",
    "SoftSize",
    "StyleDiversityLoss",
    "StyleReconstructionLoss",
    "TwoStreamLoss",
    "quadratic_penalty",
    "soft_centroid",
    "soft_spread",
]
