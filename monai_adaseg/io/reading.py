"""One way in for every file format."""

from dataclasses import replace

import numpy as np
from monai.data import MetaTensor

from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import SUFFIXES, Source, describe, format_of, paths_of
from monai_adaseg.io.itk_images import decode_itk
from monai_adaseg.io.nifti import decode_nifti
from monai_adaseg.io.pictures import decode_picture
from monai_adaseg.io.raster import FirstAxis, Raster, decoding


def read_image(source: Source, first_axis: FirstAxis = "auto") -> MetaTensor:
    """Read an image as a float32 tensor with one leading channel.

    A picture, radiograph or one-slice volume is (1, rows, columns) as a viewer shows it, with the affine
    ``diag(row mm, column mm, 1, 1)``. A volume is (1, X, Y, Z) in the file's axis order, with its RAS affine in mm.
    ``meta["spacing_known"]`` is False where the file gives no spacing. The metadata holds no patient data.

    Args:
        source: a file, or the files (or folder) of one DICOM series.
        first_axis: whether the first axis of a one-slice NIfTI, NRRD or MetaImage counts rows or columns. "auto"
            follows the header's orientation, and takes rows where it has none.

    Raises:
        InputError: the file is missing, damaged, too large, not one 2D or 3D image, or holds NaN or infinity.
    """
    return to_image(decode(source, first_axis=first_axis), describe(source))


def to_image(raster: Raster, name: str) -> MetaTensor:
    """The float32 tensor of a raster whose values are all finite."""
    if raster.array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {raster.array.dtype} values. An image needs one real number per voxel.")
    with np.errstate(over="ignore"):
        array = raster.array.astype(np.float32, order="C")
    if raster.array.dtype.kind == "f" and (count := array.size - np.count_nonzero(np.isfinite(array))):
        raise InputError(f"{name} has {count} non-finite value(s) (NaN or infinity). Replace them with the background.")
    return replace(raster, array=array).to_tensor(name)


def decode(source: Source, is_mask: bool = False, first_axis: FirstAxis = "auto") -> Raster:
    """Decode a source with the one library that serves its format."""
    paths = paths_of(source)
    if not paths:
        raise InputError("An image was given as an empty list of files.")
    path = paths[0]
    with decoding(path):
        if len(paths) > 1 or path.is_dir():
            kind: str | None = "dicom"
        elif path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Copy or export it again.")
        else:
            kind = format_of(path)
        if kind == "picture":
            return decode_picture(path, is_mask)
        if kind == "nifti":
            return decode_nifti(path, is_mask, first_axis)
        if kind == "itk":
            return decode_itk(path, first_axis)
        if kind == "dicom":
            from monai_adaseg.io.dicom import decode_dicom

            return decode_dicom(paths, is_mask)
    raise InputError(f"{path} is not in a known image format. Use DICOM or one of: {' '.join(SUFFIXES)}.")
