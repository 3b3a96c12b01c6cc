"""Medical image segmentation under domain shift, on MONAI."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai_adaseg.segmenter import Segmenter
    from monai_adaseg.workflows import evaluate, export, predict, train

__version__ = "0.1.0"
__all__ = ["Segmenter", "evaluate", "export", "predict", "train"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{'segmenter' if name == 'Segmenter' else 'workflows'}"), name)
