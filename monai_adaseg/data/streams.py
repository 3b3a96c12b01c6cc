"""Source and target batches that depend only on (seed, stage, step, rank), so that a run resumes exactly."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from monai.transforms import Compose, SpatialCropd
from torch.utils.data import DataLoader, Dataset

from monai_adaseg.errors import InputError
from monai_adaseg.methods.base import Batch, Stage
from monai_adaseg.priors import VoxelGrid
from monai_adaseg.ranks import rank_and_world_size
from monai_adaseg.seeding import derive_seed

# What a stream passes on, and the value that pads each to the largest in its batch.
PADDING = {"image": -1.0, "label": 0.0, "bounds": 0.0}


class Stream:
    """
    One domain's images, shuffled anew for each pass.

    Args:
        dataset: cases after the transforms that are not random, usually a ``CacheDataset``.
        transforms: the random ones, seeded here for each item. None among them is skipped.
        batch_size: images or slices in a batch.
        slice_axis: serve each slice along this axis as an item of its own, in 2D.
    """

    def __init__(
        self,
        dataset: Sequence[dict[str, Any]],
        transforms: Sequence[Callable | None] = (),
        batch_size: int = 1,
        slice_axis: int | None = None,
    ) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise InputError(f"The batch size must be a whole number, 1 or more, not {batch_size!r}.")
        self.dataset = dataset
        self.transform = Compose([transform for transform in transforms if transform is not None])
        self.batch_size = batch_size
        self.slice_axis = slice_axis
        self.items = [
            (index, position)
            for index in range(len(dataset))
            for position in range(1 if slice_axis is None else dataset[index]["image"].shape[1 + slice_axis])
        ]

    def __len__(self) -> int:
        """Batches in one pass."""
        return -(-len(self.items) // self.batch_size)

    def draw(self, seed: int, batch_number: int) -> list[int]:
        """The items of one batch of an endless sequence."""
        places = (divmod(batch_number * self.batch_size + slot, len(self.items)) for slot in range(self.batch_size))
        return [int(_shuffled(seed, epoch, len(self.items))[offset]) for epoch, offset in places]

    def batch(self, items: Sequence[int], seed: int, device: torch.device | None = None) -> dict[str, torch.Tensor]:
        """The items, moved to ``device`` before their random transforms."""
        samples = [self._sample(item, derive_seed(seed, slot), device) for slot, item in enumerate(items)]
        return {key: _stack([sample[key] for sample in samples], PADDING[key]) for key in samples[0]}

    def check(self) -> None:
        """Transforms every case once, so that one that cannot be used is found before training."""
        for item, (_, position) in enumerate(self.items):
            if position == 0:
                self._sample(item, seed=0)

    def identities(self) -> list[tuple]:
        """For each item, what it shares with the same scan in another contrast: name, grid and slice."""
        cases = [(case["name"], VoxelGrid.of(case["image"])) for case in self.dataset]
        keys = [(name, grid.shape, *grid.affine.round(2).ravel().tolist()) for name, grid in cases]
        return [(keys[index], position) for index, position in self.items]

    def _sample(self, item: int, seed: int, device: torch.device | None = None) -> dict[str, torch.Tensor]:
        index, position = self.items[item]
        case: dict[Any, Any] = {key: _fresh(value) for key, value in self.dataset[index].items()}
        axis = self.slice_axis
        if axis is not None:
            images = [key for key in ("image", "label") if isinstance(case.get(key), torch.Tensor)]
            case = SpatialCropd(images, roi_slices=[*[slice(None)] * axis, slice(position, position + 1)])(case)
        if device is not None:
            case = {key: _moved(value, device) for key, value in case.items()}
        case = self.transform.set_random_state(seed)(case)
        sample = {key: case[key].as_subclass(torch.Tensor) for key in PADDING if torch.is_tensor(case.get(key))}
        if axis is not None:
            sample = {key: value.select(1 if key == "bounds" else 1 + axis, 0) for key, value in sample.items()}
        return sample


def _fresh(value: Any) -> Any:
    """Transforms write their history into a tensor, which must not pile up in the cache."""
    return MetaTensor(value.as_tensor(), meta=dict(value.meta)) if isinstance(value, MetaTensor) else value


def _moved(value: Any, device: torch.device) -> Any:
    """Through pinned memory, so that the copy does not wait for the GPU's queue."""
    if not isinstance(value, MetaTensor) or device.type == "cpu":
        return value
    values = value.as_tensor().pin_memory() if device.type == "cuda" else value.as_tensor()
    return MetaTensor(values.to(device, non_blocking=True), meta=value.meta)


