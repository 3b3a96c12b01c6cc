"""The one training step, shared by plain PyTorch loops and the trainer."""

from collections.abc import Mapping, Sequence

import torch
import torch.distributed as dist
from torch import nn
from torch.optim import Optimizer

from monai_adaseg.methods.base import AdaptationMethod, Batch
from monai_adaseg.precision import reduced_precision


def train_step(
    method: AdaptationMethod,
    optimizers: Mapping[str, Optimizer],
    batch: Batch,
    autocast_dtype: torch.dtype | None = None,
    max_grad_norm: float | None = None,
) -> dict[str, torch.Tensor]:
    """
    Makes each update of the method's current stage on ``batch``, then advances its schedule.

    Args:
        method: gives the loss terms.
        optimizers: one for each name in ``method.parameter_groups()``.
        batch: already on the method's device.
        autocast_dtype: the reduced precision of the forward passes, if any.
        max_grad_norm: clips each update's gradient to this length.

    Returns:
        The detached, weighted terms as ``"update/term"``. They stay on the device.
    """
    logged = make_updates(method, optimizers, batch, autocast_dtype, max_grad_norm)
    method.advance()
    return logged


def make_updates(
    method: AdaptationMethod,
    optimizers: Mapping[str, Optimizer],
    batch: Batch,
    autocast_dtype: torch.dtype | None,
    max_grad_norm: float | None,
) -> dict[str, torch.Tensor]:
    """All of :func:`train_step` but the schedule's advance."""
    device_type = next(method.parameters()).device.type
    logged = {}
    for update in method.stage.updates:
        active = [optimizers[group] for group in update.groups]
        parameters = [p for each in active for group in each.param_groups for p in group["params"] if p.requires_grad]
        with reduced_precision(device_type, autocast_dtype):
            terms = method(batch, update.name)
        # Naming the inputs spares the weight gradients of networks that this update only passes through.
        torch.stack([term.float() for term in terms.values()]).sum().backward(inputs=parameters)
        _average_across_ranks(parameters)
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_grad_norm, foreach=None)
        for optimizer in active:
            optimizer.step()
            optimizer.zero_grad()
        logged.update({f"{update.name}/{name}": term.detach() for name, term in terms.items()})
    return logged


def _average_across_ranks(parameters: Sequence[nn.Parameter]) -> None:
    """Every rank must have used the same parameters in this update."""
    if not (dist.is_available() and dist.is_initialized()):
        return
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for gradient, averaged in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
        gradient.copy_(averaged.view(gradient.shape))
