"""A moving average of a network's weights."""

import copy
from collections.abc import Mapping

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from monai_adaseg.errors import InputError


class WeightAverage[Network: nn.Module](nn.Module):
    """
    Keeps in ``module`` an exponential moving average of a network's parameters, and a copy of its buffers.

    The first update copies the network, so weights loaded after construction count. Early updates use a lower decay,
    so a short run is not held back by its start. Torch's ``AveragedModel`` does the same sum, but waits for the GPU
    to read its counter.

    Args:
        network: what is copied. It is not kept: pass it to each :meth:`update`.
        decay: the share of the average that an update keeps.
    """

    def __init__(self, network: Network, decay: float = 0.999) -> None:
        super().__init__()
        if isinstance(decay, str) or not 0 <= decay < 1:
            raise InputError(f"The decay of a weight average must be from 0 to below 1, not {decay!r}.")
        self.module = copy.deepcopy(network).requires_grad_(False).eval()
        self.decay = decay
        self.updates = 0

    @torch.no_grad()
    def update(self, network: Network) -> None:
        decay = min(self.decay, self.updates / (self.updates + 9))
        get_ema_multi_avg_fn(decay)(list(self.module.parameters()), list(network.parameters()), None)
        for averaged, current in zip(self.module.buffers(), network.buffers(), strict=True):
            averaged.copy_(current)
        self.updates += 1

    def train(self, mode: bool = True) -> WeightAverage[Network]:
        """The average only ever predicts."""
        return super().train(False)

    def get_extra_state(self) -> dict[str, int]:
        return {"updates": self.updates}

    def set_extra_state(self, state: Mapping[str, int]) -> None:
        self.updates = int(state["updates"])
