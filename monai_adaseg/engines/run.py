"""A training run in its folder: never overwritten, resumed exactly, and left as a bundle."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ignite.engine import Events

from monai_adaseg.engines.bundling import write_bundle, write_history
from monai_adaseg.engines.provenance import Provenance
from monai_adaseg.engines.review import AdaptationReview
from monai_adaseg.engines.trainer import AdaptationTrainer
from monai_adaseg.errors import InputError, TrainingError
from monai_adaseg.inference import InferencePipeline
from monai_adaseg.io.atomic import remove_partial_files
from monai_adaseg.io.formats import PathLike
from monai_adaseg.models import INFERENCE, RECORD, read_record, read_tensors, write_json, write_tensors
from monai_adaseg.ranks import from_first_rank, rank_and_world_size
from monai_adaseg.reporting.training_report import write_training_report

logger = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.pt"


class TrainingRun:
    """
    Args:
        output_dir: the run folder. It must be new or empty, unless it is resumed.
        bundle_root: the bundle whose configs the run folder gets.
        resume: continue the run in that folder, if there is one.
        checkpoint_seconds: between checkpoints. The weights do not depend on it.
    """

    def __init__(
        self, output_dir: PathLike | None, bundle_root: PathLike, resume: bool = False, checkpoint_seconds: float = 60
    ) -> None:
        if not output_dir:
            raise InputError("Give a folder for the run: --output RUN (output_dir in a bundle).")
        self.folder, self.bundle_root = Path(output_dir), Path(bundle_root)
        self.resume = resume
        self.checkpoint_seconds = checkpoint_seconds
        self._leads = rank_and_world_size()[0] == 0
        if not (self.bundle_root / INFERENCE).is_file():
            raise InputError(f"bundle_root is {self.bundle_root}, which has no {INFERENCE}. Name the bundle's folder.")
        if self._leads:
            self._refuse_to_overwrite()

    def _refuse_to_overwrite(self) -> None:
        if (self.folder / RECORD).exists():
            if not self.resume:
                raise InputError(f"{self.folder} already holds a run. Continue it with --resume, or choose another.")
        elif self.folder.is_file() or any(not path.name.startswith(".") for path in self.folder.glob("*")):
            raise InputError(f"{self.folder} is not empty and is not a run. Choose a new folder for the output.")

    def train(self, trainer: AdaptationTrainer, provenance: Provenance, review: AdaptationReview) -> dict[str, Any]:
        """Trains to the end and writes the bundle and its report. Returns the run's record."""
        self._started, self._saved = time.monotonic(), time.monotonic()
        if (self.folder / RECORD).exists() and self.resume:
            earlier = read_record(self.folder)
            provenance.check_continues(earlier)
            if earlier["status"] == "finished":
                logger.info("%s has already finished.", self.folder)
                return earlier
        if self._leads:
            self._open(trainer, provenance)
        with _deferred_interrupts() as interrupted:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step, trainer, interrupted)
            trainer.run()
        status = "finished" if trainer.method.finished else "stopped"
        record = provenance.record(status, trainer.state.iteration, time.monotonic() - self._started)
        if self._leads:
            self._save_checkpoint(trainer)
            network = trainer.network
            record["adaptation"] = review.conclude(network, trainer.state.device)
            with self._writing():
                write_history(self.folder, trainer.history.rows)
                write_bundle(self.folder, self.bundle_root, network, provenance, record)
                self._write_report(trainer, provenance, review, record)
                write_json(self.folder / RECORD, record)
            if trainer.method.finished:
                (self.folder / CHECKPOINT).unlink()
        return from_first_rank(record)  # so no process goes on before the bundle is written

    def _write_report(
        self, trainer: AdaptationTrainer, provenance: Provenance, review: AdaptationReview, record: dict[str, Any]
    ) -> None:
        network, device, translate = trainer.network, trainer.state.device, None
        if hasattr(network, "translate"):
            translate = InferencePipeline(network, review.inferer, review.evidence, device, use="translate").infer
        class_names = provenance.class_names
        write_training_report(self.folder, record, trainer.history.rows, review.cases, class_names, translate)

    def _open(self, trainer: AdaptationTrainer, provenance: Provenance) -> None:
        remove_partial_files(self.folder)
        if (self.folder / CHECKPOINT).exists():
            checkpoint = read_tensors(self.folder / CHECKPOINT)
            trainer.load_state_dict(checkpoint["trainer"])
            self._started -= checkpoint["seconds"]
            logger.info("Resuming after step %d.", trainer.state.iteration)
            return
        try:
            write_json(self.folder / RECORD, provenance.record("training", 0, 0))
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}. Choose another folder.") from None

    def _after_step(self, trainer: AdaptationTrainer, interrupted: threading.Event) -> None:
        due = time.monotonic() - self._saved >= self.checkpoint_seconds
        if self._leads and (interrupted.is_set() or due):
            self._save_checkpoint(trainer)
        if interrupted.is_set():
            logger.warning("Saved at step %d. Repeat the command with --resume to go on.", trainer.state.iteration)
            raise KeyboardInterrupt

    def _save_checkpoint(self, trainer: AdaptationTrainer) -> None:
        state = trainer.state_dict()
        with self._writing():
            write_tensors(self.folder / CHECKPOINT, {"trainer": state, "seconds": time.monotonic() - self._started})
        self._saved = time.monotonic()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TrainingError(
                f"Cannot write to {self.folder}: {error.strerror}. The last good checkpoint is kept. Fix that, then "
                "repeat the command with --resume."
            ) from None


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that a step is never cut in half. A second one acts at once."""
    interrupted = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def defer(number: int, frame: object) -> None:
        interrupted.set()
        signal.signal(number, earlier[number])

    earlier: dict[int, Any] = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
