"""All that a model remembers of its source masks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from monai_adaseg.priors.bounds import VoxelGrid
from monai_adaseg.priors.regions import RegionPrior, Regions
from monai_adaseg.priors.source import SourcePrior


@dataclass(frozen=True)
class Anatomy:
    """
    The sizes and regions of each foreground class. A model carries it, so that it can be adapted without its source
    and can say which of its masks look wrong. It holds ranges only, with no entry for any case.
    """

    sizes: SourcePrior
    regions: Sequence[RegionPrior]

    @classmethod
    def fit(cls, sizes: SourcePrior, regions: Sequence[Mapping[int, Regions]]) -> Anatomy:
        """``regions`` holds, for each source mask, those of each class in it."""
        classes = range(1, sizes.num_classes)
        return cls(sizes, [RegionPrior.fit([mask[index] for mask in regions if index in mask]) for index in classes])

    def state_dict(self) -> dict[str, Any]:
        return {"sizes": self.sizes.state_dict(), "regions": [asdict(prior) for prior in self.regions]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], margin: float | None = None) -> Anatomy:
        return cls(SourcePrior.from_state(state["sizes"], margin), [RegionPrior(**each) for each in state["regions"]])

    def describes(self, grids: Iterable[VoxelGrid]) -> bool:
        """Whether most of these images have the source's field of view, and so should hold as many regions."""
        return bool(np.mean([(self.sizes.view_ratios(grid) == 1).all() for grid in grids]) > 0.5)

    def conform(self, mask: np.ndarray, scores: np.ndarray, drop_small: bool = True) -> np.ndarray:
        """Class indices, with each class's regions as :meth:`RegionPrior.conform` leaves them."""
        kept = [prior.conform(mask == index, scores[index], drop_small) for index, prior in enumerate(self.regions, 1)]
        result = np.zeros_like(mask)
        for index, inside in enumerate(kept, 1):
            result[inside & (mask == index)] = index
        for index, inside in enumerate(kept, 1):  # a hole is filled only where no other class stays
            result[inside & (result == 0)] = index
        return result
