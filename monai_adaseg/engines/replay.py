"""Training steps replayed as CUDA graphs."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Mapping

import torch
from torch.optim import Optimizer

from monai_adaseg.cuda_graphs import Recording, Tensors, rehearse
from monai_adaseg.engines.step import make_updates, train_step
from monai_adaseg.methods.base import AdaptationMethod, Batch
from monai_adaseg.ranks import rank_and_world_size

logger = logging.getLogger(__name__)

MOST_RECORDINGS = 32


class ReplayedSteps:
    """
    Calls to this do what :func:`train_step` does. On one GPU, a step of a kind that was seen before is a CUDA graph.

    A kind is a stage, the batch's shapes and the method's ``plan_step``. Within a stage only the learning rates may be
    changed from outside; call :meth:`forget` after any other change to the method or the optimisers.

    Args:
        optimizers: fused ones, as :func:`build_optimizers` makes. With others no step is replayed.

    The other arguments are those of :func:`train_step`.

    Attributes:
        replays: how many steps were replayed.
    """

    def __init__(
        self,
        method: AdaptationMethod,
        optimizers: Mapping[str, Optimizer],
        autocast_dtype: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        self.method, self.optimizers = method, optimizers
        self.autocast_dtype, self.max_grad_norm = autocast_dtype, max_grad_norm
        self.replays = 0
        self.forget()

    def forget(self) -> None:
        """Drops the recordings."""
        self._recorded_for: Hashable = None
        self._recordable: dict[Hashable, bool] = {}
        self._recordings: dict[Hashable, Recording] = {}

    def __call__(self, batch: Batch) -> dict[str, torch.Tensor]:
        method = self.method
        inputs = {(domain, key): value for domain, part in batch.items() for key, value in part.items()}
        if not self._can_replay(inputs) or (plan := method.plan_step()) is None:
            return train_step(method, self.optimizers, batch, self.autocast_dtype, self.max_grad_norm)
        weights = ((each.data_ptr(), each.requires_grad) for group in self._groups() for each in group["params"])
        if (now := (method.stage_index, *weights)) != self._recorded_for:
            self.forget()
            self._recorded_for = now
        kind = plan, *((name, value.shape, value.dtype) for name, value in inputs.items())
        if kind not in self._recordable:
            terms, self._recordable[kind] = rehearse(self._update, inputs)
            if not self._recordable[kind]:
                logger.debug("A step of stage %s needs the host, and is not replayed.", method.stage.name)
        elif kind in self._recordings or (self._recordable[kind] and len(self._recordings) < MOST_RECORDINGS):
            terms = self._replay(kind, inputs)
        else:
            terms = self._update(inputs)
        method.advance()
        return dict(terms)

    def _groups(self) -> list[dict]:
        return [group for optimizer in self.optimizers.values() for group in optimizer.param_groups]

    def _can_replay(self, inputs: Tensors) -> bool:
        return (
            all(value.is_cuda for value in inputs.values())
            and rank_and_world_size()[1] == 1
            and "plan_step" in vars(type(self.method))  # a subclass may add choices that its parent cannot know
            and all(group.get("fused") and "capturable" in group for group in self._groups())
        )

    def _update(self, inputs: Tensors) -> Tensors:
        batch: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for (domain, key), value in inputs.items():
            batch[domain][key] = value
        return make_updates(self.method, self.optimizers, dict(batch), self.autocast_dtype, self.max_grad_norm)

    def _replay(self, kind: Hashable, inputs: Tensors) -> Tensors:
        device = next(iter(inputs.values())).device
        rates = torch.tensor([group["lr"] for group in self._groups()], pin_memory=True)
        inputs = {**inputs, "rates": rates.to(device, non_blocking=True)}
        if kind not in self._recordings:
            earlier = next(iter(self._recordings.values()), None)
            self._recordings[kind] = Recording(self._update_at_rates, inputs, earlier)
        self.replays += 1
        return self._recordings[kind](inputs)

    def _update_at_rates(self, inputs: Tensors) -> Tensors:
        """A rate that is a number would be fixed in the recording."""
        tensors, groups = dict(inputs), self._groups()
        before = [dict(group) for group in groups]
        for group, rate in zip(groups, tensors.pop("rates"), strict=True):
            group.update(lr=rate, capturable=True)
        try:
            return self._update(tensors)
        finally:
            for group, settings in zip(groups, before, strict=True):
                group.update(settings)
