import nibabel
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from monai.data import MetaTensor
from PIL import Image

from monai_adaseg.errors import InputError
from monai_adaseg.reporting.figures import draw_before_after, draw_dice_curves
from monai_adaseg.reporting.views import choose_views


def tensor(array, affine=None):
    return MetaTensor(
        torch.from_numpy(np.array(array))[None], affine=torch.tensor(np.eye(4) if affine is None else affine)
    )


@pytest.fixture
def saved(monkeypatch):
    """The figures that were written."""
    figures, savefig = [], Figure.savefig

    def record(figure, *args, **kwargs):
        figures.append(figure)
        savefig(figure, *args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", record)
    return figures


def plotted(axes):
    return {line.get_label(): line.get_xydata().tolist() for line in axes.lines}


@pytest.mark.parametrize("order", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]], [[1, 1], [2, 1], [0, -1]]])
def test_a_volume_is_shown_head_up_and_facing_left_whatever_its_axis_order(order):
    image, label = np.zeros((2, 7, 8, 9), np.float32)
    image[2, -1, -1] = 1  # most anterior and superior
    label[1:4, 3, 3] = 1
    stored = [
        nibabel.Nifti1Image(array, np.diag([4.0, 1, 2, 1])).as_reoriented(np.array(order)) for array in (image, label)
    ]
    image, label = (tensor(volume.get_fdata(), volume.affine) for volume in stored)
    view = choose_views(image, [label])[0]
    assert (view.image.shape, view.pixel_aspect) == ((9, 8), 2)
    assert np.argwhere(view.image).tolist() == [[0, 0]]
    assert np.argwhere(view.masks[0]).tolist() == [[5, 4]]


def test_before_after_shows_each_mask_with_its_dice(tmp_path, saved):
    label = np.zeros((12, 20), np.uint8)
    label[2:6, 5:15] = 1
    shifted, image = np.roll(label, 3, axis=1), tensor(label + 0.5, np.diag([2.0, 1, 1, 1]))
    rows = [(image, tensor(label), {"Before": tensor(label * 0), "After": tensor(shifted)})]
    path = draw_before_after(rows, tmp_path / "new/result.png", "Synthetic", mean_dice={"Before": 0.25, "After": 0.5})
    _, before, after, bars = saved[0].axes
    assert (before.get_title(), after.get_title(), after.get_aspect()) == ("Before\nDice 0.00", "After\nDice 0.70", 2)
    np.testing.assert_array_equal(after.images[1].get_array()[..., 3] > 0, shifted)
    assert after.collections[0].get_paths()[0].get_extents().extents.tolist() == [4.5, 1.5, 14.5, 5.5]
    assert after.yaxis_inverted()
    assert [bar.get_height() for bar in bars.patches] == [0.25, 0.5]
    with Image.open(path) as picture:
        assert picture.format == "PNG"
    assert list(path.parent.iterdir()) == [path]


def test_dice_curves_draw_one_line_per_run(tmp_path, saved):
    path = draw_dice_curves({"constrained": [(0, 0.4), (50, 0.8)], "not run": []}, tmp_path / "dice.svg")
    assert plotted(saved[0].axes[0]) == {"constrained": [[0, 0.4], [50, 0.8]]}
    assert "<svg" in path.read_text()


def test_nothing_to_draw_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"empty\.png"):
        draw_dice_curves({"run": []}, tmp_path / "empty.png")
    with pytest.raises(InputError, match="another grid"):
        draw_before_after([(tensor(np.ones((4, 5))), tensor(np.ones((5, 4))), {})], tmp_path / "a.png", "")
