"""Reduced precision, where the hardware has it and the kernels can be trusted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from monai.utils import ensure_tuple_rep
from torch.overrides import TorchFunctionMode

from monai_adaseg.errors import unknown_name
from monai_adaseg.networks.adain_blocks import instance_norm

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
    with torch.autocast(device_type, dtype), _CpuKernels() if device_type == "cpu" else nullcontext():
        yield


class _CpuKernels(TorchFunctionMode):
    """
    Steers any network around two weaknesses on the CPU, seen in torch 2.13.

    A bfloat16 convolution can give wrong values, NaN gradients or a corrupt heap when an axis of its input is shorter
    than its kernel, as in thin volumes and a U-Net's deepest levels. Those run in float32, where they cost little.
    And instance norm leaves the channels-last layout, which costs a U-Net a fifth of its time in copies.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is F.instance_norm and _is_plain(kwargs):
            return instance_norm(args[0], kwargs["weight"], kwargs["bias"])
        if (place := _CONVOLUTIONS.get(func)) is not None and len(args) > 1:
            kernel = args[1].shape[2:]
            dilation = ensure_tuple_rep(args[place] if len(args) > place else kwargs.get("dilation", 1), len(kernel))
            axes = zip(args[0].shape[-len(kernel) :], kernel, dilation, strict=True)
            if any(length <= step * (size - 1) for length, size, step in axes):
                with torch.autocast("cpu", enabled=False):
                    return func(*(each.float() if torch.is_tensor(each) else each for each in args), **kwargs)
        return func(*args, **kwargs)


def _is_plain(options: dict[str, Any]) -> bool:
    """Whether an instance norm has torch's default epsilon, no running statistics, and a shift if it has a gain."""
    affine_alike = (options["weight"] is None) == (options["bias"] is None)
    return options["running_mean"] is None and options["eps"] == 1e-5 and affine_alike
