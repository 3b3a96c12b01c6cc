"""How far the fast bfloat16 path is from float32, with trained weights and on real images."""

import argparse
from pathlib import Path

import numpy as np
import torch
from runs import markdown_table

import monai_adaseg as ada
from monai_adaseg.io import LoadImageCased

TESTS = {"cxr_lung": "cxr/abnormal/external", "spine_mri": "spine/wat/test"}


def dice(first: torch.Tensor, second: torch.Tensor) -> float:
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cxr/ and spine/")
    parser.add_argument("--device")
    arguments, rows = parser.parse_args(), []
    load = LoadImageCased(["image", "label"])
    for model, test in TESTS.items():
        segmenters = [ada.Segmenter(model, arguments.device, precision) for precision in ("bfloat16", "float32")]
        equal, changes = [], []
        for image in sorted((arguments.data / test / "images").iterdir()):
            label = load({"image": image, "label": image.parent.with_name("labels") / image.name})["label"] > 0
            fast, exact = (segment(image) > 0 for segment in segmenters)
            equal.append(float((fast == exact).float().mean()))
            changes.append(dice(fast, label) - dice(exact, label))
        figures = (
            f"{np.mean(equal):.3%}",
            f"{min(equal):.3%}",
            f"{np.mean(changes):+.5f}",
            f"{max(map(abs, changes)):.5f}",
        )
        rows.append([f"`{model}`", f"`{test}` ({len(equal)})", *figures])
    print(markdown_table(["Model", "Cases", "Equal voxels", "In the worst case", "Change in Dice", "Largest"], rows))


if __name__ == "__main__":
    main()
