"""Learning-rate factors, as functions of the share of a stage that is done."""

import math
from collections.abc import Sequence


def constant(progress: float) -> float:
    return 1.0


def warm_cosine(progress: float, peak: float = 1.0, warm_up: float = 0.05) -> float:
    """Rises linearly to ``peak`` over the first ``warm_up`` of the stage, then falls to zero along a cosine."""
    if progress < warm_up:
        return peak * (0.1 + 0.9 * progress / warm_up)
    return peak * 0.5 * (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up)))


def tenfold_drops(progress: float, at: Sequence[float] = (0.55, 0.7)) -> float:
    """Falls tenfold at each share in ``at``."""
    return 0.1 ** sum(progress >= share for share in at)
