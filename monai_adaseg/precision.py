"""Reduced precision, where the hardware has it and the kernels can be trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from monai.utils import ensure_tuple_rep
from torch.overrides import TorchFunctionMode

from monai_adaseg.errors import unknown_name

PRECISIONS = ("auto", "float32", "bfloat16")
# Each convolution, and the place of ``dilation`` among its arguments.
_CONVOLUTIONS: dict[Callable, int] = {
    torch.conv2d: 5,
    torch.conv3d: 5,
    torch.conv_transpose2d: 7,
    torch.conv_transpose3d: 7,
}


def autocast_dtype(device: torch.device, precision: str = "auto") -> torch.dtype | None:
    """bfloat16 where asked for or, under ``"auto"``, where the hardware has it. None means float32."""
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if precision != "auto":
        native = precision == "bfloat16"
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and any(torch.cpu.get_capabilities().get(f) for f in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else None


@contextmanager
def reduced_precision(device_type: str, dtype: torch.dtype | None) -> Iterator[None]:
    """``torch.autocast`` to ``dtype``, or nothing for None."""
    if dtype is None:
        yield
        return
    with torch.autocast(device_type, dtype), _ThinInputsInFloat32() if device_type == "cpu" else nullcontext():
        yield


class _ThinInputsInFloat32(TorchFunctionMode):
    """
    In torch 2.13, a bfloat16 convolution on the CPU can give wrong values, NaN gradients or a corrupt heap when an axis
    of its input is shorter than its kernel. Thin volumes and a U-Net's deepest levels are, and cost little in float32.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if (place := _CONVOLUTIONS.get(func)) is not None and len(args) > 1:
            kernel = args[1].shape[2:]
            dilation = ensure_tuple_rep(args[place] if len(args) > place else kwargs.get("dilation", 1), len(kernel))
            axes = zip(args[0].shape[-len(kernel) :], kernel, dilation, strict=True)
            if any(length <= step * (size - 1) for length, size, step in axes):
                with torch.autocast("cpu", enabled=False):
                    return func(*(each.float() if torch.is_tensor(each) else each for each in args), **kwargs)
        return func(*args, **kwargs)
