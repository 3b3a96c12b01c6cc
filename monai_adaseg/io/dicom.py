"""DICOM radiographs, series and enhanced multi-frame volumes, through pydicom."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, pixels, uid

from monai_adaseg.errors import InputError
from monai_adaseg.io.dicom_series import group_dicom
from monai_adaseg.io.formats import format_of
from monai_adaseg.io.raster import LPS_TO_RAS, LUMA, Raster, check_shape, decoding, flat_raster, world_raster

# Naming the decoder keeps the pixels independent of which pydicom plug-ins happen to be installed.
_PLUGINS = {
    uid.RLELossless: "pydicom",
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEG2000Lossless: "pillow",
    uid.JPEG2000: "pillow",
}
_SPACING_TOLERANCE = 0.15  # of a slice step: positions are rounded, but one missing slice moves some by a third


@dataclass(frozen=True)
class Plane:
    """One slice of a volume: its file, its frame within that file, and its geometry in LPS."""

    path: Path
    header: Dataset
    frame: int
    position: np.ndarray
    axes: np.ndarray  # the steps in mm to the next column and to the next row


def decode_dicom(paths: Sequence[Path], is_mask: bool) -> Raster:
    """One radiograph as (rows, columns), or a stack as (columns, rows, slices)."""
    headers = read_headers(paths)
    path, header = next(iter(headers.items()))
    if len(headers) == 1 and frame_count(header) == 1:
        return _radiograph(path, header, is_mask)
    planes = sorted_planes(headers)
    shape = (len(planes), header.Rows, header.Columns)
    check_shape(path, shape[::-1])
    affine = _affine(planes)
    volume = np.empty(shape, np.float32)
    loaded: Path | None = None
    for index, plane in enumerate(planes):
        with decoding(plane.path):
            if plane.path != loaded:
                loaded, frames = plane.path, _stored_values(_read(plane.path)).reshape(-1, *shape[1:])
            volume[index] = _rescaled(frames[plane.frame], plane.header, plane.frame)
    # Windows are left out: scanners set them slice by slice, which would stripe the volume.
    return world_raster(path, (volume if is_mask else _positive(volume, header)).T, affine, "auto")


def read_headers(paths: Sequence[Path]) -> dict[Path, Dataset]:
    """The headers of some files, or of the one series in a folder."""
    if paths[0].is_dir():
        files = [path for path in sorted(paths[0].glob("[!.]*")) if path.is_file() and format_of(path) == "dicom"]
        groups = group_dicom(files)
        if len(groups) != 1:
            raise InputError(f"{paths[0]} is a folder with {len(groups)} DICOM series. Name one image or one series.")
        paths = groups[0].paths
    headers: dict[Path, Dataset] = {}
    for path in paths:
        with decoding(path):
            if format_of(path) != "dicom":
                raise InputError(f"{path} is not DICOM, and only a DICOM series may span files. Name one image.")
            header = headers[path] = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            if not (header.get("Rows") and header.get("Columns")):
                raise InputError(f"{path} holds no DICOM image: it is damaged, or a report. Export the image again.")
            check_shape(path, (header.Columns, header.Rows, frame_count(header)))
    return headers


def frame_count(header: Dataset) -> int:
    """The number of frames in a file."""
    return int(header.get("NumberOfFrames") or 1)


def sorted_planes(headers: dict[Path, Dataset]) -> list[Plane]:
    """The slices of one stack, in order along their normal."""
    planes = [_plane(path, header, frame) for path, header in headers.items() for frame in range(frame_count(header))]
    first = planes[0]
    for plane in planes:
        same = all(plane.header.get(tag) == first.header.get(tag) for tag in ("SeriesInstanceUID", "Rows", "Columns"))
        if not (same and np.allclose(plane.axes, first.axes, atol=2e-3 * np.abs(first.axes).max())):
            raise InputError(
                f"{plane.path} differs from {first.path.name} in series, size, spacing or orientation. "
                "Give the slices of one stack."
            )
    normal = np.cross(*first.axes)
    return sorted(planes, key=lambda plane: float(plane.position @ normal))


def _frame_tags(header: Dataset, frame: int, group: str) -> Dataset:
    """Where a frame's tags are: in its own functional group, in the shared one, or in a classic header."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(sequence) and header[sequence][index].get(group):
            return header[sequence][index][group][0]
    return header


