import pytest
import torch
import torch.nn.functional as F

from monai_adaseg.precision import reduced_precision


@pytest.mark.parametrize("shape", [(1, 6, 12), (2, 6, 12), (6, 1, 12), (6, 12, 2), (5, 6, 7), (10, 1), (9, 9)])
@pytest.mark.parametrize(("kind", "stride"), [("conv", 1), ("conv", 2), ("conv_transpose", 2)])
@pytest.mark.parametrize("channels", [1, 16])
def test_convolutions_of_thin_inputs_keep_their_values_and_gradients(shape, kind, stride, channels):
    torch.manual_seed(0)
    layout = torch.channels_last_3d if len(shape) == 3 else torch.channels_last
    image = torch.randn(2, channels, *shape).to(memory_format=layout).requires_grad_()
    widths = (8, channels) if kind == "conv" else (channels, 8)
    weight = torch.randn(*widths, *[3] * len(shape)).to(memory_format=layout).requires_grad_()

    def results(dtype):
        with reduced_precision("cpu", dtype):
            output = getattr(F, f"{kind}{len(shape)}d")(image, weight, None, stride, 1)
        return output, *torch.autograd.grad(output.float().square().sum(), [image, weight])

    reduced = results(torch.bfloat16)
    assert (reduced[0].dtype == torch.bfloat16) == (min(shape) > 2)
    for found, exact in zip(reduced, results(None), strict=True):
        assert (found - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("options", [{}, {"affine": True}, {"eps": 1.0}, {"track_running_stats": True}])
def test_instance_norm_keeps_its_values(options):
    torch.manual_seed(0)
    norm = torch.nn.InstanceNorm3d(4, **options).eval()
    image = (torch.randn(3, 4, 5, 6, 7) + torch.randn(3, 4, 1, 1, 1)).to(memory_format=torch.channels_last_3d)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    with reduced_precision("cpu", torch.bfloat16):
        found = norm(image)
    torch.testing.assert_close(found, norm(image))
