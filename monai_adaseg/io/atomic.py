"""Writing a file so that it is either whole or absent."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden sibling of ``path`` to write to, which becomes ``path`` only if the block succeeds.

    The sibling has the same suffixes, so writers that choose a format by name still work. Parent folders are made.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Only the end of the name is kept, or the prefix could push a long one past the file system's limit.
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name[-48:]}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Deletes what :func:`atomic_path` was writing under ``folder`` when its process was killed."""
    for path in folder.rglob(f".{'[0-9a-f]' * 12}-*"):
        path.unlink()
