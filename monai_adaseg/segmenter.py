"""A model that is loaded once and called on single images."""

import os
from typing import Any

import numpy as np
import torch

from monai_adaseg.configs import build, open_workflow
from monai_adaseg.errors import root_cause
from monai_adaseg.hardware import choose_device
from monai_adaseg.inference import InferencePipeline
from monai_adaseg.io import as_image, mask_like
from monai_adaseg.io.formats import PathLike
from monai_adaseg.models import find_bundle


class Segmenter:
    """
    Gives the same masks as ``predict``, without files.

    Args:
        model: a run folder, or a bundle's name for its shipped weights.
        device: the best one present by default.
        precision: ``"auto"`` is bfloat16 where the hardware has it; or ``"float32"``.

    Attributes:
        class_names: by index, the background first.
    """

    def __init__(self, model: PathLike, device: str | torch.device | None = None, precision: str = "auto") -> None:
        options = {"device": choose_device(device), "precision": precision}
        workflow = open_workflow(find_bundle(model), ["inference"], "inference", **options)
        self._preprocessing, pipeline, self.class_names = build(workflow, "preprocessing", "pipeline", "class_names")
        self._pipeline: InferencePipeline = pipeline

    def __call__(self, image: Any) -> Any:
        """
        The class indices on the image's own grid.

        Args:
            image: a path, an array, a tensor, a ``MetaTensor``, or an ITK or SimpleITK image. A volume with no
                geometry of its own is taken to have the axes and spacing of the scans that the model was made for.

        Returns:
            The same kind of object; for a path, a channel-first ``MetaTensor``.
        """
        return self._mask(image, self._pipeline)

    def translate_then_segment(self, image: Any) -> Any:
        """For an AdaIN generator: the mask of the translated image."""
        return self._mask(image, self._pipeline.used_to("translate_then_segment"))

    def translate(self, image: Any) -> np.ndarray:
        """For an AdaIN generator: a synthetic image with the source's look, from 0 to 1. Not for diagnosis."""
        return self._run(as_image(image), self._pipeline.used_to("translate")).clip(0, 1)

    def _mask(self, image: Any, pipeline: InferencePipeline) -> Any:
        loaded = as_image(image)
        is_path = isinstance(image, str | os.PathLike | list | tuple)
        return mask_like(self._run(loaded, pipeline), loaded if is_path else image)

    def _run(self, image: torch.Tensor, pipeline: InferencePipeline) -> np.ndarray:
        try:
            return pipeline.restore(pipeline.infer(self._preprocessing({"image": image})))["pred"].numpy()[0]
        except RuntimeError as error:
            raise root_cause(error) from None
