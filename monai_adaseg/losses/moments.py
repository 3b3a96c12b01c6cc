"""Descriptors of where a class lies and how far it extends, as shares of each axis so that resolution drops out."""

from collections.abc import Iterator

import torch

# Keeps values and gradients finite for a class that is absent, or one voxel wide.
TINY = 1e-12


def soft_centroid(probabilities: torch.Tensor) -> torch.Tensor:
    """
    ``sum(p x) / V`` along each spatial axis: ``(B, C, axes)``, from 0 at the image's first edge to 1 at its last.

    A class with no probability anywhere lies at 0.5.

    Example:
        >>> soft_centroid(torch.tensor([[[[1.0, 1.0, 0.0, 0.0]]]]))
        tensor([[[0.5000, 0.2500]]])
    """
    return 0.5 + torch.stack([(shares * x).sum(-1) for shares, x in _profiles(probabilities)], dim=-1)


def soft_spread(probabilities: torch.Tensor) -> torch.Tensor:
    """``sqrt(sum(p (x - centroid)^2) / V)`` along each spatial axis: ``(B, C, axes)``, as a share of its length."""
    variances = [
        (shares * (x - (shares * x).sum(-1, keepdim=True)).square()).sum(-1) for shares, x in _profiles(probabilities)
    ]
    return torch.stack(variances, dim=-1).clamp(min=TINY).sqrt()


def _profiles(probabilities: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """For each axis, the share of each class in each slice, and the slices' offsets from the image's middle."""
    for axis, length in enumerate(probabilities.shape[2:], start=2):
        others = [other for other in range(2, probabilities.ndim) if other != axis]
        sizes = probabilities.sum(others) if others else probabilities
        offsets = (torch.arange(length, dtype=sizes.dtype, device=sizes.device) + 0.5) / length - 0.5
        yield sizes / sizes.sum(-1, keepdim=True).clamp(min=TINY), offsets