def _plane(path: Path, header: Dataset, frame: int) -> Plane:
    position = _frame_tags(header, frame, "PlanePositionSequence").get("ImagePositionPatient")
    orientation = _frame_tags(header, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    spacing = _spacing(header, frame)
    if not (position and orientation and spacing):
        raise InputError(
            f"{path} is one of several slices or frames but lacks a position, orientation or pixel spacing, so they "
            "form no volume. Give each picture as a file of its own, or convert the stack to NIfTI."
        )
    axes = np.array(orientation, float).reshape(2, 3) * np.array(spacing)[::-1, None]
    return Plane(path, header, frame, np.array(position, float), axes)


def _spacing(header: Dataset, frame: int = 0) -> list[float] | None:
    measures = _frame_tags(header, frame, "PixelMeasuresSequence")
    for value in (measures.get("PixelSpacing"), header.get("ImagerPixelSpacing")):
        if isinstance(value, Sequence) and len(value) == 2 and all(part and 0 < part < np.inf for part in value):
            return [float(part) for part in value]
    return None


def _affine(planes: Sequence[Plane]) -> np.ndarray:
    positions = np.array([plane.position for plane in planes])
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        twin = int(gaps.argmin())
        raise InputError(
            f"{planes[twin].path} and {planes[twin + 1].path.name} hold slices at the same position: copies, or "
            "several time points. Keep one slice per position."
        )
    step = (positions[-1] - positions[0]) / (len(planes) - 1)
    drift = positions - positions[0] - np.arange(len(planes))[:, None] * step
    if np.linalg.norm(drift, axis=1).max() > _SPACING_TOLERANCE * np.linalg.norm(step):
        widest = int(gaps.argmax())
        raise InputError(
            f"{planes[widest].path} is followed by a gap of {gaps[widest]:.3g} mm, but other slices of its series are "
            f"{gaps.min():.3g} mm apart. A slice is missing or the spacing is uneven. Export the whole series again."
        )
    affine = np.eye(4)
    affine[:3] = np.column_stack([*planes[0].axes, step, positions[0]])
    return LPS_TO_RAS @ affine


def _radiograph(path: Path, header: Dataset, is_mask: bool) -> Raster:
    array = _rescaled(_stored_values(_read(path)), header)
    if not is_mask and header.PhotometricInterpretation.startswith("MONOCHROME"):
        array = _positive(_windowed(array, header).astype(np.float32), header)
    return replace(flat_raster(array, _spacing(header)), lossy=header.get("LossyImageCompression") == "01")


def _rescaled(array: np.ndarray, header: Dataset, frame: int = 0) -> np.ndarray:
    tags = _frame_tags(header, frame, "PixelValueTransformationSequence")
    if tags.get("ModalityLUTSequence"):
        return pixels.apply_modality_lut(array, tags)
    # Anonymisers leave these tags empty, which pydicom's own function does not expect.
    return array * np.float32(tags.get("RescaleSlope") or 1) + np.float32(tags.get("RescaleIntercept") or 0)


def _windowed(array: np.ndarray, header: Dataset) -> np.ndarray:
    if header.get("VOILUTSequence"):
        # pydicom holds its indices in the entries' type, so it would wrap in an 8-bit table or beyond a 16-bit one.
        table = header.VOILUTSequence[0]
        entries, first, _ = table.LUTDescriptor
        table.LUTDescriptor = [entries, first, 16]
        return pixels.apply_voi(np.minimum(np.rint(array), first + 0xFFFF).astype(np.int64), header)
    width: Any = header.get("WindowWidth")
    if width and header.get("WindowCenter") is not None and np.ravel(width)[0] >= 1:  # some exporters write 0 for none
        return pixels.apply_windowing(array, header)
    return array


def _positive(array: np.ndarray, header: Dataset) -> np.ndarray:
    """Bone bright. The two tags state the same fact, so together they still invert once."""
    if header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE":
        return array.max() + array.min() - array
    return array


def _read(path: Path) -> Dataset:
    dataset = pydicom.dcmread(path, force=True)
    if not any(tag in dataset for tag in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise InputError(f"{path} is incomplete: its pixel data is missing or cut short. Copy or export it again.")
    if "TransferSyntaxUID" not in dataset.file_meta:  # old files have no file header, and then this is the rule
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def _stored_values(dataset: Dataset) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax.is_compressed and syntax not in _PLUGINS:
        array = _decode_with_gdcm(dataset)
    else:
        array = pixels.pixel_array(dataset, decoding_plugin=_PLUGINS.get(syntax, ""))
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return pixels.apply_color_lut(array, dataset)[..., :3] @ LUMA
    return array @ LUMA if dataset.SamplesPerPixel == 3 else array


def _decode_with_gdcm(dataset: Dataset) -> np.ndarray:
    """Decode JPEG lossless, JPEG-LS and 12-bit JPEG with the GDCM inside SimpleITK.

    It reads only files, and rescales and inverts by itself. So it gets a copy with nothing but the pixels.
    """
    import SimpleITK as sitk

    bare = Dataset()
    for tag in (*range(0x00280002, 0x00280012), *range(0x00280100, 0x00280104), 0x7FE00010):
        if tag in dataset:
            bare[tag] = dataset[tag]
    if dataset.SamplesPerPixel == 1:
        bare.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(copy := Path(folder, "pixels.dcm"), enforce_file_format=True)
        array = sitk.GetArrayFromImage(sitk.ReadImage(str(copy), imageIO="GDCMImageIO"))
    return array[0] if len(array) == 1 else array
