import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from PIL import Image
from scipy import ndimage
from tiny import STEPS

import monai_adaseg as ada
from monai_adaseg import exporting
from monai_adaseg.errors import AdasegError, InputError
from monai_adaseg.exporting import export_model
from monai_adaseg.models import SavedModel

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")

NETWORKS = {
    "UNet": {"channels": [4, 4], "strides": [2]},
    "ENet": {},
    "AdaINGenerator": {"width": 4, "max_width": 4, "depth": 1, "bottleneck_blocks": 1, "skips": True},
}


def load(path, format):
    """The network as a deployer would call it, and the description inside its file."""
    if format == "torchscript":
        extra = {"metadata.json": ""}
        return torch.jit.load(path, _extra_files=extra), json.loads(extra["metadata.json"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    described = json.loads(session.get_modelmeta().custom_metadata_map["monai_adaseg"])
    return lambda image: torch.from_numpy(session.run(["pred"], {"image": image.numpy()})[0]), described


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("name", NETWORKS)
def test_both_formats_give_the_eager_logits(tmp_path, films, spines, name, dims, capfd):
    bundle, data, grid = ("cxr_lung", films, "image_size") if dims == 2 else ("spine_mri", spines, "window")
    window = [16, 16, 32][-dims:]
    settings = STEPS | {"architecture": {"name": name, **NETWORKS[name]}, grid: f"${window}", "source_steps": 1}
    ada.train(bundle, tmp_path / "run", data / "source", settings=settings)
    images = 2 * torch.rand(3, 1, *window, generator=torch.Generator().manual_seed(1)) - 1
    expected = SavedModel(tmp_path / "run").network().eval()(images)
    capfd.readouterr()
    for format in ("torchscript", "onnx"):
        path = export_model(tmp_path / "run", format, tmp_path / format / "model")
        assert capfd.readouterr() == ("", "")
        assert sorted(each.name for each in path.parent.iterdir()) == ["model", "model.json"]
        network, described = load(path, format)
        torch.testing.assert_close(network(images), expected, atol=1e-3, rtol=1e-3)
        assert described == json.loads(path.with_suffix(".json").read_text())
        assert described["input"]["shape"] == ["batch", 1, *window]
    assert b"site-packages" not in path.read_bytes()
    assert 'value="cpu"' not in str(torch.jit.load(tmp_path / "torchscript/model").inlined_graph)


def test_the_description_is_enough_to_repeat_a_prediction(tmp_path, films, film_model):
    network, described = load(export_model(film_model, "torchscript", tmp_path / "model.ts"), "torchscript")
    assert [step["step"] for step in described["steps"]] == ["read", "resize", "scale", "network", "clean", "restore"]
    _, resize, scale, _, clean, _ = described["steps"]
    assert clean["classes"] == [{"most_regions": 2, "fill_holes": True}]
    path = sorted((films / "source/images").iterdir())[0]
    film = Image.open(path).convert("F")
    image = np.asarray(film.resize(resize["size"][::-1], Image.Resampling.BILINEAR))
    image = np.interp(image, np.percentile(image, scale["percentiles"]), scale["range"])
    lung = network(torch.tensor(image, dtype=torch.float32)[None, None]).softmax(1)[0, 1].detach().numpy()
    regions = ndimage.label(lung > 0.5)[0]
    kept = ndimage.binary_fill_holes(
        np.isin(regions, 1 + np.argsort(-np.bincount(regions.ravel(), lung.ravel())[1:])[:2])
    )
    lung = np.where(kept == (lung > 0.5), lung, kept).astype(np.float32)
    mask = np.asarray(Image.fromarray(lung).resize(film.size, Image.Resampling.BILINEAR)) > 0.5
    expected = ada.Segmenter(film_model, precision="float32")(path).numpy()[0] > 0
    assert (mask ^ expected).sum() < 0.01 * expected.sum()


def test_the_description_follows_an_edited_config(tmp_path, spine_model):
    run = shutil.copytree(spine_model, tmp_path / "run")
    config = yaml.safe_load((run / "configs/inference.yaml").read_text())
    config["preprocessing"]["transforms"][2]["upper"] = 98
    config["preprocessing"]["transforms"].append({"_target_": "monai.transforms.Identityd", "keys": "image"})
    (run / "configs/inference.yaml").write_text(yaml.safe_dump(config))
    _, described = load(export_model(run, "torchscript", tmp_path / "model.ts"), "torchscript")
    _, resample, scale, added, windows, *_ = described["steps"]
    assert (resample["orientation"], resample["spacing_mm"]) == ("RAS", config["plan"]["spacing"])
    assert (scale["percentiles"], added["step"], windows["window"]) == ([0.5, 98], "Identityd", [8, 16, 16])


@pytest.mark.parametrize("fault", [lambda x: 1.01 * x, lambda x: x * torch.nan, lambda x: x[:, :1]])
def test_a_file_that_differs_from_the_network_never_appears(tmp_path, film_model, monkeypatch, fault):
    monkeypatch.setitem(exporting._CONVERTERS, "torchscript", lambda net, *_: (b"wrong", lambda x: fault(net(x))))
    with pytest.raises(AdasegError, match="other logits"):
        export_model(film_model, "torchscript", tmp_path / "model.ts")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.ts", "model.ts.json"])
def test_a_file_is_replaced_only_when_asked(tmp_path, film_model, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        export_model(film_model, "torchscript", tmp_path / "model.ts")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    export_model(film_model, "torchscript", tmp_path / "model.ts", overwrite=True)
    assert (tmp_path / name).read_bytes() != b"mine"


def test_bad_requests_name_their_fix(tmp_path, film_model, monkeypatch):
    run = shutil.copytree(film_model, tmp_path / "run")
    for format, output, message in [
        ("torchscrip", tmp_path / "a", "Did you mean 'torchscript'"),
        ("torchscript", tmp_path, "is a folder"),
        ("torchscript", run / "models/model.pt", "part of the model"),
        ("torchscript", run / "LICENSE/model.ts", "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            export_model(run, format, output, overwrite=True)
    monkeypatch.setattr(exporting, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(InputError, match=r"pip install 'monai-adaseg\[onnx\]'"):
        export_model(run, "onnx", tmp_path / "model.onnx")
