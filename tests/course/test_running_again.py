"""After a full run, each cell and each slider of a lesson gives what it gave at first."""

import re
import runpy

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from workbench.course import edition
from workbench.course.demo import WIDGET_VIEW

from support import ROOT

TOOL = runpy.run_path(str(ROOT / "tools" / "execute_notebooks.py"))


def shown(cell):
    bundles = (output.get("data") or {"text": output["text"]} for output in cell.outputs)
    return [{kind: data[kind] for kind in data.keys() - {WIDGET_VIEW}} for data in bundles]


def changed_cells(sources, folder):
    """Run the sources, then again from last to first, so that each meets the later ones' globals.

    A Demo is redrawn at once, after the first pass, and after the second.
    """
    first_pass, redraws = [], []
    for number, source in enumerate(sources):
        first_pass.append(source)
        if re.search(r"^Demo\(", source, re.MULTILINE):
            redraws.append(f"hash(demo_{number}.picture(**[*demo_{number}.corners()][-1]))")
            first_pass += [f"demo_{number} = _", redraws[-1]]
    cells = [new_code_cell(source) for source in first_pass + redraws + sources[::-1] + redraws]
    notebook = new_notebook(cells=cells)
    TOOL["execute"](notebook, folder)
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
    changed = changed_cells([setup, "print(x)", "rng.bits(1)", demo, "x = 2", "1 + 1"], tmp_path)
    assert {source.partition("(")[0] for source in changed} == {"print", "rng.bits", "hash"}


@pytest.mark.slow
@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)
def test_only_cells_that_time_something_change(lesson, tmp_path):
    cells = [cell for cell in nbformat.read(lesson, as_version=4).cells if cell.cell_type == "code"]
    timed = {cell.source for cell in cells if "timed" in cell.metadata.get("tags", ())}
    assert changed_cells([cell.source for cell in cells], tmp_path) - timed == set()
