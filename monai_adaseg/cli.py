"""The ``adaseg`` command. It imports torch only once there is work to do."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import monai_adaseg
from monai_adaseg.errors import AdasegError, InputError

DONE, SOME_FAILED, UNUSABLE, INTERRUPTED = 0, 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    logger, console = logging.getLogger("monai_adaseg"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(console)
    try:
        return command(**options)
    except (AdasegError, OSError) as error:
        print(f"adaseg: {error}", file=sys.stderr)
        return UNUSABLE if isinstance(error, InputError) else SOME_FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        logger.removeHandler(console)


def _run_train(settings: list[tuple[str, Any]], **options: Any) -> int:
    record = monai_adaseg.train(settings=dict(settings), **options)
    if _is_follower():
        return DONE
    print(
        f"{record['method']}: {record['steps']} steps in {record['minutes']:.1f} min, {record['status']}. "
        f"Target annotation used: {record['target_annotation']}. The model is in {options['output']}."
    )
    if record.get("targets_also_in_source"):
        print(f"{record['targets_also_in_source']} target scan(s) are also in the source, with masks. Score on others.")
    if review := record.get("adaptation"):
        flagged = " to ".join(f"{review[when]['flagged']:.0%}" for when in ("before", "after") if when in review)
        print(f"Judged without labels, the adaptation {review['verdict']}. Target masks that need a look: {flagged}.")
    _name_report(options["output"], "train")
    return DONE


def _run_predict(**options: Any) -> int:
    predictions = monai_adaseg.predict(**options)
    failed = len(predictions.failed)
    flagged = sum(row.get("flag") == "yes" for row in predictions.rows)
    if not _is_follower():
        print(f"{len(predictions.rows) - failed} done, {flagged} of them flagged for a look; {failed} failed.")
        _name_report(options["output"], "predict")
    return SOME_FAILED if failed else DONE


def _run_evaluate(**options: Any) -> int:
    from monai_adaseg.reporting.summary import format_summary

    summary = monai_adaseg.evaluate(**options)
    print(format_summary(summary))
    _name_report(options["output"], "evaluate")
    return SOME_FAILED if summary["failed"] else DONE


def _run_export(**options: Any) -> int:
    print(f"Wrote {monai_adaseg.export(**options)}. The JSON file beside it describes the preprocessing.")
    return DONE


def _run_demo(**options: Any) -> int:
    from monai_adaseg.demo import run_demo

    print(run_demo(**options))
    return DONE


def _is_follower() -> bool:
    """Under ``torchrun`` only the first process speaks."""
    return "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"


def _name_report(folder: str, command: Any) -> None:
    from monai_adaseg.reporting import report_path

    print(f"Report: {report_path(folder, command)}")


def _setting(text: str) -> tuple[str, Any]:
    import yaml

    key, equals, value = text.partition("=")
    try:
        if key and equals:
            return key.strip(), _with_exponents(yaml.safe_load(value)) if value[:1] not in "$@" else value or None
    except yaml.YAMLError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE with a YAML value, such as adapt_steps=200")


def _with_exponents(value: Any) -> Any:
    """YAML 1.1 takes 1e-3 for text."""
    if isinstance(value, dict):
        return {key: _with_exponents(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_exponents(each) for each in value]
    return float(value) if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]*\d[eE][-+]?\d+", value) else value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="adaseg",
        description="Medical image segmentation under domain shift.",
        epilog="Exit status: 0 all done; 1 some cases failed; 2 wrong usage or unusable input, nothing done.",
    )
    parser.add_argument("--version", action="version", version=monai_adaseg.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, summary: str, uses_device: bool = True) -> Any:
        name = function.__name__.removeprefix("_run_")
        subparser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        subparser.set_defaults(command=function)
        if uses_device:
            subparser.add_argument("--device", help="such as cpu or cuda:1 (default: the best one present)")
        return subparser.add_argument

    add = command(_run_demo, "train and adapt on generated images")
    add("bundle", nargs="?", default="spine_mri", metavar="BUNDLE", help="spine_mri (default) or cxr_lung")
    add("--output", metavar="DIR", help="a new folder (default: adaseg-demo, numbered if that exists)")

    add = command(_run_train, "train on labelled source images, and adapt to target images")
    add("bundle", metavar="BUNDLE", help="cxr_lung for pictures, spine_mri for volumes")
    add("--output", required=True, metavar="RUN", help="a new folder, which becomes a MONAI bundle")
    add("--source", action="append", metavar="DIR", help="a folder with images/ and labels/, or a case list")
    add("--target", action="append", metavar="DIR", help="the images to adapt to; both can be repeated")
    add("--from", dest="from_model", metavar="MODEL", help="start from this run folder or shipped model")
    add(
        "--method",
        metavar="NAME",
        help="self_training (default), source_only, constrained, adversarial, adain_kd, entropy or distill",
    )
    add("--prior", metavar="NAME", help="source, regressor, table, tags or true_size")
    add("--prior-file", metavar="CSV", help="the sizes or tags of the table or tags prior")
    add("--preset", default="fast", metavar="NAME", help="fast (default) or paper")
    add("--seed", type=int, default=0, metavar="N")
    add("--set", dest="settings", action="append", type=_setting, default=[], metavar="KEY=VALUE", help="a config id")
    add("--monitor", action="append", metavar="DIR", help="labelled target images, for a report-only Dice curve")
    add("--resume", action="store_true", help="continue RUN; give the same options as at first")

    add = command(_run_predict, "write a mask for each image")
    add("model", metavar="MODEL", help="a run folder, or a bundle's name for its shipped weights")
    add("inputs", nargs="+", metavar="INPUT", help="files, folders or a case list")
    add("--output", required=True, metavar="DIR", help="gets masks/, cases.csv and a report")
    add("--use", default="segment", help="segment (default); with adain_kd, translate_then_segment or translate")
    add("--dicom-seg", action="store_true", help="also write DICOM SEG for DICOM input")
    add("--precision", default="auto", choices=["auto", "float32", "bfloat16"])
    add("--overwrite", action="store_true", help="replace the results in DIR")

    add = command(_run_evaluate, "score masks against labels", uses_device=False)
    add("predictions", metavar="PREDICTIONS", help="the output of predict, or any folder of masks")
    add("labels", metavar="LABELS", help="the true masks")
    add("--output", required=True, metavar="DIR", help="gets scores.csv, summary.json and a report")

    add = command(_run_export, "write a model's network for another runtime", uses_device=False)
    add("model", metavar="MODEL", help="a run folder, or a bundle's name for its shipped weights")
    add("--format", required=True, choices=["onnx", "torchscript"])
    add("--output", required=True, metavar="FILE")
    add("--overwrite", action="store_true", help="replace FILE")
    return parser
