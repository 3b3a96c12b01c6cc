import copy

import pytest
import torch
from monai.data import MetaTensor
from monai.networks.nets import UNet
from torch import nn

import monai_adaseg as ada
from monai_adaseg.hardware import place
from monai_adaseg.inference import optimize_for_inference
from monai_adaseg.inference.optimize import InferenceNetwork
from monai_adaseg.networks import AdaINGenerator, ENet

CPU = torch.device("cpu")


class Branching(nn.Module):
    def forward(self, x):
        return x + 1 if x.mean() > 0 else x - 1


class Accumulating(nn.Module):
    def forward(self, x):
        total = torch.zeros(x.shape)
        total += x
        return total


NETWORKS = {
    "generator": lambda: AdaINGenerator(2, 1, 2, width=4, max_width=8, depth=2),
    "enet": lambda: ENet(2, 1, 2, (4, 8, 8)),
    "unet": lambda: UNet(2, 1, 2, (4, 8), (2,)),
    "branching": Branching,
    "accumulating": Accumulating,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_fast_copy_gives_the_networks_output_on_any_input_and_leaves_it_alone(name):
    torch.manual_seed(0)
    network = NETWORKS[name]()
    reference = copy.deepcopy(network).eval()
    fast = optimize_for_inference(network, torch.rand(1, 1, 32, 32), "float32")
    assert network.training
    assert all(parameter.is_contiguous() and parameter.requires_grad for parameter in network.parameters())
    images = [torch.randn(1, 1, 32, 32) - 1, MetaTensor(torch.randn(1, 1, 32, 32)), torch.randn(2, 1, 16, 48)]
    for image, output in zip(images, [fast(image) for image in images], strict=True):
        torch.testing.assert_close(output, reference(image.as_subclass(torch.Tensor)), atol=1e-4, rtol=1e-3)


def test_only_a_job_that_has_run_long_enough_is_folded_and_its_output_does_not_change():
    torch.manual_seed(0)
    network, image, calls = NETWORKS["generator"](), torch.randn(1, 1, 32, 32), []
    network.register_forward_hook(lambda *_: calls.append(None))
    fast = InferenceNetwork(network, CPU, "bfloat16")
    first = fast(image)
    assert len(calls) == 1
    fast.fold_after_seconds = 0
    fast(image)
    calls.clear()
    assert torch.equal(fast(image), first)
    assert not calls


@pytest.mark.parametrize("model", ["film_model", "spine_model"])
def test_reduced_precision_keeps_a_trained_models_masks(model, request):
    folder = request.getfixturevalue("films" if model == "film_model" else "spines") / "source/images"
    reduced, exact = (ada.Segmenter(request.getfixturevalue(model), precision=p) for p in ("bfloat16", "float32"))
    agreement = torch.stack([(reduced(path) == exact(path)).float().mean() for path in folder.iterdir()])
    assert agreement.mean() > 0.998


def test_placing_a_network_again_leaves_its_weights_where_they_are():
    shapes = [(1, 4, 1), (1, 4, 3), (4, 1, 1), (4, 4, 1), (4, 4, 3), (1, 1, 1)]
    layers = [kind(*shape) for kind in (torch.nn.Conv2d, torch.nn.Conv3d) for shape in shapes]
    held = [parameter.data for parameter in place(torch.nn.ModuleList(layers), CPU).parameters()]
    again = place(torch.nn.ModuleList(layers), CPU).parameters()
    assert [each.data_ptr() for each in again] == [each.data_ptr() for each in held]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    "options", [{}, {"stride": (1, 2, 3), "padding": (2, 0, 1)}, {"dilation": (1, 2, 1), "bias": False}, {"groups": 2}]
)
def test_one_float32_volume_gets_the_fast_kernel_and_the_same_values(options):
    torch.manual_seed(0)
    network, volume = nn.Conv3d(4, 6, 3, **options), torch.randn(1, 4, 7, 8, 9)
    fast = InferenceNetwork(copy.deepcopy(network), CPU, "float32")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = fast(volume)
    assert "aten::mkldnn_convolution" in {event.name for event in profile.events()}
    torch.testing.assert_close(found, network(volume))
    fast.fold(volume)
    torch.testing.assert_close(fast(-volume), network(-volume))
