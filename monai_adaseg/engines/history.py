"""The loss terms and scores of a run, step by step."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from monai_adaseg.errors import TrainingError
from monai_adaseg.methods.base import Stage

FEWEST_STEPS_PER_ROW = 10
MOST_ROWS_PER_STAGE = 500


class TrainingHistory:
    """
    Each row has ``step``, ``stage`` and the mean of each ``update/term`` since the last row.

    Terms wait on their device until a row is made, so that a step never waits for a GPU.
    """

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._waiting: dict[str, list[torch.Tensor]] = {}
        self._place: dict[str, Any] = {}

    def add(self, step: int, stage: Stage, terms: Mapping[str, torch.Tensor]) -> None:
        if stage.name != self._place.get("stage"):
            self.settle()
        self._place = {"step": step, "stage": stage.name}
        for name, term in terms.items():
            self._waiting.setdefault(name, []).append(term)
        if step % max(FEWEST_STEPS_PER_ROW, stage.steps // MOST_ROWS_PER_STAGE) == 0:
            self.settle()

    def note(self, scores: Mapping[str, float]) -> None:
        """Adds scores to the latest step."""
        self.settle()
        self.rows[-1].update(scores)

    def settle(self) -> None:
        """Turns the waiting terms into a row, and stops the run if one is not finite."""
        means = {name: torch.stack(terms).float().mean().item() for name, terms in self._waiting.items()}
        self._waiting = {}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise TrainingError(
                    f"The loss term {name} became {mean} by step {self._place['step']}. The last good checkpoint is "
                    "kept. Train again with a lower learning_rate, or with --set precision=float32."
                )
        if means:
            self.rows.append(self._place | means)
