"""Trained models on disk: run folders, and the bundles that come with the package."""

import hashlib
import io
import json
import logging
import pickle
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import nn

from monai_adaseg.data.plan import Plan
from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.io import atomic_path
from monai_adaseg.io.formats import PathLike
from monai_adaseg.networks.architecture import Architecture
from monai_adaseg.priors.anatomy import Anatomy

logger = logging.getLogger(__name__)

#: Of ``run.json`` and of everything else in a run folder.
FORMAT_VERSION = 1
RECORD, WEIGHTS, ANATOMY, INFERENCE = "run.json", "models/model.pt", "models/anatomy.json", "configs/inference.yaml"

# A wheel holds the bundles inside the package; a checkout, beside it.
_PACKAGE = Path(__file__).resolve().parent
BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"


def bundle_names() -> list[str]:
    return sorted(path.name for path in BUNDLES.iterdir() if (path / INFERENCE).is_file())


def find_bundle(name: PathLike) -> Path:
    """A folder that is a bundle, or else the packaged bundle of that name."""
    if (Path(name) / INFERENCE).is_file():
        if str(name) in bundle_names():
            logger.info("Using the folder ./%s, not the packaged bundle of that name.", name)
        return Path(name).resolve()
    if str(name) in bundle_names():
        return BUNDLES / str(name)
    if (Path(name) / RECORD).is_file():
        raise InputError(f"The run {name} has not finished. Repeat its train command with --resume.")
    if Path(name).exists():
        raise InputError(f"{name} is not a run folder: it has no {INFERENCE}. Give the --output of adaseg train.")
    raise InputError(f"There is no folder {name}. {unknown_name('bundle', str(name), bundle_names())}")


def read_record(folder: Path) -> dict[str, Any]:
    """A run's ``run.json``."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version = int(record["format_version"])
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{folder / RECORD} is missing or damaged. Copy the whole run folder again.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has run format {version}, and this version reads up to {FORMAT_VERSION}. Upgrade.")
    return record


def read_tensors(path: Path) -> dict[str, Any]:
    """Weights or a checkpoint. Nothing in the file is run."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError:
        raise InputError(f"{path} is damaged, or holds more than tensors and plain values. Copy it again.") from None


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def write_tensors(path: Path, content: object) -> None:
    """Through memory, since torch hides a full disk behind a ``RuntimeError``."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getvalue())


class SavedModel:
    """
    A trained model and what is known of it.

    Args:
        model: a run folder, or a bundle's name for its shipped weights.
    """

    def __init__(self, model: PathLike) -> None:
        self.root = find_bundle(model)
        if not (self.root / WEIGHTS).is_file():
            raise InputError(f"{self.root} holds no trained weights ({WEIGHTS}). Train a model with adaseg train.")
        self.record = read_record(self.root)
        self.target_annotation: str = self.record["target_annotation"]

    @cached_property
    def _config(self) -> dict[str, Any]:
        return ConfigParser.load_config_file(self.root / INFERENCE)

    @property
    def architecture(self) -> Architecture:
        return Architecture.from_config(self._config["network_def"])

    def plan_for(self, spatial_dims: int) -> Plan:
        """The model's plan, if it is for images of that many dimensions."""
        plan = Plan(**self._config["plan"])
        if len(plan.window) != spatial_dims:
            raise InputError(
                f"{self.root} is a {len(plan.window)}D model, but this bundle trains on {spatial_dims}D images."
            )
        return plan

    @property
    def class_names(self) -> list[str]:
        return self._config["class_names"]

    def anatomy(self, margin: float | None = None) -> Anatomy:
        """What the model remembers of its source masks, with another margin on the sizes if one is given."""
        try:
            return Anatomy.from_state(json.loads((self.root / ANATOMY).read_bytes()), margin)
        except OSError, json.JSONDecodeError, KeyError, TypeError:
            raise InputError(f"{self.root / ANATOMY} is missing or damaged. Copy the whole run folder again.") from None

    def network(self) -> nn.Module:
        return self.load_into(self.architecture.build())

    @cached_property
    def fingerprint(self) -> str:
        """Differs between two models unless they have the same weights and pipeline."""
        return hashlib.sha256((self.root / WEIGHTS).read_bytes() + (self.root / INFERENCE).read_bytes()).hexdigest()

    def load_into(self, network: nn.Module) -> nn.Module:
        try:
            network.load_state_dict(read_tensors(self.root / WEIGHTS))
        except RuntimeError:
            raise InputError(f"{self.root / WEIGHTS} does not fit the network in {INFERENCE}.") from None
        return network


def load_teacher(model: SavedModel | None) -> nn.Module:
    if model is None:
        raise InputError("Distillation needs a trained model to learn from. Give --from MODEL.")
    return model.network()
