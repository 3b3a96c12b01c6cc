"""The clean-up of Oh and Ye (2021): keep the largest regions and fill their holes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import TransformBackends, convert_to_dst_type, convert_to_numpy
from scipy import ndimage

from monai_adaseg.errors import InputError
from monai_adaseg.priors.regions import holes_in


class KeepLargestRegions(Transform):
    """
    Keeps the ``count`` largest connected regions of each class in a ``(1, H, W[, D])`` mask of class indices.

    Voxels that touch at a corner are connected.

    Args:
        count: regions to keep per class: two for lungs.
        fill_holes: gives a class the background that it encloses. Other classes are never overwritten.
    """

    backend = [TransformBackends.NUMPY]  # noqa: RUF012

    def __init__(self, count: int = 2, fill_holes: bool = True) -> None:
        if not isinstance(count, int) or count < 1:
            raise InputError(f"count is the number of regions to keep, 1 or more, not {count!r}.")
        self.count, self.fill_holes = count, fill_holes

    def __call__(self, img: NdarrayOrTensor) -> NdarrayOrTensor:
        if img.ndim not in (3, 4) or img.shape[0] != 1:
            raise InputError(
                f"KeepLargestRegions needs class indices of shape (1, H, W[, D]), not {tuple(img.shape)}. "
                "Take the argmax first, with AsDiscrete(argmax=True)."
            )
        values = convert_to_numpy(img)[0]
        classes = values.astype(np.int32)
        if not np.array_equal(classes, values) or classes.min() < 0:
            raise InputError("KeepLargestRegions needs class indices, not scores. Apply AsDiscrete first.")
        boxes = {index: box for index, box in enumerate(ndimage.find_objects(classes), 1) if box is not None}
        for index, box in boxes.items():
            classes[box][_smaller_regions(classes[box] == index, self.count)] = 0
        if self.fill_holes:
            for index, box in boxes.items():
                classes[box][holes_in(classes[box] == index) & (classes[box] == 0)] = index
        return convert_to_dst_type(classes[None], img)[0]


class KeepLargestRegionsd(MapTransform):
    """Dictionary form of :class:`KeepLargestRegions`."""

    backend = KeepLargestRegions.backend

    def __init__(
        self, keys: KeysCollection, count: int = 2, fill_holes: bool = True, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.keep_largest = KeepLargestRegions(count, fill_holes)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = self.keep_largest(result[key])
        return result


def _smaller_regions(mask: np.ndarray, count: int) -> np.ndarray:
    regions, found = ndimage.label(mask, np.ones((3,) * mask.ndim))
    dropped = np.zeros(found + 1, bool)
    if found > count:
        sizes = np.bincount(regions[mask])[1:]
        dropped[1 + np.argsort(-sizes, kind="stable")[count:]] = True
    return dropped[regions]
