"""DICOM Segmentation objects, through highdicom."""

from collections.abc import Sequence

import numpy as np

from monai_adaseg import __version__
from monai_adaseg.errors import InputError
from monai_adaseg.io.atomic import atomic_path
from monai_adaseg.io.formats import PathLike, Source, describe, paths_of

# highdicom fails where an anonymiser deleted or garbled one of these, and quotes a patient's name in its warnings.
# So it sees them blank, and they are copied afterwards.
_DETAILS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_dicom_seg(mask: np.ndarray, source: Source, path: PathLike, class_names: Sequence[str]) -> None:
    """Save a mask, atomically, as a DICOM Segmentation that refers to the original images.

    The file joins the study of its source, so unlike every other output it carries the patient's details.

    Args:
        mask: class indices, with the spatial shape of ``read_image(source)``.
        source: a DICOM radiograph, or the files of a series.
        path: the file to write.
        class_names: the name of each class by index. The first is the background, which gets no segment.
    """
    try:
        import highdicom as hd
    except ImportError:
        raise InputError("DICOM SEG needs highdicom. Run: pip install 'monai-adaseg[dicom-seg]'") from None
    from pydicom import uid
    from pydicom.datadict import dictionary_VR
    from pydicom.sr.codedict import codes

    from monai_adaseg.io.dicom import read_headers, sorted_planes

    headers = read_headers(paths_of(source))
    images = list(headers.values())
    mask = np.asarray(mask, dtype=np.uint8)
    frames = mask.T if mask.ndim == 3 else mask[None]
    planes = sorted_planes(headers) if mask.ndim == 3 else []
    if frames.shape != (len(planes) or len(images), images[0].Rows, images[0].Columns):
        raise ValueError(f"A mask of the shape {mask.shape} does not fit {describe(source)}.")
    if not max(mask.max(), 1) < len(class_names):
        raise ValueError(f"class_names must name the background and every class up to {max(mask.max(), 1)}.")
    if len(images) > 1:
        images = [plane.header for plane in planes]
    elif planes:
        frames = frames[np.argsort([plane.frame for plane in planes])]
    details = [images[0][tag] for tag in _DETAILS if tag in images[0]]
    for image in images:
        for tag in _DETAILS:
            image.add_new(tag, dictionary_VR(tag), None)
        if planes and "NumberOfFrames" not in image and not image.get("SliceThickness"):
            image.SliceThickness = f"{np.linalg.norm(planes[1].position - planes[0].position):.6g}"

    algorithm = hd.AlgorithmIdentificationSequence("monai-adaseg", codes.cid7162.ArtificialIntelligence, __version__)
    segments = [
        hd.seg.SegmentDescription(
            number, name[:64], codes.SCT.AnatomicalStructure, codes.SCT.Tissue, "AUTOMATIC", algorithm
        )
        for number, name in enumerate(class_names[1:], 1)
    ]
    try:
        segmentation = hd.seg.Segmentation(
            source_images=images,
            pixel_array=np.ascontiguousarray(frames),
            segmentation_type="BINARY",
            segment_descriptions=segments,
            series_instance_uid=hd.UID(),
            series_number=900,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="monai-adaseg",
            manufacturer_model_name="monai-adaseg",
            software_versions=__version__,
            device_serial_number="0",
            transfer_syntax_uid=uid.ExplicitVRLittleEndian,
            omit_empty_frames=False,
        )
    except (AttributeError, KeyError, ValueError) as error:
        raise InputError(
            f"{describe(source)} lacks what a DICOM SEG must refer to ({error}). Export it again, with its UIDs."
        ) from error
    segmentation.SpecificCharacterSet = "ISO_IR 192"  # UTF-8, for names and class names in any script
    for measures in segmentation.SharedFunctionalGroupsSequence[0].get("PixelMeasuresSequence", ()):
        measures.setdefault("SliceThickness", None)  # a radiograph has none, but highdicom's reader wants the tag
    for element in details:
        segmentation.add(element)
    with atomic_path(path) as temporary:
        segmentation.save_as(temporary)
