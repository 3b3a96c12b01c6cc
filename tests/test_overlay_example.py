"""The example bundle and its overlay, run through ``monai.bundle`` on synthetic scans."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.bundle import run
from monai.utils import set_determinism

from monai_adaseg.data.phantoms import write_spine_phantoms

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "examples/supervised_bundle/configs"
OVERLAY = ROOT / "examples/size_constraint.yaml"
ML_PER_VOXEL = 4 * 2.5 * 2.5 / 1000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlay")
    write_spine_phantoms(folder / "source", 5, "water", seed=0)
    write_spine_phantoms(folder / "target", 4, "in_phase", seed=1)
    for label in folder.glob("target/labels/*"):
        label.unlink()
    yield folder
    set_determinism(None)


def run_bundle(*configs, **overrides):
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}
    files = [str(config) for config in configs]
    run(config_file=files, meta_file=str(CONFIGS / "metadata.json"), logging_file=False, device="cpu", **settings)


def read(folder):
    return np.array([nibabel.load(path).get_fdata() for path in sorted(folder.iterdir())])


def train_and_predict(root, source, scans, *overlays, **overrides):
    run_bundle(CONFIGS / "train.yaml", *overlays, bundle_root=root, dataset_dir=source, epochs=20, **overrides)
    run_bundle(CONFIGS / "inference.yaml", bundle_root=root, dataset_dir=scans)
    return read(root / "eval")


def test_the_bundle_learns_its_source_with_stock_monai_alone(data, tmp_path):
    assert not any("adaseg" in config.read_text() for config in CONFIGS.glob("*.yaml"))
    masks, labels = train_and_predict(tmp_path, data / "source", data / "source"), read(data / "source/labels")
    assert 2 * (masks * labels).sum() / (masks.sum() + labels.sum()) > 0.8


def test_the_overlay_moves_the_target_masks_to_the_priors_size(data, tmp_path):
    def millilitres(name, **overrides):
        target = data / "target"
        masks = train_and_predict(tmp_path / name, data / "source", target, OVERLAY, target_dir=target, **overrides)
        return masks.sum() / len(masks) * ML_PER_VOXEL

    # The discs hold about 100 mL. Only the constraint can explain masks three times as large.
    table = {"_target_": "monai_adaseg.priors.TablePrior", "table": {"lower": 300, "upper": 350, "unit": "mL"}}
    assert millilitres("switched_off", size_prior=table, size_weight=0) < 200
    assert 240 < millilitres("constrained", size_prior=table) < 420


def test_the_overlay_acts_as_it_is_written(data, tmp_path):
    def weights(name, **overrides):
        folders = {"bundle_root": tmp_path / name, "dataset_dir": data / "source", "target_dir": data / "target"}
        run_bundle(CONFIGS / "train.yaml", OVERLAY, epochs=1, **folders, **overrides)
        return torch.cat([each.flatten() for each in torch.load(tmp_path / name / "models/model.pt").values()])

    switched_off = weights("off", size_weight=0)
    assert torch.equal(weights("off_again", size_weight=0), switched_off)
    assert not torch.allclose(weights("on"), switched_off, atol=1e-3)


def test_the_manual_shows_the_overlay_as_it_is():
    assert OVERLAY.read_text() in (ROOT / "docs/losses.md").read_text(encoding="utf-8")
