"""Every label-free method on each shift, beside the baselines, and how well the flag finds bad masks."""

import argparse
import statistics
from pathlib import Path
from typing import Any

from runs import Run, Runs, markdown_table, mean_and_spread, options, scores_folder

from monai_adaseg.io import read_table

SEEDS = (0, 1, 2)
# The bundle, the source, the targets and the test folders. No recipe was developed on the last shift.
SHIFTS = {
    "spine": ("spine_mri", "spine/wat/train", ["spine/t2/train"], ["spine/t2/test"]),
    "cxr": (
        "cxr_lung",
        "cxr/normal/train",
        ["cxr/abnormal/train", "cxr/abnormal/unlabelled"],
        ["cxr/abnormal/test", "cxr/abnormal/external", "cxr/normal/test"],
    ),
    "swapped": ("cxr_lung", "cxr/abnormal/train", ["cxr/normal/train"], ["cxr/normal/test"]),
}
# The title of each row, whether it starts from the source-only model, and its other arguments.
ROWS: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "source": ("Source only, strong augmentation", False, {"method": "source_only"}),
    "default": ("**Default: `self_training`**", True, {}),
    "source_free": ("`self_training`, source-free", True, {"source": None}),
    "entropy": ("`entropy`, source-free", True, {"source": None, "method": "entropy"}),
    "constrained": ("`constrained`, `source` prior", True, {"method": "constrained"}),
    "regressor": ("`constrained`, `regressor` prior", True, {"method": "constrained", "prior": "regressor"}),
    "adversarial": ("`adversarial`", True, {"method": "adversarial"}),
    "stock": ("Stock MONAI U-Net recipe, same time", False, {"method": "source_only"}),
    "oracle": ("Trained on the target", False, {"method": "source_only", "learn_target": True}),
}
PROBE_STEPS = 100


def stock_settings(runs: Runs) -> dict[str, Any]:
    """The tutorials' network and augmentation in float32, for as many steps as fit the default's time."""
    affine = {"rotate_range": "$@plan.rotations(0.2)", "scale_range": "$@plan.per_axis(0.1)", "padding_mode": "border"}
    settings = {
        "architecture": {"name": "UNet", "channels": [16, 32, 64, 128, 256], "strides": "$@data_plan.strides"},
        "architecture#num_res_units": 2,
        "precision": "float32",
        "learning_rate": 0.001,
        **({"class_augmentations": []} if runs.bundle == "spine_mri" else {}),
        "source_augmentations": [
            {"_target_": "RandAffined", "keys": ["image", "label"], "prob": 0.5, **affine},
            {"_target_": "RandScaleIntensityd", "keys": "image", "factors": 0.1, "prob": 0.5},
            {"_target_": "RandShiftIntensityd", "keys": "image", "offsets": 0.1, "prob": 0.5},
        ],
    }
    probe = runs.train(
        "stock_probe", method="source_only", monitor=None, settings=settings | {"source_steps": PROBE_STEPS}
    )
    minutes = train(runs, "default", SEEDS[0]).minutes
    return settings | {"source_steps": round(PROBE_STEPS * minutes / probe.minutes)}


def train(runs: Runs, row: str, seed: int) -> Run:
    _, adapts, more = ROWS[row]
    start = train(runs, "source", seed).folder.name if adapts else None
    settings = {"settings": stock_settings(runs)} if row == "stock" else {}
    return runs.train(f"{row}{seed or ''}", start, seed=seed, **more, **settings)


def table_of(shift: str, arguments: argparse.Namespace, flags: list[tuple[float, bool]]) -> str:
    bundle, source, targets, tests = SHIFTS[shift]
    targets, tests = ([arguments.data / each for each in group] for group in (targets, tests))
    runs = Runs(arguments, bundle, arguments.data / source, targets, targets[0] if shift == "spine" else None, shift)
    lines = []
    for row in (
        arguments.rows if shift != "swapped" else [row for row in arguments.rows if row in ("source", "default")]
    ):
        seeds = SEEDS if row in ("source", "default") and shift != "swapped" else SEEDS[:1]
        trained, cells = [train(runs, row, seed) for seed in seeds], []
        for test in tests:
            dice = [runs.score(run.folder.name, test)["dice"] for run in trained]
            means = [each["mean"] for each in dice]
            across = f"{statistics.mean(means):.3f} ({', '.join(f'{mean:.3f}' for mean in means)})"
            cells.append(across if len(seeds) > 1 else mean_and_spread(dice[0]))
            if row in ("source", "stock"):
                flags += dice_and_flags(scores_folder(trained[0].folder, test))
        minutes = statistics.median(run.minutes for run in trained)
        if "source" in ROWS[row][2]:  # a source-free user is handed the model
            minutes -= runs.done["source"].minutes
        lines.append([ROWS[row][0], trained[0].annotation, f"{minutes:.1f}", *cells])
    return markdown_table(
        [shift, "Target annotation", "Minutes", *(f"`{'/'.join(t.parts[-2:])}`" for t in tests)], lines
    )


def dice_and_flags(folder: Path) -> list[tuple[float, bool]]:
    cases = read_table(folder / "cases.csv", ["mask", "flag"])
    flagged = {Path(row.text("mask")).name.removesuffix(".gz").rpartition(".")[0]: row.text("flag") for row in cases}
    scores = read_table(folder / "scores.csv", ["case", "dice"])
    return [(row.number("dice") or 0.0, flagged[row.text("case")] == "yes") for row in scores]


def main() -> None:
    arguments = options(__doc__, ROWS, shifts=list(SHIFTS))
    for shift in arguments.shifts:
        flags: list[tuple[float, bool]] = []
        print(table_of(shift, arguments, flags), end="\n\n")
        bad, good = [flag for dice, flag in flags if dice < 0.8], [flag for dice, flag in flags if dice > 0.9]
        print(
            f"Flagged: {sum(bad)} of {len(bad)} with Dice under 0.8, {sum(good)} of {len(good)} over 0.9.\n", flush=True
        )


if __name__ == "__main__":
    main()
