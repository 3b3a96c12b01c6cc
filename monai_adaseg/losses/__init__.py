"""Tensors in, tensor out, by MONAI's loss conventions."""

from monai_adaseg.losses.constraint import ConstraintLoss
from monai_adaseg.losses.moments import soft_centroid, soft_spread
from monai_adaseg.losses.penalties import LogBarrierPenalty, quadratic_penalty
from monai_adaseg.losses.size import SizeConstraintLoss, SoftSize
from monai_adaseg.losses.two_stream import TwoStreamLoss

__all__ = [
    "ConstraintLoss",
    "LogBarrierPenalty",
    "SizeConstraintLoss",
    "SoftSize",
    "TwoStreamLoss",
    "quadratic_penalty",
    "soft_centroid",
    "soft_spread",
]
