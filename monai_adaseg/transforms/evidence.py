"""What can be said of a predicted mask without its label, and the clean-up that the source masks justify."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_adaseg.priors import VoxelGrid
from monai_adaseg.priors.anatomy import Anatomy
from monai_adaseg.priors.regions import Regions
from monai_adaseg.transforms.bounds import ComputeSizeBounds

# Logits that decide a voxel's class, yet leave the edge beside it smooth when it is enlarged.
DECISIVE_MARGIN = 4.0
#: The key of other logits for the same image, on the same grid.
SECOND_LOOK = "second_look"


class ConformToAnatomyd(MapTransform):
    """
    Changes ``(C, ...)`` logits so that each class has no more regions than in the source masks, and no holes if those
    have none. For lungs that is the clean-up of Oh and Ye (2021): the two largest regions, filled.

    It works on the model's grid. Linear interpolation to the file's grid makes no new region or hole.
    """

    def __init__(self, keys: KeysCollection, anatomy: Anatomy) -> None:
        super().__init__(keys)
        self.anatomy = anatomy

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            logits = result[key].as_subclass(torch.Tensor).float().cpu().clone()
            mask = logits.max(0).indices.byte().numpy()
            conformed = self.anatomy.conform(mask, logits.softmax(0).numpy(), drop_small=False)
            changed = torch.from_numpy(conformed != mask)
            classes = torch.from_numpy(conformed)[changed]
            logits[:, changed] = DECISIVE_MARGIN * (torch.arange(len(logits))[:, None] == classes)
            result[key] = logits
        return result


class MaskEvidenced(MapTransform):
    """
    Adds ``"evidence"``: each class's size beside the source's range, its regions, the network's confidence, and
    whether the mask needs a look. With several classes, a class's index ends its keys.

    Args:
        keys: the one ``(C, ...)`` tensor of logits, on the grid of ``image_key``.
        anatomy: of the source masks.
        min_confidence: a mask is flagged below this. Confidence is the Dice that the network's own scores expect.
        size_tolerance: a mask is flagged when a size lies outside the source's range by more than this share.
        min_stability: a mask is flagged below this. Stability is its Dice with the mask of the logits under
            ``"second_look"``, where the case has those.
    """

    def __init__(
        self,
        keys: KeysCollection,
        anatomy: Anatomy,
        min_confidence: float = 0.9,
        size_tolerance: float = 0.25,
        image_key: str = "image",
        min_stability: float = 0.9,
    ) -> None:
        super().__init__(keys)
        self.anatomy = anatomy
        self.min_confidence = min_confidence
        self.size_tolerance = size_tolerance
        self.image_key = image_key
        self.min_stability = min_stability
        self._bounds = ComputeSizeBounds(anatomy.sizes)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data[self.image_key]
        bounds, same_view = self._bounds(image).tolist(), self.anatomy.describes([VoxelGrid.of(image)])
        scores, mask, conformed = self._masks(data[self.keys[0]], same_view)
        unit, per_voxel = _unit(image)
        evidence: dict[str, Any] = {"size_unit": unit}
        reasons, confidences = [], []
        for index, prior in enumerate(self.anatomy.regions, 1):
            suffix, name = ("", "the mask") if len(scores) == 2 else (f"_{index}", f"class {index}")
            inside, (lower, upper) = mask == index, bounds[index]
            size, regions = int(inside.sum()), len(Regions.of(inside).sizes)
            sizes = {"size": size, "size_lower": lower, "size_upper": upper}
            evidence |= {key + suffix: float(f"{value * per_voxel:.4g}") for key, value in sizes.items()}
            evidence["regions" + suffix] = regions
            if size < (1 - self.size_tolerance) * lower or size > (1 + self.size_tolerance) * upper:
                reasons.append(f"{name} is {'empty' if not size else 'small' if size < lower else 'large'}")
            if size and same_view and prior.count is not None and regions < prior.count[0]:
                reasons.append(f"{name} has too few regions")
            if size or lower:
                confidences.append(_expected_dice(scores[index], conformed == index))
        confidence = min(confidences, default=1.0)
        if confidence < self.min_confidence:
            reasons.append("the network is unsure")
        if SECOND_LOOK in data:
            again = self._masks(data[SECOND_LOOK], same_view)[2]
            classes = np.setdiff1d([conformed, again], 0)
            stability = min((_expected_dice(again == index, conformed == index) for index in classes), default=1.0)
            evidence = {"stability": round(stability, 3), **evidence}
            if stability < self.min_stability:
                reasons.append("the mask changes under a small zoom")
        verdict = {"confidence": round(confidence, 3), "flag": "yes" if reasons else "no", "why": "; ".join(reasons)}
        return {**data, "evidence": verdict | evidence}

    def _masks(self, logits: torch.Tensor, same_view: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, their likeliest class, and that without surplus regions."""
        scores = logits.as_subclass(torch.Tensor).float().softmax(0).cpu()
        mask = scores.max(0).indices.byte().numpy()
        conformed = self.anatomy.conform(mask, scores.numpy(), drop_small=False) if same_view else mask
        return scores.numpy(), mask, conformed


def _expected_dice(scores: np.ndarray, inside: np.ndarray) -> float:
    return float(2 * scores[inside].sum() / max(scores.sum() + inside.sum(), 1e-6))


def _unit(image: Any) -> tuple[str, float]:
    """The unit that sizes are reported in, and how much of it one voxel is."""
    grid = VoxelGrid.of(image)
    if not grid.spacing_known:
        return "fraction", 1 / grid.voxels()
    return ("mm2", grid.voxel_size()) if len(grid.shape) == 2 else ("mL", grid.voxel_size() / 1000)
