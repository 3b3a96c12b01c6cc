"""What the student sees and is taught, beyond the paper: a hard view of an image, and a steadier teacher."""

from collections.abc import Callable, Sequence

import torch
from monai.networks import one_hot
from monai.transforms import Compose

from monai_adaseg.errors import InputError
from monai_adaseg.methods.pseudo_labels import PseudoLabeller
from monai_adaseg.networks import AdaINGenerator
from monai_adaseg.priors.anatomy import Anatomy


class HardView:
    """
    Augments a batch inside a training step, with draws seeded from torch's global generator.

    Args:
        transforms: dictionary transforms of one ``"image"`` and its ``"label"``, which holds the share of each class
            but the background. None among them is skipped.
    """

    def __init__(self, transforms: Sequence[Callable | None]) -> None:
        self.transform = Compose([transform for transform in transforms if transform is not None])

    @torch.no_grad()
    def __call__(self, images: torch.Tensor, masks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """``masks`` are ``(B, C, ...)`` shares of all classes, before and after."""
        self.transform.set_random_state(int(torch.randint(2**31, ())))
        with torch.autocast(images.device.type, enabled=False):  # half precision would misplace a sampling grid
            cases = [self.transform({"image": x, "label": y[1:]}) for x, y in zip(images, masks, strict=True)]
        images, masks = (torch.stack([c[key].as_subclass(torch.Tensor) for c in cases]) for key in ("image", "label"))
        return images, torch.cat([(1 - masks.sum(1, keepdim=True)).clamp(min=0), masks], 1)


class TwoPathTeacher:
    """
    Labels target images with the mean of a generator's direct and translated predictions.

    Args:
        direct_share: the weight of the direct path, from 0 (the paper's teacher) to 1 (translation is not used).
        anatomy: corrects the masks' regions, on the host. Only for whole images.
    """

    def __init__(self, direct_share: float = 0.5, anatomy: Anatomy | None = None) -> None:
        if isinstance(direct_share, str) or not 0 <= direct_share <= 1:
            raise InputError(f"direct_share must be from 0 to 1, not {direct_share!r}.")
        self.direct_share = direct_share
        self.anatomy = anatomy

    @torch.no_grad()
    def __call__(self, generator: AdaINGenerator, images: torch.Tensor) -> torch.Tensor:
        """One-hot ``(B, C, ...)`` masks."""
        paths = ((self.direct_share, generator), (1 - self.direct_share, generator.translate_then_segment))
        scores = torch.stack([share * path(images).float().softmax(1) for share, path in paths if share]).sum(0)
        if self.anatomy is not None:
            return PseudoLabeller(self.anatomy)(scores.log(), {})
        return one_hot(scores.max(1, keepdim=True).indices, scores.shape[1])
