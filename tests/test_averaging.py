import pytest
from torch import nn

from monai_adaseg.methods.averaging import WeightAverage


def test_the_average_warms_up_to_its_decay_and_copies_buffers():
    network = nn.BatchNorm1d(1)
    average, expected = WeightAverage(network, decay=0.5), 0.0
    for count, value in enumerate(range(10, 30)):
        nn.init.constant_(network.weight, value)
        network.running_mean.fill_(-value)
        average.update(network)
        decay = min(0.5, count / (count + 9))
        expected = decay * expected + (1 - decay) * value
        assert average.module.weight.item() == pytest.approx(expected)
        assert average.module.running_mean.item() == -value


def test_the_average_never_trains_and_its_count_is_saved():
    network = nn.Linear(2, 2)
    average, restored = WeightAverage(network).train(), WeightAverage(network)
    average.update(network)
    restored.load_state_dict(average.state_dict())
    assert restored.updates == 1
    assert not average.module.training
    assert not average.module.weight.requires_grad
    assert network.weight.requires_grad
