import csv
import os
import shutil
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from image_files import dicom, save_dicom
from monai.inferers import SimpleInferer
from PIL import Image
from scipy import ndimage
from tiny import FILM_SETTINGS

import monai_adaseg as ada
from monai_adaseg.cli import main
from monai_adaseg.data import find_cases
from monai_adaseg.errors import InputError
from monai_adaseg.inference import InferencePipeline, Predictor


def table(folder):
    with (folder / "cases.csv").open(encoding="utf-8") as file:
        return {row["input"].rpartition("/")[2]: row for row in csv.DictReader(file)}


def pixels(path):
    return np.asarray(Image.open(path))


@pytest.fixture
def images(films, tmp_path):
    return shutil.copytree(films / "source/images", tmp_path / "images")


@pytest.fixture
def inferred(monkeypatch):
    """The names of the cases that reach the network."""
    names, real = [], InferencePipeline.infer
    monkeypatch.setattr(InferencePipeline, "infer", lambda self, case: names.append(case["name"]) or real(self, case))
    return names


def test_a_bad_file_fails_alone(film_model, images, spines, tmp_path, capsys):
    good = len(list(images.iterdir()))
    (images / "cut.png").write_bytes(next(images.iterdir()).read_bytes()[:200])
    shutil.copy(next((spines / "source/images").iterdir()), images / "volume.nii.gz")
    (images / "notes.txt").write_text("clutter")
    assert main(["predict", str(film_model), str(images), "--output", str(tmp_path / "out")]) == 1
    rows, terminal = table(tmp_path / "out"), capsys.readouterr().err
    assert {name for name, row in rows.items() if row["status"] == "failed"} == {"cut.png", "volume.nii.gz"}
    assert "takes 2D pictures" in rows["volume.nii.gz"]["error"]
    assert "cut.png" in terminal
    assert "Traceback" not in terminal
    assert len(list((tmp_path / "out/masks").iterdir())) == len(rows) - 2 == good


def test_a_picture_is_refused_by_a_3d_model(spine_model, images, tmp_path):
    assert all("takes volumes" in row["error"] for row in ada.predict(spine_model, images, tmp_path / "out").rows)


def test_names_that_look_alike_or_like_code_each_get_their_own_mask(film_model, films, tmp_path):
    film = Image.open(next((films / "source/images").iterdir()))
    names = ["a/x.png", "b/x.png", "b/x.jpg", "$1+1.png", "@eaDir.png", "%x.png", "=SUM(1).png"]
    for index, name in enumerate(names):
        (tmp_path / "@in" / name).parent.mkdir(parents=True, exist_ok=True)
        film.resize((50 + index, 40)).save(tmp_path / "@in" / name)
    rows = ada.predict(film_model, str(tmp_path / "@in"), str(tmp_path / "$out")).rows
    assert len(rows) == len(names)
    assert all(pixels(tmp_path / "$out" / row["mask"]).shape == pixels(row["input"]).shape for row in rows)


def test_an_interrupted_job_goes_on_where_it_stopped(film_model, images, tmp_path, monkeypatch, inferred):
    real = InferencePipeline.infer

    def interrupt_fourth(self, case):
        if len(inferred) == 3:
            raise KeyboardInterrupt
        return real(self, case)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(InferencePipeline, "infer", interrupt_fourth)
        ada.predict(film_model, images, tmp_path / "out")
    assert not ada.predict(film_model, images, tmp_path / "out").failed
    assert sorted(inferred) == sorted(path.stem for path in images.iterdir())


def test_only_changed_inputs_and_lost_masks_are_done_again(film_model, images, tmp_path, inferred):
    ada.predict(film_model, images, tmp_path / "out")
    changed, lost, spoilt, *_ = sorted(images.iterdir())
    Image.open(changed).resize((30, 20)).save(changed)
    (tmp_path / "out/masks" / lost.name).unlink()
    spoilt.write_bytes(b"no picture")
    inferred.clear()
    ada.predict(film_model, images, tmp_path / "out")
    assert sorted(inferred) == [changed.stem, lost.stem]
    assert pixels(tmp_path / "out/masks" / changed.name).shape == (20, 30)
    assert not (tmp_path / "out/masks" / spoilt.name).exists()


