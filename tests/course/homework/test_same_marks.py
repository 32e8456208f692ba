"""A mark equals what a run from the top shows in a real Jupyter kernel."""

import inspect
import random
import re
import runpy
import shutil
import textwrap
from pathlib import Path

import nbformat
import pytest

from workbench.course import EXERCISES, edition

from classroom import (
    CHECK,
    HEAD,
    LESSON_2,
    SOLUTIONS,
    diagnose,
    hand_in,
    marks,
    page,
    workbench,
    write_private,
)
from support import ROOT, optional_library

pytestmark = pytest.mark.slow
TOOL = runpy.run_path(str(ROOT / "tools" / "execute_notebooks.py"))
RIGHT = HEAD + "return rate / (1 - rate) * np.sum((w * x) ** 2)"
BY_HELPER = HEAD + "return odds(rate) * np.sum((w * x) ** 2)"
ODDS, BAD_ODDS = "def odds(r):\n    return r / (1 - r)", "def odds(r):\n    return r"
#: Ways to answer one exercise, each of which shows a tick.
UNTIDY = {
    "helper-reused": [ODDS, BY_HELPER + CHECK, "odds = 3"],
    "library-reused": [
        RIGHT.replace("np.sum", "stats.norm(0).cdf(0) * 2 * sum") + CHECK,
        "stats=1",
    ],
    "name-reused": [RIGHT + CHECK, "import matplotlib.pyplot as p\nneuron_variance = p.subplot()"],
    "helper-corrected": [f"{BAD_ODDS}\n{BY_HELPER}", ODDS, CHECK],
    "old-in-a-string": [RIGHT + CHECK, f"'''\n{HEAD}return 0\n'''"],
    "help": ["np.where?\n" + RIGHT + CHECK],
    "timeit": ["t = %timeit -o -n1 -r1 1\n" + RIGHT + " * (t.loops == 1)" + CHECK],
    "time": ["%time one = 1", RIGHT + " * one" + CHECK],
    "cell-magic": ["%%time\n" + RIGHT, "%%capture\nunused = 1", CHECK],
    "indented": [textwrap.indent(RIGHT + CHECK, "    ")],
    "attribute": ["class cfg: pass", "cfg.one = 1", RIGHT + " * cfg.one" + CHECK],
    "future": ["from __future__ import annotations", RIGHT.replace("w,", "w: Later,", 1) + CHECK],
    "last-output": ["1", "one = _", RIGHT + " * one" + CHECK],
    "await": ["import asyncio\none = await asyncio.sleep(0, 1)", RIGHT + " * one" + CHECK],
    "event-loop": ["import asyncio\nasyncio.get_running_loop()\n" + RIGHT + CHECK],
    "own-module": [f"%%writefile mine.py\n{ODDS}", "from mine import odds", BY_HELPER + CHECK],
    "shell": ["%matplotlib inline\n%autosave 9\n!echo 1 > one.txt\n" + RIGHT + CHECK],
    "raises-later": [ODDS + "\n1 / 0", "import sys; sys.exit()", "not Python!", BY_HELPER + CHECK],
    "lambda": [
        RIGHT,
        'print(check_exercise(answer=lambda *a: neuron_variance(*a), name="neuron-variance"))',
    ],
    "uses-outcome": [
        HEAD + "return 0",
        f"if not {CHECK.strip()}:\n" + textwrap.indent(RIGHT, " "),
        CHECK,
    ],
    "strict-numpy": ["np.seterr(all='raise')", RIGHT + " + 1 / (np.ones(1) / 0)[0]" + CHECK],
    "thread-local": [
        "import threading\nlocal = threading.local()\nlocal.two = 2",
        RIGHT + " * getattr(local, 'two', 1)" + CHECK,
    ],
    "shadows-a-library": [
        f"%%writefile nbval.py\n{ODDS}",
        "from nbval import odds",
        BY_HELPER + CHECK,
    ],
    "threads": [
        "from concurrent.futures import ThreadPoolExecutor as Pool",
        "one = Pool().submit(int, 1).result()",
        RIGHT + " * one" + CHECK,
    ],
}


