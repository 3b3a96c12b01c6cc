"""How the time and peak memory of the commands grow with the number of files and of voxels (Linux)."""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from runs import markdown_table


def cost(*arguments: object) -> list[str]:
    """The seconds and peak megabytes of one ``adaseg`` command."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "monai_adaseg", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"adaseg {arguments[0]} failed.")
    return [f"{time.perf_counter() - started:.1f}", f"{usage.ru_maxrss / 1024:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cxr/ and spine/")
    parser.add_argument("--film-model", default="cxr_lung")
    parser.add_argument("--spine-model", default="spine_mri")
    arguments, rows = parser.parse_args(), []
    films = sorted((arguments.data / "cxr/abnormal/train/images").iterdir())
    scan = np.asarray(nibabel.load(min((arguments.data / "spine/t2/train/images").iterdir())).dataobj, np.int16)
    with tempfile.TemporaryDirectory() as scratch:
        for count in (1, 100, 1000):
            folder = Path(scratch, f"films{count}")
            for kind in ("images", "labels"):
                (folder / kind).mkdir(parents=True)
                for index, film in zip(range(count), itertools.cycle(films), strict=False):
                    shutil.copyfile(film.parent.with_name(kind) / film.name, folder / kind / f"{index}.png")
            output = ["--output", folder / "out"]
            rows.append(
                [f"`predict`, {count} film(s)", *cost("predict", arguments.film_model, folder / "images", *output)]
            )
            rows.append([f"`evaluate`, {count} film(s)", *cost("evaluate", folder / "out", folder / "labels", *output)])
        for side in (128, 256, 512):
            path = Path(scratch, f"{side}.nii")
            tiled = np.tile(scan, [-(-side // length) for length in scan.shape])[:side, :side, :side]
            nibabel.Nifti1Image(tiled, np.eye(4)).to_filename(path)
            figures = cost("predict", arguments.spine_model, path, "--output", path.with_suffix(""))
            rows.append([f"`predict`, {side} x {side} x {side} voxels of 1 mm", *figures])
    print(markdown_table(["Command, start-up and report included", "Seconds", "Peak MB"], rows))


if __name__ == "__main__":
    main()
