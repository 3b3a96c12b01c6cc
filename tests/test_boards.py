import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import FILM_SETTINGS, SPINE_SETTINGS, same_weights

import monai_adaseg as ada
from monai_adaseg.engines import TrainingRun
from monai_adaseg.errors import InputError


def events(run):
    return EventAccumulator(str(run / "tensorboard"), size_guidance={"scalars": 0, "images": 0}).Reload()


def assert_curves_are_the_history(run):
    with (run / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    board = events(run)
    tags = {name: name if "/" in name else f"scores/{name}" for name in rows[0].keys() - {"step", "stage"}}
    assert set(board.Tags()["scalars"]) == set(tags.values()) >= {"network/size", "scores/source_dice"}
    for name, tag in tags.items():
        expected = [(int(row["step"]), float(row[name])) for row in rows if row[name]]
        np.testing.assert_allclose([(each.step, each.value) for each in board.Scalars(tag)], expected, rtol=1e-6)


def train(films, run, resume=False, **settings):
    settings = FILM_SETTINGS | {"source_steps": 6, "adapt_steps": 13, "val_interval": 5} | settings
    data = films / "source", films / "target"
    return ada.train("cxr_lung", run, *data, method="constrained", settings=settings, resume=resume)


def test_curves_and_pictures_leave_the_weights_alone(tmp_path, films):
    train(films, tmp_path / "run")
    assert_curves_are_the_history(tmp_path / "run")
    board = events(tmp_path / "run")
    assert {tag: [each.step for each in board.Images(tag)] for tag in board.Tags()["images"]} == {
        "masks/source": [1, 19],
        "masks/target": [19],
    }
    train(films, tmp_path / "plain", **{"train#handlers": []})
    assert not (tmp_path / "plain/tensorboard").exists()
    assert same_weights(tmp_path / "run", tmp_path / "plain")


def test_a_crash_after_a_checkpoint_leaves_no_gap_and_no_repeat(tmp_path, films, monkeypatch):
    def checkpoint_then_crash(run, trainer, interrupted):
        if trainer.state.iteration == 8:  # between two rows, so that saving makes one
            run._save_checkpoint(trainer)
        if trainer.state.iteration == 17:
            raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(TrainingRun, "_after_step", checkpoint_then_crash)
        with pytest.raises(MemoryError):
            train(films, tmp_path / "run")
    assert events(tmp_path / "run").Scalars("network/size")[-1].step > 8
    # TensorBoard reads files in the order of their names, which start with the time in whole seconds.
    (first,) = (tmp_path / "run/tensorboard").iterdir()
    shutil.move(first, first.with_name("events.out.tfevents.0"))
    train(films, tmp_path / "run", resume=True)
    assert_curves_are_the_history(tmp_path / "run")


def test_a_slice_is_shown_head_up(tmp_path, spines):
    settings = SPINE_SETTINGS | {"slice_axis": 0, "source_steps": 1}
    ada.train("spine_mri", tmp_path / "run", spines / "source", settings=settings)
    (picture,) = events(tmp_path / "run").Images("masks/source")
    assert Image.open(io.BytesIO(picture.encoded_image_string)).height == 256 > picture.width


def test_a_refused_run_creates_nothing(tmp_path, films):
    with pytest.raises(InputError):
        train(films, tmp_path / "run", **{"train#trainer#max_epochs": 0})
    assert not (tmp_path / "run").exists()
