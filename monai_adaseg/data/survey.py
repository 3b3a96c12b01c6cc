"""One pass over a data set before training: every problem at once, and the numbers that a plan is made from."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from monai_adaseg.errors import InputError
from monai_adaseg.io import LoadImageCased
from monai_adaseg.io.formats import describe
from monai_adaseg.priors import VoxelGrid
from monai_adaseg.priors.regions import Regions

type Case = Mapping[Any, Any]


@dataclass(frozen=True)
class CaseFacts:
    """
    Attributes:
        grid: of the image's file.
        thickness: for each class in its mask, the mean length in mm of the class's runs along each array axis.
        regions: of each class in its mask.
        mask: that mask's file.
    """

    grid: VoxelGrid
    thickness: Mapping[int, np.ndarray]
    regions: Mapping[int, Regions]
    mask: str = ""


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
        thickness, regions = {}, {}
        if "label" in loaded:
            mask = loaded["label"].numpy()[0]
            for index in (np.flatnonzero(np.bincount(mask.ravel("K"))[1:]) + 1).tolist():
                inside = mask == index
                thickness[index], regions[index] = _thickness(inside, grid), Regions.of(inside)
        return CaseFacts(grid, thickness, regions, describe(case["label"]) if "label" in case else "")

    with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
        results = {name: list(pool.map(examine, cases)) for name, cases in groups.items()}
    problems = dict.fromkeys(str(each) for group in results.values() for each in group if isinstance(each, InputError))
    if problems:
        raise InputError("\n  ".join(["Some files cannot be used. Fix or remove them:", *problems]))
    return {name: [each for each in group if isinstance(each, CaseFacts)] for name, group in results.items()}


def _thickness(inside: np.ndarray, grid: VoxelGrid) -> np.ndarray:
    edges = [np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False)) for axis in range(inside.ndim)]
    return 2 * np.count_nonzero(inside) / np.array(edges) * grid.spacing
