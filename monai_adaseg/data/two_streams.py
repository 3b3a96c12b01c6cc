"""Joins any two data loaders, for training loops and engines that take one."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader
from torch.utils.data.distributed import DistributedSampler

from monai_adaseg.errors import InputError
from monai_adaseg.transforms.bounds import check_bounds_are_current


class TwoStreamLoader:
    """
    Yields ``{"source": batch, "target": batch}``. One epoch is the longer loader's, and the shorter starts over.

    Keeping the two apart lets them differ in keys and shape: labelled patches beside whole unlabelled volumes.
    """

    def __init__(self, source: DataLoader, target: DataLoader) -> None:
        self.loaders = {"source": source, "target": target}
        for name, loader in self.loaders.items():
            if len(loader) == 0:
                raise InputError(f"The {name} loader has no batches. Check its data list, batch size and drop_last.")
        self._passes = dict.fromkeys(self.loaders, 0)

    def __len__(self) -> int:
        return max(map(len, self.loaders.values()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for _, source, target in zip(range(len(self)), self._cycle("source"), self._cycle("target"), strict=False):
            if isinstance(target, dict):
                check_bounds_are_current(target)
            yield {"source": source, "target": target}

    def _cycle(self, name: str) -> Iterator[Any]:
        loader = self.loaders[name]
        while True:
            if isinstance(sampler := getattr(loader, "sampler", None), DistributedSampler):
                sampler.set_epoch(self._passes[name])
            self._passes[name] += 1
            yield from loader
