"""Each lesson as a student gets it runs to the end, alone in a folder, and its sliders work."""

import re
import runpy

import nbformat
import pytest

from workbench.course import edition

from support import ROOT

TOOL = runpy.run_path(str(ROOT / "tools" / "execute_notebooks.py"))
MOVE_THE_SLIDERS = """
import gc, ipywidgets
boxes = [thing for thing in gc.get_objects() if type(thing) is ipywidgets.VBox]
for *sliders, frame, trouble in (box.children for box in boxes):
    for slider in sliders:
        before = frame.children[0].value
        slider.index = 0 if slider.index else len(slider.options) - 1
        assert not trouble.value, trouble.value
        assert frame.children[0].value != before, slider.description
len(boxes)
"""


@pytest.mark.slow
@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)
def test_it_runs_to_the_end_and_says_which_exercises_are_open(lesson, tmp_path):
    edition.copy_lessons(tmp_path / "copies")
    text = (tmp_path / "copies" / lesson.name).read_text(encoding="utf-8")
    assert not re.search("(BEGIN|END) SOLUTION|: correct\\.", text)

    notebook = nbformat.reads(text, as_version=4)
    nbformat.validate(notebook)
    names = [
        m[1] for c in notebook.cells for m in re.finditer(r'check_exercise\("(.+?)"', c.source)
    ]
    notebook.cells.append(nbformat.v4.new_code_cell(MOVE_THE_SLIDERS))
    TOOL["execute"](notebook, tmp_path)
    assert TOOL["stderr_of"](notebook) == ""
    assert re.findall("○ (.+?): still open", nbformat.writes(notebook)) == names != []

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type == "error"] == []
    demos = [cell.outputs for cell in notebook.cells if re.search(r"^Demo\(", cell.source, re.M)]
    assert outputs[-1].data["text/plain"] == str(len(demos))
    assert all(sum("image/png" in output.data for output in own) == 1 for own in demos)
