import io

import pytest
import torch
import torch.nn.functional as F
from network_contract import NetworkContract

from monai_adaseg.errors import InputError
from monai_adaseg.networks import (
    AdaINCodeGenerator,
    AdaINGenerator,
    AdaptiveInstanceNorm,
    MultiHeadDiscriminator,
    MultiHeadStyleEncoder,
)
from monai_adaseg.networks.adain import CODE_NAMES
from monai_adaseg.networks.adain_blocks import DecoderBlock, EncoderBlock


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def trained_looking(spatial_dims=2, in_channels=1, out_channels=2, **options):
    """A small generator in which every code and head has an effect."""
    generator = AdaINGenerator(spatial_dims, in_channels, out_channels, 4, 8, 2, 1, **options)
    with torch.no_grad():
        for tensor in (*generator.parameters(), generator.prebuilt_codes):
            tensor.add_(0.1 * torch.randn_like(tensor))
    generator.select_code("self")
    return generator


class TestGenerator(NetworkContract):
    def build(self, spatial_dims):
        return trained_looking(spatial_dims, self.in_channels, self.out_channels, skips=True)

    def test_gradients_reach_every_parameter(self, network, images):
        outputs = network(images), network.decode_image(network.encode(images))
        torch.autograd.backward(outputs, [torch.randn_like(output) for output in outputs])
        weights = {name: value for name, value in network.named_parameters() if "bias" not in name}
        assert [name for name, value in weights.items() if not value.grad.any()] == []

    def test_autocast_stays_close_and_trains(self, network, images):
        network.image_head = torch.nn.Identity()  # segmenting never reaches it
        super().test_autocast_stays_close_and_trains(network, images)

    @pytest.mark.filterwarnings("ignore:.*torch.jit")
    def test_a_saved_script_holds_for_any_size(self, network, images):
        file = io.BytesIO()
        torch.jit.save(torch.jit.script(network.eval()), file)
        file.seek(0)
        scripted = torch.jit.load(file)
        for image in (images, images[:1, :, 3:, 5:]):
            torch.testing.assert_close(scripted(image), network(image), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_onnx_export_gives_the_same_logits():
    onnxruntime = pytest.importorskip("onnxruntime")
    generator, image = trained_looking(skips=True).eval(), torch.rand(1, 1, 30, 24)
    model = torch.onnx.export(generator, (image,), input_names=["image"], verbose=False).model_proto
    (logits,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), generator(image), atol=1e-3, rtol=1e-3)


def test_defaults_have_the_papers_sizes():
    with torch.device("meta"):
        networks = AdaINGenerator(), MultiHeadStyleEncoder(), MultiHeadDiscriminator(), AdaINCodeGenerator()
    millions = [sum(parameter.numel() for parameter in network.parameters()) / 1e6 for network in networks]
    assert [round(count, 1) for count in millions] == [33.6, 20.9, 20.9, 4.0]
    assert round(sum(millions)) == 79


@pytest.mark.parametrize("shape", [(3, 5, 9, 7), (2, 5, 4, 6, 3)])
def test_the_code_0_1_is_instance_norm(shape):
    layer, x = AdaptiveInstanceNorm(5, style_dim=4), 3 * torch.randn(shape) + 2
    for code in (None, torch.zeros(4), torch.zeros(len(x), 4)):
        torch.testing.assert_close(layer(x, code), F.instance_norm(x))


def test_a_code_sets_each_images_mean_and_deviation():
    layer, x, codes = AdaptiveInstanceNorm(5, style_dim=4), torch.randn(3, 5, 16, 16), torch.randn(3, 4)
    gain, shift = (codes @ layer.affine.weight.T).chunk(2, dim=1)
    deviation, mean = torch.std_mean(layer(x, codes), (2, 3), correction=0)
    torch.testing.assert_close(mean, shift, atol=1e-4, rtol=0)
    torch.testing.assert_close(deviation, (1 + gain).abs(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("dims", [2, 3])
def test_fused_resampling_equals_the_plain_blocks(dims):
    def act(x):
        return F.leaky_relu(F.instance_norm(x), 0.2)

    pool, x = (F.avg_pool2d if dims == 2 else F.avg_pool3d), torch.randn(2, 3, *[6, 8, 4][:dims])
    down, up = EncoderBlock(dims, 3, 5, True, style_dim=2), DecoderBlock(dims, 3, 5, True, style_dim=2)
    expected = pool(down.shortcut(x), 2) + down.conv2(act(pool(down.conv1(act(x)), 2)))
    torch.testing.assert_close(down(x), expected / 2**0.5, atol=1e-5, rtol=1e-4)
    doubled = F.interpolate(x, scale_factor=2)
    expected = up.shortcut(doubled) + up.conv2(act(up.conv1(act(doubled))))
    torch.testing.assert_close(up(x), expected / 2**0.5, atol=1e-5, rtol=1e-4)


def test_each_code_is_selected_by_name_and_saved():
    generator, image = trained_looking(), torch.rand(1, 1, 16, 16)
    outputs = {name: generator.apply_code(image, name) for name in CODE_NAMES}
    assert [output.shape[1] for output in outputs.values()] == [2, 2, 1, 1, 2]
    assert len({output.sum().item() for output in outputs.values()}) == len(CODE_NAMES)
    generator.select_code("seg")
    restored = trained_looking()
    restored.load_state_dict(generator.state_dict())
    assert torch.equal(restored(image), outputs["seg"])
    assert torch.equal(restored.translate(image), outputs["to_source"])
    assert torch.equal(restored.translate_then_segment(image), restored(outputs["to_source"]))


def test_a_residual_translation_starts_near_the_identity_but_not_at_it():
    image = 2 * torch.rand(1, 1, 13, 18) - 1
    change = AdaINGenerator(width=8, depth=2, residual_translation=True).translate(image) - image
    assert 0.01 < change.abs().mean() < 0.15


@pytest.mark.parametrize("size", [(16, 16), (37, 21), (3, 20, 17)])
def test_companions_take_any_size_in_2d_and_3d(size):
    options = {"spatial_dims": len(size), "num_domains": 5, "image_size": 16, "width": 4}
    encoder, image = MultiHeadStyleEncoder(mask_channels=3, style_dim=6, **options), torch.rand(2, 1, *size)
    assert encoder(image).shape == encoder(torch.rand(2, 3, *size), is_mask=True).shape == (2, 5, 6)
    verdicts = MultiHeadDiscriminator(**options)(image)
    assert verdicts.shape[:2] == (2, 5)
    assert (verdicts[0, 0].numel() == 1) == (max(size) <= 16)


def test_a_patch_verdict_ignores_distant_anatomy():
    image = torch.rand(1, 1, 64, 64, requires_grad=True)
    MultiHeadDiscriminator(image_size=8, width=4)(image)[0, 0, 0, 0].backward()
    assert image.grad[..., :8, :8].all()
    assert not image.grad[..., 16:, :].any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: trained_looking().select_code("slef"), "Did you mean 'self'"),
        (lambda: trained_looking().select_code("to_source"), "gives an image"),
        (lambda: AdaINGenerator(spatial_dims=1), "spatial_dims"),
        (lambda: AdaINGenerator(depth=0), "depth"),
        (lambda: MultiHeadDiscriminator(image_size=96), "power of two"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
