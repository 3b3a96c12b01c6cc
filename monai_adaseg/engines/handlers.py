"""What the trainer does between steps."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from ignite.engine import Events
from monai.inferers import Inferer
from monai.metrics import compute_dice
from monai.networks import eval_mode
from monai.transforms import Transform
from tqdm import tqdm

from monai_adaseg.engines.trainer import AdaptationTrainer
from monai_adaseg.errors import InputError
from monai_adaseg.inference.pipeline import InferencePipeline
from monai_adaseg.ranks import rank_and_world_size

logger = logging.getLogger(__name__)

type LabelledCases = Sequence[Mapping[str, Any]]


class DiceMonitor:
    """
    Scores the exported network, on each case's own grid, every ``interval`` steps of a stage and at its end.

    Only the source's score reaches the method. The target's goes into the history and nowhere else.

    Args:
        source: held-out source cases: preprocessed images, with masks as they were read.
        target: labelled target cases in the same form, for a report-only curve.
    """

    def __init__(
        self, source: LabelledCases, target: LabelledCases, inferer: Inferer, postprocessing: Transform, interval: int
    ) -> None:
        if not isinstance(interval, int) or interval < 1:
            raise InputError(f"val_interval must be a whole number of steps, 1 or more, not {interval!r}.")
        self.cases = {"source_dice": source, "target_dice": target}
        self.inferer = inferer
        self.postprocessing = postprocessing
        self.interval = interval

    def attach(self, trainer: AdaptationTrainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, trainer: AdaptationTrainer) -> None:
        if trainer.method.stage_step % self.interval or not any(map(len, self.cases.values())):
            return
        trainer.check_finite()
        rank, world_size = rank_and_world_size()
        shared = [self._score(trainer) if rank == 0 else {}]
        if world_size > 1:  # every rank must end a stage at the same step
            dist.broadcast_object_list(shared)
        scores = shared[0]
        trainer.history.note(scores)
        shown = ", ".join(f"{name.replace('_dice', ' Dice')} {score:.3f}" for name, score in scores.items())
        logger.debug("Step %d: %s.", trainer.state.iteration, shown)
        if "source_dice" in scores and trainer.method.stage_step:
            trainer.method.observe_validation(scores["source_dice"])

    def _score(self, trainer: AdaptationTrainer) -> dict[str, float]:
        network, precision = trainer.network, "float32" if trainer.dtype is None else "bfloat16"
        with eval_mode(network):
            pipeline = InferencePipeline(network, self.inferer, self.postprocessing, trainer.state.device, precision)
            return {name: _mean_dice(pipeline, cases) for name, cases in self.cases.items() if len(cases)}


def _mean_dice(pipeline: InferencePipeline, cases: LabelledCases) -> float:
    scores = []
    for index in range(len(cases)):
        inferred = pipeline.infer(cases[index])
        classes = len(inferred["pred"])
        case = pipeline.restore(inferred)
        mask, label = (case[key].as_subclass(torch.Tensor)[None] for key in ("pred", "label"))
        scores.append(compute_dice(mask, label, include_background=False, ignore_empty=False, num_classes=classes))
    return torch.cat(scores).mean().item()


class TrainingProgress:
    """A bar with the time remaining and the latest scores, shown only on a terminal."""

    def attach(self, trainer: AdaptationTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        trainer.add_event_handler(Events.COMPLETED, lambda: self._bar.close())

    def _open(self, trainer: AdaptationTrainer) -> None:
        hidden = True if trainer.state.rank else None
        self._bar = tqdm(total=trainer.total_steps, initial=trainer.state.iteration, unit="step", disable=hidden)

    def _advance(self, trainer: AdaptationTrainer) -> None:
        method, latest = trainer.method, trainer.history.rows[-1] if trainer.history.rows else {}
        self._bar.set_description(method.stage.name, refresh=False)
        if scores := {name: f"{score:.3f}" for name, score in latest.items() if name.endswith("_dice")}:
            self._bar.set_postfix(scores, refresh=False)
        done = sum(stage.steps for stage in method.stages[: method.stage_index]) + method.stage_step
        self._bar.update(done - self._bar.n)
