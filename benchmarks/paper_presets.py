"""The ``paper`` presets for a share of their schedules. They are meant for a GPU."""

import argparse
from pathlib import Path
from typing import Any

from runs import Runs, markdown_table, mean_and_spread, options, scored

# On the spine an epoch is the slices of the source's training scans, and the paper trains each stage for 100.
SPINE_STEPS = {"source_steps": 14_000, "adapt_steps": 7000, "val_interval": 7000}
# The paper's 20,000 and 5,000.
FILM_STEPS = {"joint_steps": 1600, "distil_steps": 400}

type Scored = list[tuple[str, str, Path, str]]


def spine(runs: Runs) -> Scored:
    arguments: dict[str, Any] = {"preset": "paper", "settings": SPINE_STEPS}
    runs.train("source", method="source_only", **arguments)
    runs.train("size10", "source", method="constrained", prior="true_size", **arguments)
    test = runs.arguments.data / "spine/t2/test"
    return [("ENet, no adaptation", "source", test, "segment"), ("ENet, ±10%", "size10", test, "segment")]


def cxr(runs: Runs) -> Scored:
    supervised = {"source_steps": sum(FILM_STEPS.values()), "joint_steps": 0, "distil_steps": 0}
    runs.train("generator", method="adain_kd", preset="paper", settings=supervised, target=None)
    runs.train("adain_kd", method="adain_kd", preset="paper", settings=FILM_STEPS)
    rows = [
        ("Generator, source only", "generator", "segment"),
        ("Translate, then segment", "adain_kd", "translate_then_segment"),
        ("Distilled", "adain_kd", "segment"),
    ]
    tests = [runs.arguments.data / "cxr" / each for each in ("normal/test", "abnormal/test", "abnormal/external")]
    return [(title, run, test, use) for test in tests for title, run, use in rows]


PAPERS = {
    "spine": (spine, "spine_mri", "spine/wat/train", ["spine/t2/train"]),
    "cxr": (cxr, "cxr_lung", "cxr/normal/train", ["cxr/abnormal/train", "cxr/abnormal/unlabelled"]),
}


def lines_of(name: str, arguments: argparse.Namespace) -> list[list[str]]:
    train, bundle, source, targets = PAPERS[name]
    runs = Runs(
        arguments, bundle, arguments.data / source, [arguments.data / t for t in targets], None, f"paper_{name}"
    )
    lines = []
    for title, key, test, use in train(runs):
        run = runs.done[key]
        scores = scored(run.folder, test, use, arguments.device)
        figures = mean_and_spread(scores["dice"]), f"{mean_and_spread(scores['hd95'], 1)} {scores['distance_unit']}"
        lines.append([f"`{'/'.join(test.parts[-2:])}`", title, run.annotation, *figures, f"{run.minutes:.1f}"])
    return lines


def main() -> None:
    arguments = options(__doc__, PAPERS)
    lines = [line for name in arguments.rows for line in lines_of(name, arguments)]
    print(markdown_table(["Cases", "Model", "Target annotation", "Dice", "HD95", "Minutes"], lines))


if __name__ == "__main__":
    main()
