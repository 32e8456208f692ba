"""Every lesson but the timing one runs, asserts and all, where Numba cannot be imported."""

import runpy

import nbformat
import pytest

from workbench.course import edition

from support import ROOT

TOOL = runpy.run_path(str(ROOT / "tools" / "execute_notebooks.py"))
LESSONS = [lesson for lesson in edition.lessons() if "timing" not in lesson.name]


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_it_runs_and_its_solutions_are_correct(lesson, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['numba'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))  # which reaches a lesson's own processes too
    notebook = nbformat.read(lesson, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert wb.Generator().backend == 'numpy'"))
    TOOL["execute"](notebook, tmp_path)
    text = nbformat.writes(notebook)
    assert text.count(": correct.") == text.count("# BEGIN SOLUTION")
    assert TOOL["stderr_of"](notebook).count("pip install numba") == 1