def test_another_models_masks_are_neither_taken_nor_replaced_unasked(film_model, films, images, tmp_path):
    ada.train("cxr_lung", tmp_path / "other", films / "source", settings=FILM_SETTINGS)
    ada.predict(film_model, images, tmp_path / "out")
    first = sorted(images.iterdir())[0]
    before = pixels(tmp_path / "out/masks" / first.name)
    with pytest.raises(InputError, match="another model"):
        ada.predict(tmp_path / "other", images, tmp_path / "out")
    assert np.array_equal(pixels(tmp_path / "out/masks" / first.name), before)
    ada.predict(tmp_path / "other", first, tmp_path / "out", overwrite=True)
    assert not np.array_equal(pixels(tmp_path / "out/masks" / first.name), before)
    assert [path.name for path in (tmp_path / "out/masks").iterdir()] == list(table(tmp_path / "out")) == [first.name]


def test_later_inputs_join_the_table_but_never_take_an_earlier_name(film_model, images, tmp_path):
    first, second, *_ = sorted(images.iterdir())
    ada.predict(film_model, first, tmp_path / "out")
    ada.predict(film_model, second, tmp_path / "out")
    assert list(table(tmp_path / "out")) == [first.name, second.name]
    with pytest.raises(InputError, match="belongs to"):
        ada.predict(film_model, shutil.copy(second, tmp_path / first.name), tmp_path / "out")


def test_a_users_own_files_are_never_replaced(film_model, images, tmp_path):
    first = sorted(images.iterdir())[0]
    (tmp_path / "out/masks").mkdir(parents=True)
    own = shutil.copy(first, tmp_path / "out/masks")
    with pytest.raises(InputError, match="exists already"):
        ada.predict(film_model, images, tmp_path / "out")
    with pytest.raises(InputError, match="would replace the input"):
        ada.predict(film_model, own, tmp_path / "out", overwrite=True)
    assert np.array_equal(pixels(own), pixels(first))


def test_masks_that_a_user_added_or_corrected_are_not_replaced_by_a_later_job(film_model, images, tmp_path):
    first, second, *_ = sorted(images.iterdir())
    ada.predict(film_model, first, tmp_path / "out")
    shutil.copy(second, tmp_path / "out/masks")
    with pytest.raises(InputError, match="exists already"):
        ada.predict(film_model, second, tmp_path / "out")
    shutil.copy(first, tmp_path / "out/masks")
    ada.predict(film_model, first, tmp_path / "out")
    os.utime(first, (0, 0))
    with pytest.raises(InputError, match="not as this model wrote it"):
        ada.predict(film_model, first, tmp_path / "out")
    assert all(np.array_equal(pixels(tmp_path / "out/masks" / each.name), pixels(each)) for each in (first, second))


