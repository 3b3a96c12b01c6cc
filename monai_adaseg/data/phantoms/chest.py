"""Synthetic frontal chest radiographs, healthy and with pneumonia."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from monai_adaseg.data.phantoms.canvas import case_paths, centred_grid, paint, smooth_noise, soft_inside
from monai_adaseg.errors import unknown_name

_KINDS = ("normal", "abnormal")


def write_chest_phantoms(
    folder: str | Path, count: int, kind: Literal["normal", "abnormal"], seed: int, shape: Sequence[int] = (120, 136)
) -> Path:
    """Write synthetic chest films to ``folder/images`` and 0/255 masks of both lungs to ``folder/labels``, as PNG.

    The anatomy depends on ``seed`` and the case's index alone. The masks include diseased lung and leave out the heart.

    Args:
        folder: created if need be. The files are named ``phantom_00.png`` and so on.
        count: number of cases.
        kind: ``"abnormal"`` adds consolidations to the lungs, and has the flatter, noisier look of a bedside film.
        seed: chooses the anatomy, the disease and the noise.
        shape: rows and columns. The anatomy fills any shape.

    Returns:
        ``folder``.
    """
    if kind not in _KINDS:
        raise unknown_name("kind of chest phantom", kind, _KINDS)
    grid = centred_grid(shape, (1.0, 1.0))
    for index, (image_path, label_path) in enumerate(case_paths(Path(folder), count, ".png")):
        film, lungs = _draw_film(np.random.default_rng([seed, index]), grid, abnormal=kind == "abnormal")
        Image.fromarray(np.rint(255 * film.clip(0, 1)).astype(np.uint8)).save(image_path)
        Image.fromarray(lungs.astype(np.uint8) * 255).save(label_path)
    return Path(folder)


def _draw_film(rng: np.random.Generator, grid: Sequence[np.ndarray], abnormal: bool) -> tuple[np.ndarray, np.ndarray]:
    """A film in about [0, 1], and its lung mask."""
    rows, columns = grid[0] - rng.uniform(-0.05, 0.05), grid[1] - rng.uniform(-0.05, 0.05)
    tilt = rng.uniform(-0.06, 0.06)
    down = (rows + tilt * columns) / rng.uniform(0.92, 1.06)
    left = (columns - tilt * rows) / rng.uniform(0.92, 1.06)  # The patient's left is the picture's right.
    outward, shape = np.abs(left), left.shape

    chest_wall = 0.5 * (1 - ((outward / 0.74) ** 2.6 + (np.maximum(0.3 - down, 0) / 1.13) ** 2.6) ** (1 / 2.6))
    apex = down + 0.78 - 5 * np.maximum(0.26 - outward, 0) ** 2
    dome = rng.uniform(0.36, 0.5) + rng.uniform(0.03, 0.1) * (left > 0) + 1.5 * (outward - 0.34) ** 2
    heart_size = rng.uniform(0.9, 1.15)
    heart = 0.3 * (heart_size - np.hypot((left - 0.1 - 0.2 * (down - 0.3)) / 0.3, (down - 0.3) / 0.34))
    aorta = 0.085 - np.hypot(left - 0.09, down + 0.3)
    mediastinum = np.logaddexp(np.maximum(0.1 - outward, aorta) * 40, heart * 40) / 40
    lung_depth = np.minimum.reduce([chest_wall, apex, dome - down, -mediastinum])
    lungs = soft_inside(lung_depth, 0.011)

    shoulders = 0.3 * soft_inside(-0.35 - down, 0.08)
    torso = np.minimum(0.88 + shoulders - outward, down + 1.08 - 0.3 * outward)
    film = 0.04 + soft_inside(torso, 0.035) * (0.46 + 0.2 * np.exp(-((left / 0.55) ** 2)) + 0.1 * down)
    film += 0.08 * soft_inside(heart, 0.03)
    vessels = np.exp(-8 * smooth_noise(rng, shape, (15, 20)) ** 2)
    hila = np.exp(-(((outward - 0.17) / 0.17) ** 2) - ((down + 0.02) / 0.3) ** 2)
    paint(film, lungs, 0.15 + 0.15 * np.exp(-np.abs(lung_depth) / 0.06) + 0.13 * hila + (0.02 + 0.1 * hila) * vessels)
    film -= 0.16 * soft_inside(0.028 - outward, 0.008) * soft_inside(-0.25 - down, 0.06)  # trachea
    film -= 0.18 * soft_inside(0.07 - np.hypot((left - 0.38) / 1.7, down - dome - 0.16), 0.015)  # stomach gas
    film += _draw_bones(rng, down, outward, chest_wall)

    noise = 0.01
    if abnormal:
        paint(film, lungs * _draw_consolidations(rng, down, left), 0.7)
        film = rng.uniform(0.12, 0.22) + rng.uniform(0.62, 0.74) * film.clip(0) ** rng.uniform(0.6, 0.8)
        noise = 0.018
    film *= np.exp(0.03 * smooth_noise(rng, shape, (3, 3)))
    return film + rng.normal(0, noise, shape), lung_depth > 0


def _draw_bones(rng: np.random.Generator, down: np.ndarray, outward: np.ndarray, chest_wall: np.ndarray) -> np.ndarray:
    """The shadows of ribs, clavicles and spine."""
    pitch, offset = rng.uniform(0.16, 0.19), rng.uniform(0, 1)

    def arcs(height: np.ndarray) -> np.ndarray:
        return soft_inside(np.cos(2 * np.pi * (height / pitch + offset)) - 0.35, 0.22)

    back_ribs = arcs(down - 0.95 * (outward - 0.27) ** 2 - 0.8 * np.maximum(outward - 0.5, 0) ** 2)
    front_ribs = arcs(down + 0.9 * outward**2) * soft_inside(outward - 0.38, 0.05)
    rib_cage = soft_inside(chest_wall + 0.035, 0.008) * soft_inside(0.6 - down, 0.12) * soft_inside(outward - 0.1, 0.02)
    clavicle_line = rng.uniform(-0.53, -0.47) - 0.3 * outward + 0.02 * np.sin(9 * outward)
    clavicles = soft_inside(0.03 - np.abs(down - clavicle_line), 0.008) * soft_inside(0.36 - abs(outward - 0.46), 0.02)
    spine = soft_inside(0.075 - outward, 0.012) * (1 - 0.45 * arcs(1.4 * down))
    return rib_cage * (0.09 * back_ribs + 0.035 * front_ribs) + 0.12 * clavicles + 0.07 * spine


def _draw_consolidations(rng: np.random.Generator, down: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Opacity in [0, 1]: mottled patches in both lungs, mostly low and at the edge, where they hide the outline."""
    density = np.zeros(left.shape)
    for side in (-1, 1, *rng.choice((-1, 1), rng.integers(1, 3))):
        across = (left - side * rng.uniform(0.35, 0.68)) / rng.uniform(0.14, 0.26)
        along = (down - rng.uniform(-0.3, 0.5)) / rng.uniform(0.16, 0.32)
        density += rng.uniform(1.0, 2.0) * np.exp(-(across**2) - along**2)
    return 1 - np.exp(-density * np.exp(0.35 * smooth_noise(rng, left.shape, (16, 18))))
