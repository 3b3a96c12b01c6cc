"""The commands, as functions. They only drive the bundles' configs."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from monai_adaseg.configs import apply_settings, build, open_workflow, training_configs, unused_settings
from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.exporting import export_model
from monai_adaseg.hardware import choose_device
from monai_adaseg.inference import Predictions
from monai_adaseg.inference.pipeline import USES
from monai_adaseg.io.formats import PathLike, Source, paths_of
from monai_adaseg.models import find_bundle
from monai_adaseg.priors import PRIORS
from monai_adaseg.reporting.evaluation import evaluate_masks

logger = logging.getLogger(__name__)

# Ids that are not settings, and what to use in their place.
_RESERVED = {
    "bundle_root": "the BUNDLE argument",
    "dataset_dir": "--source",
    "target_dir": "--target",
    "monitor_dir": "--monitor",
    "output_dir": "--output",
    "from_model": "--from",
    "prior_file": "--prior-file",
    "method_name": "--method",
    "preset": "--preset",
    "network_def": "--set 'architecture={name: SegResNet, init_filters: 8}'",
}
_OF_THE_GRID = ("image_size", "slice_axis", "spacing", "window", "window_voxels")
# These change how a run proceeds and not its weights, so a resumed run may differ in them.
_NOT_OF_THE_RECIPE = ("checkpoint_seconds", "device", "num_workers", "train#trainer#max_epochs")


def train(
    bundle: PathLike,
    output: PathLike,
    source: Source | None = None,
    target: Source | None = None,
    *,
    from_model: PathLike | None = None,
    method: str | None = None,
    prior: str | None = None,
    prior_file: PathLike | None = None,
    preset: str = "fast",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    monitor: Source | None = None,
    resume: bool = False,
    device: str | torch.device | None = None,
) -> dict[str, Any]:
    """
    Trains a model and writes it to ``output`` as a MONAI bundle.

    Args:
        bundle: ``"cxr_lung"`` for pictures, ``"spine_mri"`` for volumes, or a bundle's folder.
        output: a new folder.
        source: labelled folders or case lists. Masks are learnt from these only.
        target: the images to adapt to.
        from_model: a run folder or bundle name to start from, in place of the source stage.
        method: by default the bundle's best label-free recipe, or ``"source_only"`` if there is no target.
        prior: where size bounds come from.
        prior_file: the CSV file of the ``table`` or ``tags`` prior.
        preset: ``"fast"`` or ``"paper"``.
        seed: decides every random draw.
        settings: values for ids of the bundle's config, such as ``{"adapt_steps": 200}``.
        monitor: labelled target images, scored during training for a curve that steers nothing.
        resume: continue the run in ``output``, which must have had the same arguments.
        device: the best one present by default.

    Returns:
        The content of the run's ``run.json``.
    """
    root, settings = find_bundle(bundle), {key.replace("::", "#"): value for key, value in (settings or {}).items()}
    if prior is not None and prior not in PRIORS:
        raise unknown_name("prior", prior, PRIORS)
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    if method is None and not target and prior is None:
        method = "source_only"
    workflow = open_workflow(
        root,
        [*training_configs(root, method, preset), *_distributed_overlay()],
        "train",
        dataset_dir=paths_of(source or []),
        target_dir=paths_of(target or []),
        monitor_dir=paths_of(monitor or []),
        output_dir=Path(output),
        from_model=from_model and find_bundle(from_model),
        prior_file=prior_file and Path(prior_file),
        seed=seed,
        resume=resume,
        device=choose_device(device),
        overrides=json.dumps({k: v for k, v in settings.items() if k not in _NOT_OF_THE_RECIPE}, default=str).encode(),
        **({"prior": prior} if prior else {}),
    )
    _check_settings(settings, keeps_grid=bool(from_model), keeps_network=bool(from_model) and method != "distill")
    apply_settings(workflow.parser, settings)
    if (workflow.parser["prior"] or prior_file) and not workflow.parser["takes_prior"]:
        raise InputError(f"The method {method} uses no prior. Leave the prior out, or use --method constrained.")
    with torch.random.fork_rng(devices=[]):
        run, *parts = build(workflow, "training_run", "train#trainer", "provenance", "review")
        for key in unused_settings(workflow.parser, settings):
            logger.warning("The setting %s has no effect on this method.", key)
        record = run.train(*parts)
    workflow.finalize()
    return record


def predict(
    model: PathLike,
    inputs: Source,
    output: PathLike,
    *,
    use: str = "segment",
    dicom_seg: bool = False,
    overwrite: bool = False,
    precision: str = "auto",
    device: str | torch.device | None = None,
) -> Predictions:
    """
    Writes a mask for each input, on that input's own grid, and ``cases.csv``. A bad file fails alone.

    Args:
        model: a run folder, or a bundle's name for its shipped weights.
        inputs: files, folders or a case list.
        output: a folder. Results that this model left there are kept, so an interrupted job goes on.
        use: ``"segment"``; for an AdaIN generator also ``"translate_then_segment"`` or ``"translate"``.
        dicom_seg: also write a DICOM Segmentation for each DICOM input.
        overwrite: replace the results in ``output``.
        precision: ``"auto"`` is bfloat16 where the hardware has it; or ``"float32"``.
        device: the best one present by default.
    """
    if use not in USES:
        raise unknown_name("use", use, USES)
    workflow = open_workflow(
        find_bundle(model),
        ["inference", *_distributed_overlay()],
        "inference",
        dataset_dir=paths_of(inputs),
        output_dir=Path(output),
        use=use,
        dicom_seg=dicom_seg,
        overwrite=overwrite,
        precision=precision,
        device=choose_device(device),
    )
    predictions = build(workflow, "evaluator")[0].run()
    workflow.finalize()
    return predictions


def evaluate(predictions: PathLike, labels: PathLike, output: PathLike) -> dict[str, Any]:
    """
    Scores masks against labels, and writes ``scores.csv``, ``summary.json`` and a report.

    Args:
        predictions: the output of :func:`predict`, or any folder of masks.
        labels: the true masks.
        output: a folder.

    Returns:
        The content of ``summary.json``.
    """
    return evaluate_masks(predictions, labels, output)


def export(model: PathLike, format: str, output: PathLike, *, overwrite: bool = False) -> Path:
    """
    Writes a model's network as one file, checked against the eager network, with its preprocessing described beside it.

    Args:
        model: a run folder, or a bundle's name for its shipped weights.
        format: ``"onnx"`` or ``"torchscript"``.
        output: the file.
        overwrite: replace that file.
    """
    return export_model(model, format, output, overwrite)


def _distributed_overlay() -> list[str]:
    """Under ``torchrun``, unless the caller has made a process group, which is then theirs to end."""
    launched = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ
    return ["multi_gpu_train"] if launched and not torch.distributed.is_initialized() else []


def _check_settings(settings: Mapping[str, Any], keeps_grid: bool, keeps_network: bool) -> None:
    for key in (key.partition("#")[0] for key in settings):
        if key in _RESERVED:
            raise InputError(f"{key} is not a setting. Use {_RESERVED[key]}.")
        if (keeps_grid and key in _OF_THE_GRID) or (keeps_network and key == "architecture"):
            raise InputError(f"The model given with --from has its own {key}. Leave out one of the two.")
