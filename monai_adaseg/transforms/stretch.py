"""An uneven stretch, which changes a body's proportions where a zoom changes only its size."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import convert_to_dst_type, convert_to_tensor

from monai_adaseg.errors import InputError


class RandStretchd(RandomizableTransform, MapTransform):
    """
    Stretches some bands of an image and squeezes others, smoothly, along each axis. The edges stay where they are.

    Unlike MONAI's ``RandGridDistortiond`` it keeps the whole field of view and pads nothing, so it can be strong.
    All keys are interpolated linearly: give masks as class shares, not indices.

    Args:
        keys: ``(C, *spatial)`` images on one grid.
        prob: the chance that a case is changed.
        strength: the standard deviation of the logarithm of the local zoom.
        knots: independent zooms along each axis.
    """

    def __init__(
        self,
        keys: KeysCollection,
        prob: float = 0.1,
        strength: float = 0.5,
        knots: int = 4,
        allow_missing_keys: bool = False,
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)
        if strength < 0 or knots < 2:
            raise InputError(f"RandStretchd needs strength >= 0 and knots >= 2; got {strength=}, {knots=}.")
        self.strength, self.knots = strength, knots

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result, keys = dict(data), list(self.key_iterator(data))
        self.randomize(None)
        if not self._do_transform or not keys:
            return result
        origins = [self._draw_origins(length) for length in result[keys[0]].shape[1:]]
        for key in keys:
            image = convert_to_tensor(result[key], torch.float32, track_meta=False)
            for axis, positions in enumerate(origins, 1):
                image = _sample_along(image, axis, positions.to(image.device, non_blocking=True))
            result[key] = convert_to_dst_type(image, result[key], dtype=torch.float32)[0]
        return result

    def _draw_origins(self, length: int) -> torch.Tensor:
        """For each new position along an axis, the old one that it shows."""
        zooms = np.exp(self.R.normal(0, self.strength, self.knots))
        steps = np.interp(np.linspace(0, self.knots - 1, length - 1), np.arange(self.knots), zooms)
        return torch.tensor([0, *(steps.cumsum() / steps.sum() * (length - 1))], dtype=torch.float32)


def _sample_along(image: torch.Tensor, axis: int, positions: torch.Tensor) -> torch.Tensor:
    below, above = (image.index_select(axis, index.long()) for index in (positions.floor(), positions.ceil()))
    return torch.lerp(below, above, positions.frac().reshape(-1, *[1] * (image.ndim - 1 - axis)))
