"""Whole runs, through the bundles."""

import json
import shutil

import nibabel
import numpy as np
import pytest
import torch
from tiny import FILM_SETTINGS, SPINE_SETTINGS, STEPS, same_weights, weights

import monai_adaseg as ada
from monai_adaseg.errors import InputError
from monai_adaseg.io import read_table
from monai_adaseg.models import SavedModel


def train_spine(output, spines, settings=None, **options):
    options = {"source": spines / "source", "target": spines / "target", **options}
    return ada.train("spine_mri", output, settings=SPINE_SETTINGS | (settings or {}), **options)


def terms_of(run):
    header = (run / "history.csv").read_text().splitlines()[0].split(",")
    return {column for column in header if "/" in column}


def test_volumes_several_windows_large_are_learnt_and_come_back_on_their_own_grid(spine_model, spines, tmp_path):
    assert SavedModel(spine_model).plan_for(3).window == [8, 16, 16]
    predictions = ada.predict(spine_model, spines / "source/images", tmp_path)
    for row in predictions.rows:
        image, mask = nibabel.load(row["input"]), nibabel.load(tmp_path / row["mask"])
        assert mask.shape == image.shape == (8, 24, 48)
        np.testing.assert_allclose(mask.affine, image.affine)
    assert ada.evaluate(tmp_path, spines / "source/labels", tmp_path)["dice"]["mean"] > 0.6


@pytest.mark.parametrize(
    ("method", "prior", "annotation", "terms"),
    [
        ("constrained", "true_size", "sizes", {"network/size"}),
        ("constrained", "tags", "tags", {"network/size"}),
        ("constrained", "regressor", "none", {"network/size"}),
        ("adversarial", None, "none", {"network/adversarial", "discriminator/source", "discriminator/target"}),
        ("entropy", None, "none", {"network/entropy", "network/class_ratio"}),
        ("self_training", "true_size", "sizes", {"network/pseudo_labels"}),
    ],
)
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_each_method_runs_and_states_its_annotation(method, prior, annotation, terms, preset, spines, tmp_path):
    settings = SPINE_SETTINGS if preset == "fast" else STEPS | {"architecture#channels": [4, 8, 8], "val_interval": 9}
    options = {"method": method, "prior": prior, "preset": preset, "settings": settings}
    record = ada.train("spine_mri", tmp_path / "run", spines / "source", spines / "target", **options)
    assert (record["method"], record["target_annotation"], record["steps"]) == (method, annotation, 8)
    assert terms_of(tmp_path / "run") == {"network/segmentation", *terms}
    assert record["network"]["spatial_dims"] == {"fast": 3, "paper": 2}[preset]
    row = ada.predict(tmp_path / "run", next((spines / "target/images").iterdir()), tmp_path / "out").rows[0]
    assert (row["status"], row["target_annotation"]) == ("ok", annotation)


@pytest.mark.parametrize(
    ("method", "prior"), [("constrained", "true_size"), ("adversarial", None), ("entropy", "regressor"), (None, None)]
)
def test_the_methods_run_on_pictures_too(method, prior, films, tmp_path):
    options = {"method": method, "prior": prior, "settings": FILM_SETTINGS}
    record = ada.train("cxr_lung", tmp_path, films / "source", films / "target", **options)
    assert record["method"] == (method or "self_training")
    assert len(terms_of(tmp_path)) > 1


def test_the_constraint_draws_target_sizes_into_the_table(film_model, films, tmp_path):
    def share_of_lung(model):
        rows = ada.predict(model, films / "target/images", tmp_path / f"{model.name}-masks").rows
        return np.mean([row["size"] for row in rows])

    sizes = {"lower": 0.6, "upper": 0.7, "unit": "fraction"}
    settings = {"adapt_steps": 60, "prior_sizes": sizes, "learning_rate": 0.02}
    options = {"method": "constrained", "prior": "table", "from_model": film_model, "settings": settings}
    ada.train("cxr_lung", tmp_path / "adapted", target=films / "target", **options)
    assert share_of_lung(film_model) < 0.45
    assert share_of_lung(tmp_path / "adapted") > 0.55


