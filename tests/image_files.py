"""Writers of the files that hospitals and researchers have. None of them uses the code under test."""

import itertools

import nibabel as nib
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from scipy.spatial.transform import Rotation

PATIENT_NAME, PATIENT_ID = "Quillfeather", "MRN-4471902"
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
AXIS_ORDERS = [
    np.eye(3)[:, order] * signs
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def film(shape=(40, 28)):
    """A smooth 8-bit picture over 0..255 that no flip or turn maps onto itself."""
    rows, columns = np.meshgrid(*(np.linspace(0, 1, length) for length in shape), indexing="ij")
    return np.rint(255 * unit_range(3 * rows + columns + np.sin(5 * rows * columns))).astype(np.uint8)


def blob(shape=(40, 28)):
    """An off-centre box of ones."""
    mask = np.zeros(shape, np.uint8)
    mask[tuple(slice(length // 8, length * 5 // 8) for length in shape)] = 1
    return mask


def unit_range(array):
    array = np.asarray(array, float)
    return (array - array.min()) / np.ptp(array)


def random_affine(rng, axis_order=None, oblique=True):
    affine = np.eye(4)
    turn = Rotation.from_rotvec(rng.uniform(-0.3, 0.3, 3) * oblique).as_matrix()
    axes = AXIS_ORDERS[rng.integers(48)] if axis_order is None else axis_order
    affine[:3, :3] = turn @ axes * rng.uniform(0.4, 5, 3)
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    return affine


def prepared(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_picture(path, array, palette=None, **options):
    picture = Image.fromarray(array)
    if palette is not None:
        picture.putpalette(np.asarray(palette, np.uint8).tobytes())
    picture.save(prepared(path), **options)
    return path


def save_volume(path, array, affine):
    """NIfTI, NRRD or MetaImage by the suffix, from an array in the file's axis order and its RAS affine."""
    if path.suffix.lower() in (".nrrd", ".nhdr", ".mha", ".mhd"):
        import SimpleITK as sitk

        sitk.WriteImage(itk_image(array, affine), prepared(path))
    else:
        nib.save(nib.Nifti1Image(array, affine), prepared(path))
    return path


def itk_image(array, affine):
    import SimpleITK as sitk

    lps, dims = LPS @ affine, array.ndim
    spacing = np.linalg.norm(lps[:dims, :dims], axis=0)
    image = sitk.GetImageFromArray(array.T)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(lps[:dims, 3].tolist())
    image.SetDirection((lps[:dims, :dims] / spacing).ravel().tolist())
    return image


def dicom(array, photometric="MONOCHROME2", **tags):
    """A radiograph's data set. A tag given as None is left out."""
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.ascontiguousarray(array), photometric, 8 * array.itemsize)
    defaults = {
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "Modality": "DX",
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.1",
    }
    for tag, value in (defaults | tags).items():
        if value is not None:
            dataset.add(pydicom.DataElement(tag, pydicom.datadict.dictionary_VR(tag), value, validation_mode=0))
    return dataset


def save_dicom(path, dataset):
    dataset.save_as(prepared(path), enforce_file_format=True)
    return path


def item(**tags):
    """A sequence of one item."""
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return [dataset]


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def _geometry(affine, count):
    lps = LPS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    positions = [decimals(lps[:3, 3] + index * lps[:3, 2]) for index in range(count)]
    return positions, decimals((lps[:3, :2] / spacing[:2]).T), decimals(spacing[1::-1])


def save_series(folder, array, affine, number=1, seed=0, **tags):
    """One file per slice of a (columns, rows, slices) array, in slice order. Names and numbers are shuffled."""
    positions, orientation, spacing = _geometry(affine, array.shape[2])
    common = {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "SeriesInstanceUID": f"1.2.3.{number}",
        "SeriesNumber": number,
        "FrameOfReferenceUID": "1.2.4",
        "ImageOrientationPatient": orientation,
        "PixelSpacing": spacing,
    } | tags
    return [
        save_dicom(
            folder / f"IM{number}_{seed}_{name:03}",
            dicom(array[..., index].T, ImagePositionPatient=positions[index], InstanceNumber=int(name), **common),
        )
        for index, name in enumerate(np.random.default_rng(seed).permutation(array.shape[2]))
    ]


def save_enhanced(path, array, affine, seed=0):
    """One multi-frame file, with its frames shuffled."""
    positions, orientation, spacing = _geometry(affine, array.shape[2])
    order = np.random.default_rng(seed).permutation(array.shape[2])
    thickness = decimals(np.linalg.norm(affine[:3, 2]))[0]
    dataset = dicom(
        array.T[order],
        SOPClassUID=uid.EnhancedMRImageStorage,
        Modality="MR",
        FrameOfReferenceUID="1.2.4",
        SharedFunctionalGroupsSequence=item(
            PlaneOrientationSequence=item(ImageOrientationPatient=orientation),
            PixelMeasuresSequence=item(PixelSpacing=spacing, SliceThickness=thickness),
        ),
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=item(ImagePositionPatient=positions[index]))[0] for index in order
        ],
    )
    return save_dicom(path, dataset)


def touch(root, *names):
    """Empty files, for tests in which only names matter."""
    for name in names:
        prepared(root / name).touch()
    return root
