"""Chooses the windows; MONAI's inferers slide them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.inferers import Inferer, SliceInferer, SlidingWindowInfererAdapt

from monai_adaseg.data.plan import round_up

# An image up to this much larger than the training window is taken whole. More would shift instance-norm statistics.
LARGEST_WINDOW_GROWTH = 1.5
# Voxels in one forward pass: enough slices or windows to keep the device busy.
CPU_BATCH_VOXELS, GPU_BATCH_VOXELS = 2**18, 2**24
# Generous for networks of up to 64 channels at full resolution.
BYTES_PER_VOXEL = 2048


class PlannedWindowInferer(Inferer):
    """
    Sliding-window inference at the window that a network was trained at, slice by slice for a 2D network.

    Args:
        window: one length for each axis of the image.
        multiple: that the network needs along each axis.
        slice_axis: the axis along which a 2D network goes through a volume.
        overlap: of neighbouring windows, which are blended with Gaussian weights.
        padding: the value around an image that is smaller than the window.
    """

    def __init__(
        self,
        window: Sequence[int],
        multiple: Sequence[int] | None = None,
        slice_axis: int | None = None,
        overlap: float = 0.25,
        padding: float = -1.0,
    ) -> None:
        self.window = list(window)
        self.multiple = [1] * len(window) if multiple is None else list(multiple)
        self.slice_axis = slice_axis
        self.overlap = overlap
        self.padding = padding

    def window_for(self, shape: Sequence[int]) -> list[int]:
        """The training window, grown along each axis that it can then cover at once."""
        window, whole = list(self.window), round_up(shape, self.multiple)
        for axis in sorted(range(len(window)), key=lambda axis: whole[axis] / window[axis]):
            grown = [*window[:axis], max(window[axis], whole[axis]), *window[axis + 1 :]]
            if axis != self.slice_axis and math.prod(grown) <= LARGEST_WINDOW_GROWTH * math.prod(self.window):
                window = grown
        return window

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> Any:
        window = self.window_for(inputs.shape[2:])
        if window == list(inputs.shape[2:]) and self.slice_axis is None:
            return network(inputs, *args, **kwargs)
        batch = max(1, _batch_voxels(inputs.device) // math.prod(window))
        options: dict[str, Any] = {"sw_batch_size": batch, "overlap": self.overlap, "cval": self.padding}
        if self.slice_axis is None:
            # This one stitches on the host when the volume does not fit the GPU.
            return SlidingWindowInfererAdapt(window, mode="gaussian", **options)(inputs, network, *args, **kwargs)
        del window[self.slice_axis]
        slices = SliceInferer(self.slice_axis, roi_size=window, mode="gaussian", **options)
        return slices(inputs, lambda image: network(image, *args, **kwargs))


def _batch_voxels(device: torch.device) -> int:
    if device.type != "cuda":
        return CPU_BATCH_VOXELS
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(GPU_BATCH_VOXELS, (torch.cuda.mem_get_info(device)[0] + cached) // BYTES_PER_VOXEL)