def run_in_jupyter(path, folder):
    """Run and save the notebook, going on after errors. Return whether each exercise has a tick."""
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.metadata["tags"] = ["raises-exception"]
    TOOL["execute"](notebook, folder)
    nbformat.write(notebook, path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
    return {name: sign == "✓" for sign, name in re.findall(r"^([✓✗○]) (\S+):", shown, re.M)}


def ticks_in(row):
    return {name: row[name] == "1" for name in LESSON_2}


def test_untidy_answers_that_show_a_tick_earn_the_mark():
    workbench("assign hw --lesson 2")
    for name, cells in UNTIDY.items():
        hand_in(f"in/{name}.ipynb", neuron_variance=cells)
    rows = marks()
    assert {name: (row["total"], row["notes"]) for name, row in rows.items()} == dict.fromkeys(
        UNTIDY, ("4", "")
    )


def untidy_cells(rng):
    """Lesson 2's answers, after a dozen edits that may mend or break them."""
    blocks = []
    for function in ("true_rate", "neuron_variance", "backward", "drop_channels"):
        definition, _, call = SOLUTIONS[function].rpartition("\n\n\n")
        scaled = f"plain = {function}\n{function} = lambda *a, f=plain: f(*a) * scale()"
        blocks.append([definition, scaled, call])
    blocks[1] = rng.choice(list(UNTIDY.values()))
    cells = ["def scale():\n    return 1", *(cell for block in blocks for cell in block)]
    names = ["true_rate", "neuron_variance", "backward", "drop_channels", "scale", "odds", "np"]
    for _ in range(12):
        place, name = rng.randrange(len(cells)), rng.choice(names)
        match rng.randrange(9):
            case 0:
                cells.insert(place + 1, rng.choice([f"{name} = 5", f"del {name}", f"{name}?"]))
            case 1 | 2:
                cells.insert(place + 1, f"def scale():\n    return {rng.choice([1, 1, 2])}")
            case 3:
                cells.insert(rng.randrange(place, len(cells) + 1), cells[place])
            case 4:
                cells.insert(place + 1, f"old = {cells[place]!r}")
            case 5:
                cells.insert(place + 1, rng.choice(["1 / 0", "def (", "%nothing", "unknown"]))
            case 6 if "check_exercise" not in cells[place]:
                cells[place] += "\nraise ValueError"
            case 7 if not cells[place].startswith("%%"):
                cells[place] = textwrap.indent(cells[place].strip("\n"), "  ")
            case 8:
                cells.append(f"def {name}(*arguments):\n    return 0")
    return cells


def test_randomly_untidy_notebooks_get_the_marks_that_jupyter_shows(tmp_path):
    workbench("assign hw --lesson 2")
    rng, shown = random.Random(0), {}
    for name in map(str, range(16)):
        nothing = dict.fromkeys(("true_rate", "backward", "drop_channels"), "pass")
        hand_in(path := f"in/{name}.ipynb", neuron_variance=untidy_cells(rng), **nothing)
        (tmp_path / name).mkdir()
        shown[name] = run_in_jupyter(path, tmp_path / name)
    rows = marks(jobs=2)
    # Where Jupyter shows an error in place of an outcome, there is nothing to compare.
    compared = [(name, exercise) for name in shown for exercise in shown[name]]
    for name, exercise in compared:
        assert ticks_in(rows[name])[exercise] == shown[name][exercise], (name, exercise)
        assert rows[name]["notes"] == ""
    assert len(compared) > 40
    assert {shown[name][exercise] for name, exercise in compared} == {True, False}


def test_a_saved_outcome_that_differs_from_the_mark_is_noted(tmp_path):
    write_private()
    workbench("assign hw --lesson 2 --private private")
    in_float32 = HEAD + "return np.float32(rate / (1 - rate) * np.sum((w * x) ** 2))"
    hand_in("ran.ipynb", before=[ODDS], neuron_variance=BY_HELPER + CHECK, backward="pass")
    run_in_jupyter("ran.ipynb", tmp_path)
    saved = Path("ran.ipynb").read_text("utf-8")
    Path("in/deleted.ipynb").write_text(saved.replace("def odds", "def gone"), "utf-8")
    Path("in/mended.ipynb").write_text(saved.replace("✓ neuron", "✗ neuron"), "utf-8")
    hand_in("in/hidden.ipynb", neuron_variance=in_float32 + CHECK)
    run_in_jupyter("in/hidden.ipynb", tmp_path)
    notes = {name: row["notes"] for name, row in marks().items()}
    assert notes == {
        "deleted": "neuron-variance was saved with a tick, but gets none in a run from the top.",
        "mended": "neuron-variance was saved with no tick, but passes in a run from the top.",
        "hidden": "neuron-variance was saved with a tick, but does not pass the hidden check.",
    }


def test_with_no_check_a_function_is_taken_just_after_its_last_definition():
    workbench("assign hw --lesson 2")
    answers = {
        "names-reused": ([ODDS, BY_HELPER, "odds = neuron_variance = 1"], "1"),
        "redefined": ([HEAD + "return 0", RIGHT], "1"),
        "helper-comes-later": ([BY_HELPER, "pass", ODDS, BAD_ODDS], "1"),
        "raises-before-check": ([RIGHT + "\nprint(only_in_the_lesson)" + CHECK], "1"),
        "spoilt": ([RIGHT, HEAD + "return 0"], "0"),
        "no-helper": ([BY_HELPER], "0"),
    }
    for name, (cells, _) in answers.items():
        hand_in(f"in/{name}.ipynb", neuron_variance=cells)
    found = {name: row["neuron-variance"] for name, row in marks().items()}
    assert found == {name: mark for name, (_, mark) in answers.items()}


def test_a_mystery_is_measured_from_the_students_own_draws():
    Path("class.txt").write_text("s1\ns2\ns3\n")
    workbench("assign hw --roster class.txt")
    check = '\ncheck_exercise("mystery-sampler", diagnosis)'
    answers = {
        "s1": ["found = diagnose(mystery(99_000))", "def diagnosis():\n    return found" + check],
        "s2": ["def diagnosis():\n    return diagnose(mystery(99_000))" + check],  # works once
        "s3": ["def diagnosis():\n    return diagnose(np.load('mystery.npy'))"],
    }
    for student, cells in answers.items():
        helper = [inspect.getsource(diagnose)]
        hand_in(f"in/{student}.ipynb", f"hw/{student}/hw.ipynb", helper, diagnosis=cells)
    assert [row["total"] for row in marks().values()] == ["1", "1", "1"]


def test_files_beside_a_notebook_and_two_lessons_for_one_homework():
    workbench("assign hw --lesson 4 --lesson 12")
    Path("in/lessons").mkdir()
    for number in (4, 12):
        shutil.copy(edition.lessons()[number], "in/lessons")
    imported = 'from mine import polar\ncheck_exercise("polar-method", polar)'
    hand_in("in/module/work/hw.ipynb", polar=imported)
    definition = SOLUTIONS["polar"].partition("\ncheck_exercise")[0]
    Path("in/module/work/mine.py").write_text(f"import numpy as np\n{definition}", "utf-8")
    hand_in("in/utf-16.ipynb")
    Path("in/utf-16.ipynb").write_text(Path("in/utf-16.ipynb").read_text("utf-8"), "utf-16")
    assert [row["total"] for row in marks().values()] == ["7", "7", "7"]  # All are right.


def test_every_model_answer_earns_its_mark_and_no_stub_does():
    optional_library("torch")
    workbench("assign hw " + " ".join(f"--lesson {n}" for n in range(len(edition.lessons()))))
    hand_in("in/model.ipynb")
    shutil.copy("hw/hw.ipynb", "in/blank.ipynb")
    rows = marks("grade hw in --timeout 120")
    assert {rows["model"][name] for name in EXERCISES} == {"1"}
    assert (rows["model"]["total"], rows["model"]["notes"]) == (f"{len(EXERCISES)}", "")
    assert rows["blank"]["total"] == "0"
    assert page("blank").count("not answered") == len(EXERCISES)
