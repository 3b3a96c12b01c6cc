"""Writes api.md from the docstrings of the public names: python docs/make_api.py"""

import importlib
import inspect
import pkgutil
import re
from annotationlib import Format
from pathlib import Path
from typing import Any

import monai_adaseg

PAGE = Path(__file__).with_name("api.md")
OPENING = "# API reference\n\n`python docs/make_api.py` writes this page from the docstrings."


class _ByName:
    """Stands for a default whose own text would hold an address."""

    def __init__(self, default: Any) -> None:
        self.name = getattr(default, "__name__", type(default).__name__)

    def __repr__(self) -> str:
        return self.name


def prose(documented: Any) -> str:
    """The docstring, with its reStructuredText marks as plain backticks."""
    return re.sub(r":(func|class|meth|attr):`|``", "`", inspect.cleandoc(documented.__doc__ or ""))


def signature(function: Any) -> str:
    parameters = [
        each.replace(
            annotation=each.empty, default=_ByName(each.default) if " at 0x" in repr(each.default) else each.default
        )
        for each in inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def entry(name: str, value: Any) -> list[str]:
    if not inspect.isroutine(value) and not (inspect.isclass(value) and value.__module__.startswith("monai_adaseg")):
        return [f"### {name}", f"`{tuple(value) if isinstance(value, dict | tuple) else value}`"]
    text = prose(value)
    methods = [
        f"- `{key}{signature(getattr(value, key))}`: {' '.join(summary.split())}"
        for key, member in vars(value).items()
        if inspect.isroutine(member) and (key == "__call__" or not key.startswith("_"))
        if (summary := prose(member).partition("\n\n")[0])
    ]
    return [f"### {name}", f"`{name}{signature(value)}`", f"```text\n{text}\n```" if text else "", "\n".join(methods)]


def render() -> str:
    subpackages = [each.name for each in pkgutil.walk_packages(monai_adaseg.__path__, "monai_adaseg.") if each.ispkg]
    parts = [OPENING]
    for package in map(importlib.import_module, ["monai_adaseg", *sorted(subpackages)]):
        parts += [f"## {package.__name__}", prose(package)]
        for name in package.__all__:
            parts += entry(name, getattr(package, name))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
