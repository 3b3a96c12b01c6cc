"""Training and scoring through the real commands, resumably. Every table is made of these."""

import argparse
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import monai_adaseg as ada
from monai_adaseg.models import read_record


def options(description: str | None, rows: Iterable[str], **more: str | list[str]) -> argparse.Namespace:
    """The arguments that every table takes. Each of ``more`` is a switch with its help, or a list to choose from."""
    names = list(rows)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds cxr/ and spine/")
    parser.add_argument("--output", type=Path, required=True, help="for the runs; repeat the command to resume")
    parser.add_argument("--rows", nargs="+", choices=names, default=names, help="only these")
    parser.add_argument("--device")
    for name, value in more.items():
        if isinstance(value, str):
            parser.add_argument(f"--{name}", action="store_true", help=value)
        else:
            parser.add_argument(f"--{name}", nargs="+", choices=value, default=value, help="only these")
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} thread(s), device {arguments.device or 'auto'}")
    return arguments


def trained(folder: Path, bundle: str, **arguments: Any) -> dict[str, Any]:
    """The record of the run in ``folder``, which is started or continued as need be."""
    if (folder / "run.json").exists() and (record := read_record(folder))["status"] == "finished":
        return record
    return ada.train(bundle, folder, resume=True, **arguments)


def scores_folder(model: Path, test: Path, use: str = "segment") -> Path:
    return model.parent / "scores" / "-".join([model.name, *test.parts[-2:], use])


def scored(model: Path, test: Path, use: str = "segment", device: str | None = None) -> dict[str, Any]:
    """The summary of a model's scores on a labelled folder."""
    folder = scores_folder(model, test, use)
    if not (folder / "summary.json").exists():
        ada.predict(model, test / "images", folder, use=use, device=device).exit_if_failed()
        ada.evaluate(folder, test / "labels", folder)
    return json.loads((folder / "summary.json").read_text())


def mean_and_spread(statistics: dict[str, Any], digits: int = 3) -> str:
    return "-" if statistics["sd"] is None else f"{statistics['mean']:.{digits}f} ± {statistics['sd']:.{digits}f}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


@dataclass(frozen=True)
class Run:
    """A finished run. Its ``minutes`` include those of the run that it started from."""

    folder: Path
    annotation: str
    minutes: float
    steps: int


@dataclass
class Runs:
    """The named runs of one shift. Tables that are given the same output folder share those of the same name."""

    arguments: argparse.Namespace
    bundle: str
    source: Path
    targets: list[Path]
    monitor: Path | None = None
    shift: str = "spine"
    done: dict[str, Run] = field(default_factory=dict)

    def train(self, name: str, start: str | None = None, learn_target: bool = False, **more: Any) -> Run:
        """``start`` names an earlier run. With ``learn_target`` the first target's masks replace the source's."""
        folder, earlier = self.arguments.output / self.shift / name, self.done[start] if start else None
        data = {"source": self.targets[0] if learn_target else self.source, "target": self.targets}
        others = {"monitor": self.monitor, "from_model": earlier and earlier.folder, "device": self.arguments.device}
        record = trained(folder, self.bundle, **data | others | more)
        minutes = record["minutes"] + (earlier.minutes if earlier else 0)
        self.done[name] = Run(folder, record["target_annotation"], minutes, record["steps"])
        return self.done[name]

    def score(self, name: str, test: Path) -> dict[str, Any]:
        return scored(self.done[name].folder, test, device=self.arguments.device)
