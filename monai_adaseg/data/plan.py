"""The spacing, window and strides of a model, derived from its training data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monai_adaseg.data.survey import CaseFacts
from monai_adaseg.errors import InputError

# A grid is not made coarser than this many voxels across the thinnest class...
VOXELS_ACROSS = 4
# ...unless a scan would then fill more windows than this: a whole-scan bound needs the whole scan in memory.
MOST_WINDOWS = 8
SHORTEST_STRIDED_AXIS = 8


@dataclass(frozen=True)
class Plan:
    """
    How images reach a network. Volumes are in RAS order.

    Attributes:
        num_classes: counts the background.
        window: what the network is trained on. Pictures are resized to it.
        multiple: each axis of the network's input must be a multiple of this.
        strides: for each level of a U-shaped network, the axes that it halves.
        spacing: in mm, that volumes are resampled to. None for pictures.
        slice_axis: the axis along which a 2D network goes through a volume.
        array_affine: the axis order and spacing assumed for a volume that comes as a bare array.
    """

    num_classes: int
    window: list[int]
    multiple: list[int]
    strides: list[list[int]]
    spacing: list[float] | None = None
    slice_axis: int | None = None
    array_affine: list[list[float]] | None = None

    @property
    def spatial_dims(self) -> int:
        """Of the network."""
        return len(self.window) - (self.slice_axis is not None)

    @property
    def network_window(self) -> list[int]:
        return self.for_network(self.window)

    def for_network(self, values: Sequence[int]) -> list[int]:
        """One value per image axis, less the axis that a 2D network does not see."""
        return [value for axis, value in enumerate(values) if axis != self.slice_axis]

    def per_axis(self, value: float) -> list[float]:
        """``value`` for each axis that the network sees, and 0 for the other."""
        return [0 if axis == self.slice_axis else value for axis in range(len(self.window))]

    def shifts(self, share: float) -> list[float]:
        """A share of the window, in voxels along each axis."""
        return [length * each for length, each in zip(self.window, self.per_axis(share), strict=True)]

    def rotations(self, radians: float) -> list[float]:
        """Rotation ranges that turn only within the plane of finest voxels, where turning distorts least."""
        if self.spacing is None:
            return [radians]
        about = int(np.argmax(self.spacing)) if self.slice_axis is None else self.slice_axis
        return [radians if axis == about else 0 for axis in range(3)]

    def slab(self, bounds_axis: int | None) -> list[int]:
        """The crop that keeps whatever one bound covers: the whole image, or full slices along ``bounds_axis``."""
        return [length if axis == bounds_axis else -1 for axis, length in enumerate(self.window)]

    def in_multiples(self, multiple: Sequence[int]) -> Plan:
        """With the window rounded up to ``multiple``, given for the network's axes."""
        full = list(multiple)
        if self.slice_axis is not None:
            full.insert(self.slice_axis, 1)
        return replace(self, multiple=full, window=round_up(self.window, full))

    def for_arrays_like(self, cases: Sequence[CaseFacts]) -> Plan:
        """Assumes that a bare array is laid out like the typical one of ``cases``, if there are any."""
        return replace(self, array_affine=_typical_affine(cases)) if cases and self.spacing else self


def round_up(shape: Sequence[int], multiple: Sequence[int]) -> list[int]:
    return [math.ceil(length / step) * step for length, step in zip(shape, multiple, strict=True)]


def count_classes(source: Sequence[CaseFacts]) -> int:
    if not source:
        raise InputError("Give labelled images with --source DIR (dataset_dir in a bundle), or a model with --from.")
    found = sorted({index for case in source for index in case.thickness})
    if not found:
        raise InputError("Every source mask is empty, so there is nothing to learn. Check the labels folder.")
    if found[-1] > len(found):
        example = next(case.mask for case in source if found[-1] in case.thickness)
        raise InputError(
            f"The source masks hold the classes {', '.join(map(str, found))}; {example} holds {found[-1]}. "
            "Number the classes 1, 2, 3... with none left out."
        )
    return len(found) + 1


def plan_pictures(source: Sequence[CaseFacts], size: int | Sequence[int], levels: int = 4) -> Plan:
    """Pictures are resized to ``size``, never tiled."""
    window = _per_axis("image_size", size, 2, int)
    return _with_strides(Plan(count_classes(source), window, [1, 1], []), [1.0, 1.0], levels)


