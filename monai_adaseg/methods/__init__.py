"""Adaptation methods: modules that turn a batch into named loss terms."""

from monai_adaseg.methods.adain_kd import AdaINDistillation
from monai_adaseg.methods.adain_kd_views import HardView, TwoPathTeacher
from monai_adaseg.methods.adversarial import AdversarialAdaptation
from monai_adaseg.methods.base import AdaptationMethod, Stage, Update
from monai_adaseg.methods.constrained import ConstrainedAdaptation
from monai_adaseg.methods.pseudo_labels import PseudoLabeller
from monai_adaseg.methods.self_training import SelfTraining
from monai_adaseg.methods.source_only import SourceOnly
from monai_adaseg.methods.terms import BoundsTerm, ClassRatioTerm, EntropyTerm

__all__ = [
    "AdaINDistillation",
    "AdaptationMethod",
    "AdversarialAdaptation",
    "BoundsTerm",
    "ClassRatioTerm",
    "ConstrainedAdaptation",
    "EntropyTerm",
    "HardView",
    "PseudoLabeller",
    "SelfTraining",
    "SourceOnly",
    "Stage",
    "TwoPathTeacher",
    "Update",
]
