"""Synthetic sagittal MRI of the lower spine, in the two contrasts of a Dixon scan."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import nibabel
import numpy as np

from monai_adaseg.data.phantoms.canvas import case_paths, centred_grid, paint, smooth_noise, soft_inside
from monai_adaseg.errors import InputError, unknown_name

DISC, VERTEBRA = 1, 2

_SIGNAL = {
    "water": {
        "muscle": 0.44, "organs": 0.40, "fat": 0.08, "vessel": 0.56, "cortex": 0.06, "marrow": 0.20,
        "annulus": 0.68, "nucleus": 0.92, "fluid": 0.50, "cord": 0.60, "air": 0.01,
    },
    "in_phase": {
        "muscle": 0.33, "organs": 0.36, "fat": 0.92, "vessel": 0.24, "cortex": 0.12, "marrow": 0.72,
        "annulus": 0.36, "nucleus": 0.50, "fluid": 0.20, "cord": 0.42, "air": 0.01,
    },
}  # fmt: skip
# Lengths below are millimetres at the default shape and spacing; another grid stretches the same anatomy.
_HALF_FIELD_OF_VIEW = (32.0, 60.0, 120.0)
_DISC_COUNT = 7
_EDGE_BLUR = 0.6


def write_spine_phantoms(
    folder: str | Path,
    count: int,
    contrast: Literal["water", "in_phase"],
    seed: int,
    shape: Sequence[int] = (16, 48, 96),
    spacing: Sequence[float] = (4.0, 2.5, 2.5),
    label_vertebrae: bool = False,
) -> Path:
    """Write synthetic spine scans to ``folder/images`` and their masks to ``folder/labels``, as NIfTI.

    The anatomy depends on ``seed`` and the case's index alone, so one seed gives aligned scans in both contrasts.

    Args:
        folder: created if need be. The files are named ``phantom_00.nii.gz`` and so on.
        count: number of cases.
        contrast: ``"water"`` has bright discs between dark marrow and fat; ``"in_phase"`` has mid-grey discs
            between bright marrow and fat.
        seed: chooses the anatomy and the noise.
        shape: voxels from left to right, back to front and foot to head (RAS). The anatomy fills any shape.
        spacing: voxel size in mm along the same axes.
        label_vertebrae: also label the vertebral bodies, as class 2. The seven discs are class 1.

    Returns:
        ``folder``.
    """
    if contrast not in _SIGNAL:
        raise unknown_name("contrast", contrast, _SIGNAL)
    if len(spacing) != 3 or min(spacing) <= 0:
        raise InputError(f"A spine phantom's spacing needs three positive lengths in mm, not {tuple(spacing)}.")
    grid = centred_grid(shape, _HALF_FIELD_OF_VIEW)
    affine = np.diag([*spacing, 1.0])
    for index, paths in enumerate(case_paths(Path(folder), count, ".nii.gz")):
        layers, label = _draw_anatomy(np.random.default_rng([seed, index, 0]), grid)
        if not label_vertebrae:
            label[label == VERTEBRA] = 0
        scanner = np.random.default_rng([seed, index, 1 + list(_SIGNAL).index(contrast)])
        image = _scan(scanner, layers, _SIGNAL[contrast], shape)
        for array, path in zip((image, label), paths, strict=True):
            volume = nibabel.Nifti1Image(array, affine)
            volume.header.set_xyzt_units("mm")
            nibabel.save(volume, path)
    return Path(folder)


def _draw_anatomy(
    rng: np.random.Generator, grid: Sequence[np.ndarray]
) -> tuple[list[tuple[str, np.ndarray]], np.ndarray]:
    """Each tissue with its depth map, in painting order, and the label."""
    right, front, up = grid
    shape = np.broadcast_shapes(*(axis.shape for axis in grid))
    build = rng.uniform(0.9, 1.1)

    # Straighten the column: from here on, coordinates are relative to its curved centre line.
    phase = (up + rng.uniform(35, 65)) / 62
    lordosis, lean = rng.uniform(6, 12), rng.uniform(-0.04, 0.04)
    ahead = front - (rng.uniform(5, 13) + lordosis * np.cos(phase) + lean * up)
    side = right - rng.uniform(-2, 2) - rng.uniform(-3, 3) * np.sin(up / 70)
    along = up + ahead * (lean - lordosis / 62 * np.sin(phase))

    pitches = np.linspace(35, 28, _DISC_COUNT - 1) * rng.uniform(0.95, 1.03) + rng.uniform(-1, 1, _DISC_COUNT - 1)
    levels = np.concatenate([[0], np.cumsum(pitches)]) - pitches.sum() / 2 + rng.uniform(-6, 6)
    half_heights = np.linspace(5.6, 4.0, _DISC_COUNT) * build * rng.uniform(0.85, 1.15, _DISC_COUNT)
    nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, along)
    above_disc = along - levels[nearest]
    from_disc = np.abs(above_disc)

    radius = 18 * build * (1 - up / 1000)
    radial = np.hypot(side / 1.3, ahead)
    lens = half_heights[nearest] * (1.1 - 0.3 * np.minimum(radial / radius, 1.2) ** 2)
    disc = np.minimum(radius + 1 - radial - 0.08 * from_disc**2, lens - from_disc)
    nucleus = 3 * (1 - np.hypot(radial / (0.68 * radius), from_disc / (0.7 * lens)))
    waist = 2.4 * np.sin(np.pi / 2 * np.clip((from_disc - 4) / 11, 0, 1))
    bone = radius - waist - radial
    body = np.minimum(bone, from_disc - lens)

    behind = -ahead - radius
    canal = 6.5 - np.hypot(side / 1.5, behind - 9)
    skin = rng.uniform(42, 48) + 0.35 * (-ahead + front - 9) - side**2 / 400 - behind
    process = 3 * (1 - np.sqrt((side / 5) ** 2 + ((behind - 27) / 10) ** 2 + ((above_disc - 1) / 7.5) ** 2))
    streaks = 2 * (smooth_noise(rng, shape, (5, 16, 7)) - 0.9)
    bowel = 3 * (smooth_noise(rng, shape, (4, 8, 13)) + 0.1)
    abdomen = ahead - radius - 1
    layers = [
        ("fat", streaks),
        ("fat", abdomen),
        ("organs", np.minimum(bowel, abdomen - 12)),
        ("vessel", 6 - np.hypot(side + rng.uniform(3, 9), abdomen - 8)),
        ("fat", canal + 2.5),
        ("fluid", canal),
        ("cord", np.clip(1.5 + up / 40, -2, 3.4) - np.hypot(side / 1.3, behind - 9)),
        ("cortex", np.maximum(bone + 1.2, process + 0.5)),
        ("marrow", np.maximum(body - 1, process)),
        ("annulus", disc),
        ("nucleus", nucleus),
        ("fat", rng.uniform(5, 10) - skin),
        ("air", -skin),
    ]
    return layers, np.select([disc > 0, body > 0], [DISC, VERTEBRA]).astype(np.uint8)


def _scan(
    rng: np.random.Generator, layers: Sequence[tuple[str, np.ndarray]], signal: dict[str, float], shape: Sequence[int]
) -> np.ndarray:
    """Give each tissue its signal, then add texture, a coil's bias field and Rician noise."""
    levels = {tissue: level * rng.uniform(0.93, 1.07) for tissue, level in signal.items()}
    image = np.full(shape, levels["muscle"])
    for tissue, depth in layers:
        paint(image, soft_inside(depth, _EDGE_BLUR), levels[tissue])
    image *= np.exp(0.04 * smooth_noise(rng, shape, (6, 16, 32)) + 0.08 * smooth_noise(rng, shape, (2, 3, 3)))
    real, imaginary = rng.normal(0, rng.uniform(0.015, 0.03), (2, *shape))
    return np.rint(1000 * np.hypot(image + real, imaginary)).astype(np.int16)
