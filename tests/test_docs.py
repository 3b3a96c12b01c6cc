"""Runs the examples in the manual and in the docstrings."""

import doctest
import importlib
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^ *```python *\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def python_blocks(page):
    """Each block, moved down to its line in the page so that a traceback points there."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(1)) + textwrap.dedent(match[1]) for match in PYTHON_BLOCK.finditer(text)
    ]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if python_blocks(page)]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("monai_adaseg/**/*.py"))
    if b">>> " in path.read_bytes()
]


@pytest.fixture(autouse=True)
def _seeded_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def test_examples_are_found():
    assert ROOT / "docs/losses.md" in PAGES
    assert "monai_adaseg.losses.size" in MODULES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)  # dataclasses and pickling look a class's module up
    for block in python_blocks(page):
        exec(compile(block, str(page), "exec"), vars(module))


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    result = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert result.attempted > 0
    assert result.failed == 0
