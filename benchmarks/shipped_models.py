"""Trains and scores the models that come with the package. They use every training mask, the target's too."""

import json
import shutil
from pathlib import Path
from typing import Any

import yaml
from runs import markdown_table, mean_and_spread, options, scored, trained

from monai_adaseg.models import ANATOMY, BUNDLES, INFERENCE, RECORD, WEIGHTS

MODELS: dict[str, dict[str, Any]] = {
    "cxr_lung": {
        "source": ["cxr/normal/train", "cxr/abnormal/train"],
        "target": ["cxr/abnormal/train", "cxr/abnormal/unlabelled"],
        "tests": ["cxr/normal/test", "cxr/abnormal/test", "cxr/abnormal/external"],
        "method": "self_training",
        "settings": {"class_names": ["lung"], "validation_fraction": 0, "source_steps": 3500, "adapt_steps": 1000},
    },
    "spine_mri": {
        "source": ["spine/wat/train", "spine/t2/train"],
        "target": ["spine/t2/train"],
        "tests": ["spine/wat/test", "spine/t2/test"],
        "method": "source_only",
        "settings": {
            "class_names": ["vertebral body"],
            "validation_fraction": 0,
            "source_steps": 5000,
            "supervised_loss#squared_pred": True,  # best where the scores equal the soft masks
            "source_augmentations#0#rotate": "$@plan.rotations(0.15)",
            "source_augmentations#0#scale": "$@plan.per_axis(0.1)",
            "source_augmentations#0#bend": "$@plan.per_axis(0.025)",
            "spacing": [2, 2, 2],
            "window_voxels": 360000,
            # Both contrasts have masks here, so less of the training goes to invented ones.
            "class_augmentations": [],
            "source_augmentations#1#prob": 0.3,
            "source_augmentations#2#prob": 0.3,
        },
    },
}


def install(run: Path, bundle: Path) -> None:
    """Copies the weights and their description. A run's report holds pictures of the data, and stays behind."""
    for name in (WEIGHTS, ANATOMY, RECORD):
        (bundle / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(run / name, bundle / name)
    config, text = yaml.safe_load((run / INFERENCE).read_text()), (bundle / INFERENCE).read_text()
    written = {key: config[key] for key in ("class_names", "plan", "network_def")}
    before, after = text[: text.index("class_names:")], text[text.index("\nmodel:") :]
    (bundle / INFERENCE).write_text(before + yaml.safe_dump(written, sort_keys=False, default_flow_style=None) + after)
    path = bundle / "configs/metadata.json"
    metadata, of_run = (json.loads(each.read_text()) for each in (path, run / "configs/metadata.json"))
    for side, name in (("inputs", "image"), ("outputs", "pred")):
        shape = of_run["network_data_format"][side][name]["spatial_shape"]
        metadata["network_data_format"][side][name]["spatial_shape"] = shape
    path.write_text(json.dumps(metadata, indent=2) + "\n")


def main() -> None:
    arguments, rows = options(__doc__, MODELS, install="copy the models into bundles/"), []
    for name in arguments.rows:
        model, run = MODELS[name], arguments.output / "shipped" / name
        folders = {key: [arguments.data / each for each in model[key]] for key in ("source", "target")}
        trained(run, name, method=model["method"], settings=model["settings"], device=arguments.device, **folders)
        for test in model["tests"]:
            scores = scored(run, arguments.data / test, device=arguments.device)
            dice, hd95 = scores["dice"], f"{mean_and_spread(scores['hd95'], 1)} {scores['distance_unit']}"
            rows.append([name, f"`{test}` ({dice['n']})", mean_and_spread(dice), f"{dice['min']:.3f}", hd95])
        if arguments.install:
            install(run, BUNDLES / name)
    print(markdown_table(["Model", "Cases", "Dice", "Lowest Dice", "HD95"], rows))


if __name__ == "__main__":
    main()
