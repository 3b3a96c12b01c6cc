"""How each class falls into connected regions in the source masks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

# A region this much smaller than the largest of its class is a slip of the pen, not anatomy. Likewise a hole.
SPECK = 0.02
# The number of regions is a rule only if this share of the masks agree on it, and they are enough to tell.
AGREEMENT = 0.8
FEWEST_MASKS = 5


@dataclass(frozen=True)
class Regions:
    """The connected regions of one class in one mask. Voxels that share a face are connected."""

    sizes: np.ndarray
    has_holes: bool

    @classmethod
    def of(cls, inside: np.ndarray) -> Regions:
        """``sizes`` go from the largest down, without specks."""
        if not inside.any():
            return cls(np.zeros(0), False)
        inside = inside[ndimage.find_objects(inside.view(np.uint8))[0]]
        sizes = -np.sort(-np.bincount(ndimage.label(inside)[0][inside])[1:])
        return cls(sizes[sizes >= SPECK * sizes[0]], bool(holes_in(inside).sum() >= SPECK * sizes[0]))


def holes_in(inside: np.ndarray) -> np.ndarray:
    """One labelling pass: scipy's binary_fill_holes dilates repeatedly, which is slow on a full-size film."""
    gaps, _ = ndimage.label(np.pad(~inside, 1, constant_values=True))
    return (gaps > 1)[(slice(1, -1),) * inside.ndim]  # the padding makes all that is outside region 1


@dataclass(frozen=True)
class RegionPrior:
    """
    What the regions of one class are like. It has no units, so it holds on any grid.

    Attributes:
        count: the fewest and the most regions. None where the source masks do not agree, as with lesions.
        smallest: a region's lower bound, as a share of the class's whole size, which regions that touch do not change.
        solid: whether regions have no holes.
    """

    count: Sequence[int] | None = None
    smallest: float = 0.0
    solid: bool = False

    @classmethod
    def fit(cls, masks: Sequence[Regions]) -> RegionPrior:
        present = [regions for regions in masks if len(regions.sizes)]
        if len(present) < FEWEST_MASKS:
            return cls()
        solid = bool(np.mean([regions.has_holes for regions in present]) <= 1 - AGREEMENT)
        counts = [len(regions.sizes) for regions in present]
        if Counter(counts).most_common(1)[0][1] < AGREEMENT * len(counts):
            return cls(solid=solid)
        fewest, most = map(int, np.quantile(counts, [0.05, 0.95], method="nearest"))
        shares = [regions.sizes[:most][-1] / regions.sizes.sum() for regions in present]
        return cls([fewest, most], round(float(np.quantile(shares, 0.05)) / 2, 3), solid)

    def conform(self, inside: np.ndarray, scores: np.ndarray, drop_small: bool = True) -> np.ndarray:
        """A class's mask without the regions of least total score that it has too many of, and without holes."""
        if self.count is not None and inside.any():
            regions, found = ndimage.label(inside)
            members = regions[inside]
            sizes, totals = np.bincount(members), np.bincount(members, scores[inside])
            kept = np.zeros(found + 1, bool)
            kept[1 + np.argsort(-totals[1:], kind="stable")[: self.count[1]]] = True
            inside = (kept & (sizes >= drop_small * self.smallest * sizes[kept].sum()))[regions]
        return inside | holes_in(inside) if self.solid else inside
