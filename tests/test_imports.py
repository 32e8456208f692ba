"""Imports run one way, and the judge shares nothing with the judged."""

import ast

import pytest

from support import ROOT

MAY_IMPORT = {
    "backends": {"interrupts"},
    "samplers": {"backends"},
    "plots": {"saving"},
    "validation": {"plots", "saving"},
    "suite": {"generator", "samplers", "backends", "validation"},
    "timing": {"generator", "samplers", "backends", "validation", "plots", "saving"},
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, _, rest = (prefix + alias.name).partition(".")
                if top == "workbench" and rest:
                    yield rest.partition(".")[0]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    paths = list((ROOT / "workbench" / package).rglob("*.py"))
    used = {part for path in paths for part in imported_parts(path)}
    assert used - {package} == MAY_IMPORT[package]
