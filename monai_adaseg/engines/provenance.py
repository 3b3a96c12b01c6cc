"""What a model was made from."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import monai
import numpy as np
import torch

from monai_adaseg import __version__
from monai_adaseg.data import Cohorts
from monai_adaseg.engines.blueprint import Blueprint
from monai_adaseg.errors import InputError
from monai_adaseg.methods import AdaptationMethod
from monai_adaseg.models import BUNDLES, FORMAT_VERSION, SavedModel
from monai_adaseg.priors import ANNOTATIONS, SizePrior
from monai_adaseg.priors.anatomy import Anatomy
from monai_adaseg.seeding import rank_and_world_size


@dataclass(frozen=True)
class Provenance:
    """
    Everything that decides a run's weights. It names cases, never paths or patients.

    Attributes:
        settings: the bundle's settings, with at least ``method``, ``preset``, ``prior`` and ``seed``.
        overrides: the ``--set`` options, as JSON text so that no config reads them as expressions.
    """

    settings: Mapping[str, Any]
    method: AdaptationMethod
    blueprint: Blueprint
    cohorts: Cohorts
    anatomy: Anatomy
    prior: SizePrior | None = None
    start: SavedModel | None = None
    overrides: bytes | None = None

    @property
    def target_annotation(self) -> str:
        """The most that this run, or the model that it starts from, was told about the target."""
        used = [
            "masks" if self.cohorts.learns_target_masks else "none",
            self.prior.annotation if self.prior else "none",
            self._inherited_annotation(),
        ]
        return max(used, key=ANNOTATIONS.index)

    def _inherited_annotation(self) -> str:
        """A shipped model's target is not the user's, unless they have the very same cases."""
        if self.start is None:
            return "none"
        is_unrelated = set(self.start.record["cases"]["target"]).isdisjoint(self.cohorts.names()["target"])
        return "none" if self.start.root.parent == BUNDLES and is_unrelated else self.start.target_annotation

    def recipe(self) -> dict[str, Any]:
        recipe = {
            **self.settings,
            "target_annotation": self.target_annotation,
            "overrides": json.loads(self.overrides or "{}"),
            "started_from": self.start and self.start.fingerprint,
            "stages": {stage.name: stage.steps for stage in self.method.stages},
            "processes": rank_and_world_size()[1],
            "network": self.blueprint.architecture.as_config(),
            "plan": asdict(self.blueprint.plan),
            "cases": self.cohorts.names(),
        }
        return json.loads(json.dumps(recipe))

    def record(self, status: str, steps: int, seconds: float) -> dict[str, Any]:
        """The content of ``run.json``."""
        versions = {"monai_adaseg": __version__, "monai": monai.__version__, "numpy": np.__version__}
        return {
            "format_version": FORMAT_VERSION,
            "status": status,
            "steps": steps,
            "minutes": round(seconds / 60, 2),
            "versions": versions | {"pytorch": str(torch.__version__)},
            **self.recipe(),
        }

    def check_continues(self, record: Mapping[str, Any]) -> None:
        """Refuses to resume a run that was started with other settings or cases."""
        changed = {key: value for key, value in self.recipe().items() if record.get(key) != value}
        if changed:
            key, value = next(iter(changed.items()))
            detail = "" if key in ("cases", "started_from") else f": it was {record.get(key)!r} and is now {value!r}"
            raise InputError(
                f"This is not the run that was started here. It differs in {key}{detail}. Repeat the first command "
                "with --resume, or choose another output folder."
            )
