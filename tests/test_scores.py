import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance
from scipy import ndimage

from monai_adaseg.errors import InputError
from monai_adaseg.reporting.scores import DISTANCES, METRICS, score_masks


def random_mask(rng, shape):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 1.5)
    return np.digitize(field, np.quantile(field, [rng.uniform(0.4, 0.7), 0.9])).astype(np.uint8)


def border_points(mask, spacing):
    inside = {tuple(point) for point in np.argwhere(mask)}
    steps = [sign * step for step in np.eye(mask.ndim, dtype=int) for sign in (1, -1)]
    return np.array([point for point in inside if any(tuple(point + step) not in inside for step in steps)]) * spacing


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(19, 26), (6, 11, 13)])
def test_scores_equal_brute_force_with_anisotropic_spacing(seed, shape):
    rng = np.random.default_rng(seed)
    prediction, label, spacing = random_mask(rng, shape), random_mask(rng, shape), rng.uniform(0.3, 5, len(shape))
    rows = score_masks(prediction, label, spacing, [0, 1, 2])
    assert [row["class"] for row in rows] == [1, 2]
    for row in rows:
        ours, truth = prediction == row["class"], label == row["class"]
        gaps = np.linalg.norm(border_points(ours, spacing)[:, None] - border_points(truth, spacing)[None], axis=-1)
        there, back = gaps.min(axis=1), gaps.min(axis=0)
        voxel = spacing.prod() / (1000 if len(shape) == 3 else 1)
        assert row == pytest.approx(
            {
                "class": row["class"],
                "dice": 1 - (ours ^ truth).sum() / (ours.sum() + truth.sum()),
                "hausdorff": max(*there, *back),
                "hd95": max(np.quantile(there, 0.95), np.quantile(back, 0.95)),
                "surface_distance": (there.sum() + back.sum()) / (len(there) + len(back)),
                "size_error": (ours.sum() - truth.sum()) / truth.sum(),
                "missed": (truth & ~ours).sum() / truth.sum(),
                "predicted_size": ours.sum() * voxel,
                "true_size": truth.sum() * voxel,
                "size_unit": "mL" if len(shape) == 3 else "mm2",
                "distance_unit": "mm",
                "empty": None,
            }
        )


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_distances_equal_those_of_monai_metrics():
    rng, spacing = np.random.default_rng(0), [4.0, 1.0, 1.5]
    pair = [torch.from_numpy(np.pad(random_mask(rng, (5, 14, 12)) == 2, 3))[None, None] for _ in range(2)]
    (row,) = score_masks(pair[0][0], pair[1][0], spacing)
    expected = [
        compute_hausdorff_distance(*pair, spacing=spacing),
        compute_hausdorff_distance(*pair, spacing=spacing, percentile=95),
        compute_average_surface_distance(*pair, spacing=spacing, symmetric=True),
    ]
    assert [row[name] for name in DISTANCES] == pytest.approx([value.item() for value in expected], rel=1e-5)


def test_an_empty_side_gives_dice_zero_and_no_distance():
    prediction, label = np.zeros((2, 6, 7), np.uint8)
    label[1:3, 1:3], prediction[4, 4] = 1, 2
    rows = score_masks(prediction, label, (1, 2), [1, 2, 3])
    assert [[row[name] for name in ("empty", *METRICS)] for row in rows] == [
        ["prediction", 0, None, None, None, -1, 1],
        ["label", 0, None, None, None, None, None],
        ["both", None, None, None, None, None, None],
    ]


@pytest.mark.parametrize(("shape", "unit"), [((5, 9), "pixels"), ((1, 5, 9), "pixels"), ((1, 2, 5, 9), "voxels")])
def test_unknown_spacing_gives_no_millimetres(shape, unit):
    prediction, label = np.zeros((2, *shape))
    prediction[..., 0, 0] = label[..., 3, 4] = 1
    (row,) = score_masks(prediction, label, None)
    assert (row["hausdorff"], row["distance_unit"], row["true_size"], row["size_unit"]) == (
        5,
        "pixels",
        label.sum(),
        unit,
    )


@pytest.mark.parametrize(
    ("prediction", "spacing", "message"),
    [
        (np.ones((5, 4)), None, "one grid"),
        (np.ones((4, 5)), (1, 1, 1), "does not fit"),
        (np.ones((4, 5)), (1, np.nan), "does not fit"),
        (np.full((4, 5), 0.7), None, "fractions"),
        (np.ones((2, 3, 4, 5)), None, "argmax"),
    ],
)
def test_masks_that_cannot_be_scored_are_refused(prediction, spacing, message):
    with pytest.raises(InputError, match=message):
        score_masks(prediction, np.ones((4, 5)), spacing)
