"""What every adaptation method provides to ``train_step``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import torch
from monai.networks import one_hot
from torch import nn

from monai_adaseg.errors import InputError
from monai_adaseg.methods.schedules import constant

#: ``{"source": {"image", "label"}, "target": {"image", "bounds"}}``. The target has bounds only with a prior.
type Batch = Mapping[str, Mapping[str, torch.Tensor]]


@dataclass(frozen=True)
class Update:
    """One optimiser step: the parameter ``groups`` that it changes, and the ``name`` that selects its loss terms."""

    name: str
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Stage:
    """
    A stretch of training in which each step makes the same updates, in order.

    Args:
        name: shown in logs, and part of each step's random seed.
        steps: its length. A stage of no steps is skipped.
        updates: the optimiser steps made on each batch.
        uses_target: whether its batches need target images.
        lr_factor: maps the share of the stage that is done, from 0 to 1, to a multiple of the learning rate.
        uses_source: whether its batches need source images.
    """

    name: str
    steps: int
    updates: tuple[Update, ...]
    uses_target: bool = True
    lr_factor: Callable[[float], float] = constant
    uses_source: bool = True


class AdaptationMethod(nn.Module, ABC):
    """
    Turns a batch into named, weighted loss terms. It never calls ``backward`` or ``step``.

    Its place in the schedule is part of its ``state_dict``, held as Python integers so that reading it never waits
    for a GPU. Random draws use torch's global generator, which the trainer seeds before every step.
    """

    def __init__(self, network: nn.Module, stages: Sequence[Stage]) -> None:
        super().__init__()
        for stage in stages:
            if not isinstance(stage.steps, int) or stage.steps < 0:
                raise InputError(f"The {stage.name} stage needs a whole number of steps, not {stage.steps!r}.")
        self.network = network
        self.stages = tuple(stage for stage in stages if stage.steps > 0)
        if not self.stages:
            raise InputError("There is nothing to train: give at least one stage a step.")
        self.stage_index = 0
        self.stage_step = 0

    @abstractmethod
    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        """The weighted scalar terms whose sum the update named ``update`` minimises."""

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters by group name. Each group has an optimiser of its own."""
        return {"network": list(self.network.parameters())}

    def exported_network(self) -> nn.Module:
        """The network to validate and save now: one image in, logits out."""
        return self.network

    def plan_step(self) -> Hashable | None:
        """
        Makes the next step's choices on the host and returns them, so that steps with equal choices can replay one
        CUDA graph. None if they cannot be known ahead. It counts only for the class that defines it.
        """
        return None

    def observe_validation(self, source_dice: float) -> None:
        """Receives the exported network's Dice on held-out source cases, for methods that stop a stage early."""

    @property
    def finished(self) -> bool:
        return self.stage_index == len(self.stages)

    @property
    def stage(self) -> Stage:
        """The current stage; the last one once the schedule has finished."""
        return self.stages[min(self.stage_index, len(self.stages) - 1)]

    @property
    def progress(self) -> float:
        """The share of the current stage that is done."""
        return 1.0 if self.finished else self.stage_step / self.stage.steps

    def advance(self) -> None:
        """Called once after a step's updates."""
        self.stage_step += 1
        if not self.finished and self.stage_step == self.stage.steps:
            self.end_stage()

    def end_stage(self) -> None:
        """Moves to the next stage."""
        self.stage_index += 1
        self.stage_step = 0

    def get_extra_state(self) -> dict[str, float]:
        return {"stage_index": self.stage_index, "stage_step": self.stage_step}

    def set_extra_state(self, state: Mapping[str, float]) -> None:
        self.stage_index, self.stage_step = int(state["stage_index"]), int(state["stage_step"])


def class_fractions(label: torch.Tensor, num_classes: int) -> torch.Tensor:
    """A label as ``(B, C, ...)`` shares of each class, from that form or from ``(B, 1, ...)`` class indices."""
    return one_hot(label, num_classes) if label.shape[1] == 1 else label
