"""Training and adaptation on generated images, through the same functions that real data takes."""

import itertools
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai_adaseg.data import find_cases
from monai_adaseg.data.phantoms import write_chest_phantoms, write_spine_phantoms
from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.io import read_image, read_mask
from monai_adaseg.io.formats import PathLike
from monai_adaseg.reporting.figures import draw_before_after
from monai_adaseg.workflows import evaluate, predict, train

logger = logging.getLogger(__name__)

CASES = {"source": 12, "target": 8, "test": 4}


@dataclass(frozen=True)
class Demo:
    """
    Attributes:
        shift: what it shows, in words.
        write: makes phantoms of a kind in ``kinds``: the source's, then the target's.
        before: the arguments of ``train`` for the source-only model.
        after: those for the adapted one.
    """

    shift: str
    write: Callable[..., Any]
    kinds: tuple[str, str]
    before: Mapping[str, Any]
    after: Mapping[str, Any]


_SPINE = {"class_names": ["disc"]}
_FILMS = {"class_names": ["lung"], "image_size": 64}
DEMOS = {
    "spine_mri": Demo(
        "discs, from water to in-phase MRI",
        write_spine_phantoms,
        ("water", "in_phase"),
        before={"settings": _SPINE | {"source_steps": 320}},
        after={"settings": _SPINE | {"adapt_steps": 150}, "method": "constrained", "prior": "true_size"},
    ),
    "cxr_lung": Demo(
        "lungs, from normal to abnormal chest films",
        write_chest_phantoms,
        ("normal", "abnormal"),
        before={"settings": _FILMS | {"source_steps": 320, "joint_steps": 0, "distil_steps": 0}, "method": "adain_kd"},
        after={"settings": {"joint_steps": 70, "distil_steps": 160}, "method": "adain_kd"},
    ),
}


def run_demo(bundle: str = "spine_mri", output: PathLike | None = None, device: str | None = None) -> str:
    """Writes the phantoms, both models, their scores and a picture into a new folder. Returns what was found."""
    if bundle not in DEMOS:
        raise unknown_name("bundle", bundle, DEMOS)
    demo, folder = DEMOS[bundle], _new_folder(output)
    logger.info("Generating synthetic images: %s.", demo.shift)
    source, target, test = data = [folder / "data" / part for part in CASES]
    for seed, (path, kind) in enumerate(zip(data, [*demo.kinds, demo.kinds[1]], strict=True)):
        demo.write(path, CASES[path.name], kind, seed)

    models = {"Before adaptation": folder / "source_only", "After adaptation": folder / "adapted"}
    before, after = models.values()
    train(bundle, before, source, device=device, **demo.before)
    record = train(bundle, after, source, target, from_model=before, device=device, **demo.after)

    dice, masks = {}, {}
    for name, model in models.items():
        results = predict(model, test / "images", folder / "test" / model.name, device=device)
        dice[name] = evaluate(results.folder, test / "labels", results.folder)["dice"]["mean"]
        masks[name] = {row["input"]: results.folder / row["mask"] for row in results.rows}
    rows = []
    for case in find_cases(test, "required"):
        image = read_image(case["image"])
        predicted = {name: read_mask(paths[case["image"]], image) for name, paths in masks.items()}
        rows.append((image, read_mask(case["label"], image), predicted))
    picture = draw_before_after(rows, folder / "before_after.png", f"Synthetic data: {demo.shift}", dice)
    return "\n".join([
        f"Dice on {CASES['test']} unseen target images. The data are synthetic, and say nothing of real scans.",
        *(f"  {name:<18} {score:.3f}" for name, score in dice.items()),
        f"Method: {record['method']}. Target annotation used: {record['target_annotation']}.",
        f"See {picture}, and the adapted model in {after}.",
    ])  # fmt: skip


def _new_folder(output: PathLike | None) -> Path:
    if output is None:
        names = itertools.chain(["adaseg-demo"], (f"adaseg-demo-{number}" for number in itertools.count(2)))
        return next(Path(name) for name in names if not Path(name).exists())
    if Path(output).is_file() or any(Path(output).glob("*")):
        raise InputError(f"{output} is not empty. Give the demo a new folder.")
    return Path(output)
