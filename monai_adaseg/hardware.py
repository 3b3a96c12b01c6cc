"""Which device and memory layout to use."""

from __future__ import annotations

import logging
import os

import torch
import torch.distributed as dist
from torch import nn

from monai_adaseg.errors import InputError
from monai_adaseg.networks import AdaINGenerator

logger = logging.getLogger(__name__)


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; by default a CUDA GPU if there is one, else the CPU."""
    if name in (None, "auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    if name in (None, "auto"):
        return torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError):
        raise InputError(f"The device {str(name)!r} is not available here. Use cpu, or leave it out.") from None


def join_process_group(device: str | torch.device | None = None) -> None:
    """Joins the processes that ``torchrun`` started."""
    device = choose_device(device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")


def place(module: nn.Module, device: torch.device) -> nn.Module:
    """Moves a module in place, with its convolution weights channels-last, the layout that fast kernels want."""
    module.to(device)
    for parameter in module.parameters():
        if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(parameter.ndim):
            arranged = parameter.data.to(memory_format=layout)
            if arranged.stride() != parameter.stride():  # a CUDA graph may hold the address of one that is in place
                parameter.data = arranged
    return module


def compile_if_possible(network: nn.Module, device: torch.device) -> None:
    """
    Compiles a network in place, unless this machine cannot. One that has other entries than ``forward``, as the AdaIN
    generator does, is compiled block by block.
    """
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.zeros(2, device=device))
    except Exception as error:  # torch has no one error for a missing compiler
        logger.info("Training without torch.compile, which does not work here: %s", str(error).partition("\n")[0])
        return
    for module in [*network.encoder, *network.decoder] if isinstance(network, AdaINGenerator) else [network]:
        module.compile()