@pytest.mark.parametrize(("method", "prior"), [(None, None), ("constrained", "regressor"), ("adversarial", None)])
def test_a_label_free_run_is_the_same_whatever_the_target_masks(method, prior, spines, tmp_path):
    for name in ("deleted", "scrambled"):
        shutil.copytree(spines / "target", tmp_path / name)
    shutil.rmtree(tmp_path / "deleted/labels")
    for path in (tmp_path / "scrambled/labels").iterdir():
        path.write_bytes(b"not a mask")
    for name, target in [("a", spines / "target"), ("b", tmp_path / "deleted"), ("c", tmp_path / "scrambled")]:
        train_spine(tmp_path / name, spines, target=target, method=method, prior=prior)
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert same_weights(tmp_path / "a", tmp_path / "c")


def test_the_seed_decides_the_weights_and_neither_the_monitor_nor_the_workers_do(spines, tmp_path):
    train_spine(tmp_path / "plain", spines)
    train_spine(tmp_path / "watched", spines, {"num_workers": 1}, monitor=spines / "target")
    train_spine(tmp_path / "other", spines, seed=1)
    assert same_weights(tmp_path / "plain", tmp_path / "watched")
    assert not same_weights(tmp_path / "plain", tmp_path / "other")
    assert any(row.text("target_dice") for row in read_table(tmp_path / "watched/history.csv", ["target_dice"]))


def test_two_commands_give_the_weights_of_one(spines, tmp_path):
    train_spine(tmp_path / "one", spines, method="constrained")
    train_spine(tmp_path / "first", spines, method="source_only")
    options = {"method": "constrained", "from_model": tmp_path / "first", "settings": STEPS}
    assert ada.train("spine_mri", tmp_path / "two", spines / "source", spines / "target", **options)["steps"] == 4
    assert same_weights(tmp_path / "one", tmp_path / "two")


def test_annotation_is_inherited_and_training_on_the_target_is_called_that(spines, tmp_path):
    first = train_spine(tmp_path / "a", spines, source=spines / "target", method="source_only")
    second = ada.train("spine_mri", tmp_path / "b", target=spines / "target", from_model=tmp_path / "a", settings=STEPS)
    assert first["target_annotation"] == second["target_annotation"] == "masks"


@pytest.mark.parametrize("method", ["self_training", "entropy"])
def test_a_model_is_adapted_without_its_source(method, film_model, films, tmp_path):
    ada.train("cxr_lung", tmp_path, target=films / "target", from_model=film_model, method=method, settings=STEPS)
    assert "network/segmentation" not in terms_of(tmp_path)
    assert not same_weights(tmp_path, film_model)
    assert SavedModel(tmp_path).anatomy().state_dict() == SavedModel(film_model).anatomy().state_dict()


def test_norm_only_leaves_the_convolutions_alone(film_model, films, tmp_path):
    options = {"from_model": film_model, "method": "entropy", "settings": STEPS | {"norm_only": True}}
    ada.train("cxr_lung", tmp_path, target=films / "target", **options)
    before, after = weights(film_model), weights(tmp_path)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if ".N." in name} != set()


def test_a_student_of_another_kind_learns_its_teachers_masks(film_model, films, tmp_path):
    student = {"name": "SegResNet", "init_filters": 8, "blocks_down": [1, 1], "blocks_up": [1]}
    settings = {"architecture": student, "distill_steps": 60, "learning_rate": 0.02, "source_augmentations": []}
    options = {"from_model": film_model, "method": "distill", "settings": settings | {"batch_size": 2}}
    record = ada.train("cxr_lung", tmp_path / "student", target=films / "source", **options)
    assert record["network"]["_target_"].endswith("SegResNet")
    for name, model in {"taught": film_model, "learnt": tmp_path / "student"}.items():
        ada.predict(model, films / "source/images", tmp_path / name)
    assert ada.evaluate(tmp_path / "learnt", tmp_path / "taught/masks", tmp_path / "scores")["dice"]["mean"] > 0.85


