"""The one trainer, for every method."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Trainer
from torch.optim import Optimizer

from monai_adaseg.data import SeededBatches
from monai_adaseg.engines.history import TrainingHistory
from monai_adaseg.engines.replay import ReplayedSteps
from monai_adaseg.engines.step import train_step
from monai_adaseg.errors import InputError, TrainingError, unknown_name
from monai_adaseg.hardware import choose_device, place
from monai_adaseg.methods.base import AdaptationMethod, Batch
from monai_adaseg.precision import autocast_dtype
from monai_adaseg.ranks import from_first_rank, rank_and_world_size
from monai_adaseg.seeding import derive_seed

logger = logging.getLogger(__name__)


def build_optimizers(
    method: AdaptationMethod, lr: float, group_lr: Mapping[str, float] | None = None, **adam: Any
) -> dict[str, Optimizer]:
    """One Adam for each of the method's parameter groups, at ``lr`` unless ``group_lr`` names the group."""
    groups, rates = method.parameter_groups(), group_lr or {}
    for name in rates.keys() - groups.keys():
        raise unknown_name("parameter group", name, groups)
    return {name: torch.optim.Adam(group, rates.get(name, lr), fused=True, **adam) for name, group in groups.items()}


class AdaptationTrainer(Trainer):
    """
    Takes a method through its stages. Each stage starts with fresh optimiser state.

    Every step is seeded by (seed, stage, step, rank), so ``state_dict`` is all that an exact resume needs.

    Args:
        device: where to train; the best one present by default.
        method: gives the loss terms and the schedule.
        batches: the source and target streams.
        optimizers: see :func:`build_optimizers`.
        max_epochs: stop after this many epochs even if the schedule has not finished.
        epoch_length: steps in an epoch. Schedules count steps, so epochs matter only to MONAI's handlers.
        precision: ``"auto"``, ``"float32"`` or ``"bfloat16"``.
        max_grad_norm: clips each update's gradient.
        train_handlers: attached in order. The state of those with a ``state_dict`` is part of the trainer's.
        cuda_graphs: take steps through :class:`ReplayedSteps`. No handler may then change the method within a stage.
    """

    def __init__(
        self,
        device: torch.device | str | None,
        method: AdaptationMethod,
        batches: SeededBatches,
        optimizers: Mapping[str, Optimizer],
        max_epochs: int | None = None,
        epoch_length: int = 100,
        precision: str = "auto",
        max_grad_norm: float | None = None,
        train_handlers: Sequence | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        if max_epochs is not None and (not isinstance(max_epochs, int) or max_epochs < 1):
            raise InputError(f"max_epochs must be a whole number, 1 or more, not {max_epochs!r}.")
        batches.check(method.stages)
        device = choose_device(device)
        self.method = method
        place(method, device)
        self.batches = batches
        self.optimizers = optimizers
        self.dtype = autocast_dtype(device, precision)
        self.max_grad_norm = max_grad_norm
        self.replayed = ReplayedSteps(method, optimizers, self.dtype, max_grad_norm) if cuda_graphs else None
        self.total_steps = sum(stage.steps for stage in method.stages)
        self.history = TrainingHistory()
        self._stateful = [handler for handler in train_handlers or () if hasattr(handler, "state_dict")]
        self._base_rates = {name: [group["lr"] for group in each.param_groups] for name, each in optimizers.items()}
        epochs = max_epochs or math.ceil(self.total_steps / epoch_length)
        super().__init__(device, epochs, (), epoch_length, handlers=train_handlers, decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite logs each error before raising it
        # Last, since a handler may end the last stage early.
        self.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.terminate() if method.finished else None)

    @property
    def network(self) -> torch.nn.Module:
        return self.method.exported_network()

    def run(self) -> None:  # type: ignore[override]
        """Trains from wherever the method stands in its schedule."""
        if rank_and_world_size()[1] > 1:
            self.load_state_dict(from_first_rank(self.state_dict()))
        if self.method.finished or self.state.epoch >= self.state.max_epochs:
            return
        self.method.train()
        self.data_loader = self._remaining_batches()
        super().run()

    def check_finite(self) -> None:
        """Stops the run if a loss term or a weight is not finite. It waits for the device, so steps do not call it."""
        self.history.settle()
        if not all(parameter.isfinite().all() for parameter in self.method.parameters()):
            raise TrainingError(
                f"The weights stopped being finite by step {self.state.iteration}. The last good checkpoint is kept. "
                "Train again with a lower learning_rate."
            )

    def state_dict(self) -> dict[str, Any]:  # type: ignore[override]
        """Tensors and plain values only, all of them finite."""
        self.check_finite()
        return {
            "step": self.state.iteration,
            "method": self.method.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
            "history": self.history.rows,
            "handlers": [handler.state_dict() for handler in self._stateful],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.method.load_state_dict(state_dict["method"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state_dict["optimizers"][name])
        for handler, state in zip(self._stateful, state_dict["handlers"], strict=True):
            handler.load_state_dict(state)
        if self.replayed:
            self.replayed.forget()
        self.history.rows = list(state_dict["history"])
        self.state.iteration = state_dict["step"]
        self.state.epoch = self.state.iteration // self.state.epoch_length

    def _remaining_batches(self) -> Iterator[Batch]:
        method = self.method
        while not method.finished:
            index = method.stage_index
            logger.info("Stage %s: %d steps.", method.stage.name, method.stage.steps - method.stage_step)
            for batch in self.batches.of_stage(method.stage, method.stage_step, self.state.device):
                yield batch
                if method.stage_index != index:
                    break

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, torch.Tensor]:
        method, stage, device = self.method, self.method.stage, self.state.device
        torch.manual_seed(derive_seed(self.batches.seed, stage.name, method.stage_step, self.batches.rank))
        factor = stage.lr_factor(method.progress)
        for name, optimizer in self.optimizers.items():
            if method.stage_step == 0:
                optimizer.state.clear()
            for group, rate in zip(optimizer.param_groups, self._base_rates[name], strict=True):
                group["lr"] = rate * factor
        batch = {
            domain: {key: value.to(device, non_blocking=True) for key, value in tensors.items()}
            for domain, tensors in batchdata.items()
        }
        if self.replayed:
            terms = self.replayed(batch)
        else:
            terms = train_step(method, self.optimizers, batch, self.dtype, self.max_grad_norm)
        self.history.add(self.state.iteration, stage, terms)
        return terms
