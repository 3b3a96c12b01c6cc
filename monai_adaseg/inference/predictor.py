"""Files in, masks out: the one predictor behind the command line and the bundles."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.data import Dataset
from monai.engines import Evaluator
from tqdm import tqdm

from monai_adaseg.data.cases import Case, find_images
from monai_adaseg.errors import AdasegError, InputError, root_cause
from monai_adaseg.inference.journal import TABLE, Journal, input_state
from monai_adaseg.inference.pipeline import InferencePipeline
from monai_adaseg.inference.results import FOLDERS, ResultWriter
from monai_adaseg.io import write_table
from monai_adaseg.io.formats import PathLike, Source, describe
from monai_adaseg.models import SavedModel
from monai_adaseg.ranks import rank_and_world_size, wait_for_other_ranks

logger = logging.getLogger(__name__)

COLUMNS = ("input", "mask", "status", "error", "spacing_mm", "target_annotation")
# Cases that are being read, and cases that are being written, at any time.
IN_FLIGHT = 2
# Folding a network takes a few seconds and saves up to a third, so a job must have run a while to gain.
FOLD_AFTER_SECONDS = 10


@dataclass(frozen=True)
class Predictions:
    """The rows of ``cases.csv`` for the inputs of one call."""

    folder: Path
    rows: list[dict[str, Any]]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["status"] != "ok"]

    def exit_if_failed(self) -> None:
        """Gives ``python -m monai.bundle run`` the command line's exit status."""
        if self.failed:
            raise SystemExit(1)


def images_to_predict(inputs: Source | None, output_dir: PathLike) -> list[Case]:
    """The cases in ``inputs``, less whatever earlier predictions left among them."""
    return find_images(inputs, [Path(output_dir, folder) for folder in FOLDERS]) if inputs else []


class Predictor(Evaluator):
    """
    Writes each case's result and ``cases.csv``. A bad file fails alone, and a job that was interrupted goes on.

    Reading and writing overlap the network. Under ``torch.distributed`` each process takes its share of the cases.

    Args:
        dataset: cases from :func:`images_to_predict`, with the preprocessing as their transform.
        pipeline: the network and what follows it.
        model: whose weights those are.
        writer: saves one result.
        overwrite: replace whatever results are in the output folder.
        val_handlers: attached in order.
        second_look: run the network twice, so that a mask that does not hold under a small zoom can be flagged.
    """

    def __init__(
        self,
        dataset: Dataset,
        pipeline: InferencePipeline,
        model: SavedModel,
        writer: ResultWriter,
        overwrite: bool = False,
        val_handlers: Sequence | None = None,
        second_look: bool = False,
    ) -> None:
        super().__init__(pipeline.device, (), epoch_length=1, val_handlers=val_handlers, decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite logs each error before raising it
        self.dataset = dataset
        self.pipeline = pipeline
        pipeline.network.fold_after_seconds = FOLD_AFTER_SECONDS
        self.model = model
        self.writer = writer
        self.overwrite = overwrite
        self.second_look = second_look and pipeline.use != "translate"
        identity = {"model": model.fingerprint, "use": pipeline.use, "dicom_seg": writer.dicom_seg}
        self.journal = Journal(writer.folder, writer.subfolder, identity, self.state.rank)
        self._writes: deque[Future] = deque()

    def run(self, global_epoch: int = 1) -> Predictions:  # type: ignore[override]
        cases = [{"name": Path(describe(case["image"])).stem, **case} for case in self.dataset.data]
        if not cases:
            raise InputError("There is nothing to predict. Give images (dataset_dir in a bundle).")
        rank, world_size = rank_and_world_size()
        if rank == 0:
            self.journal.claim(cases, self.overwrite)
        wait_for_other_ranks()
        remaining = self.journal.remaining(cases[rank::world_size])
        if world_size == 1 and len(remaining) < len(cases):
            logger.info("%d of %d cases are done already.", len(cases) - len(remaining), len(cases))
        if remaining:
            self._predict(remaining, global_epoch)
        wait_for_other_ranks()
        rows = {name: entry["row"] for name, entry in sorted(self.journal.entries().items()) if entry["row"]}
        if rank == 0:
            columns = dict.fromkeys([*COLUMNS, *(column for row in rows.values() for column in row)])
            write_table(self.writer.folder / TABLE, rows.values(), list(columns))
            self.writer.finish(list(rows.values()), self.dataset.transform)
        return Predictions(self.writer.folder, [rows[case["name"]] for case in cases])

    def _predict(self, cases: Sequence[Case], global_epoch: int) -> None:
        hidden = True if self.state.rank or len(cases) == 1 else None
        with ThreadPoolExecutor(IN_FLIGHT) as self._pool:
            self.data_loader = iter(tqdm(self._read_ahead(cases), total=len(cases), unit="case", disable=hidden))
            self.state.epoch_length = len(cases)
            super().run(global_epoch)
            while self._writes:
                self._writes.popleft().result()

    def _read_ahead(self, cases: Sequence[Case]) -> Iterator[dict[str, Any]]:
        reads: deque[dict[str, Any]] = deque()
        for case in cases:
            state = input_state(case)
            reads.append({"case": case, "state": state, "read": self._pool.submit(self.dataset.transform, case)})
            if len(reads) > IN_FLIGHT:
                yield reads.popleft()
        while reads:
            yield reads.popleft()

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        try:
            inferred = self.pipeline.infer(batchdata.pop("read").result())
            if self.second_look:
                inferred = self.pipeline.look_again(inferred)
        except Exception as error:
            self._record_failure(batchdata, error)
            return {}
        if len(self._writes) == IN_FLIGHT:
            self._writes.popleft().result()
        self._writes.append(self._pool.submit(self._finish, batchdata, inferred))
        return inferred

    def _finish(self, job: dict[str, Any], inferred: dict[str, Any]) -> None:
        self.journal.add(job["case"], job["state"])
        try:
            columns, files = self.writer(job["case"], self.pipeline.restore(inferred))
        except Exception as error:
            self._record_failure(job, error)
        else:
            self._record(job, {"status": "ok", **columns}, files)

    def _record_failure(self, job: dict[str, Any], error: Exception) -> None:
        cause, name = root_cause(error), describe(job["case"]["image"])
        message = str(cause) if isinstance(cause, AdasegError) else f"{type(cause).__name__}: {cause}"
        logger.error("Failed: %s", message if name in message else f"{name}: {message}")
        self.journal.discard_results(job["case"])
        self._record(job, {"status": "failed", "error": message}, [])

    def _record(self, job: dict[str, Any], columns: dict[str, Any], files: list[str]) -> None:
        case = job["case"]
        row = {"input": describe(case["image"]), "target_annotation": self.model.target_annotation, **columns}
        self.journal.add(case, job["state"], row, files)
