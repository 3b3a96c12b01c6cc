import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from image_files import LPS, blob, dicom, film, itk_image, random_affine, save_dicom, save_picture, save_volume
from monai.data import list_data_collate
from monai.transforms import LoadImage

from monai_adaseg.data.cases import find_cases
from monai_adaseg.errors import InputError
from monai_adaseg.io import LoadImageCased, as_image, mask_like, read_image

FILM = film()
VOLUME = np.random.default_rng(0).integers(0, 4000, (7, 6, 5), np.int16)
AFFINE = random_affine(np.random.default_rng(1))


@pytest.mark.parametrize("name", ["a.nii", "a.v1.nii.gz", "A.NII.GZ", "a.hdr", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_a_volume_keeps_its_axes_and_affine(tmp_path, name):
    image = read_image(save_volume(tmp_path / name, VOLUME, AFFINE))
    assert np.array_equal(image[0], VOLUME)
    assert np.allclose(image.affine, AFFINE, atol=1e-4)
    assert image.meta["spacing_known"]


def test_analyze_is_read_by_either_half(tmp_path):
    nib.save(nib.AnalyzeImage(VOLUME, np.diag([-2, 3, 4, 1])), tmp_path / "a.hdr")
    for name in ("a.hdr", "a.img"):
        image = read_image(tmp_path / name)
        assert np.array_equal(image[0], VOLUME)
        assert np.allclose(image.pixdim, [2, 3, 4])
    (tmp_path / "a.img").rename(tmp_path / "b.img")
    with pytest.raises(InputError, match=r"a\.hdr cannot be read.*a\.img"):
        read_image(tmp_path / "a.hdr")
    with pytest.raises(InputError, match="JSRT"):
        read_image(tmp_path / "b.img")


def test_nifti_scaling_units_and_a_trailing_axis(tmp_path):
    stored = nib.Nifti1Image(VOLUME[..., None], np.diag([0.002, 0.003, 0.004, 1]))
    stored.header.set_slope_inter(0.25, 100)
    stored.header.set_xyzt_units("meter")
    nib.save(stored, tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert np.array_equal(image[0], VOLUME / 4 + 100)
    assert np.allclose(image.pixdim, [2, 3, 4])


@pytest.mark.parametrize("sform_code", [0, 1])
def test_the_sform_goes_before_the_qform(tmp_path, caplog, sform_code):
    stored = nib.Nifti1Image(VOLUME, None)
    stored.header.set_sform(AFFINE, sform_code)
    stored.header.set_qform(np.diag([2, 3, 4, 1]), 1)
    nib.save(stored, tmp_path / "a.nii")
    assert np.allclose(read_image(tmp_path / "a.nii").affine, AFFINE if sform_code else np.diag([2, 3, 4, 1]))
    assert ("sform and qform differ" in caplog.text) == bool(sform_code)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("shape", [FILM.shape, (1, *FILM.shape)])
def test_a_picture_converted_by_itk_is_upright(tmp_path, suffix, shape):
    converted = sitk.GetImageFromArray(FILM.reshape(shape))
    converted.SetSpacing([0.3, 0.2, 1][: len(shape)])
    sitk.WriteImage(converted, tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    assert np.array_equal(image, FILM[None])
    assert np.allclose(image.affine.diag()[:2], [0.2, 0.3])


def test_a_bare_slice_has_rows_first_unless_told(tmp_path):
    path = save_volume(tmp_path / "a.nii", FILM[..., None], np.eye(4))
    assert np.array_equal(read_image(path)[0], FILM)
    assert not read_image(path).meta["spacing_known"]
    assert np.array_equal(read_image(path, first_axis="column")[0], FILM.T)
    with pytest.raises(InputError, match="Did you mean 'column'"):
        read_image(path, first_axis="columns")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.where(VOLUME.max() == VOLUME, np.nan, VOLUME), "1 non-finite"),
        (np.where(VOLUME.max() == VOLUME, 1e300, VOLUME), "1 non-finite"),
        (np.stack([VOLUME] * 2, -1), "time series"),
        (VOLUME.astype(np.complex64), "complex"),
        (VOLUME[:1, :1], "neither a picture nor a volume"),
    ],
)
def test_what_is_no_image_is_refused_with_the_cause(tmp_path, array, cause):
    with pytest.raises(InputError, match=f"bad.nii .*{cause}"):
        read_image(save_volume(tmp_path / "bad.nii", array, AFFINE))


def test_a_volume_is_refused_by_a_2d_model_and_the_reverse(tmp_path):
    with pytest.raises(InputError, match=r"a\.nii is a volume"):
        LoadImageCased(spatial_dims=2)({"image": save_volume(tmp_path / "a.nii", VOLUME, AFFINE)})
    with pytest.raises(InputError, match=r"a\.png is a 2D picture"):
        LoadImageCased(spatial_dims=3)({"image": save_picture(tmp_path / "a.png", FILM)})


def test_cases_of_mixed_formats_make_one_batch(tmp_path):
    save_picture(tmp_path / "images/a.png", FILM)
    save_dicom(tmp_path / "images/b.dcm", dicom(FILM))
    save_volume(tmp_path / "images/c.nii", FILM[..., None], np.eye(4))
    for name in "abc":
        save_picture(tmp_path / f"labels/{name}.png", blob() * 255)
    load = LoadImageCased(["image", "label"], spatial_dims=2)
    batch = list_data_collate([load(case) for case in find_cases(tmp_path, "required")])
    assert np.array_equal(batch["image"][:, 0], [FILM] * 3)
    assert np.array_equal(batch["label"][:, 0], [blob()] * 3)


@pytest.mark.parametrize("array", [FILM, FILM[None], VOLUME, VOLUME[None], torch.tensor(FILM), FILM[::-1]])
def test_an_array_gets_its_mask_back_in_its_own_form(array):
    image = as_image(array)
    assert np.array_equal(image[0], array.squeeze())
    assert not image.meta["spacing_known"]
    mask = mask_like(image[0].numpy() > 100, array)
    assert type(mask) is type(array)
    assert np.array_equal(mask, array > 100)


@pytest.mark.parametrize("shape", [(40, 28), (28, 28)])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("channel_first", [False, True])
def test_a_picture_that_monai_transposed_is_turned_back(tmp_path, shape, channels, channel_first):
    path = save_picture(tmp_path / "a.png", np.dstack([film(shape)] * channels).squeeze())
    loaded = LoadImage("PILReader", ensure_channel_first=channel_first)(path)
    assert np.allclose(as_image(loaded)[0], film(shape), atol=0.01)
    assert np.array_equal(mask_like(blob(shape), loaded).squeeze(), blob(shape).T)


def test_a_volume_that_monai_loaded_keeps_its_affine(tmp_path):
    loaded = LoadImage("NibabelReader")(save_volume(tmp_path / "a.nii", VOLUME, AFFINE))
    mask = mask_like(as_image(loaded)[0].numpy() > 2000, loaded)
    assert np.array_equal(mask, VOLUME > 2000)
    assert np.allclose(as_image(loaded).affine, AFFINE, atol=1e-4)
    assert np.allclose(mask.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize(("array", "affine"), [(VOLUME, AFFINE), (VOLUME[:, :1], AFFINE), (FILM.T, LPS)])
def test_a_simpleitk_image_gets_a_mask_on_its_grid(array, affine):
    original = itk_image(array, affine)
    mask = mask_like(as_image(original)[0].numpy() > array.mean(), original)
    assert sitk.GetArrayFromImage(sitk.Equal(mask, original > int(array.mean()))).all()


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_an_itk_image_gets_a_mask_on_its_grid():
    itk = pytest.importorskip("itk")
    original = itk.image_from_array(VOLUME.T.copy())
    original.SetSpacing([2.0, 3.0, 4.0])
    original.SetOrigin([5.0, 6.0, 7.0])
    image = as_image(original)
    assert np.allclose(image.affine[:3], [[-2, 0, 0, -5], [0, -3, 0, -6], [0, 0, 4, 7]])
    mask = mask_like(image[0].numpy() > 2000, original)
    assert np.array_equal(itk.array_from_image(mask), VOLUME.T > 2000)
    assert (tuple(mask.GetSpacing()), tuple(mask.GetOrigin())) == ((2, 3, 4), (5, 6, 7))
