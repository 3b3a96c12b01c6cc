"""MONAI looks a short ``_target_`` up in every loaded module whose name starts with "monai", ours included."""

import ast
from pathlib import Path

import monai

import monai_adaseg


def defined_names(package):
    """Each module-level class and function, with its file. Reading the source needs no optional dependency."""
    root = Path(package.__file__).parent
    return [
        (node.name, str(path.relative_to(root)))
        for path in root.rglob("*.py")
        for node in definitions(ast.parse(path.read_bytes()))
    ]


def definitions(parent):
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node
        elif not isinstance(node, ast.expr):  # under an if or a try
            yield from definitions(node)


def test_no_name_of_ours_can_replace_one_of_monais():
    ours, theirs = defined_names(monai_adaseg), dict(defined_names(monai))
    assert "SizeConstraintLoss" in dict(ours)
    assert {"DiceLoss", "LoadImaged", "sliding_window_inference"} <= set(theirs)
    assert [f"{name} in {path} (MONAI: {theirs[name]})" for name, path in ours if name in theirs] == []