def plan_volumes(
    source: Sequence[CaseFacts],
    window_voxels: int | None,
    spacing: Sequence[float] | None = None,
    window: Sequence[int] | None = None,
    slice_axis: int | None = None,
    levels: int = 4,
) -> Plan:
    """
    Starts from the median spacing and extent of the source, and coarsens the finest axes until a scan fits one window.

    Args:
        source: the labelled scans.
        window_voxels: how many voxels a window should hold. None keeps the scans' own spacing.
        spacing: overrides the derived spacing.
        window: overrides the derived window.
        slice_axis: plans for a 2D network that goes along this axis.
        levels: how often a U-shaped network halves its input.
    """
    num_classes = count_classes(source)
    if slice_axis not in (None, 0, 1, 2):
        raise InputError(f"slice_axis must be 0 (sagittal), 1 (coronal), 2 (axial) or null, not {slice_axis!r}.")
    orders = [np.argsort(case.grid.anatomical_axes) for case in source]
    pairs = list(zip(source, orders, strict=True))
    native = np.median([case.grid.spacing[order] for case, order in pairs], axis=0)
    extent = np.median([(case.grid.spacing * case.grid.shape)[order] for case, order in pairs], axis=0)
    per_class = [[c.thickness[i][order] for c, order in pairs if i in c.thickness] for i in range(1, num_classes)]
    thinnest = np.min([np.median(each, axis=0) for each in per_class if each], axis=0)

    budget = math.inf if window_voxels is None else _per_axis("window_voxels", window_voxels, 1, int)[0]
    if spacing is None:
        chosen = _coarsen(native, extent, budget, np.maximum(native, thinnest / VOXELS_ACROSS))
        chosen = _coarsen(chosen, extent, MOST_WINDOWS * budget, np.full(3, np.inf))
    else:
        chosen = np.array(_per_axis("spacing", spacing, 3, float))
    shape = np.maximum(np.rint(extent / chosen), 1) if window is None else np.array(_per_axis("window", window, 3, int))
    if slice_axis is not None:
        shape[slice_axis] = 1
    while window is None and shape.prod() > 1.05 * budget:
        shape[(np.where(shape > 1, shape * chosen, 0)).argmax()] -= 1
    plan = Plan(num_classes, shape.astype(int).tolist(), [1, 1, 1], [], chosen.round(4).tolist(), slice_axis)
    return _with_strides(plan, np.delete(chosen, [] if slice_axis is None else slice_axis).tolist(), levels)


def _typical_affine(cases: Sequence[CaseFacts]) -> list[list[float]]:
    """The axis order and spacing of the file of median voxel size."""
    typical = sorted((case.grid for case in cases), key=lambda grid: grid.voxel_size())[len(cases) // 2]
    affine = np.eye(4)
    for axis, world in enumerate(typical.anatomical_axes):
        affine[:3, axis] = np.eye(3)[world] * typical.spacing[axis] * np.sign(typical.affine[world, axis])
    return (affine.round(4) + 0.0).tolist()


def _per_axis(name: str, value: object, dims: int, kind: type) -> list:
    values: list = list(value) if isinstance(value, list | tuple) else [value] * dims
    if len(values) != dims or not all(type(each) in (int, kind) and each > 0 for each in values):
        form = "a positive number" if dims == 1 else f"one positive number or {dims}"
        raise InputError(f"{name} must be {form}, not {value!r}.")
    return [kind(each) for each in values]


def _coarsen(spacing: np.ndarray, extent: np.ndarray, budget: float, coarsest: np.ndarray) -> np.ndarray:
    floor = spacing.min()
    while (extent / spacing).prod() > budget and (spacing < coarsest).any():
        floor *= 1.002
        spacing = np.maximum(spacing, np.minimum(floor, coarsest))
    return spacing


def _with_strides(plan: Plan, spacing: Sequence[float], levels: int) -> Plan:
    """Each level halves the axes that are long enough and not already much coarser than the others."""
    total = np.ones(plan.spatial_dims, dtype=int)
    strides = []
    for _ in range(levels):
        long_enough = np.array(plan.network_window) / total >= SHORTEST_STRIDED_AXIS
        current = total * spacing
        stride = 1 + (long_enough & (current < 1.5 * current[long_enough].min(initial=np.inf)))
        strides.append(stride.tolist())
        total *= stride
    return replace(plan, strides=strides).in_multiples(total.tolist())
