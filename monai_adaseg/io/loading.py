"""The loading transform of the bundles."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.data import ImageReader, MetaTensor
from monai.transforms import LoadImaged, MapTransform

from monai_adaseg.errors import InputError
from monai_adaseg.io.masks import read_mask
from monai_adaseg.io.objects import as_image
from monai_adaseg.io.raster import FirstAxis


class LoadImageCased(LoadImaged):
    """Load a case: its image by ``as_image``, and its mask on that image's grid by ``read_mask``.

    Args:
        keys: the image's key and, to load the mask, ``label_key``. A mask that is not named here is never opened.
        label_key: which of ``keys`` is the mask.
        spatial_dims: 2 to refuse volumes, 3 to refuse pictures.
        allow_missing_keys: pass over keys that a case lacks.
        num_classes: see ``read_mask``.
        first_axis: see ``read_image``.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        label_key: str = "label",
        spatial_dims: int | None = None,
        allow_missing_keys: bool = False,
        num_classes: int | None = None,
        first_axis: FirstAxis = "auto",
    ) -> None:
        # LoadImaged's own constructor would import every installed reader library, ITK included.
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.label_key = label_key
        self.spatial_dims = spatial_dims
        self.num_classes = num_classes
        self.first_axis = first_axis

    def register(self, reader: ImageReader) -> None:
        raise InputError("LoadImageCased has one fixed reader per format. Use MONAI's LoadImaged for another reader.")

    def __call__(self, data: Mapping[Hashable, Any], reader: ImageReader | None = None) -> dict[Hashable, Any]:
        if reader is not None:
            self.register(reader)
        case = dict(data)
        keys = list(self.key_iterator(case))
        image = None
        for key in keys:
            if key != self.label_key:
                image = case[key] = self._checked(as_image(case[key], self.first_axis))
        if self.label_key in keys:
            case[self.label_key] = read_mask(case[self.label_key], image, self.num_classes, self.first_axis)
        return case

    def _checked(self, image: MetaTensor) -> MetaTensor:
        if self.spatial_dims not in (None, image.ndim - 1):
            found, wanted = ("a volume", "2D pictures") if image.ndim == 4 else ("a 2D picture", "volumes")
            raise InputError(
                f"{image.meta['filename_or_obj']} is {found} ({' x '.join(map(str, image.shape[1:]))}), but this "
                f"model takes {wanted}. Use a {image.ndim - 1}D model for it."
            )
        return image
