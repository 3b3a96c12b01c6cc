"""Overlap, distance and size scores of one predicted mask against its label."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from monai.config import NdarrayOrTensor
from monai.metrics.utils import get_mask_edges, get_surface_distance
from monai.utils import convert_to_numpy
from scipy import ndimage

from monai_adaseg.errors import InputError

DISTANCES = ("hausdorff", "hd95", "surface_distance")
METRICS = ("dice", *DISTANCES, "size_error", "missed")


def score_masks(
    prediction: NdarrayOrTensor,
    label: NdarrayOrTensor,
    spacing: Sequence[float] | None,
    classes: Iterable[int] | None = None,
) -> list[dict[str, Any]]:
    """Score each foreground class of a predicted mask. A score that is undefined is ``None``, never inf or NaN.

    Args:
        prediction: class indices, 2D or 3D. A leading axis of length 1 is taken for the channel, unless ``spacing``
            has an entry for it.
        label: the true class indices, on the same grid.
        spacing: mm along each spatial axis, or ``None`` when it is unknown.
        classes: the class indices to score. Defaults to those in either mask. The background, 0, is never scored.

    Returns:
        One row per class, with ``class``; ``dice``; ``hausdorff``, ``hd95`` and ``surface_distance`` in
        ``distance_unit``; ``predicted_size`` and ``true_size`` in ``size_unit``; ``size_error`` and ``missed`` as
        shares of the true size; and ``empty``, which is ``"prediction"``, ``"label"`` or ``"both"`` when a mask lacks
        the class. With one mask empty, Dice is 0 and there are no distances. With both empty there are no scores.
    """
    predicted, true = (_class_map(mask, spacing) for mask in (prediction, label))
    if predicted.shape != true.shape:
        raise InputError(f"The prediction has shape {predicted.shape} and the label {true.shape}. Use one grid.")
    if spacing is None:
        voxel_size, size_unit = 1.0, "pixels" if true.ndim == 2 else "voxels"
    else:
        spacing = [float(length) for length in spacing]
        if len(spacing) != true.ndim or not all(0 < length < math.inf for length in spacing):
            raise InputError(f"The spacing {spacing} does not fit a {true.ndim}D mask. Give a positive length an axis.")
        voxel_size, size_unit = (math.prod(spacing), "mm2") if true.ndim == 2 else (math.prod(spacing) / 1000, "mL")
    units = {"distance_unit": "pixels" if spacing is None else "mm", "size_unit": size_unit}
    if classes is None:
        classes = np.union1d(predicted[predicted != 0], true[true != 0])
    return [
        {"class": int(index), **_score_class(predicted == index, true == index, spacing, voxel_size), **units}
        for index in classes
        if index != 0
    ]


def mean_score(rows: Iterable[dict[str, Any]], metric: str) -> float | None:
    """The mean of one metric over the rows where it is defined."""
    values = [row[metric] for row in rows if row[metric] is not None]
    return float(np.mean(values)) if values else None


def _class_map(mask: NdarrayOrTensor, spacing: Sequence[float] | None) -> np.ndarray:
    array = convert_to_numpy(mask)
    if array.ndim > (2 if spacing is None else len(spacing)) and len(array) == 1:
        array = array[0]
    if array.ndim not in (2, 3):
        raise InputError(f"A mask of shape {array.shape} is not one 2D or 3D map of classes. Take the argmax first.")
    if array.dtype.kind == "f" and (array != np.rint(array)).any():
        raise InputError("A mask holds fractions, not class indices. Take the argmax or apply a threshold first.")
    return array


def _score_class(
    predicted: np.ndarray, true: np.ndarray, spacing: Sequence[float] | None, voxel_size: float
) -> dict[str, Any]:
    predicted_count, true_count, overlap = (int(np.count_nonzero(mask)) for mask in (predicted, true, predicted & true))
    row: dict[str, Any] = dict.fromkeys(METRICS)
    if predicted_count or true_count:
        row["dice"] = 2 * overlap / (predicted_count + true_count)
    if true_count:
        row |= {"size_error": predicted_count / true_count - 1, "missed": 1 - overlap / true_count}
    if predicted_count and true_count:
        row |= _distances(predicted, true, spacing)
        empty = None
    else:
        empty = "prediction" if true_count else "label" if predicted_count else "both"
    return row | {"predicted_size": predicted_count * voxel_size, "true_size": true_count * voxel_size, "empty": empty}


def _distances(predicted: np.ndarray, true: np.ndarray, spacing: Sequence[float] | None) -> dict[str, float]:
    """The values of MONAI's three distance metrics, from one search in each direction."""
    (box,) = ndimage.find_objects((predicted | true).view(np.uint8))
    predicted_edge: np.ndarray
    true_edge: np.ndarray
    predicted_edge, true_edge = get_mask_edges(predicted[box], true[box], crop=False)
    directions = [
        np.asarray(get_surface_distance(start, end, spacing=spacing), dtype=float)
        for start, end in ((predicted_edge, true_edge), (true_edge, predicted_edge))
    ]
    return {
        "hausdorff": max(float(distances.max()) for distances in directions),
        "hd95": max(float(np.percentile(distances, 95)) for distances in directions),
        "surface_distance": float(np.concatenate(directions).mean()),
    }
