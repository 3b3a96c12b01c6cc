"""Window planning, precision, and the predictor."""

from monai_adaseg.inference.optimize import optimize_for_inference
from monai_adaseg.inference.pipeline import InferencePipeline
from monai_adaseg.inference.predictor import Predictions, Predictor, images_to_predict
from monai_adaseg.inference.results import ResultWriter
from monai_adaseg.inference.windows import PlannedWindowInferer

__all__ = [
    "InferencePipeline",
    "PlannedWindowInferer",
    "Predictions",
    "Predictor",
    "ResultWriter",
    "images_to_predict",
    "optimize_for_inference",
]
