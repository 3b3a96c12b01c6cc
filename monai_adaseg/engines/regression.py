"""Training a size regressor on the source, and reading the target's sizes off it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_adaseg.data import Plan, SeededBatches, Stream
from monai_adaseg.engines.trainer import AdaptationTrainer, build_optimizers
from monai_adaseg.errors import InputError
from monai_adaseg.methods.base import AdaptationMethod, Batch, Stage
from monai_adaseg.methods.schedules import warm_cosine
from monai_adaseg.methods.source_only import NETWORK_UPDATE
from monai_adaseg.networks.regressor import SizeRegressor
from monai_adaseg.priors import VoxelGrid
from monai_adaseg.priors.regressor import RegressorPrior

AXIAL = 2
CALIBRATION_BATCHES = 16


class SizeRegression(AdaptationMethod):
    """``|predicted share - true share|`` on the source."""

    def __init__(self, network: SizeRegressor, steps: int) -> None:
        super().__init__(network, [Stage("regressor", steps, (NETWORK_UPDATE,), False, warm_cosine)])
        self.pooled_axes = network.pooled_axes

    def errors(self, source: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """The mean for each class."""
        errors = self.network(source["image"]) - source["label"][:, 1:].mean(self.pooled_axes)
        return errors.abs().transpose(0, 1).flatten(1).mean(1)

    def forward(self, batch: Batch, update: str) -> dict[str, torch.Tensor]:
        return {"size": self.errors(batch["source"]).mean()}


def fit_regressor_prior(
    source: Stream,
    target: Sequence[Mapping[str, Any]],
    plan: Plan,
    steps: int,
    margin: float = 0.1,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> RegressorPrior:
    """
    Bounds for each picture, or each slice of a volume. The same seed gives the same bounds, so a run can resume.

    Args:
        source: augmented, labelled windows.
        target: preprocessed cases.
        plan: of both.
        steps: of training.
    """
    if not source:
        raise InputError("The regressor prior is trained on the source. Give --source, or use the source prior.")
    torch.manual_seed(seed)
    axis = AXIAL if plan.spatial_dims == 3 else plan.slice_axis
    network = SizeRegressor(plan.spatial_dims, 1, plan.num_classes, axis if plan.spatial_dims == 3 else None)
    method, batches = SizeRegression(network, steps), SeededBatches(source, seed=seed)
    trainer = AdaptationTrainer(device, method, batches, build_optimizers(method, lr=0.005))
    trainer.run()
    device = trainer.state.device
    with torch.no_grad():
        sample = (source.batch(source.draw(seed, number), number) for number in range(CALIBRATION_BATCHES))
        errors = [method.errors({key: value.to(device) for key, value in batch.items()}) for batch in sample]
        shares = {case["name"]: _shares(network, case["image"].to(device), plan) for case in target}
    return RegressorPrior(shares, torch.stack(errors).mean(0).cpu().numpy(), axis, margin)


def _shares(network: SizeRegressor, image: Any, plan: Plan) -> tuple[VoxelGrid, np.ndarray]:
    values = image.as_tensor()
    shares = network(values[None])[0] if plan.slice_axis is None else network(values.movedim(1 + plan.slice_axis, 0)).T
    return VoxelGrid.of(image), shares.cpu().numpy()
