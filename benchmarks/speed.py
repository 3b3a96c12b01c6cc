"""Our speed beside the plain baselines of plain.py, in alternating rounds, with each side's peak memory (Linux)."""

import argparse
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.losses import DiceLoss
from PIL import Image
from plain import layer_by_layer, stock_predict, stock_windows
from runs import markdown_table

import monai_adaseg as ada
from monai_adaseg.engines import ReplayedSteps, build_optimizers, train_step
from monai_adaseg.hardware import choose_device, place
from monai_adaseg.inference import PlannedWindowInferer, optimize_for_inference
from monai_adaseg.inference.optimize import InferenceNetwork
from monai_adaseg.losses import SizeConstraintLoss
from monai_adaseg.methods import AdaINDistillation, AdaptationMethod, BoundsTerm, ConstrainedAdaptation
from monai_adaseg.methods.base import Batch
from monai_adaseg.models import SavedModel
from monai_adaseg.networks import (
    AdaINCodeGenerator,
    AdaINGenerator,
    ENet,
    MultiHeadDiscriminator,
    MultiHeadStyleEncoder,
)
from monai_adaseg.precision import autocast_dtype

ADASEG = [sys.executable, "-m", "monai_adaseg"]
# By then nearly every kind of step has its CUDA graph.
STEPS_TO_RECORD = 80


class Contest(NamedTuple):
    """Two ways to do one piece of work. ``baseline_repeats`` scales a baseline that is timed on a sample."""

    title: str
    baseline: Callable[[], Any]
    ours: Callable[[], Any]
    rounds: int
    warm_up: bool = True
    baseline_repeats: float = 1


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch, self.device = arguments, scratch, choose_device(arguments.device)
        self._folders = (scratch / f"out{number}" for number in itertools.count())
        torch.manual_seed(0)

    def generator(self, precision: str = "auto") -> Contest:
        network = AdaINGenerator().to(self.device).eval().requires_grad_(False)
        image = torch.randn(1, 1, 256, 256, device=self.device)
        plain, fast = layer_by_layer(network), optimize_for_inference(network, image, precision)
        kind = "bfloat16" if autocast_dtype(self.device, precision) else "float32"
        return Contest(f"Paper-size generator, one 256 px image, {kind}", lambda: plain(image), lambda: fast(image), 9)

    def generator_float32(self) -> Contest:
        return self.generator("float32")

    def adain_step(self) -> Contest:
        parts = AdaINGenerator(), AdaINCodeGenerator(), MultiHeadStyleEncoder(), MultiHeadDiscriminator()
        images = torch.rand(3, 1, 1, 256, 256, device=self.device)
        batch = {"source": {"image": images[0], "label": images[1].round()}, "target": {"image": images[2]}}
        return self._steps("Paper-size AdaIN iteration", AdaINDistillation(*parts), batch, "auto", 2)

    def enet_step(self) -> Contest:
        term = BoundsTerm(SizeConstraintLoss(softmax=True, include_background=False), 2.5)
        method = ConstrainedAdaptation(ENet(spatial_dims=2, in_channels=1, out_channels=2), {"size": term}, 10_000)
        images = torch.rand(3, 1, 1, 256, 40, device=self.device)
        target = {"image": images[2], "bounds": torch.tensor([[[0, torch.inf], [90, 110]]], device=self.device)}
        batch = {"source": {"image": images[0], "label": images[1].round()}, "target": target}
        return self._steps("Constrained iteration of ENet, batch 1, float32", method, batch, "float32", 21)

    def windows(self) -> Contest:
        model = SavedModel(self.arguments.spine_model)
        shape = (256, 384, 384) if self.device.type == "cuda" else (128, 192, 192)
        volume, plan = torch.randn(1, 1, *shape, device=self.device), model.plan_for(3)
        stock = torch.no_grad()(partial(stock_windows(), volume, model.network().to(self.device).eval()))
        inferer = PlannedWindowInferer(plan.window, plan.multiple, plan.slice_axis)
        ours = partial(inferer, volume, InferenceNetwork(model.network(), self.device))
        return Contest(f"Sliding windows alone, {' x '.join(map(str, shape))} voxels", stock, ours, 5)

    def films(self) -> Contest:
        return self._files("16 radiographs of 2000 px", self.arguments.film_model, self._films([2000] * 16), 2)

    def volumes(self) -> Contest:
        files = sorted((self.arguments.data / "spine/t2/train/images").iterdir())
        return self._files(f"{len(files)} spine volumes", self.arguments.spine_model, files, 3)

    def whole_command(self) -> Contest:
        folder, plain = self._films(np.linspace(500, 2000, 150).tolist())[0].parent, self.generator().baseline

        def command() -> None:
            arguments = [
                self.arguments.film_model,
                folder,
                f"--output={next(self._folders)}",
                f"--device={self.device}",
            ]
            subprocess.run([*ADASEG, "predict", *arguments], check=True, capture_output=True)

        title = "`adaseg predict` on 150 films, against 150 passes of the plain generator"
        return Contest(title, lambda: [plain() for _ in range(10)], command, 3, False, baseline_repeats=15)

    def size_loss(self, shape: tuple[int, ...] = (2, 3, 96, 96, 96)) -> Contest:
        logits = torch.randn(shape, device=self.device, requires_grad=True)
        label, bounds = logits.detach().softmax(1), torch.tensor([[10.0, 20.0]] * shape[1], device=self.device)
        dice, size = (kind(softmax=True, include_background=False) for kind in (DiceLoss, SizeConstraintLoss))
        title = f"Size loss against `DiceLoss`, {' x '.join(map(str, shape))}"
        return Contest(title, lambda: dice(logits, label).backward(), lambda: size(logits, bounds).backward(), 101)

    def small_size_loss(self) -> Contest:
        return self.size_loss((1, 2, 256, 36))

    def start_up(self) -> Contest:
        run = partial(subprocess.run, check=True, capture_output=True)
        title = "`adaseg --help` against `import monai`"
        return Contest(title, partial(run, [sys.executable, "-c", "import monai"]), partial(run, [*ADASEG, "-h"]), 3)

    def _steps(self, title: str, method: AdaptationMethod, batch: Batch, precision: str, rounds: int) -> Contest:
        plain = layer_by_layer(method).to(self.device)
        adam = {name: torch.optim.Adam(group, 1e-4) for name, group in plain.parameter_groups().items()}
        place(method, self.device)
        ours = ReplayedSteps(method, build_optimizers(method, 1e-4), autocast_dtype(self.device, precision))
        if self.device.type == "cuda":
            rounds = 21
            for _ in range(STEPS_TO_RECORD):
                ours(batch)
        return Contest(title, partial(train_step, plain, adam, batch), partial(ours, batch), rounds)

    def _files(self, what: str, name: str, files: list[Path], dims: int) -> Contest:
        model = SavedModel(name)
        network, plan = model.network().to(self.device).eval(), model.plan_for(dims)
        return Contest(
            f"`predict`, file to mask, {what}",
            lambda: stock_predict(network, plan, files, next(self._folders), self.device),
            lambda: ada.predict(name, files, next(self._folders), device=self.device).exit_if_failed(),
            3,
        )

    def _films(self, sizes: list[float]) -> list[Path]:
        """Real films, enlarged and given back the grain that makes a JPEG slow to decode."""
        sources, random = (
            sorted((self.arguments.data / "cxr/abnormal/unlabelled/images").iterdir()),
            np.random.default_rng(0),
        )
        (self.scratch / "films").mkdir()
        grain = random.integers(-3, 4, (2000, 2000), dtype=np.int16)
        paths = [self.scratch / "films" / f"{index}.jpg" for index in range(len(sizes))]
        for path, source, size in zip(paths, itertools.cycle(sources), map(round, sizes), strict=False):
            pixels = np.asarray(Image.open(source).resize((size, size))) + grain[:size, :size]
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        return paths