def test_a_crash_between_a_mask_and_its_record_is_resumed(film_model, images, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(Predictor, "_record", lambda *_: sys.exit())
        ada.predict(film_model, images, tmp_path / "out")
    assert list((tmp_path / "out/masks").iterdir())
    assert not ada.predict(film_model, images, tmp_path / "out").failed


@pytest.mark.parametrize("inner", ["", "predicted"])
def test_predictions_are_never_taken_for_true_masks(inner, film_model, films, images, tmp_path):
    output = ada.predict(film_model, images, tmp_path / inner).folder
    with pytest.raises(InputError, match="no mask"):
        find_cases(tmp_path, "required")
    with pytest.raises(InputError, match="no masks"):
        ada.evaluate(output, tmp_path, tmp_path / "scores")
    shutil.copytree(films / "source/labels", tmp_path / "labels")
    assert 0.5 < ada.evaluate(output, tmp_path, tmp_path / "scores")["dice"]["mean"] < 0.999


def test_masks_written_among_the_inputs_are_not_taken_for_inputs(film_model, images):
    count = len(ada.predict(film_model, images, images).rows)
    assert len(ada.predict(film_model, images, images).rows) == count


def test_a_large_film_has_two_solid_lungs_and_the_segmenter_agrees(film_model, images, tmp_path):
    Image.open(sorted(images.iterdir())[0]).resize((901, 777)).save(tmp_path / "large.png")
    row = ada.predict(film_model, tmp_path / "large.png", tmp_path / "out").rows[0]
    mask, segmenter = pixels(tmp_path / "out" / row["mask"]) == 255, ada.Segmenter(film_model)
    assert (ndimage.label(mask)[1], ndimage.label(~mask)[1]) == (2, 1)
    assert np.array_equal(segmenter(tmp_path / "large.png")[0], mask)
    assert np.array_equal(segmenter(pixels(tmp_path / "large.png")), mask)


def test_a_dicom_film_gives_a_png_a_seg_and_its_spacing_but_no_patient(film_model, images, tmp_path):
    first = sorted(images.iterdir())[0]
    tags = {"PatientName": "Secret^Name", "PatientID": "SECRET7", "ImagerPixelSpacing": [0.5, 0.25]}
    save_dicom(tmp_path / "film.dcm", dicom(255 - pixels(first), "MONOCHROME1", **tags))
    row = ada.predict(film_model, tmp_path / "film.dcm", tmp_path / "out", dicom_seg=True).rows[0]
    assert (row["spacing_mm"], row["size_unit"]) == ("0.5x0.25", "mm2")
    assert np.mean((pixels(tmp_path / "out" / row["mask"]) > 0) == ada.Segmenter(film_model)(pixels(first))) > 0.995
    holders = [
        path.name
        for path in (tmp_path / "out").rglob("*.*")
        if path.is_file() and b"secret" in path.read_bytes().lower()
    ]
    assert holders == ["film.dcm"]


@pytest.mark.parametrize("seed", range(6))
def test_the_same_scan_in_any_axis_order_gets_the_same_mask(seed, spine_model, spines, tmp_path):
    random, path = np.random.default_rng(seed), sorted((spines / "source/images").iterdir())[0]
    order = np.stack([random.permutation(3), random.choice([-1, 1], 3)], 1)
    nibabel.load(path).as_reoriented(order).to_filename(tmp_path / "turned.nii")
    rows = ada.predict(spine_model, [path, tmp_path / "turned.nii"], tmp_path / "out").rows
    first, second = (nibabel.as_closest_canonical(nibabel.load(tmp_path / "out" / row["mask"])) for row in rows)
    np.testing.assert_allclose(first.affine, second.affine, atol=1e-4)
    assert first.get_fdata().any()
    assert np.array_equal(first.get_fdata(), second.get_fdata())


def test_the_segmenter_returns_the_kind_of_image_that_it_is_given(spine_model, spines):
    path, segmenter = sorted((spines / "source/images").iterdir())[0], ada.Segmenter(spine_model)
    expected = segmenter(path).numpy()[0]
    assert expected.any()
    assert np.array_equal(segmenter(nibabel.load(path).get_fdata()), expected)
    assert torch.equal(segmenter(torch.tensor(nibabel.load(path).get_fdata())), torch.tensor(expected))
    image = sitk.ReadImage(path)
    assert segmenter(image).GetOrigin() == image.GetOrigin()
    assert np.array_equal(sitk.GetArrayFromImage(segmenter(image)).T, expected)
    with pytest.raises(InputError, match="takes volumes"):
        segmenter(np.zeros((8, 8)))
    with pytest.raises(InputError, match="cannot translate"):
        segmenter.translate(path)


def test_a_blank_film_is_flagged_and_a_good_one_is_not_called_odd_in_size(film_model, images, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(255, size=(60, 60), dtype=np.uint8)).save(images / "noise.png")
    ada.predict(film_model, images, tmp_path / "out")
    rows = table(tmp_path / "out")
    assert rows.pop("noise.png")["flag"] == "yes"
    assert all("mask is" not in row["why"] for row in rows.values())
    assert all(0 <= float(row["stability"]) <= 1 for row in rows.values())


@pytest.mark.parametrize("shape", [(64, 90), (40, 51, 33)])
def test_the_second_look_is_from_further_away_and_lands_on_the_first(shape):
    ramps = sum(torch.meshgrid(*(torch.arange(float(length)) for length in shape), indexing="ij"))[None]
    network, seen = torch.nn.Identity(), []
    network.register_forward_hook(lambda _, inputs, output: seen.append(output))
    pipeline = InferencePipeline(network, SimpleInferer(), None, "cpu", "float32")
    again, inner = pipeline.look_again({"image": ramps})["second_look"], (0, *[slice(5, -5)] * len(shape))
    assert (again - ramps)[inner].abs().max() < 0.2
    assert seen[0][0][inner].diff().mean() == pytest.approx(1.12, abs=0.02)
