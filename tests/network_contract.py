"""What every network of the package must do. A test class inherits the checks and says how to build its network."""

import io

import pytest
import torch


class NetworkContract:
    """Subclass as ``TestX`` and define ``build``; override ``output_shape`` unless the network segments."""

    in_channels = 2
    out_channels = 3
    odd_sizes = ((37, 21), (5, 3), (9, 21, 14), (1, 17, 10))

    def build(self, spatial_dims):
        """A small network from ``in_channels`` to ``out_channels``."""
        raise NotImplementedError

    def output_shape(self, size):
        """The shape of the output for one image of this size, without the batch axis."""
        return (self.out_channels, *size)

    @pytest.fixture(autouse=True)
    def _seed(self):
        torch.manual_seed(0)

    @pytest.fixture(params=[(40, 32), (16, 24, 16)], ids=["2d", "3d"])
    def images(self, request, _seed):
        return torch.rand(2, self.in_channels, *request.param)

    @pytest.fixture
    def network(self, images):
        return self.build(images.ndim - 2)

    @pytest.mark.parametrize("training", [True, False])
    def test_takes_one_image_of_any_size(self, training):
        networks = {dims: self.build(dims).train(training) for dims in (2, 3)}
        for size in self.odd_sizes:
            output = networks[len(size)](torch.rand(1, self.in_channels, *size))
            assert output.shape == (1, *self.output_shape(size))
            assert output.isfinite().all()

    def test_gradients_reach_every_parameter(self, network, images):
        output = network(images)
        output.backward(torch.randn_like(output))
        assert [name for name, value in network.named_parameters() if value.grad is None or not value.grad.any()] == []

    def test_a_prediction_depends_on_its_own_image_alone(self, network, images):
        together = network.eval()(images)
        assert together.shape == (2, *self.output_shape(images.shape[2:]))
        assert not torch.equal(together[0], together[1])
        torch.testing.assert_close(network(images[1:]), together[1:], atol=1e-4, rtol=1e-4)

    def test_state_dict_restores_the_predictions(self, network, images):
        network(images)  # Moves any running statistics, which must be saved too.
        file = io.BytesIO()
        torch.save(network.state_dict(), file)
        file.seek(0)
        restored = self.build(images.ndim - 2)
        restored.load_state_dict(torch.load(file, weights_only=True))
        assert torch.equal(restored.eval()(images), network.eval()(images))

    def test_autocast_stays_close_and_trains(self, network, images):
        expected = network.eval()(images)
        with torch.autocast("cpu", torch.bfloat16):
            output, training_output = network(images), network.train()(images)
        assert (output - expected).abs().mean() < 0.1 * expected.abs().mean()
        training_output.float().square().mean().backward()
        assert all(parameter.grad.isfinite().all() for parameter in network.parameters())

    def test_channels_last_changes_nothing(self, network, images):
        expected = network.eval()(images)
        layout = torch.channels_last if images.ndim == 4 else torch.channels_last_3d
        output = network.to(memory_format=layout)(images.contiguous(memory_format=layout))
        torch.testing.assert_close(output, expected, atol=1e-4, rtol=1e-4)

    @pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace:DeprecationWarning")
    def test_a_trace_holds_for_other_images(self, network, images):
        traced = torch.jit.trace(network.eval(), images[:1], check_trace=False)
        torch.testing.assert_close(traced(images), network(images), atol=1e-4, rtol=1e-4)
