"""Lungs on chest X-rays, from healthy children to adults with pneumonia: the table of docs/adain.md."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from monai.bundle import ConfigParser
from runs import markdown_table, mean_and_spread, options, scored, scores_folder, trained
from scipy import stats

from monai_adaseg.models import find_bundle

TESTS = ("normal/test", "abnormal/test", "abnormal/external")


class Row(NamedTuple):
    title: str
    run: str
    use: str = "segment"


ROWS = {
    "unet": Row("U-Net, source only", "unet"),
    "generator": Row("Generator, source only", "generator"),
    "translated": Row("Translate, then segment", "adain_kd", "translate_then_segment"),
    "distilled": Row("Distilled", "adain_kd"),
    "target_masks": Row("Generator, with target masks", "target_masks"),
}


def recipes(cxr: Path) -> dict[str, dict[str, Any]]:
    """The generator's baselines get the augmentation, weight averaging and number of steps of ``adain_kd``."""
    config = ConfigParser.load_config_file(find_bundle("cxr_lung") / "configs" / "method_adain_kd.yaml")
    steps = config["source_steps"] + config["joint_steps"] + config["distil_steps"]
    supervised = {"method": "adain_kd", "settings": {"source_steps": steps, "joint_steps": 0, "distil_steps": 0}}
    source, target = [cxr / "normal/train"], [cxr / "abnormal/train", cxr / "abnormal/unlabelled"]
    return {
        "unet": {"source": source, "method": "source_only"},
        "generator": {"source": source, **supervised},
        "adain_kd": {"source": source, "target": target, "method": "adain_kd"},
        "target_masks": {"source": [*source, target[0]], "target": target, **supervised},
    }


def gain(runs: Path, test: Path) -> str:
    """The distilled generator's Dice less the source-only generator's, film by film, with a 95% t interval."""
    tables = [
        (scores_folder(runs / run, test) / "scores.csv").read_text("utf-8-sig") for run in ("adain_kd", "generator")
    ]
    after, before = ({row["case"]: float(row["dice"]) for row in csv.DictReader(t.splitlines())} for t in tables)
    gains = np.array([after[case] - before[case] for case in after])
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    return f"{gains.mean():+.4f} ({low:+.4f} to {high:+.4f}), better on {(gains > 0).sum()} of {len(gains)}"


def main() -> None:
    arguments = options(__doc__, ROWS)
    cxr, lines = arguments.data / "cxr", []
    for row in (ROWS[name] for name in arguments.rows):
        run = arguments.output / row.run
        record = trained(run, "cxr_lung", device=arguments.device, **recipes(cxr)[row.run])
        print(f"{row.title}: {record['steps']} steps, {record['minutes']} minutes", flush=True)
        for test in TESTS:
            summary = scored(run, cxr / test, row.use, arguments.device)
            dice, hd95, missed = (summary[metric] for metric in ("dice", "hd95", "missed"))
            figures = mean_and_spread(dice), f"{dice['p10']:.3f}", mean_and_spread(hd95, 1), f"{missed['mean']:.1%}"
            lines.append((f"`{test}` ({dice['n']})", row.title, record["target_annotation"], *figures))
    header = ("Films", "Model", "Target annotation", "Dice", "Dice, 10th percentile", "HD95 (px)", "Lung missed")
    print(markdown_table(header, sorted(lines, key=lambda line: line[0])))
    if {"distilled", "generator"} <= set(arguments.rows):
        for test in TESTS:
            print(f"Gain in Dice from adaptation on {test}: {gain(arguments.output, cxr / test)}")


if __name__ == "__main__":
    main()
