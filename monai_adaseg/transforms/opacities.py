"""Synthetic haze and consolidation, so that healthy lungs teach a network about diseased ones."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import TransformBackends, convert_to_dst_type, convert_to_tensor

from monai_adaseg.errors import InputError
from monai_adaseg.transforms.appearance import RandAppearance, RandAppearanced

_FEATHER = 1 / 32  # of each side: how far the effect fades out beyond the mask
_MOTTLE_CELLS = 24  # along each side


class RandOpacity(RandomizableTransform):
    """
    Brightens smooth random patches inside a mask towards the tissue around it.

    The effect fades out just beyond the mask, since a sharp edge would give the mask away. Nothing gets darker, and
    nothing gets brighter than the image's maximum.

    Args:
        prob: the chance that an image is changed.
        density: range of a patch's opacity, from 0 (clear) through haze to 1 (consolidation that hides the border).
        coverage: range of the share of the mask that patches cover, on average.
        cells: range of the number of patch-sized cells along each side. Fewer cells give larger patches.
    """

    backend = [TransformBackends.TORCH]  # noqa: RUF012

    def __init__(
        self,
        prob: float = 0.1,
        density: tuple[float, float] = (0.2, 0.7),
        coverage: tuple[float, float] = (0.2, 0.9),
        cells: tuple[int, int] = (3, 8),
    ) -> None:
        super().__init__(prob)
        for name, (low, high) in {"density": density, "coverage": coverage}.items():
            if not 0 <= low <= high <= 1:
                raise InputError(f"{name} must be a range within 0 to 1, not {(low, high)}.")
        if not 1 <= cells[0] <= cells[1]:
            raise InputError(f"cells must be a range of whole numbers from 1 up, not {tuple(cells)}.")
        self.density, self.coverage, self.cells = density, coverage, cells

    def randomize(self, data: int) -> None:
        """Draws the patches of an image with ``data`` spatial dimensions."""
        super().randomize(None)
        if not self._do_transform:
            return
        cells = self.R.randint(self.cells[0], self.cells[1] + 1, size=data)
        self._patches = self.R.uniform(-1, 0, size=cells) + self.R.uniform(*self.coverage)  # covered where above 0
        self._mottle = self.R.normal(0, self.R.uniform(0, 0.25), size=(_MOTTLE_CELLS,) * data)
        self._density = self.R.uniform(*self.density)
        self._brightness = self.R.uniform(0, 0.4)

    def __call__(self, img: NdarrayOrTensor, mask: NdarrayOrTensor, randomize: bool = True) -> NdarrayOrTensor:  # type: ignore[override]
        """
        Args:
            img: ``(C, H, W[, D])``.
            mask: on the same grid: one channel that is above 0 in the foreground, or the shares of all classes with
                the background first.
            randomize: False repeats the last draw.
        """
        if img.ndim not in (3, 4) or tuple(mask.shape[1:]) != tuple(img.shape[1:]):
            raise InputError(
                f"RandOpacity needs a channel-first 2D or 3D image and a mask on its grid, "
                f"not shapes {tuple(img.shape)} and {tuple(mask.shape)}."
            )
        if randomize:
            self.randomize(img.ndim - 1)
        if not self._do_transform:
            return img
        image = convert_to_tensor(img, torch.float32, track_meta=False)
        classes = convert_to_tensor(mask, torch.float32, image.device, track_meta=False)
        inside = (classes if len(classes) == 1 else 1 - classes[:1]).clamp(0, 1)
        region = torch.maximum(inside, (2 * _blur(inside)).clamp(max=1))

        axes = tuple(range(1, image.ndim))
        rim = region - inside
        tissue = (image * rim).sum(axes, keepdim=True) / rim.sum().clamp(min=1e-6)
        level = torch.lerp(tissue, image.amax(axes, keepdim=True), self._brightness)
        patches = (0.5 + 2.5 * _stretch(self._patches, image)).clamp(0, 1)
        opacity = (self._density * patches * (1 + _stretch(self._mottle, image))).clamp(0, 1) * region
        return convert_to_dst_type(image + opacity * (level - image).relu(), img)[0]


class RandOpacityd(RandomizableTransform, MapTransform):
    """
    Dictionary form of :class:`RandOpacity`. All ``keys`` get the same patches, inside the mask under ``label_key``.
    """

    backend = RandOpacity.backend

    def __init__(
        self,
        keys: KeysCollection,
        label_key: str = "label",
        prob: float = 0.1,
        density: tuple[float, float] = (0.2, 0.7),
        coverage: tuple[float, float] = (0.2, 0.9),
        cells: tuple[int, int] = (3, 8),
        allow_missing_keys: bool = False,
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)
        self.label_key = label_key
        self.opacity = RandOpacity(prob, density, coverage, cells)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> RandOpacityd:
        super().set_random_state(seed, state)
        self.opacity.set_random_state(state=self.R)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        if self.label_key not in result:
            raise InputError(f"RandOpacityd found no mask under {self.label_key!r}. Use it on labelled images only.")
        for index, key in enumerate(self.key_iterator(result)):
            result[key] = self.opacity(result[key], result[self.label_key], randomize=index == 0)
        return result


class RandMottle(RandAppearance):
    """
    Adds smooth noise of several scales everywhere. Without it a network takes any textured soft tissue, such as an
    abdomen, for diseased lung, since the only texture that it has seen was painted inside lungs.

    Args:
        prob: the chance of changing the image.
        strength: the largest standard deviation at each scale, as a share of the image's range.
        cells: for each scale, the number of independent values along a side.
    """

    def __init__(self, prob: float = 0.5, strength: float = 0.07, cells: Sequence[int] = (4, 8, 16, 32, 64)) -> None:
        super().__init__(prob)
        self.strength, self.cells = strength, cells

    def change(self, image: torch.Tensor) -> torch.Tensor:
        def noise(cells: int) -> torch.Tensor:
            shape = [min(cells, side) for side in image.shape[1:]]
            return _stretch(self.R.normal(0, self.R.uniform(0, self.strength), shape), image)

        return image + torch.cat([torch.stack([noise(cells) for cells in self.cells]).sum(0) for _ in image])


class RandMottled(RandAppearanced):
    """Dictionary form of :class:`RandMottle`."""

    def __init__(
        self,
        keys: KeysCollection,
        prob: float = 0.5,
        strength: float = 0.07,
        cells: Sequence[int] = (4, 8, 16, 32, 64),
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, RandMottle(prob, strength, cells), allow_missing_keys)


def _stretch(values: np.ndarray, image: torch.Tensor) -> torch.Tensor:
    """Interpolates a coarse field onto the grid of ``image``."""
    field = torch.as_tensor(values, dtype=image.dtype, device=image.device)[None, None]
    return F.interpolate(field, image.shape[1:], mode="bicubic" if values.ndim == 2 else "trilinear")[0]


def _blur(mask: torch.Tensor) -> torch.Tensor:
    """A box blur, one axis at a time."""
    for axis in range(1, mask.ndim):
        radius = max(1, round(mask.shape[axis] * _FEATHER))
        padded = F.pad(mask.movedim(axis, -1), (radius, radius))
        mask = padded.unfold(-1, 2 * radius + 1, 1).mean(-1).movedim(-1, axis)
    return mask
