"""A lesson runs where Numba is missing, and then each cell and slider gives what it gave at first.

Running a lesson is slow, so one kernel serves both checks. nbval runs the lessons with Numba.
"""

import re
import runpy

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from workbench.course import edition
from workbench.course.demo import WIDGET_VIEW

from support import ROOT

TOOL = runpy.run_path(str(ROOT / "tools" / "execute_notebooks.py"))
ADVICE = "pip install numba"


def shown(cell):
    """What a cell shows, but for the advice to install Numba, which is given only once."""
    outputs = [output for output in cell.outputs if ADVICE not in output.get("text", "")]
    bundles = (output.get("data") or {"text": output["text"]} for output in outputs)
    return [{kind: data[kind] for kind in data.keys() - {WIDGET_VIEW}} for data in bundles]


def run_twice(sources, folder):
    """Run the sources, then again from last to first, so that each meets the later ones' globals.

    A Demo is redrawn at once, after the first pass, and after the second.
    """
    first_pass, redraws = [], []
    for number, source in enumerate(sources):
        first_pass.append(source)
        if re.search(r"^Demo\(", source, re.MULTILINE):
            redraws.append(f"hash(demo_{number}.picture(**[*demo_{number}.corners()][-1]))")
            first_pass += [f"demo_{number} = Out[{len(first_pass)}]", redraws[-1]]
    cells = [new_code_cell(source) for source in first_pass + redraws + sources[::-1] + redraws]
    notebook = new_notebook(cells=cells)
    TOOL["execute"](notebook, folder)
    return notebook


def changed_cells(notebook):
    at_first = {}
    return {
        cell.source
        for cell in notebook.cells
        if at_first.setdefault(cell.source, shown(cell)) != shown(cell)
    }


@pytest.mark.slow
def test_the_search_finds_a_reused_name_a_generator_that_moves_on_and_a_stale_slider(tmp_path):
    setup = "import workbench as wb\nfrom workbench.course import Demo, Slider\n"
    setup += "rng, x = wb.Generator(0, backend='numpy'), 1"
    demo = "Demo(lambda fig, k: fig.suptitle(k * x), k=Slider('k', [0, 1], 0))"
    sources = [setup, "print(x)", "rng.bits(1)", demo, "x = 2", "1 + 1"]
    changed = changed_cells(run_twice(sources, tmp_path))
    assert {source.partition("(")[0] for source in changed} == {"print", "rng.bits", "hash"}


@pytest.mark.slow
@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)
def test_it_runs_without_numba_and_only_timings_change(lesson, tmp_path, monkeypatch):
    cells = [cell for cell in nbformat.read(lesson, as_version=4).cells if cell.cell_type == "code"]
    sources = [cell.source for cell in cells]
    needs_numba = "timing" in lesson.name
    if not needs_numba:
        (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['numba'] = None")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))  # This reaches a lesson's processes too.
        sources.append("assert wb.Generator().backend == 'numpy'")

    notebook = run_twice(sources, tmp_path)

    timed = {cell.source for cell in cells if "timed" in cell.metadata.get("tags", ())}
    assert changed_cells(notebook) - timed == set()
    text = nbformat.writes(notebook)
    assert text.count(": correct.") == text.count("# BEGIN SOLUTION")
    assert TOOL["stderr_of"](notebook).count(ADVICE) == (0 if needs_numba else 1)
