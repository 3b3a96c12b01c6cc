"""Which device and memory layout to use."""

import os

import torch
import torch.distributed as dist
from torch import nn

from monai_adaseg.errors import InputError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; by default a CUDA GPU if there is one, else the CPU."""
    if name in (None, "auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    if name in (None, "auto"):
        return torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except RuntimeError, AssertionError, TypeError, ImportError:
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
