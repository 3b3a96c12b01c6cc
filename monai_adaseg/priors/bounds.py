"""Size bounds that know the voxel grid they were stated on, and can move to another."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.orientations import io_orientation

from monai_adaseg.errors import InputError


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """Where an image's voxels lie. Without ``spacing_known`` the affine orders them but is not in mm."""

    shape: tuple[int, ...]
    affine: np.ndarray
    spacing_known: bool = True

    @classmethod
    def of(cls, image: MetaTensor) -> VoxelGrid:
        """The grid that a channel-first image has now, counting lazy transforms that are still to be applied."""
        return cls._from(image, image.peek_pending_shape(), image.peek_pending_affine())

    @classmethod
    def as_loaded(cls, image: MetaTensor) -> VoxelGrid:
        """The grid that the image had in its file."""
        if "spatial_shape" in image.meta:
            shape = image.meta["spatial_shape"]
            if any(length > 1 for length in shape[image.ndim - 1 :]):
                raise InputError(
                    f"The image has fewer spatial axes than its file: it is {tuple(image.shape)}. Put its channel "
                    "first, and compute bounds with slice_axis before dropping an axis."
                )
            return cls._from(image, shape, image.meta.get("original_affine", np.eye(4)))
        if image.applied_operations or image.pending_operations:
            raise InputError(
                "The image has been resampled or cropped, and its first grid is unknown. Load it with MONAI's "
                "LoadImaged or with monai_adaseg.io.LoadImageCased, which record that grid."
            )
        return cls.of(image)

    @classmethod
    def _from(cls, image: MetaTensor, shape: torch.Size, affine: np.ndarray | torch.Tensor) -> VoxelGrid:
        dims = image.ndim - 1
        kept = [*range(dims), -1]
        matrix = torch.as_tensor(affine).cpu().double().numpy()[np.ix_(kept, kept)]
        # MONAI's own reader gives a picture no affine of its own.
        known = bool(image.meta.get("spacing_known", "original_affine" in image.meta or not image.meta.get("format")))
        return cls(tuple(int(length) for length in shape[:dims]), matrix, known)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    @property
    def anatomical_axes(self) -> list[int]:
        """For each array axis, the nearest world axis: 0 left-right, 1 back-front, 2 foot-head."""
        return io_orientation(self.affine)[:, 0].astype(int).tolist()

    def voxels(self, axis: int | None = None) -> int:
        """How many voxels the image holds, or one slice along ``axis``."""
        return math.prod(self.shape) // (1 if axis is None else self.shape[axis])

    def voxel_size(self, axis: int | None = None) -> float:
        """One voxel's volume in mm3; its area in mm2 in a picture, or within a slice along ``axis``."""
        size = abs(float(np.linalg.det(self.affine[:-1, :-1])))
        return size if axis is None else size / float(self.spacing[axis])

    def indices_in(self, other: VoxelGrid) -> np.ndarray:
        """The affine from this grid's indices to the other's."""
        return np.linalg.solve(other.affine, self.affine)

    def axis_in(self, other: VoxelGrid, axis: int) -> int:
        """The other grid's axis whose slices are parallel to this grid's along ``axis``."""
        weights = np.abs(other.indices_in(self)[axis, :-1]) * other.shape
        nearest = int(weights.argmax())
        if weights.sum() - weights[nearest] > 0.5:
            raise InputError(
                f"The slices along axis {axis} have been tilted, so per-slice bounds no longer describe them. "
                "Rotate target images only about that axis."
            )
        return nearest

    def share_kept_in(self, other: VoxelGrid, axis: int | None = None) -> float:
        """The share of this grid's field of view inside the other's, whatever happens along the other's ``axis``."""
        # No sample lies beyond the outermost voxel centres, which are all that MONAI's Spacing keeps.
        places = [np.clip((np.arange(16) + 0.5) / 16 * length - 0.5, 0, length - 1) for length in self.shape]
        samples = np.meshgrid(*places, indexing="ij")
        points = np.stack([*(each.ravel() for each in samples), np.ones(samples[0].size)])
        moved = (self.indices_in(other) @ points)[:-1]
        inside = (moved >= -1) & (moved <= np.array(other.shape)[:, None])
        return float((inside if axis is None else np.delete(inside, axis, 0)).all(0).mean())


@dataclass(frozen=True, eq=False)
class SizeBounds:
    """
    Lower and upper sizes of each foreground class, in voxels of ``grid``.

    ``values`` is ``(classes, 2)``, or ``(classes, slices, 2)`` along the grid's ``axis``.
    """

    values: np.ndarray
    grid: VoxelGrid
    axis: int | None = None

    def on(self, grid: VoxelGrid, axis: int | None = None, min_coverage: float = 1.0) -> np.ndarray:
        """
        The same bounds in voxels of a resampled, zoomed, flipped or padded ``grid``, whose slices run along ``axis``.

        Raises:
            InputError: if less than ``min_coverage`` of what a bound covers is left in that grid.
        """
        kept = self.grid.share_kept_in(grid, axis)
        if kept < min_coverage:
            whole, fix = ("image", "whole images") if axis is None else ("slice", "slabs of full slices")
            raise InputError(
                f"A bound on the whole {whole} cannot apply to a patch that holds {kept:.0%} of it. Give the target "
                f"stream transforms of its own that keep {fix}, or lower min_coverage if only empty margins are lost."
            )
        values = self.values * (self.grid.voxel_size() / grid.voxel_size())
        if axis is None or self.axis is None:
            return values
        row = grid.indices_in(self.grid)[self.axis]
        edges = row[axis] * (np.arange(grid.shape[axis] + 1) - 0.5) + row[-1] + 0.5
        starts, ends = np.minimum(edges[:-1], edges[1:])[:, None], np.maximum(edges[:-1], edges[1:])[:, None]
        old = np.arange(self.grid.shape[self.axis])
        overlap = np.minimum(ends, old + 1) - np.maximum(starts, old)
        overlap[overlap < 1e-4] = 0
        unbounded = np.isinf(values)
        return np.where(overlap @ unbounded > 0, np.inf, overlap @ np.where(unbounded, 0, values))
