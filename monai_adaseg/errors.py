"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class AdasegError(Exception):
    """A failure whose message names the cause and the fix. The command line prints it with no traceback."""


class InputError(AdasegError, ValueError):
    """A file, folder or setting cannot be used."""


class TrainingError(AdasegError, RuntimeError):
    """Training stopped early. The last good checkpoint is kept."""


def root_cause(error: BaseException) -> BaseException:
    """What went wrong, from under the ``RuntimeError`` layers that MONAI's configs and transforms add."""
    while not isinstance(error, AdasegError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a misspelt ``name``, with the nearest valid one and, when they are few, all of them."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    if len(choices) <= 12 or not nearest:
        hint += f" Choose from: {', '.join(choices)}."
    return InputError(f"Unknown {kind} {name!r}.{hint}")
