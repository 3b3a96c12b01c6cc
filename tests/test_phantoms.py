import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from monai_adaseg.data.phantoms import write_chest_phantoms, write_spine_phantoms
from monai_adaseg.errors import InputError


def volumes(folder):
    return [np.asarray(nibabel.load(path).dataobj) for path in sorted(folder.iterdir())]


def pictures(folder):
    return [np.asarray(Image.open(path)) for path in sorted(folder.iterdir())]


@pytest.mark.parametrize("shape", [(16, 48, 96), (9, 33, 71)])
def test_spine_has_seven_whole_discs_along_the_last_axis(tmp_path, shape):
    folder = write_spine_phantoms(tmp_path, 6, "water", seed=1, shape=shape, spacing=(3.0, 2.0, 1.5))
    scan = nibabel.load(folder / "images/phantom_05.nii.gz")
    assert (scan.shape, scan.header.get_zooms()) == (shape, (3.0, 2.0, 1.5))
    assert nibabel.aff2axcodes(scan.affine) == ("R", "A", "S")
    for label in volumes(folder / "labels"):
        assert set(np.unique(label)) == {0, 1}
        assert ndimage.label(label.any(axis=(0, 1)))[1] == 7
        assert not label[..., [0, -1]].any()


def test_one_seed_gives_the_same_spines_in_opposite_contrasts(tmp_path):
    water = write_spine_phantoms(tmp_path / "water", 3, "water", seed=2, label_vertebrae=True)
    in_phase = write_spine_phantoms(tmp_path / "in_phase", 2, "in_phase", seed=2, label_vertebrae=True)
    labels = volumes(in_phase / "labels")
    np.testing.assert_array_equal(labels, volumes(water / "labels")[:2])
    for label, wet, fatty in zip(labels, volumes(water / "images"), volumes(in_phase / "images"), strict=False):
        assert wet[label == 1].mean() > 2 * wet[label == 2].mean()
        assert fatty[label == 1].mean() < 0.8 * fatty[label == 2].mean()


@pytest.mark.parametrize(
    ("write", "kind", "read"), [(write_spine_phantoms, "water", volumes), (write_chest_phantoms, "abnormal", pictures)]
)
def test_phantoms_repeat_with_a_seed_and_differ_between_cases_and_seeds(tmp_path, write, kind, read):
    first, again, other = (write(tmp_path / name, 2, kind, seed) for name, seed in [("a", 0), ("b", 0), ("c", 1)])
    np.testing.assert_array_equal(read(first / "images"), read(again / "images"))
    assert len({label.tobytes() for label in read(first / "labels") + read(other / "labels")}) == 4


def test_chest_has_two_dark_lungs_that_disease_brightens(tmp_path):
    normal = write_chest_phantoms(tmp_path / "normal", 8, "normal", seed=3, shape=(90, 110))
    abnormal = write_chest_phantoms(tmp_path / "abnormal", 8, "abnormal", seed=3, shape=(90, 110))
    np.testing.assert_array_equal(pictures(normal / "labels"), pictures(abnormal / "labels"))
    cases = zip(pictures(normal / "labels"), pictures(normal / "images"), pictures(abnormal / "images"), strict=True)
    for label, healthy, ill in cases:
        assert label.shape == healthy.shape == (90, 110)
        assert set(np.unique(label)) == {0, 255}
        assert ndimage.label(label, np.ones((3, 3)))[1] == 2
        assert healthy[label > 0].mean() < 0.7 * healthy[label == 0].mean()
        assert ill[label > 0].mean() > 0.75 * ill[label == 0].mean()


@pytest.mark.parametrize(
    ("write", "settings", "message"),
    [
        (write_spine_phantoms, {"contrast": "inphase"}, "Did you mean 'in_phase'"),
        (write_spine_phantoms, {"contrast": "water", "shape": (48, 96)}, "3 positive sizes"),
        (write_spine_phantoms, {"contrast": "water", "spacing": (1, 0, 1)}, "three positive lengths"),
        (write_chest_phantoms, {"kind": "ill"}, "abnormal, normal"),
        (write_chest_phantoms, {"kind": "normal", "count": 0}, "one or more"),
    ],
)
def test_bad_phantom_settings_are_refused_before_writing(tmp_path, write, settings, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path, **{"count": 1, "seed": 0, **settings})
    assert not list(tmp_path.iterdir())
