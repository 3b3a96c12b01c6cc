"""The training step, the trainer, and the run folder."""

from monai_adaseg.engines.blueprint import Blueprint
from monai_adaseg.engines.boards import TensorBoardCurves
from monai_adaseg.engines.handlers import DiceMonitor, TrainingProgress
from monai_adaseg.engines.provenance import Provenance
from monai_adaseg.engines.regression import fit_regressor_prior
from monai_adaseg.engines.replay import ReplayedSteps
from monai_adaseg.engines.review import AdaptationReview
from monai_adaseg.engines.run import TrainingRun
from monai_adaseg.engines.step import train_step
from monai_adaseg.engines.trainer import AdaptationTrainer, build_optimizers

__all__ = [
    "AdaptationReview",
    "AdaptationTrainer",
    "Blueprint",
    "DiceMonitor",
    "Provenance",
    "ReplayedSteps",
    "TensorBoardCurves",
    "TrainingProgress",
    "TrainingRun",
    "build_optimizers",
    "fit_regressor_prior",
    "train_step",
]
