"""The weights that come with the package, on phantoms, which they were not trained on."""

import json

import pytest

import monai_adaseg as ada
from monai_adaseg.data.phantoms import write_chest_phantoms, write_spine_phantoms
from monai_adaseg.io import read_mask
from monai_adaseg.models import BUNDLES, WEIGHTS, SavedModel


@pytest.mark.parametrize("name", ["cxr_lung", "spine_mri"])
def test_a_model_is_small_and_says_what_it_learnt_from(name):
    model = SavedModel(name)
    assert (BUNDLES / name / WEIGHTS).stat().st_size <= 10**7
    assert model.target_annotation == "masks"
    assert not [case for cases in model.record["cases"].values() for case in cases if case.startswith("/")]
    assert "not a medical device" in (BUNDLES / name / "docs/README.md").read_text()


def test_the_lung_model_finds_the_lungs(tmp_path):
    films = write_chest_phantoms(tmp_path / "films", 4, "normal", 0)
    assert not ada.predict("cxr_lung", films / "images", tmp_path / "out").failed
    ada.evaluate(tmp_path / "out", films / "labels", tmp_path / "scores")
    assert json.loads((tmp_path / "scores/summary.json").read_text())["dice"]["mean"] > 0.8


def test_the_spine_model_takes_the_bone_and_leaves_the_discs(tmp_path):
    scans = write_spine_phantoms(tmp_path, 1, "in_phase", 0)
    (image,), (label,) = ((scans / kind).iterdir() for kind in ("images", "labels"))
    bone, discs = ada.Segmenter("spine_mri")(image) > 0, read_mask(label) > 0
    assert bone.sum() > discs.sum()
    assert (bone & discs).sum() < 0.25 * discs.sum()
