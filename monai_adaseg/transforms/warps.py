"""Random changes of pose and shape."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform, create_rotate
from monai.utils import convert_to_dst_type, ensure_tuple_rep

# The warp is worked out at this many points along each axis, and is linear between them.
_POINTS = np.linspace(0, 1, 9)
# Cubic Bezier weights of four control points, scaled so that each point moves by the same amount on average.
_BEZIER = np.stack([(1, 3, 3, 1)[i] * _POINTS**i * (1 - _POINTS) ** (3 - i) for i in range(4)], 1)
_BEZIER /= np.linalg.norm(_BEZIER, axis=1, keepdims=True)


class RandWarpd(RandomizableTransform, MapTransform):
    """
    Turns, stretches, shifts and smoothly bends all keys alike, with one linear resampling on their own device.

    MONAI's elastic transforms smooth a full-size field, which costs more than a training step. The affine is left as
    it was, so this is for labelled images and not for those that get bounds. Masks must be shares, not class indices.

    Args:
        keys: channel-first tensors on one grid.
        prob: the chance of warping them.
        rotate: the largest angle in radians: one for a picture, or one about each axis of a volume.
        scale: the largest logarithm of the stretch, for all axes or for each.
        shift: the largest move, as a share of each axis.
        bend: the standard deviation of the smooth displacement, as a share of each axis.
    """

    def __init__(
        self,
        keys: KeysCollection,
        prob: float = 0.1,
        rotate: Sequence[float] = (0.0,),
        scale: float | Sequence[float] = 0.0,
        shift: float | Sequence[float] = 0.0,
        bend: float | Sequence[float] = 0.0,
    ) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)
        self.rotate, self.scale, self.shift, self.bend = rotate, scale, shift, bend

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        self.randomize(None)
        if not self._do_transform:
            return result
        tensors = [torch.as_tensor(result[key]).as_subclass(torch.Tensor).float() for key in self.keys]
        stacked, shape = torch.cat(tensors)[None], tensors[0].shape[1:]
        points = torch.as_tensor(self._draw_points(np.array(shape))[::-1].copy(), dtype=torch.float32)
        mode = "bilinear" if len(shape) == 2 else "trilinear"
        points = points.to(stacked.device, non_blocking=True)
        grid = F.interpolate(points[None], shape, mode=mode, align_corners=True).movedim(1, -1)
        warped = F.grid_sample(stacked, grid, padding_mode="border", align_corners=True)[0]
        for key, part in zip(self.keys, warped.split([len(tensor) for tensor in tensors]), strict=True):
            result[key] = convert_to_dst_type(part, result[key], dtype=torch.float32)[0]
        return result

    def _draw_points(self, shape: np.ndarray) -> np.ndarray:
        """Where each point is read from, as ``(dims, 9, 9, ...)`` coordinates from -1 to 1."""
        dims = len(shape)
        scale, shift, bend = (np.array(ensure_tuple_rep(each, dims)) for each in (self.scale, self.shift, self.bend))
        rotation = create_rotate(dims, [self.R.uniform(-angle, angle) for angle in self.rotate])[:dims, :dims]
        half = np.maximum(shape - 1, 1) / 2
        matrix = np.diag(1 / half) @ rotation @ np.diag(half * np.exp(self.R.uniform(-scale, scale)))
        offsets = self.R.normal(size=(4,) * dims + (dims,)) * 2 * bend
        for axis in range(dims):
            offsets = np.moveaxis(np.tensordot(_BEZIER, offsets, (1, axis)), 0, axis)
        points = np.stack(np.meshgrid(*[2 * _POINTS - 1] * dims, indexing="ij"), -1)
        return np.moveaxis(points @ matrix.T + 2 * self.R.uniform(-shift, shift) + offsets, -1, 0)