def test_an_adaptation_that_empties_the_masks_is_undone(film_model, films, tmp_path):
    settings = {"adapt_steps": 60, "prior_sizes": {"upper": 0, "unit": "fraction"}, "learning_rate": 0.1}
    options = {"method": "constrained", "prior": "table", "from_model": film_model, "settings": settings}
    review = ada.train("cxr_lung", tmp_path, target=films / "source", **options)["adaptation"]
    assert review["verdict"] == "collapsed and was undone"
    assert same_weights(tmp_path, film_model)


@pytest.mark.parametrize("method", ["entropy", "self_training"])
def test_a_source_free_default_keeps_the_masks_of_a_model_that_was_right(method, film_model, films, tmp_path):
    settings = {"batch_size": 2} | ({} if method == "entropy" else {"adapt_steps": 100})
    ada.train(
        "cxr_lung", tmp_path / "run", target=films / "source", from_model=film_model, method=method, settings=settings
    )
    for name, model in {"before": film_model, "after": tmp_path / "run"}.items():
        ada.predict(model, films / "source/images", tmp_path / name)
    assert ada.evaluate(tmp_path / "after", tmp_path / "before/masks", tmp_path / "scores")["dice"]["mean"] > 0.85


@pytest.mark.parametrize("network", [{"name": "SegResNet", "init_filters": 8}, "ENet"])
def test_any_network_can_be_named(network, spines, tmp_path):
    options = {
        "method": "constrained",
        "settings": STEPS | {"architecture": network, "source_steps": 1, "adapt_steps": 1},
    }
    ada.train("spine_mri", tmp_path / "run", spines / "source", spines / "target", **options)
    assert ada.Segmenter(tmp_path / "run")(np.random.default_rng(0).random((7, 23, 31))).shape == (7, 23, 31)


def test_a_run_names_no_path_and_can_be_moved(spine_model, spines, tmp_path):
    for path in spine_model.rglob("*.*"):
        assert str(spines.parent).encode() not in path.read_bytes(), path
    moved = shutil.copytree(spine_model, tmp_path / "$odd @name %[1]")
    image = next((spines / "source/images").iterdir())
    assert torch.equal(ada.Segmenter(moved)(image), ada.Segmenter(spine_model)(image))


def test_a_newer_run_format_is_refused(film_model, tmp_path):
    copy = shutil.copytree(film_model, tmp_path / "run")
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="run format 99"):
        ada.Segmenter(copy)


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_weights_that_hold_code_are_refused_unrun(film_model, tmp_path):
    copy = shutil.copytree(film_model, tmp_path / "run")
    torch.save({"weight": Payload(tmp_path / "ran")}, copy / "models/model.pt")
    with pytest.raises(InputError, match="more than tensors"):
        ada.Segmenter(copy)
    assert not (tmp_path / "ran").exists()


def test_a_folder_per_scan_is_served_in_aligned_pairs_and_said_to_be_so(spines, tmp_path):
    for index, image in enumerate(sorted((spines / "source/images").iterdir())):
        (scan := tmp_path / f"data/0{index}").mkdir(parents=True)
        for ending, path in {"wat": image, "inn": image, "Labels": spines / "source/labels" / image.name}.items():
            shutil.copy(path, scan / f"0{index}_{ending}.nii.gz")
    settings = STEPS | {"source_contrast": "wat", "target_contrast": "inn"}
    options = {"target": tmp_path / "data", "preset": "paper", "settings": settings}
    assert ada.train("spine_mri", tmp_path / "a", tmp_path / "data", **options)["targets_also_in_source"] == 4
    assert ada.train("spine_mri", tmp_path / "b", from_model=tmp_path / "a", **options)["steps"] == 4
