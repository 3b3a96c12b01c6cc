"""Another brightness for each labelled tissue, as another MRI contrast would give it."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import convert_to_dst_type, convert_to_tensor


class RandClassContrastd(RandomizableTransform, MapTransform):
    """
    Moves each class's mean intensity to a random level, and flattens its texture by up to a half.

    A curve on intensities cannot part two tissues that are equally bright in the source. This can, so a network learns
    to follow a border that only the target shows. Use true masks: a predicted one would paint its errors in.

    Args:
        keys: ``(C, *spatial)`` images. Each keeps its range of values.
        label_key: the share of each voxel that each foreground class fills, or a binary mask.
        prob: the chance that a case is changed.
    """

    def __init__(self, keys: KeysCollection, label_key: str = "label", prob: float = 0.1) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)
        self.label_key = label_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        self.randomize(None)
        for key in self.key_iterator(result) if self._do_transform else ():
            image, shares = (convert_to_tensor(result[each], torch.float32) for each in (key, self.label_key))
            low, high, axes = image.min(), image.max(), tuple(range(1, image.ndim))
            for share in shares.split(1):
                mean = (image * share).sum(axes, keepdim=True) / share.sum().clamp(min=1)
                level = torch.lerp(low, high, self.R.uniform(0.05, 0.85))
                image = image + share * (level - mean - (image - mean) * self.R.uniform(0, 0.5))
            result[key] = convert_to_dst_type(image.clamp(low, high), result[key], dtype=torch.float32)[0]
        return result
