"""A teacher's commands and a class's notebooks, for the tests of homework."""

import contextlib
import csv
import functools
import re
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import nbformat
import numpy as np
from typer.testing import CliRunner

from workbench.cli import app
from workbench.course import edition
from workbench.course.grading import assignment, trial
from workbench.course.grading.remote_kernel import Rules

from support import ROOT, skip_outside_ci

LESSON_2 = ["rate-on-a-grid", "neuron-variance", "dropout-backward", "channel-dropout"]
SOLUTIONS = {
    task.function: task.source for task in assignment.of_lessons(range(len(edition.lessons())))
}
HEAD = "def neuron_variance(w, x, rate):\n    "
CHECK = '\ncheck_exercise("neuron-variance", neuron_variance)'
_PAGE = (ROOT / "docs" / "homework.md").read_text(encoding="utf-8")
_TEMPLATES = dict(re.findall(r"^```py\n# private/(\S+)\n(.*?)^```", _PAGE, re.M | re.S))


def workbench(words, status=0):
    result = CliRunner().invoke(app, words.split())
    assert result.exit_code == status, result.output
    return result.output


@functools.cache
def _obstacle():
    with tempfile.TemporaryDirectory() as workspace:
        return trial.why_not_confined(Rules({}, Path(workspace)), [])


def need_confinement():
    if obstacle := _obstacle():
        skip_outside_ci(f"this machine cannot confine a notebook: {obstacle}")


def write_private():
    """The two private files that the docs show."""
    Path("private").mkdir()
    for name, text in _TEMPLATES.items():
        Path("private", name).write_text(text, encoding="utf-8")


def hand_in(path, handout="hw/hw.ipynb", before=(), after=(), **answers):
    """The handout with the model answers, but for these. An answer may be a list of cells."""
    notebook = nbformat.read(handout, as_version=4)
    cells = []
    for cell in notebook.cells:
        defined = cell.cell_type == "code" and re.search(r"^def (\w+)", cell.source, re.M)
        if answer := defined and (SOLUTIONS | answers).get(defined[1]):
            cells += map(nbformat.v4.new_code_cell, [answer] if type(answer) is str else answer)
        else:
            cells.append(cell)
    cells[2:2] = map(nbformat.v4.new_code_cell, before)
    notebook.cells = [*cells, *map(nbformat.v4.new_code_cell, after)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
    return Path(path).read_bytes()


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return Path(path).read_bytes()


def read_rows(path="marks.csv", delimiter=","):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def write_rows(rows, delimiter=","):
    with Path("marks.csv").open("w", encoding="utf-8", newline="") as file:
        titles = list(dict.fromkeys(title for row in rows for title in row))
        table = csv.DictWriter(file, titles, delimiter=delimiter)
        table.writeheader()
        table.writerows(rows)


def run_grade(words="grade hw in", status=0, jobs=1, trials=False):
    """Run `grade`, and return what it prints. The notebooks are confined with or without `trials`.

    The command starts with a trial of the confinement and one of the hidden checks. Each takes
    seconds, and repeats one that `need_confinement` or `assign` has made. So they run only for
    the tests that ask. A second job takes as long to start.
    """
    need_confinement()
    no_trials = mock.patch.multiple(
        trial, require_confinement=mock.DEFAULT, require_sound_checks=mock.DEFAULT
    )
    with contextlib.nullcontext() if trials else no_trials:
        return workbench(f"{words} --jobs {jobs}", status)


def marks(words="grade hw in", jobs=1, trials=False):
    """Run `grade`, and return the rows of its marks by submission."""
    run_grade(words, jobs=jobs, trials=trials)
    return {row["submission"]: row for row in read_rows()}


def page(name):
    return Path(f"marks-feedback/{name}.html").read_text(encoding="utf-8")


def diagnose(z):
    """A mystery's cause and size, found as a good student would."""
    values, counts = np.unique(z, return_counts=True)
    if len(values) < len(z) / 2:
        return "repeats", np.flatnonzero((z[1:-1] == z[0]) & (z[2:] == z[1]))[0] + 1
    if counts.max() > 99:
        return "stuck position", np.median(np.diff(np.flatnonzero(z == values[counts.argmax()])))
    measured = {"shifted": z.mean(), "correlated": np.corrcoef(z[1:], z[:-1])[0, 1]}
    if measured[cause := max(measured, key=measured.get)] > 0.04:
        return cause, measured[cause]
    return ("too wide", z.std()) if z.std() > 1.025 else ("tails cut", abs(z).max())
