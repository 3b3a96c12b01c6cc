"""One pass over a data set before training: every problem at once, and the numbers that a plan is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from monai_adaseg.errors import InputError
from monai_adaseg.io import LoadImageCased
from monai_adaseg.priors import VoxelGrid

Case = Mapping[str, Any]


@dataclass(frozen=True)
class CaseFacts:
    """
    Attributes:
        grid: of the image's file.
        thickness: for each class in its mask, the mean length in mm of the class's runs along each array axis.
    """

    grid: VoxelGrid
    thickness: Mapping[int, np.ndarray]


def survey_cases(groups: Mapping[str, Sequence[Case]], spatial_dims: int) -> dict[str, list[CaseFacts]]:
    """
    Reads every image, and the mask of every case that lists one.

    Raises:
        InputError: naming each file that cannot be used.
    """
    load = LoadImageCased(["image", "label"], spatial_dims=spatial_dims, allow_missing_keys=True)

    def examine(case: Case) -> CaseFacts | InputError:
        try:
            loaded = load(case)
        except InputError as error:
            return error
        grid = VoxelGrid.of(loaded["image"])
        return CaseFacts(grid, _thickness(loaded["label"].numpy()[0], grid) if "label" in loaded else {})

    with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
        results = {name: list(pool.map(examine, cases)) for name, cases in groups.items()}
    problems = dict.fromkeys(str(each) for group in results.values() for each in group if isinstance(each, InputError))
    if problems:
        raise InputError("\n  ".join(["Some files cannot be used. Fix or remove them:", *problems]))
    return {name: [each for each in group if isinstance(each, CaseFacts)] for name, group in results.items()}


def _thickness(mask: np.ndarray, grid: VoxelGrid) -> dict[int, np.ndarray]:
    result = {}
    for index in np.flatnonzero(np.bincount(mask.ravel("K"))[1:]) + 1:
        inside = mask == index
        edges = [np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False)) for axis in range(mask.ndim)]
        result[int(index)] = 2 * np.count_nonzero(inside) / np.array(edges) * grid.spacing
    return result
