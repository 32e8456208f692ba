"""tools/execute_notebooks.py, run as `make notebooks` runs it."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

TOOL = Path(__file__).parents[2] / "tools" / "execute_notebooks.py"


def write_notebook(folder, source):
    path = folder / "lesson.ipynb"
    cell = new_code_cell(source, metadata={"scrolled": True, "tags": ["kept"]})
    nbformat.write(new_notebook(cells=[cell], metadata={"widgets": {}}), path)
    return path


def run_tool(path):
    return subprocess.run([sys.executable, TOOL, path], capture_output=True, text=True)


@pytest.mark.slow
def test_it_uses_this_interpreter_and_a_second_run_changes_nothing(tmp_path):
    path = write_notebook(tmp_path, f"import sys\nprint(sys.prefix == {sys.prefix!r})")
    assert run_tool(path).returncode == 0
    first = path.read_bytes()
    assert run_tool(path).returncode == 0
    assert path.read_bytes() == first

    notebook = nbformat.read(path, as_version=4)
    assert notebook.cells[0].outputs[0].text == "True\n"
    assert notebook.cells[0].metadata == {"tags": ["kept"]}
    assert set(notebook.metadata) == {"kernelspec", "language_info"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "reason"),
    [("1 / 0", "a cell failed"), ("import warnings\nwarnings.warn('old')", "wrote to stderr")],
)
def test_a_failure_or_warning_leaves_the_notebook_alone(tmp_path, source, reason):
    path = write_notebook(tmp_path, source)
    before = path.read_bytes()
    result = run_tool(path)
    assert result.returncode == 1
    assert reason in result.stderr
    assert path.read_bytes() == before
