"""A run's curves and pictures for TensorBoard."""

from pathlib import Path

import numpy as np
import torch
from ignite.engine import Events
from monai.data import MetaTensor
from monai.networks import eval_mode
from PIL import Image

from monai_adaseg.engines.trainer import AdaptationTrainer
from monai_adaseg.io.formats import PathLike
from monai_adaseg.reporting.thumbnails import make_thumbnails
from monai_adaseg.reporting.views import choose_views

FOLDER = "tensorboard"
PICTURES_PER_RUN = 20
FEWEST_STEPS_PER_PICTURE = 50


class TensorBoardCurves:
    """
    Writes each row of the trainer's history as it is settled, and now and then the masks of a training batch.

    It comes last among the handlers, so that a row has its scores. After a resume, TensorBoard drops the steps that
    the interrupted run made beyond its checkpoint.

    Args:
        output_dir: the run folder. The events go to its ``tensorboard`` folder.
    """

    def __init__(self, output_dir: PathLike) -> None:
        self.output_dir = output_dir

    def attach(self, trainer: AdaptationTrainer) -> None:
        if trainer.state.rank == 0:
            trainer.add_event_handler(Events.STARTED, self._open)
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
            trainer.add_event_handler(Events.COMPLETED, self._close)

    def _open(self, trainer: AdaptationTrainer) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Saving a checkpoint can settle a row that never got here, so the checkpoint's own step is written again.
        self._start = trainer.state.iteration
        self._writer = SummaryWriter(str(Path(self.output_dir, FOLDER).absolute()), purge_step=self._start)
        self._written = sum(row["step"] < self._start for row in trainer.history.rows)

    def _after_step(self, trainer: AdaptationTrainer) -> None:
        step, interval = trainer.state.iteration, max(FEWEST_STEPS_PER_PICTURE, trainer.total_steps // PICTURES_PER_RUN)
        if step % interval == 0 or step == self._start + 1 or trainer.method.finished:
            for domain, tensors in trainer.state.batch.items():
                picture = _picture(trainer, tensors["image"][:1], getattr(trainer.batches, domain).slice_axis)
                self._writer.add_image(f"masks/{domain}", picture, step, dataformats="HWC")
        self._write_rows(trainer)

    def _write_rows(self, trainer: AdaptationTrainer) -> None:
        for row in trainer.history.rows[self._written :]:
            for name in row.keys() - {"step", "stage"}:
                self._writer.add_scalar(name if "/" in name else f"scores/{name}", row[name], row["step"])
            self._written += 1
            self._writer.flush()

    def _close(self, trainer: AdaptationTrainer) -> None:
        trainer.history.settle()
        self._write_rows(trainer)
        self._writer.close()


def _picture(trainer: AdaptationTrainer, images: torch.Tensor, slice_axis: int | None) -> np.ndarray:
    """One image under its predicted mask. A batch has no spacing, so a volume shows its widest plane only."""
    network = trainer.network
    with eval_mode(network):
        mask = network(images.to(trainer.state.device)).argmax(1).cpu()
    image = images[0].cpu()
    if slice_axis is not None:
        image, mask = image.unsqueeze(1 + slice_axis), mask.unsqueeze(1 + slice_axis)
    widest = max(choose_views(MetaTensor(image), [MetaTensor(mask)]), key=lambda view: view.image.size)
    (thumbnail,) = make_thumbnails([widest])
    layers = thumbnail.image.convert("RGBA"), thumbnail.overlay(0).convert("RGBA")
    return np.asarray(Image.alpha_composite(*layers).convert("RGB"))
