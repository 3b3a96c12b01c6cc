"""Images to a model's grid, and its scores back to the file's."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Orientation

from monai_adaseg.errors import InputError
from monai_adaseg.priors import VoxelGrid

# Far above any scan, and reached only when a header's spacing is in another unit than it claims.
MOST_RESAMPLED_VOXELS = 2**29


def resize_linearly(image: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Resizes ``(C, *spatial)`` over the same field of view, averaging where it shrinks."""
    shape = list(shape)
    if list(image.shape[1:]) == shape:
        return image
    if all(new >= old for new, old in zip(shape, image.shape[1:], strict=True)):
        return F.interpolate(image[None], shape, mode="bilinear" if len(shape) == 2 else "trilinear")[0]
    # Torch filters against aliasing in two axes only, so a volume takes two passes.
    planes = F.interpolate(image.reshape(-1, 1, *image.shape[-2:]), shape[-2:], mode="bilinear", antialias=True)
    if len(shape) == 3:
        planes = planes.reshape(len(image), 1, image.shape[1], -1)
        planes = F.interpolate(planes, [shape[0], planes.shape[-1]], mode="bilinear", antialias=True)
    return planes.reshape(len(image), *shape)


class ToModelGridd(MapTransform):
    """
    Resizes a picture to ``size``, or turns a volume to RAS and resamples it to about ``spacing``.

    The field of view is kept exactly, which lets :class:`ToFileGridd` undo it with one interpolation. A mask becomes
    the share of each new voxel that each foreground class fills, so that a coarse grid keeps its true edges.

    Args:
        keys: the image, and the mask if there is one.
        spacing: in mm, for volumes.
        size: for pictures.
        num_classes: of the mask, background included.
        array_affine: assumed for a volume of unknown spacing.
        label_key: which of the keys is the mask.
    """

    def __init__(
        self,
        keys: KeysCollection,
        spacing: Sequence[float] | None = None,
        size: Sequence[int] | None = None,
        num_classes: int = 2,
        array_affine: Sequence[Sequence[float]] | None = None,
        label_key: str = "label",
    ) -> None:
        super().__init__(keys)
        if (spacing is None) == (size is None):
            raise InputError("Give either a spacing, for volumes, or a size, for pictures.")
        self.spacing = spacing
        self.size = size
        self.num_classes = num_classes
        self.array_affine = array_affine
        self.label_key = label_key
        self._to_ras = Orientation("RAS", labels=(("L", "R"), ("P", "A"), ("I", "S")))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = self._resample(result[key], key == self.label_key)
        return result

    def _resample(self, image: MetaTensor, is_mask: bool) -> MetaTensor:
        name = image.meta.get("filename_or_obj", "The image")
        if self.size is not None:
            shape = list(self.size)
        else:
            if self.array_affine is not None and not image.meta.get("spacing_known", True):
                affine = torch.tensor(self.array_affine, dtype=torch.float64)
                image = MetaTensor(image.as_tensor(), meta={**image.meta, "affine": affine, "original_affine": affine})
            image = cast(MetaTensor, self._to_ras(image))
            extent = VoxelGrid.of(image).spacing * image.shape[1:]
            shape = np.maximum(np.rint(extent / self.spacing), 1).astype(int).tolist()
            if np.prod(shape, dtype=float) > MOST_RESAMPLED_VOXELS or max(shape) < 4:
                size = " x ".join(f"{length:.3g}" for length in extent)
                raise InputError(f"{name} measures {size} mm, which cannot be right. Check the spacing in its header.")
        values = image.as_tensor()
        if not is_mask:
            resized = resize_linearly(values.float(), shape)
        elif (highest := int(values.max())) >= self.num_classes:
            raise InputError(f"{name} holds class {highest}, but the model's classes are 0 to {self.num_classes - 1}.")
        else:
            resized = torch.cat([resize_linearly((values == i).float(), shape) for i in range(1, self.num_classes)])
        ratios = torch.tensor(values.shape[1:], dtype=torch.float64) / torch.tensor(shape)
        scaling = torch.eye(len(image.affine), dtype=torch.float64)
        scaling[range(len(shape)), range(len(shape))], scaling[: len(shape), -1] = ratios, (ratios - 1) / 2
        return MetaTensor(resized, meta={**image.meta, "affine": image.affine @ scaling})


class AddBackgroundd(MapTransform):
    """Puts the background's share before the foreground shares. It comes after padding, which adds background."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = torch.cat([(1 - result[key].sum(0, keepdim=True)).clamp(min=0), result[key]])
        return result


class ToFileGridd(MapTransform):
    """
    Brings a network's output back to the grid of the image's file. Scores are interpolated before a class is chosen,
    which keeps thin structures.

    Args:
        keys: outputs on the grid of ``image_key``.
        image_key: the image as the network saw it.
        argmax: the outputs are logits, and become ``(1, ...)`` class indices. Otherwise they stay as they are.
    """

    def __init__(self, keys: KeysCollection, image_key: str = "image", argmax: bool = True) -> None:
        super().__init__(keys)
        self.image_key = image_key
        self.argmax = argmax

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        image = result[self.image_key]
        grid, file_grid = VoxelGrid.of(image), VoxelGrid.as_loaded(image)
        if min(file_grid.share_kept_in(grid), grid.share_kept_in(file_grid)) < 1:
            raise InputError("The preprocessing crops or pads the image. Undo that with MONAI's Invertd instead.")
        order = [file_grid.axis_in(grid, axis) for axis in range(len(grid.shape))]
        directions = file_grid.indices_in(grid)
        flipped = [1 + axis for axis, origin in enumerate(order) if directions[origin, axis] < 0]
        for key in self.key_iterator(result):
            output = result[key].as_subclass(torch.Tensor).float().permute(0, *(1 + axis for axis in order))
            output = output.flip(flipped).contiguous()
            restored = (_most_likely_class if self.argmax else resize_linearly)(output, file_grid.shape)
            result[key] = restored.cpu()
        return result


def _most_likely_class(logits: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """One class at a time, so that memory does not grow with the number of classes."""
    scores = logits.softmax(0)
    if len(scores) == 2:
        return (resize_linearly(scores[1:], shape) > 0.5).to(torch.uint8)
    best = resize_linearly(scores[:1], shape).clone()
    indices = torch.zeros_like(best, dtype=torch.uint8)
    for index in range(1, len(scores)):
        score = resize_linearly(scores[index : index + 1], shape)
        indices.masked_fill_(score > best, index)
        torch.maximum(best, score, out=best)
    return indices