@functools.lru_cache(maxsize=8)
def _shuffled(seed: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(length)


def _stack(tensors: Sequence[torch.Tensor], padding: float) -> torch.Tensor:
    largest = np.max([tensor.shape for tensor in tensors], axis=0)
    widths = [[w for extra in (largest - tensor.shape)[::-1].tolist() for w in (0, extra)] for tensor in tensors]
    return torch.stack([F.pad(tensor, width, value=padding) for tensor, width in zip(tensors, widths, strict=True)])


class SeededBatches(Dataset):
    """
    The batch of any step of any stage, as ``{"source": ..., "target": ...}``.

    Args:
        source: labelled images.
        target: unlabelled images, for the stages that use them.
        seed: of the run.
        aligned: where a target scan has a source scan of the same name and grid, serve the same slice of both.
        num_workers: processes that prepare batches ahead. The batches are the same with any number.
    """

    def __init__(
        self, source: Stream, target: Stream | None = None, seed: int = 0, aligned: bool = False, num_workers: int = 0
    ) -> None:
        self.source = source
        self.target = target
        self.seed = seed
        self.num_workers = num_workers
        self.rank, self.world_size = rank_and_world_size()
        self.partners: dict[int, int] = {}
        if aligned and source and target:
            sources = {identity: item for item, identity in enumerate(source.identities())}
            self.partners = {item: sources[key] for item, key in enumerate(target.identities()) if key in sources}

    def check(self, stages: Sequence[Stage]) -> None:
        """Makes sure that every case that these stages need can be served."""
        if any(stage.uses_source for stage in stages):
            if not self.source:
                raise InputError("This method needs labelled images. Give --source DIR (dataset_dir in a bundle).")
            self.source.check()
        if any(stage.uses_target for stage in stages):
            if not self.target:
                raise InputError("This method needs images to adapt to. Give --target DIR (target_dir in a bundle).")
            self.target.check()

    def __getitem__(self, place: tuple[str, tuple[str, ...], int, torch.device | None]) -> Batch:
        stage, domains, step, device = place
        streams = {"source": self.source, "target": self.target}
        number = step * self.world_size + self.rank
        used = {domain: stream for domain in domains if (stream := streams[domain]) is not None}
        items = {domain: stream.draw(derive_seed(self.seed, stage, domain), number) for domain, stream in used.items()}
        for slot, (_, target) in enumerate(zip(items.get("source", ()), items.get("target", ()), strict=False)):
            items["source"][slot] = self.partners.get(target, items["source"][slot])
        return {
            domain: stream.batch(items[domain], derive_seed(self.seed, stage, step, self.rank, domain), device)
            for domain, stream in used.items()
        }

    def of_stage(self, stage: Stage, start: int = 0, device: torch.device | None = None) -> Iterator[Batch]:
        """The stage's batches from step ``start`` on: augmented on ``device``, or ahead of time by the workers."""
        domains = ("source",) * stage.uses_source + ("target",) * stage.uses_target
        places = (
            (stage.name, domains, step, None if self.num_workers else device) for step in range(start, stage.steps)
        )
        pinned = bool(self.num_workers) and device is not None and device.type == "cuda"
        # Python's default, a fork server, would run the user's script again and copy every cached case to each worker.
        context = "fork" if self.num_workers and sys.platform == "linux" else None
        workers: dict[str, Any] = {"num_workers": self.num_workers, "multiprocessing_context": context}
        return iter(DataLoader(self, None, sampler=places, pin_memory=pinned, **workers))
