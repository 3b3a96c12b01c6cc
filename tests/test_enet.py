import json

import pytest
import torch
import torch.nn.functional as F
from monai.bundle import ConfigParser
from network_contract import NetworkContract

from monai_adaseg.errors import InputError
from monai_adaseg.networks import ENet


class TestENet(NetworkContract):
    odd_sizes = (*NetworkContract.odd_sizes, (256, 36), (20, 160))

    def build(self, spatial_dims):
        return ENet(spatial_dims, self.in_channels, self.out_channels, channels=(16, 16, 32), dropout=(0.0, 0.0))

    def test_padding_does_not_shift_the_output(self):
        network, image = self.build(2).eval(), torch.rand(1, 2, 21, 34)
        torch.testing.assert_close(network(image), network(F.pad(image, (0, 6, 0, 3)))[..., :21, :34])

    def test_upsampling_equals_torch_max_unpooling(self, network, images):
        features = torch.randn(2, 16, *images.shape[2:])
        pooled, indices = network.eval().down2(features)
        unpool = F.max_unpool2d if images.ndim == 4 else F.max_unpool3d
        up = network.up2
        expected = up.act(unpool(up.shortcut(pooled), indices, 2) + up.branch(pooled))
        torch.testing.assert_close(up(pooled, indices), expected)


@pytest.mark.parametrize("spatial_dims", [2, 3])
def test_docstring_gives_the_parameter_count(spatial_dims):
    count = sum(parameter.numel() for parameter in ENet(spatial_dims, 1, 2).parameters())
    assert f"{count / 1e6:.2f} M {'parameters ' * (spatial_dims == 2)}in {spatial_dims}D" in ENet.__doc__


def test_enet_builds_from_json_and_drops_out_in_training_only():
    config = json.loads(
        '{"_target_": "monai_adaseg.networks.ENet", "spatial_dims": 2, "in_channels": 1, "out_channels": 2,'
        ' "channels": [8, 16, 32], "dropout": [0.1, 0.5], "norm": ["instance", {"affine": true}]}'
    )
    network, image = ConfigParser({"network": config}).get_parsed_content("network"), torch.rand(1, 1, 24, 24)
    assert isinstance(network.initial.norm, torch.nn.InstanceNorm2d)
    assert not torch.equal(network(image), network(image))
    assert torch.equal(network.eval()(image), network(image))


@pytest.mark.parametrize(
    "wrong", [{"spatial_dims": 1}, {"channels": (16, 64)}, {"channels": (64, 16, 8)}, {"dropout": 0.1}]
)
def test_enet_names_a_wrong_argument(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        ENet(**{"spatial_dims": 2, "in_channels": 1, "out_channels": 2, **wrong})
