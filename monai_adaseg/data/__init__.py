"""Cases, splits, plans and the two streams of a training run."""

from monai_adaseg.data.cases import find_cases, find_images
from monai_adaseg.data.cohorts import Cohorts
from monai_adaseg.data.plan import Plan, plan_pictures, plan_volumes
from monai_adaseg.data.streams import SeededBatches, Stream
from monai_adaseg.data.two_streams import TwoStreamLoader

__all__ = [
    "Cohorts",
    "Plan",
    "SeededBatches",
    "Stream",
    "TwoStreamLoader",
    "find_cases",
    "find_images",
    "plan_pictures",
    "plan_volumes",
]
