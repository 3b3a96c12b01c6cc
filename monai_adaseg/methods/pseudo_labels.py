"""Turning a teacher's logits into masks that fit the priors."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from monai.networks import one_hot
from scipy import ndimage

from monai_adaseg.priors.anatomy import Anatomy

INTENSITY_BINS = 24


class PseudoLabeller:
    """
    Takes the likeliest class, corrects its regions, and shrinks or grows it to its size bounds.

    Regions are found on the host, so on a GPU this is the one part of a step that waits.

    Args:
        anatomy: for whole images. None leaves the regions alone, as it must be for slices and slabs.
        slice_axis: the spatial axis along which the bounds run, if they are per slice.
        intensity_weight: first adds to a class's logit this multiple of the log ratio of how common each voxel's
            intensity is within the class and just around it, in that image. A new contrast shows borders that the
            source could not teach; a class that looks like its surroundings is left as it is.
        radius: of those surroundings, in voxels.
    """

    def __init__(
        self,
        anatomy: Anatomy | None = None,
        slice_axis: int | None = None,
        intensity_weight: float = 0.0,
        radius: int | Sequence[int] = 2,
    ) -> None:
        self.anatomy = anatomy
        self.slice_axis = slice_axis
        self.intensity_weight = intensity_weight
        self.radius = radius

    @torch.no_grad()
    def __call__(self, logits: torch.Tensor, target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """One-hot masks from ``(B, C, ...)`` logits of the target's ``image``, within its ``bounds`` if it has any."""
        adjusted = logits.to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
        if self.intensity_weight:
            for each, image in zip(adjusted, target["image"].cpu(), strict=True):
                self._weigh_intensities(each, image[0].numpy())
        scores = adjusted.softmax(1)
        masks = scores.max(1).indices
        for index, mask in enumerate(masks):
            self._conform(mask, scores[index])
            if "bounds" in target and self._resize(mask, scores[index], target["bounds"][index].cpu()):
                self._conform(mask, scores[index])
        return one_hot(masks[:, None], logits.shape[1]).to(logits.device)

    def _weigh_intensities(self, logits: torch.Tensor, image: np.ndarray) -> None:
        bins = np.digitize(image, np.linspace(image.min(), image.max(), INTENSITY_BINS + 1)[1:-1])
        mask = logits.max(0).indices.numpy()
        for index in range(1, len(logits)):
            # The whole class, not its core alone: its own edge would look foreign, and be worn away step by step.
            inside = mask == index
            near = ndimage.maximum_filter(inside, 2 * np.array(self.radius) + 1)
            parts = [bins[inside], bins[near & ~inside]]
            if min(map(len, parts)) >= 4 * INTENSITY_BINS:
                own, around = (np.bincount(part, minlength=INTENSITY_BINS) / len(part) + 1e-3 for part in parts)
                logits[index] += torch.from_numpy(self.intensity_weight * np.log(own / around)[bins])

    def _conform(self, mask: torch.Tensor, scores: torch.Tensor) -> None:
        if self.anatomy is not None:
            mask.copy_(torch.from_numpy(self.anatomy.conform(mask.numpy(), scores.numpy())))

    def _resize(self, mask: torch.Tensor, scores: torch.Tensor, bounds: torch.Tensor) -> bool:
        """Drops a class's least likely voxels, or adds the likeliest of the background. Says if it did."""
        if self.slice_axis is None:
            parts = [(mask, scores, bounds)]
        else:
            axis = self.slice_axis
            parts = list(zip(mask.unbind(axis), scores.unbind(1 + axis), bounds.unbind(1), strict=True))
        changed = False
        for part, part_scores, part_bounds in parts:
            for index, (lower, upper) in enumerate(part_bounds[1:].tolist(), 1):
                size = int((part == index).sum())
                if excess := size - round(min(max(size, lower), upper)):
                    old, new = (index, 0) if excess > 0 else (0, index)
                    places = (part == old).nonzero(as_tuple=True)
                    chosen = part_scores[index][places].topk(min(abs(excess), len(places[0])), largest=excess < 0)
                    part[tuple(axis[chosen.indices] for axis in places)] = new
                    changed = True
        return changed
