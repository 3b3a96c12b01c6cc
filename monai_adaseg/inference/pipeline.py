"""From a preprocessed image to its mask: the steps that prediction, ``Segmenter`` and validation share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from torch import nn

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.hardware import choose_device
from monai_adaseg.inference.optimize import InferenceNetwork
from monai_adaseg.transforms import ToFileGridd
from monai_adaseg.transforms.evidence import SECOND_LOOK
from monai_adaseg.transforms.grids import resize_linearly

#: The method of the network that each use calls.
USES = {"segment": "__call__", "translate_then_segment": "translate_then_segment", "translate": "translate"}
# The second look adds this share of the image's length on each side.
MARGIN = 0.06


class InferencePipeline:
    """
    Args:
        network: with its trained weights.
        inferer: slides it over an image.
        postprocessing: turns the logits under ``"pred"`` into a mask on the file's grid.
        device: the best one present by default.
        precision: ``"auto"``, ``"float32"`` or ``"bfloat16"``.
        use: one of ``USES``. With ``"translate"`` the result is a synthetic image from 0 to 1, not a mask.
    """

    def __init__(
        self,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable,
        device: torch.device | str | None = None,
        precision: str = "auto",
        use: str = "segment",
    ) -> None:
        if use not in USES:
            raise unknown_name("use", use, USES)
        if not hasattr(network, USES[use]):
            raise InputError(f"A {type(network).__name__} cannot translate. Train a model with --method adain_kd.")
        self.device = choose_device(device)
        self.network = InferenceNetwork(network, self.device, precision, USES[use])
        self.inferer = inferer
        self.postprocessing = postprocessing
        self.precision = precision
        self.use = use

    def used_to(self, use: str) -> InferencePipeline:
        """The same network in another of its ``USES``."""
        network = self.network.network
        return InferencePipeline(network, self.inferer, self.postprocessing, self.device, self.precision, use)

    def infer(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the network's output, on the model's grid, as ``"pred"``."""
        return {**case, "pred": self._logits(case["image"].as_subclass(torch.Tensor))}

    def look_again(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the logits of the image seen from a little further away, for ``MaskEvidenced`` to compare."""
        image = case["image"].as_subclass(torch.Tensor)
        shape = image.shape[1:]
        margins = [round(MARGIN * length) for length in shape]
        padded = F.pad(image, [margin for margin in reversed(margins) for _ in range(2)], mode="replicate")
        logits = self._logits(resize_linearly(padded, shape))
        centre = [slice(margin, margin + length) for margin, length in zip(margins, shape, strict=True)]
        return {**case, SECOND_LOOK: resize_linearly(logits, padded.shape[1:])[:, *centre]}

    def restore(self, case: Mapping[Any, Any]) -> dict[Any, Any]:
        """Makes ``"pred"`` the result on the grid of the image's file."""
        if not case["pred"].isfinite().all():
            raise InputError("The network's output is not finite. Check the model's weights.")
        if self.use == "translate":
            return ToFileGridd("pred", argmax=False)({**case, "pred": (case["pred"] + 1) / 2})
        return self.postprocessing(case)

    def _logits(self, image: torch.Tensor) -> torch.Tensor:
        return self.inferer(image[None].to(self.device, non_blocking=True), self.network)[0]
