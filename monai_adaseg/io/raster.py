"""What every decoder returns, and the limits that every decoder keeps."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel import orientations

from monai_adaseg.errors import InputError, unknown_name

MAX_PIXELS = 80_000_000
MAX_VOXELS = 1_000_000_000
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

type FirstAxis = Literal["auto", "row", "column"]


@dataclass(frozen=True)
class FileGrid:
    """The geometry of a file that has one, which a mask must repeat to overlay that file.

    Attributes:
        sform: voxel to RAS world, in ``unit``.
        qform: a NIfTI's second affine, which some viewers prefer. None where there is only one.
        codes: the NIfTI codes of the two.
        unit: the NIfTI name of the unit of length.
        ndim: 2 if the file has no third axis at all.
        view: for a single slice, the nibabel orientation that takes the file's axes to (rows, columns, 1).
    """

    sform: list[list[float]]
    qform: list[list[float]] | None = None
    codes: Sequence[int] = (1, 1)
    unit: str = "mm"
    ndim: int = 3
    view: list[list[int]] | None = None

    @classmethod
    def of(cls, image: MetaTensor) -> FileGrid | None:
        """The grid of the file that ``image`` was read from; None for a picture."""
        text = image.meta.get("file_grid")
        return cls(**json.loads(text)) if text else None

    def to_file_axes(self, array: np.ndarray) -> np.ndarray:
        """Undo ``view``."""
        if self.view is None:
            return array
        undo = orientations.ornt_transform(np.array([[0, 1], [1, 1], [2, 1]]), np.array(self.view))
        array = orientations.apply_orientation(array[..., None], undo)
        return array[..., 0] if self.ndim == 2 else array


@dataclass(frozen=True)
class Raster:
    """Decoded values, (rows, columns) or (X, Y, Z), with their affine in mm. ``lossy`` marks JPEG compression."""

    array: np.ndarray
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    spacing_known: bool = False
    grid: FileGrid | None = None
    lossy: bool = False

    def to_tensor(self, name: str) -> MetaTensor:
        """The channel-first tensor. Every format gives the same plain metadata keys, so that mixed batches collate."""
        meta = {
            "filename_or_obj": name,
            "original_affine": self.affine.copy(),
            "spatial_shape": np.array(self.array.shape),
            "spacing_known": self.spacing_known,
            "original_channel_dim": 0,
            "file_grid": json.dumps(asdict(self.grid)) if self.grid else "",
        }
        array = np.require(self.array, requirements=["C", "W"])
        if min(array.strides) < 0:  # a flipped axis of length one still counts as contiguous
            array = array.copy()
        return MetaTensor(torch.from_numpy(array)[None], affine=torch.tensor(self.affine), meta=meta)


def flat_raster(array: np.ndarray, spacing: Sequence[float] | None, grid: FileGrid | None = None) -> Raster:
    """A (rows, columns) raster, with ``spacing`` in that order or None if it is unknown."""
    return Raster(array, np.diag([*(spacing or (1.0, 1.0)), 1.0, 1.0]), spacing is not None, grid)


def world_raster(
    name: object, array: np.ndarray, affine: np.ndarray, first_axis: FirstAxis, grid: FileGrid | None = None
) -> Raster:
    """The raster of an array in a file's axis order. A single slice is turned to (rows, columns)."""
    if first_axis not in ("auto", "row", "column"):
        raise unknown_name("first_axis", first_axis, ("auto", "row", "column"))
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{name} has a zero or non-finite spacing or direction. Repair its header.")
    grid = replace(grid or FileGrid(affine.tolist()), ndim=min(array.ndim, 3))
    array = array.reshape((*array.shape, 1)[:3])
    if 1 not in array.shape:
        return Raster(array, affine, True, grid)
    view = _slice_view(array.shape, affine, first_axis)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(view[:, 0])][:2]
    # Converters write 1 mm for a picture that never had a spacing.
    known = None if np.allclose(spacing, 1.0) else spacing.tolist()
    return flat_raster(orientations.apply_orientation(array, view)[..., 0], known, replace(grid, view=view.tolist()))


def is_placeholder(affine: np.ndarray) -> bool:
    """Whether an affine says nothing about the patient, as when a bare array is saved: at most a spacing."""
    return bool(np.allclose(affine, np.diag(np.abs(np.diag(affine)))))


def _slice_view(shape: Sequence[int], affine: np.ndarray, first_axis: FirstAxis) -> np.ndarray:
    thin = max(axis for axis in range(3) if shape[axis] == 1)
    plane = [axis for axis in range(3) if axis != thin]
    flips = np.ones(3, int)
    if first_axis == "auto" and not is_placeholder(affine):
        # As radiologists view it: down is inferior, else posterior; right is the patient's left, else posterior.
        world = orientations.io_orientation(affine).astype(int)
        row, column = sorted(plane, key=lambda axis: -world[axis, 0])
        flips[plane] = -world[plane, 1]
    else:
        row, column = plane[::-1] if first_axis == "column" else plane
    return np.column_stack([np.argsort([row, column, thin]), flips])


def check_shape(name: object, shape: Sequence[int]) -> None:
    """Refuse, before any pixel is decoded, a shape that is not one 2D or 3D image within the size limits."""
    size = " x ".join(map(str, shape))
    if any(length != 1 for length in shape[3:]):
        raise InputError(f"{name} is {size}: a time series or several channels. Save one 3D volume per file.")
    axes = sum(length > 1 for length in shape)
    if axes < 2 or min(shape) < 1:
        raise InputError(f"{name} is {size or 'one value'}, which is neither a picture nor a volume.")
    limit, unit = (MAX_PIXELS, "pixels") if axes == 2 else (MAX_VOXELS, "voxels")
    if math.prod(map(int, shape)) > limit:
        raise InputError(f"{name} is {size}, over the limit of {limit:,} {unit}. Crop it or reduce its resolution.")


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Report whatever a decoder raises as a fault of the file: each library has its own open-ended set of errors."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        other = f" ({error.filename})" if error.filename and str(error.filename) != str(name) else ""
        cause = f"{error.strerror or error}{other}"
        raise InputError(f"{name} cannot be read: {cause}. Check the path and its rights.") from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory. Crop it or reduce its resolution.") from error
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip(" .")
        raise InputError(f"{name} is damaged or incomplete ({cause}). Copy or export it again.") from error
