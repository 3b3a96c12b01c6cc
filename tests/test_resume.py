"""However a run is stopped, it goes on to the weights of an unbroken one."""

import errno
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from tiny import FILM_SETTINGS, SPINE_SETTINGS, as_options, film_settings, same_weights

import monai_adaseg as ada
from monai_adaseg.engines import replay
from monai_adaseg.errors import InputError, TrainingError

EVERY_STEP = FILM_SETTINGS | {"checkpoint_seconds": 0}


class Crash(BaseException):
    """Nothing catches it, so nothing is saved on the way out."""


def before_step(monkeypatch, number, action):
    real, calls = replay.train_step, []

    def step(*arguments):
        calls.append(None)
        if len(calls) == number:
            action(*arguments)
        return real(*arguments)

    monkeypatch.setattr(replay, "train_step", step)


def crash(*_):
    raise Crash


@pytest.fixture
def train(films):
    def train(output, settings=EVERY_STEP, **options):
        return ada.train("cxr_lung", output, films / "source", films / "target", settings=settings, **options)

    return train


@pytest.mark.parametrize(
    "method", ["source_only", "constrained", "adversarial", "self_training", "entropy", "adain_kd", "distill"]
)
def test_every_method_resumes_exactly(method, train, film_model, tmp_path, monkeypatch):
    start = film_model if method == "distill" else None
    settings = film_settings(method) | {"checkpoint_seconds": 0}
    settings = {key: value for key, value in settings.items() if not (start and key == "image_size")}
    train = partial(train, settings=settings, from_model=start)
    train(tmp_path / "whole", method=method)
    # Before the first checkpoint, within the source stage, at its end, and within the next.
    for steps in [1, 3] if method == "source_only" else [1, 3, 3, 3]:
        with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
            before_step(patch, steps, crash)
            train(tmp_path / "broken", method=method, resume=True)
    train(tmp_path / "broken", method=method, resume=True)
    assert same_weights(tmp_path / "whole", tmp_path / "broken")
    assert not (tmp_path / "broken/checkpoint.pt").exists()


def test_a_network_with_dropout_and_batch_norm_resumes_exactly(spines, tmp_path, monkeypatch):
    settings = {key: value for key, value in SPINE_SETTINGS.items() if "#" not in key} | {"checkpoint_seconds": 0}
    options = {"preset": "paper", "method": "constrained", "prior": "regressor", "resume": True, "settings": settings}
    ada.train("spine_mri", tmp_path / "whole", spines / "source", spines / "target", **options)
    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        before_step(patch, 6, crash)
        ada.train("spine_mri", tmp_path / "broken", spines / "source", spines / "target", **options)
    ada.train("spine_mri", tmp_path / "broken", spines / "source", spines / "target", **options)
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_kill_9(train, films, tmp_path):
    settings, run = EVERY_STEP | {"adapt_steps": 60}, tmp_path / "killed"
    folders = ["--source", films / "source", "--target", films / "target", "--output", run]
    command = [sys.executable, "-m", "monai_adaseg", "train", "cxr_lung", *folders, *as_options(settings)]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | threads) as process:
        assert any(line.startswith("Stage adapt") for line in process.stderr)
        time.sleep(0.1)
        process.kill()
    assert not (run / "models/model.pt").exists()
    with pytest.raises(InputError, match="has not finished"):
        ada.Segmenter(run)
    train(run, settings, resume=True)
    train(tmp_path / "whole", settings)
    assert same_weights(tmp_path / "whole", run)
    assert not list(run.glob(".*"))


def test_ctrl_c_saves_first(train, tmp_path, monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        before_step(patch, 6, lambda *_: signal.raise_signal(signal.SIGINT))
        train(tmp_path / "stopped", FILM_SETTINGS)
    assert torch.load(tmp_path / "stopped/checkpoint.pt", weights_only=True)["trainer"]["step"] == 6
    assert signal.getsignal(signal.SIGINT) is handler
    train(tmp_path / "stopped", FILM_SETTINGS, resume=True)
    train(tmp_path / "whole", FILM_SETTINGS)
    assert same_weights(tmp_path / "whole", tmp_path / "stopped")


def test_a_full_disk_keeps_the_last_checkpoint(train, tmp_path, monkeypatch):
    def fill_up(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="No space left"):  # noqa: PT012
        before_step(patch, 3, lambda *_: patch.setattr(Path, "write_bytes", fill_up))
        train(tmp_path / "full")
    assert torch.load(tmp_path / "full/checkpoint.pt", weights_only=True)["trainer"]["step"] == 2
    train(tmp_path / "full", resume=True)
    train(tmp_path / "whole")
    assert same_weights(tmp_path / "whole", tmp_path / "full")


@pytest.mark.parametrize("spoilt", ["loss", "gradient"])
def test_what_is_not_finite_stops_the_run_and_is_never_saved(spoilt, train, tmp_path, monkeypatch):
    def spoil(method, optimizers, batch, *_):
        if spoilt == "loss":
            batch["source"]["image"][0] = torch.nan
        else:
            next(method.parameters()).register_hook(lambda gradient: gradient * torch.nan)

    before_step(monkeypatch, 3, spoil)
    with pytest.raises(TrainingError, match="by step 3"):
        train(tmp_path)
    saved = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["trainer"]
    assert saved["step"] == 2
    assert all(value.isfinite().all() for value in saved["method"].values() if torch.is_tensor(value))
    assert not (tmp_path / "models").exists()


def test_a_run_is_neither_overwritten_nor_resumed_as_another(train, tmp_path):
    train(tmp_path)
    saved = (tmp_path / "models/model.pt").stat().st_mtime_ns
    with pytest.raises(InputError, match="already holds a run"):
        train(tmp_path)
    with pytest.raises(InputError, match="differs in seed"):
        train(tmp_path, seed=1, resume=True)
    with pytest.raises(InputError, match="differs in overrides"):
        train(tmp_path, EVERY_STEP | {"teacher_decay": 0.5}, resume=True)
    assert train(tmp_path, resume=True)["status"] == "finished"
    assert (tmp_path / "models/model.pt").stat().st_mtime_ns == saved


def test_max_epochs_leaves_a_usable_model_that_can_be_trained_on(train, tmp_path):
    settings = FILM_SETTINGS | {"train#trainer#epoch_length": 3}
    record = train(tmp_path / "capped", settings | {"train#trainer#max_epochs": 2})
    assert (record["status"], record["steps"]) == ("stopped", 6)
    assert ada.Segmenter(tmp_path / "capped").class_names == ["background", "class 1"]
    train(tmp_path / "capped", settings, resume=True)
    train(tmp_path / "whole", settings)
    assert same_weights(tmp_path / "whole", tmp_path / "capped")


def test_a_changed_size_table_is_another_run(train, tmp_path):
    options = {"method": "constrained", "prior": "table", "prior_file": tmp_path / "sizes.csv", "resume": True}
    (tmp_path / "sizes.csv").write_text("lower,upper,unit\n0.1,0.2,fraction\n")
    train(tmp_path / "run", **options)
    (tmp_path / "sizes.csv").write_text("lower,upper,unit\n0.1,0.3,fraction\n")
    with pytest.raises(InputError, match="differs in prior_file"):
        train(tmp_path / "run", **options)
