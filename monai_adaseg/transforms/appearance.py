"""Random changes of contrast that keep shape, so that a network learns anatomy and not one scanner's look."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import convert_to_dst_type, convert_to_tensor


class RandAppearance(RandomizableTransform):
    """
    Changes each channel of a ``(C, *spatial)`` image by a draw of its own, and keeps its range of values.

    A batch of one-channel images can so be changed at once, on any device, as ``transform(batch[:, 0])``.
    """

    def __call__(self, img: torch.Tensor) -> torch.Tensor:
        self.randomize(None)
        if not self._do_transform:
            return img
        image = convert_to_tensor(img, dtype=torch.float32, track_meta=False)
        low, span = _range(image)
        changed = self.change((image - low) / span.clamp(min=1e-8))
        new_low, new_span = _range(changed)
        return convert_to_dst_type(low + span * (changed - new_low) / new_span.clamp(min=1e-8), img)[0]

    @abstractmethod
    def change(self, image: torch.Tensor) -> torch.Tensor:
        """From an image scaled to 0..1, to one of any range."""

    def _drawn(self, values: np.ndarray, like: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def _range(image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    axes = tuple(range(1, image.ndim))
    low = image.amin(axes, keepdim=True)
    return low, image.amax(axes, keepdim=True) - low


class RandGIN(RandAppearance):
    """
    Global intensity non-linear augmentation: blends the image with its pass through a fresh random convolution net.

    Args:
        prob: the chance of changing the image.
        layers: the depth of that net. Each layer has a kernel of 1 or 3.
        width: its channels between layers.
    """

    def __init__(self, prob: float = 0.5, layers: int = 4, width: int = 2) -> None:
        super().__init__(prob)
        self.layers = layers
        self.width = width

    def change(self, image: torch.Tensor) -> torch.Tensor:
        channels, dims = len(image), image.ndim - 1
        axes = tuple(range(1, image.ndim))
        convolve = (F.conv1d, F.conv2d, F.conv3d)[dims - 1]
        image = 2 * image - 1
        features, inputs = image[None], 1
        for layer in range(self.layers):
            outputs, size = (1 if layer == self.layers - 1 else self.width), int(self.R.choice([1, 3]))
            # A volume's kernel stays within planes of the last two axes: a third of the work, as varied a look.
            kernel = [1, size, size][-dims:]
            weight = self._drawn(self.R.normal(size=(channels * outputs, inputs, *kernel)), image)
            bias = self._drawn(self.R.normal(size=channels * outputs), image)
            features = F.pad(features, [k // 2 for k in kernel[::-1] for _ in range(2)], mode="replicate")
            features = convolve(features, weight, bias, groups=channels)
            features, inputs = (F.leaky_relu(features) if layer < self.layers - 1 else features), outputs
        texture = features[0] - features[0].mean(axes, keepdim=True)
        texture = texture * image.std(axes, keepdim=True) / texture.std(axes, keepdim=True).clamp(min=1e-6)
        return torch.lerp(image, texture, self._drawn(self.R.uniform(size=(channels, *[1] * dims)), image))


class RandIntensityCurve(RandAppearance):
    """
    Maps intensities through a random piecewise-linear curve, not always a rising one, under a smooth bias field.

    Args:
        prob: the chance of changing the image.
        knots: the fewest and the most points on the curve.
        monotone_prob: the chance that the curve keeps the order of intensities.
        bias: the standard deviation of the field's logarithm.
    """

    def __init__(
        self, prob: float = 0.5, knots: tuple[int, int] = (3, 6), monotone_prob: float = 0.5, bias: float = 0.25
    ) -> None:
        super().__init__(prob)
        self.knots = knots
        self.monotone_prob = monotone_prob
        self.bias = bias

    def change(self, image: torch.Tensor) -> torch.Tensor:
        channels, dims = len(image), image.ndim - 1
        heights = self.R.uniform(size=(channels, self.R.randint(self.knots[0], self.knots[1] + 1)))
        monotone = self.R.uniform(size=(channels, 1)) < self.monotone_prob
        heights = np.where(monotone, np.cumsum(heights, 1), heights)
        heights -= heights.min(1, keepdims=True)
        curve = self._drawn(heights, image)
        position = image.flatten(1) * (curve.shape[1] - 1)
        left = position.floor().clamp(max=curve.shape[1] - 2).long()
        remapped = torch.lerp(curve.gather(1, left), curve.gather(1, left + 1), position - left).view_as(image)
        field = self._drawn(np.exp(self.R.normal(0, self.bias, size=(1, channels, *[3] * dims))), image)
        mode = ("linear", "bilinear", "trilinear")[dims - 1]
        return remapped * F.interpolate(field, image.shape[1:], mode=mode, align_corners=True)[0]


class RandAppearanced(RandomizableTransform, MapTransform):
    """Applies ``transform`` to each key, with a new draw for each."""

    def __init__(self, keys: KeysCollection, transform: RandAppearance, allow_missing_keys: bool = False) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self)
        self.transform = transform

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> RandAppearanced:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = self.transform(result[key])
        return result


class RandGINd(RandAppearanced):
    """Dictionary form of :class:`RandGIN`."""

    def __init__(
        self, keys: KeysCollection, prob: float = 0.5, layers: int = 4, width: int = 2, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, RandGIN(prob, layers, width), allow_missing_keys)


class RandIntensityCurved(RandAppearanced):
    """Dictionary form of :class:`RandIntensityCurve`."""

    def __init__(
        self,
        keys: KeysCollection,
        prob: float = 0.5,
        knots: tuple[int, int] = (3, 6),
        monotone_prob: float = 0.5,
        bias: float = 0.25,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, RandIntensityCurve(prob, knots, monotone_prob, bias), allow_missing_keys)
