"""Files to ``MetaTensor`` and back."""

from monai_adaseg.io.atomic import atomic_path
from monai_adaseg.io.dicom_seg import write_dicom_seg
from monai_adaseg.io.loading import LoadImageCased
from monai_adaseg.io.masks import read_mask
from monai_adaseg.io.objects import as_image, mask_like
from monai_adaseg.io.reading import read_image
from monai_adaseg.io.tables import Row, read_table, write_table
from monai_adaseg.io.writing import mask_suffix, write_mask, write_picture

__all__ = [
    "LoadImageCased",
    "Row",
    "as_image",
    "atomic_path",
    "mask_like",
    "mask_suffix",
    "read_image",
    "read_mask",
    "read_table",
    "write_dicom_seg",
    "write_mask",
    "write_picture",
    "write_table",
]
