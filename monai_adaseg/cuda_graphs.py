"""CUDA graphs. At small batches a GPU mostly waits for Python, and a graph launches all its kernels at once."""

import functools
import pickle
import random
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

type Tensors = Mapping[Any, torch.Tensor]


def rehearse(function: Callable[[Tensors], Tensors], inputs: Tensors) -> tuple[Tensors, bool]:
    """Calls ``function``, and says if it can be recorded: it neither waited for the GPU nor drew on the host."""
    draws, mode = _host_generators(), torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            outputs = function(inputs)
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    waited = any("called a synchronizing" in str(warning.message) for warning in caught)
    return outputs, not waited and draws == _host_generators()


class Recording:
    """
    The kernels that ``function`` launches for inputs of the example's shapes. Recording runs none of them.

    Args:
        function: has passed :func:`rehearse`.
        example: tensors on one GPU.
        beside: an earlier recording whose working memory this one shares. They must not run at the same time.
    """

    def __init__(
        self, function: Callable[[Tensors], Tensors], example: Tensors, beside: Recording | None = None
    ) -> None:
        self._inputs = {name: tensor.clone() for name, tensor in example.items()}
        self._device = next(iter(example.values())).device
        self._lock = threading.Lock()
        self._graph: torch.cuda.CUDAGraph = torch.cuda.CUDAGraph()
        pool = beside._graph.pool() if beside else None
        with (
            torch.cuda.device(self._device),
            torch.cuda.graph(self._graph, pool, _stream(self._device), capture_error_mode="thread_local"),
        ):
            self._outputs = function(self._inputs)

    def __call__(self, inputs: Tensors) -> dict[Any, torch.Tensor]:
        with self._lock, torch.cuda.device(self._device):
            for name, tensor in inputs.items():
                self._inputs[name].copy_(tensor)
            self._graph.replay()
            return {name: tensor.clone() for name, tensor in self._outputs.items()}


@functools.cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _host_generators() -> bytes:
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))  # noqa: NPY002
