"""What MONAI's own tools expect of a bundle: of ours, and of a run folder that has been moved."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import monai.bundle
import onnxruntime
import pytest
import torch
import yaml
from monai.bundle import ConfigParser, ConfigWorkflow
from tiny import FILM_SETTINGS, SPINE_SETTINGS, same_weights

import monai_adaseg as ada
from monai_adaseg.cli import main
from monai_adaseg.models import BUNDLES

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:parsing config_file"
)

FIXTURES = {"cxr_lung": ("films", "film_model", FILM_SETTINGS), "spine_mri": ("spines", "spine_model", SPINE_SETTINGS)}
METADATA_KEYS = {
    *("schema", "version", "changelog", "monai_version", "pytorch_version", "numpy_version"),
    *("required_packages_version", "task", "description", "authors", "copyright", "network_data_format"),
}
TENSOR_KEYS = {
    "type",
    "format",
    "num_channels",
    "spatial_shape",
    "dtype",
    "value_range",
    "is_patch_data",
    "channel_def",
}


@pytest.fixture(scope="module", params=FIXTURES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def data(request, name):
    return request.getfixturevalue(FIXTURES[name][0])


@pytest.fixture(scope="module")
def run(request, name):
    return request.getfixturevalue(FIXTURES[name][1])


@pytest.fixture(scope="module")
def moved(run, tmp_path_factory):
    """A copy, which stands for a move since no file of a run names the folder that it was written to."""
    return shutil.copytree(run, tmp_path_factory.mktemp("elsewhere") / "my model")


@pytest.fixture(params=["bundle", "moved run"])
def root(request, name, moved):
    return BUNDLES / name if request.param == "bundle" else moved


def files(root, config="inference"):
    return {"config_file": str(root / f"configs/{config}.yaml"), "meta_file": str(root / "configs/metadata.json")}


def masks(folder):
    found = {path.name: path.read_bytes() for path in (folder / "masks").iterdir()}
    assert len(set(found.values())) > 1
    return found


def targets(config):
    if isinstance(config, dict | list):
        for key, value in config.items() if isinstance(config, dict) else enumerate(config):
            yield from [value] if key == "_target_" else targets(value)


def test_a_run_has_a_bundles_files_and_no_absolute_path(run, data):
    configs = ["metadata.json", "inference.yaml", "train.yaml", "evaluate.yaml", "multi_gpu_train.yaml", "logging.conf"]
    for each in ["LICENSE", "models/model.pt", "docs/README.md", "report.html", *(f"configs/{c}" for c in configs)]:
        assert (run / each).is_file()
    for path in filter(Path.is_file, run.rglob("*")):
        assert not any(bytes(folder) in path.read_bytes() for folder in (run.parent, data, BUNDLES)), path


def test_metadata_has_the_keys_of_the_specification(root):
    metadata = json.loads((root / "configs/metadata.json").read_text())
    assert metadata.keys() >= METADATA_KEYS
    assert metadata["version"] in metadata["changelog"]
    assert metadata["required_packages_version"]["monai-adaseg"] == ada.__version__
    tensors = metadata["network_data_format"]
    config = yaml.safe_load((root / "configs/inference.yaml").read_text())
    for tensor in (tensors["inputs"]["image"], tensors["outputs"]["pred"]):
        assert tensor.keys() >= TENSOR_KEYS
        assert list(tensor["channel_def"]) == [str(index) for index in range(tensor["num_channels"])]
        assert tensor["spatial_shape"] == config["plan"]["window"]
    assert list(tensors["outputs"]["pred"]["channel_def"].values()) == config["class_names"]


def test_every_target_is_dotted(root):
    found = [each for path in root.glob("configs/*.yaml") for each in targets(yaml.safe_load(path.read_text()))]
    assert "monai_adaseg.inference.Predictor" in found
    assert [each for each in found if "." not in each] == []


def test_training_properties(root, name, data, tmp_path):
    folders = {"dataset_dir": data / "source", "target_dir": data / "target", "output_dir": tmp_path / "run"}
    workflow = ConfigWorkflow(
        **files(root, "train"), workflow_type="train", logging_file=False, bundle_root=root, **folders
    )
    workflow.initialize()
    assert workflow.check_properties() == []
    assert isinstance(workflow.trainer, monai.engines.Trainer)
    assert not (tmp_path / "run").exists()


def test_inference_properties(root, run, data, tmp_path):
    if not (root / "models/model.pt").exists():  # the bundle's own configs, around a run's network and weights
        root = shutil.copytree(root, tmp_path / "bundle")
        shutil.copytree(run / "models", root / "models", dirs_exist_ok=True)
        shutil.copy(run / "run.json", root)
        overrides = {"network_def": yaml.safe_load((run / "configs/inference.yaml").read_text())["network_def"]}
    else:
        overrides = {}
    overrides |= {"bundle_root": root, "dataset_dir": data / "target/images", "output_dir": tmp_path / "out"}
    workflow = ConfigWorkflow(**files(root), workflow_type="inference", logging_file=False, **overrides)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert isinstance(workflow.evaluator, monai.engines.Evaluator)
    # MONAI Label and Deploy find the loader by its class and its name, and remove it.
    loader = workflow.preprocessing.transforms[0]
    assert isinstance(loader, monai.transforms.LoadImaged)
    assert "LoadImage" in type(loader).__name__
    assert not (tmp_path / "out").exists()


def test_monais_tools_verify_and_export_the_network(root, tmp_path):
    monai.bundle.verify_net_in_out("network_def", device="cpu", **files(root))
    config = ConfigParser(ConfigParser.load_config_file(root / "configs/inference.yaml"))
    torch.manual_seed(0)
    network, weights = config.get_parsed_content("network_def").eval(), root / "models/model.pt"
    if not weights.exists():
        torch.save(network.state_dict(), weights := tmp_path / "model.pt")
    network.load_state_dict(torch.load(weights, weights_only=True))
    image = torch.rand(1, 1, *config["plan#window"])

    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), str(weights), **files(root))
    monai.bundle.onnx_export("network_def", str(tmp_path / "model.onnx"), str(weights), **files(root))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (from_onnx,) = session.run(None, {session.get_inputs()[0].name: image.numpy()})
    with torch.no_grad():
        for logits in (torch.jit.load(tmp_path / "model.ts")(image), torch.from_numpy(from_onnx)):
            torch.testing.assert_close(logits, network(image), atol=1e-3, rtol=1e-3)


def test_monai_bundle_run_gives_the_command_lines_masks(name, run, moved, data, tmp_path):
    """Each start of Python is slow, so the volumes go through evaluate.yaml, which runs inference.yaml."""
    assert main(["predict", str(run), str(data / "source/images"), "--output", str(tmp_path / "cli")]) == 0
    config, inputs = ("inference", data / "source/images") if name == "cxr_lung" else ("evaluate", data / "source")
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", f"configs/{config}.yaml"]
    subprocess.run([*command, "--dataset_dir", inputs, "--output_dir", tmp_path / "bundle"], cwd=moved, check=True)
    assert masks(tmp_path / "bundle") == masks(tmp_path / "cli")
    assert (tmp_path / "bundle/report.html").is_file()
    if config == "evaluate":
        summary = ada.evaluate(tmp_path / "cli", data / "source/labels", tmp_path / "cli")
        assert json.loads((tmp_path / "bundle/summary.json").read_text()) == summary
        assert summary["dice"]["mean"] > 0.3


def test_train_yaml_gives_the_command_lines_weights(root, name, data, tmp_path):
    settings = FIXTURES[name][2]
    ada.train(name, tmp_path / "cli", data / "source", data / "target", settings=settings)
    folders = {"dataset_dir": data / "source", "target_dir": data / "target", "output_dir": tmp_path / "bundle"}
    monai.bundle.run(**files(root, "train"), logging_file=False, bundle_root=root, **folders, **settings)
    assert same_weights(tmp_path / "bundle", tmp_path / "cli")
    assert ada.predict(tmp_path / "bundle", data / "target/images", tmp_path / "out").failed == []
