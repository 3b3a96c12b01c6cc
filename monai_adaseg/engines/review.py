"""Whether adaptation seems to have helped, judged without any target label."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.inferers import Inferer
from torch import nn

from monai_adaseg.engines.trainer import AdaptationTrainer
from monai_adaseg.inference import InferencePipeline

logger = logging.getLogger(__name__)

MOST_CASES = 48
# A class has collapsed when it is this many times below the source's range of sizes, or above it.
COLLAPSE_FACTOR = 5
FULL = 0.9
# Smaller changes in the share of flagged masks, or in mean confidence, count as none.
CLEAR_CHANGE = {"flagged": 0.1, "confidence": 0.01}


@dataclass(frozen=True)
class ReviewedCase:
    """A target image on the model's grid, with a mask and its evidence for ``"after"`` and perhaps ``"before"``."""

    name: str
    image: torch.Tensor
    masks: dict[str, torch.Tensor]
    evidence: dict[str, dict[str, Any]]


class AdaptationReview:
    """
    Compares the target's masks before and after adaptation, and undoes an adaptation that has collapsed.

    Args:
        target: preprocessed cases. An even sample of them is used.
        inferer: slides the network over one.
        evidence: a ``MaskEvidenced``.
        starts_trained: whether the network is a trained one at the first step.

    Attributes:
        cases: what :meth:`conclude` looked at.
    """

    def __init__(
        self, target: Sequence[Mapping[str, Any]], inferer: Inferer, evidence: Callable, starts_trained: bool = False
    ) -> None:
        self.target = target
        self.inferer = inferer
        self.evidence = evidence
        self.starts_trained = starts_trained
        self.cases: list[ReviewedCase] = []
        self._before: dict[str, torch.Tensor] = {}

    def attach(self, trainer: AdaptationTrainer) -> None:
        trainer.add_event_handler(Events.ITERATION_STARTED, self._remember_start)

    def state_dict(self) -> dict[str, torch.Tensor]:
        return self._before

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self._before = dict(state)

    def _remember_start(self, trainer: AdaptationTrainer) -> None:
        method = trainer.method
        is_trained = self.starts_trained or method.stage_index > 0
        if method.stage.uses_target and method.stage_step == 0 and is_trained and not self._before:
            self._before = {name: tensor.cpu().clone() for name, tensor in trainer.network.state_dict().items()}

    def conclude(self, network: nn.Module, device: torch.device) -> dict[str, Any] | None:
        """The figures and the verdict. After a collapse, ``network`` gets its earlier weights back."""
        if not len(self.target):
            return None
        networks = {"after": network}
        if self._before:
            networks = {"before": copy.deepcopy(network), "after": network}
            networks["before"].load_state_dict(self._before)
        pipelines = {
            when: InferencePipeline(net, self.inferer, self.evidence, device) for when, net in networks.items()
        }
        chosen = np.linspace(0, len(self.target) - 1, min(MOST_CASES, len(self.target))).round().astype(int).tolist()
        self.cases = [_look_at(self.target[index], pipelines) for index in chosen]
        figures = {when: _figures(self.cases, when) for when in networks}
        verdict = _verdict(figures.get("before"), figures["after"])
        if verdict == "collapsed and was undone":
            logger.warning("Adaptation made most masks empty or full. The saved model is the one from before it.")
            network.load_state_dict(self._before)
        return {"verdict": verdict, "cases": len(self.cases), **figures}


def _look_at(case: Mapping[str, Any], pipelines: Mapping[str, InferencePipeline]) -> ReviewedCase:
    seen = {when: pipeline.restore(pipeline.infer(case)) for when, pipeline in pipelines.items()}
    masks = {when: each["pred"].max(0, keepdim=True).indices.to("cpu", torch.uint8) for when, each in seen.items()}
    return ReviewedCase(case["name"], case["image"], masks, {when: each["evidence"] for when, each in seen.items()})


def _figures(cases: Sequence[ReviewedCase], when: str) -> dict[str, float]:
    figures = {
        "flagged": [case.evidence[when]["flag"] == "yes" for case in cases],
        "confidence": [case.evidence[when]["confidence"] for case in cases],
        "collapsed": [_has_collapsed(case.masks[when], case.evidence[when]) for case in cases],
    }
    return {name: round(float(np.mean(values)), 3) for name, values in figures.items()}


def _has_collapsed(mask: torch.Tensor, evidence: Mapping[str, Any]) -> bool:
    suffixes = [key.removeprefix("size_lower") for key in evidence if key.startswith("size_lower")]
    sizes = np.array([[evidence[key + each] for key in ("size_lower", "size", "size_upper")] for each in suffixes])
    lower, size, upper = sizes.T
    is_full = float((mask > 0).float().mean()) > FULL and size.sum() > upper.sum()
    return is_full or bool(((size < lower / COLLAPSE_FACTOR) | (size > upper * COLLAPSE_FACTOR)).any())


def _verdict(before: Mapping[str, float] | None, after: Mapping[str, float]) -> str:
    if after["collapsed"] > 0.5:
        return "collapsed and was undone" if before and before["collapsed"] <= 0.5 else "gives empty or full masks"
    if before is None:
        return "has nothing to be compared with"
    gains = {"flagged": before["flagged"] - after["flagged"], "confidence": after["confidence"] - before["confidence"]}
    gain = next((gain for name, gain in gains.items() if abs(gain) >= CLEAR_CHANGE[name]), 0)
    return "seems to have helped" if gain > 0 else "seems to have hurt" if gain < 0 else "made no clear change"
