"""Check that every file of a formats manifest is read rightly, and that its mask is saved on its own grid.

Usage: python benchmarks/formats.py DATA, where DATA holds formats/manifest.json and cxr/full_size/.
Exit status 1 if any file is wrong.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from monai.data import MetaTensor
from PIL import Image

from monai_adaseg.data.cases import find_images
from monai_adaseg.io import mask_suffix, read_image, read_mask, write_mask


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def unit_range(array: np.ndarray) -> np.ndarray:
    array = array.astype(float)
    return (array - array.min()) / np.ptp(array)


def in_ras(array: np.ndarray, affine: Any) -> tuple[np.ndarray, np.ndarray]:
    image = nib.as_closest_canonical(nib.Nifti1Image(array.astype(np.float32), np.asarray(affine)))
    return image.get_fdata(), image.affine


def load_nifti(path: Path) -> Any:
    return nib.load(path)


def save_mask(mask: np.ndarray, image: MetaTensor, scratch: Path) -> Path:
    path = scratch / f"mask{mask_suffix(image)}"
    write_mask(mask, image, path, num_classes=2)
    require(np.array_equal(read_mask(path, image)[0], mask), "the saved mask reads back differently")
    return path


def check_overlay(saved: Path, source: Path, image: MetaTensor, threshold: float) -> None:
    """The saved mask is ``image > threshold``. Other readers must find it on the same pixels of the source."""
    if saved.suffix == ".png":
        require(np.array_equal(np.asarray(Image.open(saved)) == 255, image[0] > threshold), "the PNG does not overlay")
    elif ".nii" in source.name.lower():
        original, mask = load_nifti(source), load_nifti(saved)
        require(mask.shape == original.shape[:3], f"mask shape {mask.shape}")
        require(np.allclose(mask.affine, original.affine, atol=1e-3), "the mask has another affine")
        require(np.array_equal(mask.get_fdata().squeeze(), original.get_fdata().squeeze() > threshold), "mask moved")
    else:
        original = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source) if source.is_dir() else source)
        agree = sitk.Equal(sitk.ReadImage(saved), original > threshold)  # ITK refuses images on different grids
        require(sitk.GetArrayFromImage(agree).all(), "mask moved")


def check_case(case: dict[str, Any], folder: Path, scratch: Path) -> None:
    path, reference = folder / case["file"], folder / case["reference"]
    if case["kind"] == "xray_mask":
        mask = read_mask(path)
        require(np.array_equal(mask[0], np.asarray(Image.open(reference))), "differs from the reference mask")
        require(int(mask.sum()) == case["foreground_pixels"], "wrong foreground")
        return
    if case["kind"] == "volume_label":
        image = read_mask(path)
        require(int(image.sum()) == case["foreground_voxels"], "wrong foreground")
    else:
        (found,) = find_images([path])
        image = read_image(found["image"])
        label = read_mask(folder / case["label"], image)
        require(label.shape == image.shape and label.sum() > 0, "the label is not on the image's grid")
        threshold = float(image.mean())
        check_overlay(save_mask(image[0].numpy() > threshold, image, scratch), path, image, threshold)

    if case["kind"] == "xray":
        expected = np.asarray(Image.open(reference))
        require(image.shape == (1, *expected.shape), f"shape {tuple(image.shape)}")
        error = np.abs(unit_range(image[0].numpy()) - unit_range(expected)).mean()
        require(error <= case["mean_abs_tolerance"], f"mean absolute difference {error:.4f}")
        if spacing := case.get("spacing_mm_row_col"):
            require(image.meta["spacing_known"] and np.allclose(image.affine.diag()[:2], spacing), "wrong spacing")
    else:
        voxels, affine = in_ras(image[0].numpy(), image.affine)
        volume = load_nifti(reference)
        require(np.array_equal(voxels, volume.get_fdata()), "differs from the reference volume")
        require(not case.get("same_world", True) or np.allclose(affine, volume.affine, atol=1e-3), "wrong affine")


def check_names(folder: Path, cases: list[dict[str, Any]]) -> None:
    names = [case["name"].casefold() for case in find_images([folder / "xray", folder / "volume"])]
    expected = sum(case["kind"] in ("xray", "volume") for case in cases)
    require(len(names) == len(set(names)) == expected, f"{len(set(names))} output names for {expected} images")


def check_full_size(path: Path, scratch: Path) -> None:
    """Compare with ITK's decoders, which share no code with the reader under test."""
    image = read_image(path)
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path))
    if expected.ndim == 3:
        expected = expected[..., :3] @ [0.299, 0.587, 0.114] if expected.shape[-1] > 2 else expected[..., 0]
    require(image.shape == (1, *expected.shape), f"shape {tuple(image.shape)}")
    require(np.abs(unit_range(image[0].numpy()) - unit_range(expected)).mean() < 0.005, "differs from ITK's reading")
    threshold = float(image.mean())
    check_overlay(save_mask(image[0].numpy() > threshold, image, scratch), path, image, threshold)


def run(title: str, checks: dict[str, Callable[[], None]]) -> bool:
    right, start = 0, time.perf_counter()
    for name, check in checks.items():
        try:
            check()
            right += 1
        except (ValueError, RuntimeError) as error:
            print(f"WRONG {name}: {error}")
    print(f"{title}: {right} of {len(checks)} right ({time.perf_counter() - start:.1f} s)")
    return right == len(checks) > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    folder = data / "formats"
    cases = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))["files"]
    films = sorted((data / "cxr" / "full_size").iterdir())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        results = [
            run("manifest", {case["file"]: partial(check_case, case, folder, scratch) for case in cases}),
            run("output names", {"all images": partial(check_names, folder, cases)}),
            run("full-size films", {path.name: partial(check_full_size, path, scratch) for path in films}),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
