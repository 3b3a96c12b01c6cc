"""Priors as transforms."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from monai_adaseg.errors import InputError
from monai_adaseg.priors import SizePrior, TargetCase, VoxelGrid


class ComputeSizeBounds(Transform):
    """
    A prior's bounds in voxels of the image as it is now: ``(C, 2)``, or ``(C, S, 2)`` with ``slice_axis``.

    The image's affine says how it has been resampled, zoomed, flipped or padded since it was loaded, and the bounds
    follow. So this comes after every spatial transform.

    Args:
        prior: where the bounds come from.
        slice_axis: the spatial axis, of the image as it is now, along which each slice gets bounds.
        include_background: start with an open bound for channel 0. Set False for an output with no such channel.
        min_coverage: the share of the image, or of each slice, that must be left after cropping.
    """

    def __init__(
        self,
        prior: SizePrior,
        slice_axis: int | None = None,
        include_background: bool = True,
        min_coverage: float = 1.0,
    ) -> None:
        if not isinstance(prior, SizePrior):
            raise InputError(f"The prior must be a SizePrior, not {prior!r}. monai_adaseg.priors.make_prior makes one.")
        if not 0 <= min_coverage <= 1:
            raise InputError(f"min_coverage is a share, from 0 to 1, not {min_coverage!r}.")
        self.prior = prior
        self.slice_axis = slice_axis
        self.include_background = include_background
        self.min_coverage = min_coverage

    def __call__(self, image: MetaTensor, name: str | None = None, label: Any = None) -> torch.Tensor:
        if not isinstance(image, MetaTensor):
            raise InputError("Bounds need the image's grid: pass a MetaTensor, and compute them before ToTensord.")
        grid, loaded = VoxelGrid.of(image), VoxelGrid.as_loaded(image)
        axis, dims = self.slice_axis, len(grid.shape)
        if axis is not None and not -dims <= axis < dims:
            raise InputError(f"slice_axis={axis} does not fit an image with {dims} spatial axes. Count them from 0.")
        axis = None if axis is None else axis % dims
        name = name or Path(str(image.meta.get("filename_or_obj", "the image"))).name
        case = TargetCase(name, loaded, label if self.prior.opens_masks else None)
        bounds = self.prior(case, None if axis is None else grid.axis_in(loaded, axis))
        values = bounds.on(grid, axis, self.min_coverage)
        if self.include_background:
            values = np.concatenate([np.broadcast_to([0, np.inf], values[:1].shape), values])
        return torch.as_tensor(values, dtype=torch.float32)


class SizeBoundsd(MapTransform):
    """
    Dictionary form of :class:`ComputeSizeBounds`. It adds ``bounds_key`` and removes ``label_key``, so that no
    target mask reaches a loss. Only the ``true_size`` and ``tags`` priors look at that mask, a path or a tensor.

    Args:
        keys: the one image that the bounds describe.
    """

    def __init__(
        self,
        keys: KeysCollection,
        prior: SizePrior,
        slice_axis: int | None = None,
        include_background: bool = True,
        min_coverage: float = 1.0,
        label_key: str = "label",
        bounds_key: str = "bounds",
    ) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise InputError(f"SizeBoundsd describes one image, but got the keys {self.keys}.")
        self.compute = ComputeSizeBounds(prior, slice_axis, include_background, min_coverage)
        self.label_key = label_key
        self.bounds_key = bounds_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        image = result[self.keys[0]]
        result[self.bounds_key] = self.compute(image, result.get("name"), result.pop(self.label_key, None))
        result[f"{self.bounds_key}_grid"] = _grid_numbers(image.peek_pending_affine(), image.peek_pending_shape())
        return result


def check_bounds_are_current(batch: Mapping[Hashable, Any]) -> None:
    """Refuses a collated batch whose images were cropped or resampled after :class:`SizeBoundsd`."""
    image = batch.get("image")
    if "bounds_grid" not in batch or not isinstance(image, MetaTensor):
        return
    affines = image.affine.reshape(-1, *image.affine.shape[-2:])
    now, then = torch.stack([_grid_numbers(affine, image.shape[2:]) for affine in affines]), batch["bounds_grid"]
    if now.shape != then.shape or not torch.allclose(now, then, atol=1e-3):
        raise InputError(
            "The target image was cropped or resampled after its bounds were computed, so they no longer describe "
            "it. Put SizeBoundsd after every spatial transform."
        )


def _grid_numbers(affine: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    return torch.cat([affine.cpu().flatten().double(), torch.tensor(list(shape), dtype=torch.float64)])
