"""Whole steps off the CPU. The meta device has no values, so a stray tensor or a read-back raises on it."""

import pytest
import torch
from tiny import FILM_SETTINGS, SPINE_SETTINGS, film_settings, weights

import monai_adaseg as ada
from monai_adaseg.configs import apply_settings, build, open_workflow, training_configs
from monai_adaseg.engines import train_step
from monai_adaseg.inference import PlannedWindowInferer, optimize_for_inference
from monai_adaseg.models import find_bundle
from monai_adaseg.networks import AdaINGenerator, ENet

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
BUNDLES = {"cxr_lung": ("films", FILM_SETTINGS), "spine_mri": ("spines", SPINE_SETTINGS)}


@pytest.mark.parametrize("bundle", BUNDLES)
@pytest.mark.parametrize(
    ("method", "prior"), [("constrained", "true_size"), ("adversarial", None), ("entropy", "source")]
)
@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_gpu)])
def test_a_bundle_augments_and_steps_on_the_device(bundle, method, prior, device, request):
    data, root = request.getfixturevalue(BUNDLES[bundle][0]), find_bundle(bundle)
    values = {"dataset_dir": data / "source", "target_dir": data / "target", "prior": prior}
    workflow = open_workflow(root, training_configs(root, method, "fast"), "train", **values)
    apply_settings(workflow.parser, BUNDLES[bundle][1])
    model, batches = build(workflow, "method", "train#trainer#batches")
    model.to(device).end_stage()
    optimizers = {name: torch.optim.Adam(group) for name, group in model.parameter_groups().items()}
    for batch in batches.of_stage(model.stage, device=torch.device(device)):
        assert {part["image"].device.type for part in batch.values()} == {device}
        moved = {domain: {key: value.to(device) for key, value in part.items()} for domain, part in batch.items()}
        assert {term.device.type for term in train_step(model, optimizers, moved).values()} == {device}
    assert model.finished


@needs_gpu
@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_model_trained_on_the_gpu_gives_the_same_masks_on_the_cpu(bundle, request, tmp_path):
    data = request.getfixturevalue(BUNDLES[bundle][0])
    ada.train(bundle, tmp_path, data / "source", data / "target", settings=BUNDLES[bundle][1], device="cuda")
    image = next((data / "target/images").iterdir())
    on_gpu, on_cpu = (ada.Segmenter(tmp_path, device, "float32")(image) for device in ("cuda", "cpu"))
    assert (on_gpu == on_cpu).float().mean() > 0.99


@needs_gpu
def test_windows_on_the_gpu_give_what_one_pass_gives():
    image, network = torch.randn(1, 1, 70, 90, 110, device="cuda"), torch.nn.Conv3d(1, 2, 1).cuda()
    with torch.no_grad():
        stitched = PlannedWindowInferer([32, 32, 32])(image, network)
        torch.testing.assert_close(stitched.cuda(), network(image), atol=1e-2, rtol=1e-2)


@needs_gpu
def test_a_volume_whose_scores_do_not_fit_the_gpu_is_stitched_on_the_host(monkeypatch):
    monkeypatch.setattr("monai_adaseg.inference.windows.GPU_BATCH_VOXELS", 2**18)
    image, network = torch.randn(1, 1, 256, 256, 256, device="cuda"), torch.nn.Conv3d(1, 16, 1).cuda()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**29) / torch.cuda.mem_get_info()[1])
    try:
        with torch.no_grad():
            stitched = PlannedWindowInferer([64, 64, 64])(image, network)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert stitched.is_cpu
    with torch.no_grad():
        torch.testing.assert_close(stitched[:, :, ::9], network(image[:, :, ::9]).cpu(), atol=1e-2, rtol=1e-2)


@needs_gpu
@pytest.mark.parametrize(
    ("method", "prior"),
    [("adain_kd", None), ("adversarial", None), ("constrained", "regressor"), ("entropy", None), (None, None)],
)
def test_each_method_trains_and_predicts_on_the_gpu(method, prior, films, tmp_path):
    data = films / "source", films / "target"
    record = ada.train(
        "cxr_lung", tmp_path / "run", *data, method=method, prior=prior, settings=film_settings(method), device="cuda"
    )
    assert record["status"] == "finished"
    rows = ada.predict(tmp_path / "run", films / "target/images", tmp_path / "masks", device="cuda").rows
    assert [row["status"] for row in rows] == ["ok"] * 4


@needs_gpu
@pytest.mark.parametrize("make", [lambda: AdaINGenerator(width=8, depth=2), lambda: ENet(2, 1, 2)])
def test_an_optimised_network_on_the_gpu_keeps_each_result(make):
    network, images = make().cuda().eval(), torch.randn(3, 1, 1, 32, 32, device="cuda")
    fast = optimize_for_inference(network, images[0], "float32")
    results = [fast(image) for image in images]
    with torch.no_grad():
        torch.testing.assert_close(results, [network(image) for image in images], atol=2e-2, rtol=2e-2)


@needs_gpu
@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_run_with_cuda_graphs_learns_what_one_without_does(bundle, request, tmp_path):
    data = request.getfixturevalue(BUNDLES[bundle][0])
    settings = BUNDLES[bundle][1] | {"source_steps": 12, "adapt_steps": 12, "precision": "float32", "optimizers#eps": 1}
    for graphs in (True, False):
        more = {"cuda_graphs": graphs, "learning_rate": 0.1}
        folders = tmp_path / str(graphs), data / "source", data / "target"
        ada.train(bundle, *folders, method="constrained", settings=settings | more, device="cuda")
    torch.testing.assert_close(weights(tmp_path / "True"), weights(tmp_path / "False"), rtol=0, atol=2e-3)
