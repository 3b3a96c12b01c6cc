"""Whole steps off the CPU. The meta device has no values, so a stray tensor or a read-back raises on it."""

import pytest
import torch
from tiny import FILM_SETTINGS, SPINE_SETTINGS

import monai_adaseg as ada
from monai_adaseg.configs import apply_settings, build, open_workflow, training_configs
from monai_adaseg.engines import train_step
from monai_adaseg.inference import PlannedWindowInferer
from monai_adaseg.models import find_bundle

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
