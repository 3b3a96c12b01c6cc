"""Convolutions whose input gradient is cheap to differentiate, as a gradient penalty does."""

from collections.abc import Callable
from typing import Any

import torch
from monai.utils import ensure_tuple_rep
from torch.overrides import TorchFunctionMode

_TRANSPOSED: dict[Callable, Callable] = {torch.conv2d: torch.conv_transpose2d, torch.conv3d: torch.conv_transpose3d}
_DEFAULTS = {"input": None, "weight": None, "bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}


class PenalisedConvolutions(TorchFunctionMode):
    """
    Within it, a convolution's input gradient is a transposed convolution, whose own gradients have fast kernels.

    Torch takes that second derivative by convolving with a whole feature map as the kernel. The values are the same.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func in _TRANSPOSED:
            given: dict[str, Any] = _DEFAULTS | dict(zip(_DEFAULTS, args, strict=False)) | (kwargs or {})
            image, weight, bias, *geometry = given.values()
            if image.requires_grad and not isinstance(given["padding"], str):
                output = func(image.detach(), weight, bias, *geometry)
                return _InputGradient.apply(output, image, weight, _TRANSPOSED[func], geometry)
        return func(*args, **kwargs or {})


class _InputGradient(torch.autograd.Function):
    """Passes on a convolution's output, and gives its input the gradient that was detached."""

    @staticmethod
    def forward(
        ctx: Any, output: torch.Tensor, image: torch.Tensor, weight: torch.Tensor, transposed: Callable, geometry: list
    ) -> torch.Tensor:
        ctx.save_for_backward(weight)
        ctx.transposed, ctx.geometry, ctx.image_shape = transposed, geometry, image.shape[2 - weight.ndim :]
        return output.view_as(output)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (weight,), (stride, padding, dilation, groups) = ctx.saved_tensors, ctx.geometry
        steps = (ensure_tuple_rep(each, weight.ndim - 2) for each in (stride, padding, dilation))
        axes = zip(ctx.image_shape, weight.shape[2:], *steps, strict=True)
        unread = [(length + 2 * pad - gap * (size - 1) - 1) % step for length, size, step, pad, gap in axes]
        back = ctx.transposed(gradient, weight.to(gradient.dtype), None, stride, padding, unread, groups, dilation)
        return gradient, back, None, None, None
