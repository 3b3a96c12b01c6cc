"""The paper's protocol: each target image's or slice's true size, give or take a margin."""

from dataclasses import replace

from monai_adaseg.priors.base import SizePrior, TargetCase, check_margin
from monai_adaseg.priors.bounds import SizeBounds
from monai_adaseg.priors.mask_sizes import true_sizes


class TrueSizePrior(SizePrior):
    """
    ``[(1 - margin) * size, (1 + margin) * size]`` from the target's own masks, so ``[0, 0]`` for an empty slice.

    This is weak supervision: a result obtained with it is not label-free.
    """

    annotation = "sizes"
    opens_masks = True
    per_slice = True

    def __init__(self, num_classes: int = 2, margin: float = 0.1) -> None:
        super().__init__(num_classes)
        self.margin = check_margin(margin)

    def __call__(self, case: TargetCase, axis: int | None = None) -> SizeBounds:
        sizes = true_sizes(case, self.num_classes, axis)
        return replace(sizes, values=sizes.values * [1 - self.margin, 1 + self.margin])
