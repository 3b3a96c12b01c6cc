import torch
import torch.nn.functional as F
from network_contract import NetworkContract

from monai_adaseg.networks import OutputDiscriminator


class TestOutputDiscriminator(NetworkContract):
    odd_sizes = (*NetworkContract.odd_sizes, (20, 160), (256, 36), (20, 80, 112))

    def build(self, spatial_dims):
        return OutputDiscriminator(spatial_dims, self.in_channels, channels=4)

    def output_shape(self, size):
        return (1, *(max(length // 32, 1) for length in size))


def test_discriminator_is_the_five_convolutions_of_tsai_et_al():
    network = OutputDiscriminator(spatial_dims=2, in_channels=2)
    weights, biases = list(network.parameters())[::2], list(network.parameters())[1::2]
    widths = [(64, 2), (128, 64), (256, 128), (512, 256), (1, 512)]
    assert [weight.shape for weight in weights] == [(*pair, 4, 4) for pair in widths]
    features = maps = torch.randn(1, 2, 64, 96).softmax(1)
    for weight, bias in zip(weights, biases, strict=True):
        logits = F.conv2d(features, weight, bias, stride=2, padding=1)
        features = torch.maximum(logits, 0.2 * logits)
    torch.testing.assert_close(network(maps), logits)
