"""Which model wrote which results into an output folder, so that an interrupted job can go on."""

import contextlib
import hashlib
import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_adaseg.data.cases import Case
from monai_adaseg.errors import InputError
from monai_adaseg.io.formats import describe, paths_of
from monai_adaseg.models import write_json

TABLE = "cases.csv"
SUFFIXES = (".png", ".nii.gz", ".dcm")


class Journal:
    """
    One line for each finished case, in a hidden folder, in one file for each process.

    Args:
        folder: the output folder.
        subfolder: where the results go within it.
        identity: everything but the input that decides a result.
    """

    def __init__(self, folder: Path, subfolder: str, identity: Mapping[str, Any], rank: int = 0) -> None:
        self.folder = folder
        self.subfolder = subfolder
        self.identity = dict(identity)
        self._header = folder / ".journal" / "model.json"
        self._file = self._header.with_name(f"{rank}.jsonl")
        self._lock = threading.Lock()

    def claim(self, cases: Sequence[Case], overwrite: bool) -> None:
        """Makes sure that these cases replace no input, and unless asked no result of another model or input."""
        inputs = {path.resolve() for case in cases for path in paths_of(case["image"])}
        taken = [path for case in cases for path in self._places(case) if os.path.lexists(path)]
        for path in inputs.intersection(path.resolve() for path in [*taken, self.folder / TABLE]):
            raise InputError(f"A result would replace the input {path}. Choose another output folder.")
        earlier = self.entries()
        if overwrite:
            self._forget(earlier, inputs)
        elif obstacle := self._obstacle(cases, earlier):
            raise InputError(f"{obstacle} Choose another output folder, or add --overwrite.")
        try:
            write_json(self._header, self.identity)
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}. Choose another folder.") from None

    def entries(self) -> dict[str, dict[str, Any]]:
        """
        The latest entry for each case name: ``row`` for the table, the input's ``state``, and a digest of each of the
        ``files`` written. One that is still being written has no row.
        """
        entries = []
        for path in self._header.parent.glob("*.jsonl"):
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a line that a crash cut short
                    entries.append(json.loads(line))
        return {entry["name"]: entry for entry in sorted(entries, key=lambda entry: entry["time"])}

    def remaining(self, cases: Sequence[Case]) -> list[Case]:
        """The cases that have no result yet, or whose input has changed since."""
        entries = self.entries()

        def is_done(case: Case) -> bool:
            entry = entries.get(case["name"])
            if not entry or not entry["files"] or entry["state"] != input_state(case):
                return False
            return all((self.folder / name).is_file() for name in entry["files"])

        return [case for case in cases if not is_done(case)]

    def add(
        self, case: Case, state: list[int], row: Mapping[str, Any] | None = None, files: Sequence[str] = ()
    ) -> None:
        """With no ``row`` it says that the case's files are about to be written, so that a crash leaves them ours."""
        digests = {name: _digest(self.folder / name) for name in files}
        entry = {"name": case["name"], "time": time.time(), "state": state, "files": digests, "row": row}
        with self._lock, self._file.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def discard_results(self, case: Case) -> None:
        """For a case that has failed: a result of its input as it was before must not pass for a current one."""
        for path in self._places(case):
            with contextlib.suppress(OSError):
                path.unlink()

    def _places(self, case: Case) -> list[Path]:
        return [self.folder / self.subfolder / f"{case['name']}{suffix}" for suffix in SUFFIXES]

    def _obstacle(self, cases: Sequence[Case], earlier: Mapping[str, Any]) -> str | None:
        if not self._header.is_file() and os.path.lexists(self.folder / TABLE):
            return f"{self.folder / TABLE} exists already."
        if earlier and (not self._header.is_file() or json.loads(self._header.read_bytes()) != self.identity):
            return f"{self.folder} holds the results of another model, or of other settings."
        done = {name: entry["row"]["input"] for name, entry in earlier.items() if entry["files"]}
        for case in cases:
            if done.get(case["name"], describe(case["image"])) != describe(case["image"]):
                return f"{self.folder} holds a result named {case['name']} that belongs to {done[case['name']]}."
        for case in self.remaining(cases):
            entry = earlier.get(case["name"], {"files": {}, "row": {}})
            for path in filter(os.path.lexists, self._places(case) if entry["row"] is not None else []):
                if entry["files"].get(path.relative_to(self.folder).as_posix()) != _digest(path):
                    return f"{path} exists already, and is not as this model wrote it."
        return None

    def _forget(self, earlier: Mapping[str, Any], inputs: set[Path]) -> None:
        """Removes the earlier results too, or they would pass for this model's."""
        for path in {(self.folder / name).resolve() for entry in earlier.values() for name in entry["files"]} - inputs:
            if path.is_relative_to(self.folder.resolve()):
                path.unlink(missing_ok=True)
        for path in [self.folder / TABLE, *self._header.parent.glob("*.jsonl")]:
            path.unlink(missing_ok=True)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else ""


def input_state(case: Case) -> list[int]:
    """Changes when the case's files do."""
    stats = [path.stat() for path in paths_of(case["image"]) if path.exists()]
    return [len(stats), sum(stat.st_size for stat in stats), sum(stat.st_mtime_ns for stat in stats)]
