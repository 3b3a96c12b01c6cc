import csv

import pytest
import torch

import monai_adaseg as ada
from monai_adaseg.configs import build, open_workflow, training_configs
from monai_adaseg.data.phantoms import write_chest_phantoms, write_spine_phantoms
from monai_adaseg.methods.adain_kd import PAPER_WEIGHTS
from monai_adaseg.models import SavedModel, find_bundle
from monai_adaseg.networks import AdaINGenerator

BRIEFLY = {"joint_steps": 2, "distil_steps": 2, "batch_size": 1}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, shape = tmp_path_factory.mktemp("phantoms"), (8, 24, 48)
    return {
        "cxr_lung": [write_chest_phantoms(root / kind, 3, kind, i) for i, kind in enumerate(["normal", "abnormal"])],
        "spine_mri": [
            write_spine_phantoms(root / contrast, 3, contrast, seed, shape, (8.0, 5.0, 5.0))
            for seed, contrast in enumerate(["water", "in_phase"])
        ],
    }


@pytest.mark.parametrize(
    ("bundle", "grid"), [("cxr_lung", {"image_size": 32}), ("spine_mri", {}), ("spine_mri", {"slice_axis": 0})]
)
def test_it_trains_with_the_size_penalty_and_has_three_uses(bundle, grid, data, tmp_path):
    source, target = data[bundle]
    settings = {**BRIEFLY, "source_steps": 2, **grid}
    record = ada.train(bundle, tmp_path / "run", source, target, method="adain_kd", prior="source", settings=settings)
    assert record["stages"] == {"source": 2, "joint": 2, "distil": 2}
    assert record["target_annotation"] == "none"
    assert "segment/size" in (tmp_path / "run" / "history.csv").read_text()
    assert type(SavedModel(tmp_path / "run").network()) is AdaINGenerator
    for use, column in {"segment": "mask", "translate_then_segment": "mask", "translate": "synthetic_image"}.items():
        ada.predict(tmp_path / "run", target / "images", tmp_path / use, use=use)
        rows = list(csv.DictReader((tmp_path / use / "cases.csv").read_text("utf-8-sig").splitlines()))
        assert [(tmp_path / use / row[column]).is_file() for row in rows] == [True] * 3


def test_it_starts_from_a_generator_trained_without_a_target(data, tmp_path):
    source, target = data["cxr_lung"]
    supervised = {"source_steps": 2, "joint_steps": 0, "distil_steps": 0, "image_size": 32}
    ada.train("cxr_lung", tmp_path / "a", source, method="adain_kd", settings=supervised)
    record = ada.train(
        "cxr_lung", tmp_path / "b", source, target, from_model=tmp_path / "a", method="adain_kd", settings=BRIEFLY
    )
    assert record["stages"] == {"joint": 2, "distil": 2}
    before, after = (SavedModel(tmp_path / name).network().stem.weight for name in "ab")
    torch.testing.assert_close(after, before, atol=0.03, rtol=0)


@pytest.mark.parametrize("bundle", ["cxr_lung", "spine_mri"])
def test_the_paper_preset_is_the_paper(bundle, data, tmp_path):
    root, (source, target) = find_bundle(bundle), data[bundle]
    configs = training_configs(root, "adain_kd", "paper")
    workflow = open_workflow(root, configs, "train", dataset_dir=[source], target_dir=[target], output_dir=tmp_path)
    method, optimizers = build(workflow, "method", "optimizers")
    assert method.weights == PAPER_WEIGHTS
    assert (method.hard_view, method.teacher) == (None, None)
    assert {stage.name: stage.steps for stage in method.stages} == {"joint": 20_000, "distil": 5_000}
    assert round(sum(p.numel() for group in method.parameter_groups().values() for p in group) / 1e6) == 79
    assert {name: each.defaults["lr"] for name, each in optimizers.items()} == {
        "network": 1e-4,
        "code_generator": 1e-6,
        "style_encoder": 1e-4,
        "discriminator": 1e-4,
    }
