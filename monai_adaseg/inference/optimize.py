"""A network, made ready to predict."""

import copy
import logging
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from monai.utils import ensure_tuple_rep
from torch import nn
from torch.overrides import TorchFunctionMode

from monai_adaseg.cuda_graphs import Recording, Tensors, rehearse
from monai_adaseg.hardware import place
from monai_adaseg.precision import autocast_dtype, reduced_precision

logger = logging.getLogger(__name__)

# Each folded graph holds a copy of the weights.
MOST_GRAPHS = 2


class InferenceNetwork(nn.Module):
    """
    Runs ``network`` without gradients, channels-last, and in bfloat16 where the hardware has it. Returns float32.

    Args:
        network: moved to the device and put in evaluation mode, in place.
        device: where it runs.
        precision: ``"auto"``, ``"float32"`` or ``"bfloat16"``.
        entry: the method of the network to call in place of ``forward``.

    Attributes:
        fold_after_seconds: once inputs of one shape have taken this long in all, :meth:`fold` is called for them.
    """

    def __init__(
        self, network: nn.Module, device: torch.device, precision: str = "auto", entry: str = "__call__"
    ) -> None:
        super().__init__()
        self.network = place(network, device).eval()
        self.dtype = autocast_dtype(device, precision)
        self.entry = entry
        self.fold_after_seconds = math.inf
        self._graphs: dict[torch.Size, Callable] = {}
        self._seconds: dict[torch.Size, float] = defaultdict(float)

    @torch.no_grad()
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        image = image.as_subclass(torch.Tensor).float().contiguous()
        if image.shape in self._graphs:
            return self._graphs[image.shape](image)
        started = time.perf_counter()
        output = self._eager(image)
        self._seconds[image.shape] += time.perf_counter() - started
        if self._seconds[image.shape] > self.fold_after_seconds and len(self._graphs) < MOST_GRAPHS:
            self.fold(image)
        return output

    @torch.no_grad()
    def fold(self, example: torch.Tensor) -> None:
        """
        Works out once, for inputs of this shape, all that depends on the weights alone: casts, merged kernels, AdaIN
        gains. The same kernels run on the same values as before, and no compiler is needed. The weights must not
        change afterwards. A network that cannot be traced stays as it is.
        """
        from torch.fx.experimental.const_fold import split_const_subgraphs
        from torch.fx.experimental.proxy_tensor import make_fx

        example = example.as_subclass(torch.Tensor).float().contiguous()
        graph: Callable
        try:
            with warnings.catch_warnings(action="ignore"):  # about torch's own intermediate graph
                graph = split_const_subgraphs(make_fx(lambda image: self._eager(image))(example))
            # Twice, and on another image: a network may write into what looks like a constant.
            for image in (example, example.flip(-1) + 0.5):
                torch.testing.assert_close(graph(image), self._eager(image), rtol=1e-3, atol=1e-3)
        except (RuntimeError, AssertionError, TypeError) as error:
            logger.debug("%s is not folded: %s", type(self.network).__name__, error)
            graph = self._eager
        self._graphs[example.shape] = graph

    def record(self, example: torch.Tensor) -> None:
        """Folds for this shape and, on a GPU, replays the result as one CUDA graph."""
        self.fold(example)
        if not example.is_cuda:
            return
        folded, inputs = self._graphs[example.shape], {"image": example.as_subclass(torch.Tensor).float().contiguous()}

        @torch.no_grad()
        def predict(given: Tensors) -> Tensors:
            return {"pred": folded(given["image"])}

        if rehearse(predict, inputs)[1]:
            recording = Recording(predict, inputs)
            self._graphs[example.shape] = lambda image: recording({"image": image})["pred"]

    def _eager(self, image: torch.Tensor) -> torch.Tensor:
        steered = image.is_cpu and image.ndim == 5 and self.dtype is None and torch.backends.mkldnn.is_available()
        with reduced_precision(image.device.type, self.dtype), _OneDnnVolumes() if steered else nullcontext():
            return getattr(self.network, self.entry)(image).float()


class _OneDnnVolumes(TorchFunctionMode):
    """
    Sends float32 3D convolutions to oneDNN. Torch judges a single volume's size without its last axis, and so gives
    most windows to a kernel that is several times slower.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is torch.conv3d and len(args) == 7 and args[0].ndim == 5 and not isinstance(args[4], str):
            image, weight, bias, *geometry, groups = args  # as nn.Conv3d passes them
            stride, padding, dilation = (ensure_tuple_rep(each, 3) for each in geometry)
            return torch.mkldnn_convolution(image, weight, bias, padding, stride, dilation, groups)
        return func(*args, **kwargs or {})


def optimize_for_inference(network: nn.Module, example: torch.Tensor, precision: str = "auto") -> nn.Module:
    """
    A faster copy of ``network``, for sustained prediction on the device of ``example``.

    It takes a few forward passes to make. Inputs of another shape than the example's work too, a little more slowly.

    Args:
        network: left as it is.
        example: a batch.
        precision: ``"auto"`` is bfloat16 where the hardware has it; or ``"float32"``.
    """
    fast = InferenceNetwork(copy.deepcopy(network), example.device, precision)
    fast.record(example)
    return fast
