"""Tensors in, tensor out, by MONAI's loss conventions."""

from monai_adaseg.losses.constraint import ConstraintLoss, quadratic_penalty
from monai_adaseg.losses.size import SizeConstraintLoss, SoftSize
from monai_adaseg.losses.two_stream import TwoStreamLoss

__all__ = [
    "ConstraintLoss",
    "SizeConstraintLoss",
    "SoftSize",
    "TwoStreamLoss",
    "quadratic_penalty",
]
