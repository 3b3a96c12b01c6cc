"""A network described by plain data, so that a run folder can say how to build it again."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pydoc import locate
from typing import Any

import torch
from monai.networks import eval_mode
from torch import nn

from monai_adaseg.errors import InputError, unknown_name

PACKAGES = ("monai_adaseg.networks", "monai.networks.nets")


@dataclass(frozen=True)
class Architecture:
    """The dotted name of a segmentation network's class, and its arguments."""

    target: str
    arguments: Mapping[str, Any]

    @classmethod
    def named(cls, description: Mapping[str, Any] | str, spatial_dims: int, num_classes: int) -> Architecture:
        """
        From ``{"name": "SegResNet", "init_filters": 8}``, or from the name alone.

        The name is that of one of our networks or MONAI's, or a dotted path. Dimensions and channels are filled in.
        """
        arguments = dict(description) if isinstance(description, Mapping) else {"name": description}
        name = str(arguments.pop("name", ""))
        target = next((path for path in (*(f"{p}.{name}" for p in PACKAGES), name) if _is_network(locate(path))), None)
        if target is None:
            known = [key for p in PACKAGES for key, value in vars(locate(p)).items() if _is_network(value)]
            raise unknown_name("network", name, known)
        accepted = inspect.signature(locate(target)).parameters  # type: ignore[arg-type]
        derived = {"spatial_dims": spatial_dims, "in_channels": 1, "out_channels": num_classes}
        return cls(target, {key: value for key, value in derived.items() if key in accepted} | arguments)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Architecture:
        return cls(config["_target_"], {key: value for key, value in config.items() if key != "_target_"})

    def as_config(self) -> dict[str, Any]:
        """The ``network_def`` of a MONAI config."""
        return {"_target_": self.target, **self.arguments}

    def build(self) -> nn.Module:
        try:
            return locate(self.target)(**self.arguments)  # type: ignore[operator]
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"Cannot build {self.target} from the setting 'architecture': {error}") from None


def _is_network(candidate: object) -> bool:
    return inspect.isclass(candidate) and issubclass(candidate, nn.Module)


def input_multiple(network: nn.Module, expected: Sequence[int], window: Sequence[int], num_classes: int) -> list[int]:
    """
    What each axis of the network's input must be a multiple of, found by trying it.

    A network that takes one size only is given the ``window``.
    """
    candidates = [list(expected), *([step] * len(window) for step in (8, 16, 32))]
    trials = [(multiple, [3 * step for step in multiple]) for multiple in candidates] + [(list(window), list(window))]
    problem = ""
    for multiple, shape in trials:
        try:
            with eval_mode(network):
                output = network(torch.zeros(1, 1, *shape))
        except (RuntimeError, ValueError, AssertionError) as error:
            problem = str(error).partition("\n")[0]
            continue
        if isinstance(output, torch.Tensor) and output.shape == (1, num_classes, *shape):
            return multiple
        problem = f"it does not return one tensor of {num_classes} channels on its input's grid"
    raise InputError(f"{type(network).__name__} cannot segment a window of {list(window)}: {problem}")