CONTESTS = [name for name in vars(Bench) if not name.startswith("_")]


def measured(work: Callable[[], Any], device: torch.device) -> tuple[float, float]:
    """Seconds, and peak megabytes: of the GPU, or of this process."""
    Path("/proc/self/clear_refs").write_text("5")
    if device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
        return time.perf_counter() - started, torch.cuda.max_memory_allocated() / 2**20
    seconds = time.perf_counter() - started
    return seconds, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def result_of(name: str, arguments: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        bench = Bench(arguments, Path(scratch))
        contest = getattr(bench, name)()
        sides = contest.baseline, contest.ours
        for work in sides * contest.warm_up:
            work()
        rounds = [[measured(work, bench.device) for work in sides] for _ in range(contest.rounds)]
    plain, ours = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
    plain *= contest.baseline_repeats
    in_children = name in ("whole_command", "start_up")
    peaks = "-" if in_children else " / ".join(f"{max(each[side][1] for each in rounds):.0f}" for side in (0, 1))
    return [contest.title, f"{plain:.3g}", f"{ours:.3g}", f"{plain / ours:.1f}x", peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cxr/ and spine/")
    parser.add_argument("--rows", nargs="+", choices=CONTESTS, default=CONTESTS)
    parser.add_argument("--film-model", default="cxr_lung")
    parser.add_argument("--spine-model", default="spine_mri")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} thread(s), {choose_device(arguments.device)}")
    print(markdown_table(["Work", "Baseline, s", "Ours, s", "Ratio", "Peak MB, baseline / ours"], []))
    # A new process for each row, so that its peak memory is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for row in pool.map(result_of, arguments.rows, itertools.repeat(arguments)):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
