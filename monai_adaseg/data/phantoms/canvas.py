"""What all phantoms share: a coordinate grid, soft-edged painting, smooth noise and the folder layout."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from monai_adaseg.errors import InputError


def centred_grid(shape: Sequence[int], half_extents: Sequence[float]) -> tuple[np.ndarray, ...]:
    """Broadcastable voxel-centre coordinates that span ``-half_extent`` to ``half_extent`` whatever the shape."""
    if len(shape) != len(half_extents) or min(shape) < 1:
        raise InputError(f"This phantom's shape needs {len(half_extents)} positive sizes, not {tuple(shape)}.")
    axes = [((2 * np.arange(size) + 1) / size - 1) * half for size, half in zip(shape, half_extents, strict=True)]
    return tuple(np.meshgrid(*axes, indexing="ij", sparse=True))


def soft_inside(depth: np.ndarray, blur: float) -> np.ndarray:
    """The share of each voxel that a region fills, from its depth below the region's surface (negative outside)."""
    return special.expit(depth / blur)


def paint(image: np.ndarray, share: np.ndarray, value: float | np.ndarray) -> None:
    """Blend ``value`` into ``image`` in place."""
    image += share * (value - image)


def smooth_noise(rng: np.random.Generator, shape: Sequence[int], knots: Sequence[int]) -> np.ndarray:
    """A smooth field of about unit spread, with ``knots`` independent values along each axis."""
    field = rng.standard_normal(tuple(knots))
    for axis, (size, count) in enumerate(zip(shape, knots, strict=True)):
        # One small matrix per axis is far quicker than an n-dimensional spline.
        weights = ndimage.zoom(np.eye(count), (size / count, 1), order=3, mode="nearest")
        field = np.moveaxis(np.tensordot(weights, field, axes=(1, axis)), 0, axis)
    return field


def case_paths(folder: Path, count: int, suffix: str) -> list[tuple[Path, Path]]:
    """Create ``images/`` and ``labels/`` in ``folder`` and name each case's two files."""
    if count < 1:
        raise InputError(f"Cannot write {count} phantoms to {folder}. Ask for one or more.")
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    names = [f"phantom_{index:02d}{suffix}" for index in range(count)]
    return [(folder / "images" / name, folder / "labels" / name) for name in names]
