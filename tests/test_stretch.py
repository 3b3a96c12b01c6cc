import pytest
import torch

from monai_adaseg.transforms import RandStretchd


@pytest.mark.parametrize("shape", [(30, 17), (1, 12, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_keeps_order_edges_and_alignment(shape, seed):
    places = torch.stack(torch.meshgrid(*(torch.arange(float(side)) for side in shape), indexing="ij"))
    stretch = RandStretchd(["image", "label"], prob=1).set_random_state(seed)
    result = stretch({"image": places, "label": 2 * places[-1:]})
    assert (result["image"] - places).abs().max() > 0.2
    torch.testing.assert_close(result["label"], 2 * result["image"][-1:])
    for axis, origins in enumerate(result["image"]):
        assert (origins.diff(dim=axis) > 0).all()
        assert (origins.min(), origins.max()) == (0, shape[axis] - 1)


def test_no_strength_changes_nothing():
    image = torch.arange(54.0).reshape(1, 6, 9).sin()
    torch.testing.assert_close(RandStretchd("image", prob=1, strength=0)({"image": image})["image"], image)
