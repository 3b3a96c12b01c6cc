"""NIfTI and Analyze, through nibabel."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from monai_adaseg.errors import InputError
from monai_adaseg.io.raster import FileGrid, FirstAxis, Raster, check_shape, world_raster

logger = logging.getLogger(__name__)

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def decode_nifti(path: Path, is_mask: bool, first_axis: FirstAxis) -> Raster:
    """The scaled values with the sform, else the qform, in mm."""
    if path.suffix.lower() == ".img" and not any(path.with_suffix(suffix).exists() for suffix in (".hdr", ".HDR")):
        raise InputError(f"{path} is raw data with no .hdr beside it. Add the header, or convert it (JSRT: to PNG).")
    image: Any = nib.load(path)
    check_shape(path, image.shape)
    stored = image.dataobj
    if stored.dtype.kind not in "iuf":
        raise InputError(f"{path} holds colour or complex values. Save it with one real value per voxel.")
    with ImageOpener(image.file_map["image"].filename) as stream:
        layout = (stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter)
        array = np.asarray(ArrayProxy(stream.fobj, layout, mmap=False))
        stream.read(1)  # gzip verifies its checksum only at the end of the stream

    grid = _grid(image)
    if not is_mask and all(grid.codes) and not np.allclose(grid.sform, grid.qform or grid.sform, atol=0.1):
        logger.warning("%s: its sform and qform differ. The sform is used.", path)
    affine = np.diag([*[_MM_PER_UNIT.get(grid.unit, 1.0)] * 3, 1.0]) @ image.affine
    if any(grid.codes) or (min(image.shape[:3]) > 1 and len(image.shape) > 2):
        raster = world_raster(path, array, affine, first_axis, grid)
    else:  # a slice with no orientation: nibabel's stand-in affine must not flip it
        raster = world_raster(path, array, affine, "column" if first_axis == "auto" else first_axis, grid)
    blank = not any(grid.codes) and np.allclose(image.header.get_zooms()[:3], 1.0)
    return replace(raster, spacing_known=False) if blank else raster


def _grid(image: Any) -> FileGrid:
    header = image.header
    if not isinstance(header, nib.Nifti1Header):
        return FileGrid(image.affine.tolist(), codes=(2, 0))
    qform, qform_code = header.get_qform(coded=True)
    codes = (int(header["sform_code"]), int(qform_code))
    return FileGrid(image.affine.tolist(), qform.tolist() if qform_code else None, codes, header.get_xyzt_units()[0])


def save_nifti(array: np.ndarray, grid: FileGrid, path: Path, description: str = "") -> None:
    """Save an array in ``read_image``'s axes with the geometry of the file it belongs to, and nothing else of it."""
    image = nib.Nifti1Image(grid.to_file_axes(array), None)
    image.header.set_qform(np.array(grid.qform or grid.sform), grid.codes[1])
    image.header.set_sform(np.array(grid.sform), grid.codes[0])
    image.header.set_xyzt_units(grid.unit)
    image.header["descrip"] = description.encode("ascii", "replace")[:79]
    nib.save(image, path)
