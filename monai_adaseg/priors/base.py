"""What every size prior provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_adaseg.errors import InputError
from monai_adaseg.priors.bounds import SizeBounds, VoxelGrid

#: What a result can have used of the target, from least to most.
ANNOTATIONS = ("none", "tags", "sizes", "masks")


@dataclass(frozen=True)
class TargetCase:
    """A target image as a prior sees it: its name, the grid of its file, and its mask or mask's path if it has one."""

    name: str
    grid: VoxelGrid
    label: Any = None


class SizePrior(ABC):
    """
    Says how large each class is in a target image.

    Attributes:
        annotation: what it needs to know of the target: ``"none"``, ``"tags"`` or ``"sizes"``.
        opens_masks: whether it reads target masks.
        per_slice: whether it says most about a volume slice by slice, rather than as a whole.
    """

    annotation = "none"
    opens_masks = False
    per_slice = False

    def __init__(self, num_classes: int) -> None:
        if num_classes < 2:
            raise InputError(f"num_classes counts the background too, so it must be 2 or more, not {num_classes}.")
        self.num_classes = num_classes

    @abstractmethod
    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        """Bounds for the whole image, or for each slice along ``axis`` of ``case.grid``."""


class UniformPrior(SizePrior):
    """A prior that knows how large a class is where it is present, but not which slices hold it."""

    @abstractmethod
    def where_present(self, case: TargetCase, axis: int | None) -> np.ndarray:
        """``(classes, 2)`` bounds in voxels for an image, or a slice along ``axis``, that holds each class."""

    def may_be_absent(self) -> np.ndarray:
        """For each class, whether a whole image may lack it."""
        return np.zeros(self.num_classes - 1, dtype=bool)

    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        values = self.where_present(case, axis)
        values[self.may_be_absent(), 0] = 0
        if axis is not None:
            values = np.repeat(values[:, None], case.grid.shape[axis], axis=1)
            values[..., 0] = 0  # any one slice may be empty
        return SizeBounds(values, case.grid, axis)


def check_margin(margin: float) -> float:
    if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin <= 1:
        raise InputError(f"The margin is a share of the size, from 0 to 1 (0.1 for +-10%), not {margin!r}.")
    return float(margin)
