"""NRRD and MetaImage files through SimpleITK, and the geometry of ITK's images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_adaseg.errors import InputError
from monai_adaseg.io.raster import LPS_TO_RAS, FirstAxis, Raster, check_shape, world_raster


def itk_affine(spacing: Sequence[float], origin: Sequence[float], direction: Sequence[float]) -> np.ndarray:
    """The RAS affine of ITK's LPS spacing, origin and row-major direction."""
    dims = min(len(spacing), 3)
    affine = np.eye(4)
    affine[:dims, :dims] = (np.reshape(direction, (len(spacing), -1)) * spacing)[:dims, :dims]
    affine[:dims, 3] = origin[:dims]
    return LPS_TO_RAS @ affine


def check_scalar(name: object, components: int) -> None:
    """Refuse colour and vector images."""
    if components != 1:
        raise InputError(f"{name} has {components} values per voxel. Save one grey channel.")


def decode_itk(path: Path, first_axis: FirstAxis) -> Raster:
    """The values in the file's axis order."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_shape(path, reader.GetSize())
    check_scalar(path, reader.GetNumberOfComponents())
    image = reader.Execute()
    affine = itk_affine(image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    return world_raster(path, sitk.GetArrayFromImage(image).T, affine, first_axis)
