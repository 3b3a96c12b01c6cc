"""What a model was made from."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
from monai.utils import ensure_tuple

from monai_adaseg import __version__
from monai_adaseg.data import Cohorts
from monai_adaseg.engines.blueprint import Blueprint
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import PathLike
from monai_adaseg.methods import AdaptationMethod
from monai_adaseg.models import BUNDLES, FORMAT_VERSION, SavedModel
from monai_adaseg.priors import ANNOTATIONS, SizePrior
from monai_adaseg.priors.anatomy import Anatomy
from monai_adaseg.ranks import rank_and_world_size

logger = logging.getLogger(__name__)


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
    prior_file: PathLike | None = None

    def __post_init__(self) -> None:
        if len(self.class_names) != self.blueprint.plan.num_classes:
            raise InputError(
                f"class_names needs one name for each of the {self.blueprint.plan.num_classes - 1} foreground "
                f"class(es), such as [disc, vertebra], not {self.class_names[1:]}."
            )
        if self.start and self.start.record["preset"] != self.settings["preset"]:
            logger.warning("The grid stays that of the --from model, whose preset was %s.", self.start.record["preset"])

    @property
    def class_names(self) -> list[str]:
        """The bundle's names are for its own data, so a run's classes are numbered unless the user names them."""
        if given := self.settings.get("class_names"):
            return ["background", *map(str, ensure_tuple(given))]
        numbered = [f"class {index}" for index in range(1, self.blueprint.plan.num_classes)]
        return self.start.class_names if self.start else ["background", *numbered]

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
            "prior_file": self.prior_file and hashlib.sha256(Path(self.prior_file).read_bytes()).hexdigest(),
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
            "targets_also_in_source": self.cohorts.paired,
            **self.recipe(),
        }

    def check_continues(self, record: Mapping[str, Any]) -> None:
        """Refuses to resume a run that was started with other settings or cases."""
        changed = {key: value for key, value in self.recipe().items() if record.get(key) != value}
        if changed:
            key, value = next(iter(changed.items()))
            detail = (
                ""
                if key in ("cases", "prior_file", "started_from")
                else f": it was {record.get(key)!r} and is now {value!r}"
            )
            raise InputError(
                f"This is not the run that was started here. It differs in {key}{detail}. Repeat the first command "
                "with --resume, or choose another output folder."
            )
