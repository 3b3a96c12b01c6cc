"""Opening a bundle's configs with a user's settings, and explaining what goes wrong in them."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow, ReferenceResolver

from monai_adaseg.errors import AdasegError, InputError, root_cause, unknown_name


def overlay_names(root: Path, kind: str) -> list[str]:
    """The methods or presets that a bundle has. ``method_M_P.yaml`` adjusts method M to preset P, and is neither."""
    names = [path.stem.removeprefix(f"{kind}_") for path in (root / "configs").glob(f"{kind}_*.yaml")]
    if kind == "preset":
        return ["fast", *names]
    return [name for name in names if name.rpartition("_")[2] not in overlay_names(root, "preset")]


def training_configs(root: Path, method: str | None, preset: str) -> list[str]:
    """``train.yaml`` and its overlays, in the order in which they apply."""
    for kind, name in (("preset", preset), ("method", method)):
        if name is not None and name not in overlay_names(root, kind):
            raise unknown_name(kind, name, overlay_names(root, kind))
    names = ["train", f"preset_{preset}", f"method_{method}", f"method_{method}_{preset}"]
    return [name for name in names if (root / "configs" / f"{name}.yaml").is_file()]


def open_workflow(root: Path, configs: Sequence[str], kind: str, **values: Any) -> ConfigWorkflow:
    """Users' paths must be among ``values`` as ``Path`` objects, which no config parses."""
    files = [str(root / "configs" / f"{name}.yaml") for name in configs]
    notices = logging.getLogger("monai.bundle.workflows")
    notices.disabled = True  # it warns that it was told to leave logging alone
    try:
        with explained_errors():
            return ConfigWorkflow(files, logging_file=False, workflow_type=kind, bundle_root=root, **values)
    finally:
        notices.disabled = False


def apply_settings(parser: ConfigParser, settings: Mapping[str, Any]) -> None:
    """Sets ids that the config has, to values of the kind that it has there. A component may gain an argument."""
    for key, value in settings.items():
        parent_id, last = ReferenceResolver.split_id(key, last=True)
        parent = parser.get(parent_id)
        if key not in parser and not (isinstance(parent, dict) and parent.keys() & {"_target_", "name"}):
            raise unknown_name("setting", key, _ids(parser.get(), depth=len(ReferenceResolver.split_id(key))))
        current, is_expression = parser.get(key), isinstance(value, str) and value.startswith(("$", "@"))
        if isinstance(current, bool | int | float) and not is_expression and not isinstance(value, list | None):
            wanted = "true or false" if isinstance(current, bool) else "a number"
            if not isinstance(value, int | float) or isinstance(value, bool) != isinstance(current, bool):
                raise InputError(f"The setting {last} takes {wanted}, such as {str(current).lower()}, not {value!r}.")
        parser[key] = value


def unused_settings(parser: ConfigParser, settings: Iterable[str]) -> list[str]:
    """Those that nothing built so far has asked for."""
    used = {ReferenceResolver.split_id(each)[0] for each in parser.ref_resolver.resolved_content}
    return [key for key in settings if ReferenceResolver.split_id(key)[0] not in used]


def _ids(config: Any, depth: int) -> list[str]:
    if depth == 0 or not isinstance(config, dict):
        return []
    keys = [key for key in config if not key.startswith("_")]
    return [*keys, *(f"{key}#{inner}" for key in keys for inner in _ids(config[key], depth - 1))]


@contextmanager
def explained_errors() -> Iterator[None]:
    """Around building what a config describes, where any error is one of the input or the settings."""
    try:
        yield
    except Exception as error:
        cause = root_cause(error)
        if isinstance(cause, AdasegError):
            raise cause from None
        raise InputError(f"The bundle cannot run with these settings. {type(cause).__name__}: {cause}") from error


def build(workflow: ConfigWorkflow, *ids: str) -> list[Any]:
    """Instantiates the ids, in order."""
    with explained_errors():
        workflow.initialize()
        return [workflow.parser.get_parsed_content(each) for each in ids]
