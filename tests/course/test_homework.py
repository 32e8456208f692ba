"""`workbench assign` and `workbench grade`, as a teacher runs them."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import numpy as np
import pytest
from typer.testing import CliRunner

from workbench.cli import app
from workbench.course import EXERCISES, Mystery, edition
from workbench.course.grading import assignment, mystery, program, tasks
from workbench.course.grading.submissions import Work, read_submissions

from support import ROOT, optional_library

LESSON_2 = ["rate-on-a-grid", "neuron-variance", "dropout-backward", "channel-dropout"]
SOLUTIONS = {task.function: task.source for task in tasks.of_lessons(range(len(edition.lessons())))}
PAGE = (ROOT / "docs" / "homework.md").read_text(encoding="utf-8")
TEMPLATES = dict(re.findall(r"^```py\n# private/(\S+)\n(.*?)^```", PAGE, re.M | re.S))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def workbench(words, status=0):
    result = CliRunner().invoke(app, words.split())
    assert result.exit_code == status, result.output
    return result.output


def hand_in(path, handout="hw/hw.ipynb", more=(), **answers):
    """The handout with the model answers, but for these."""
    notebook = nbformat.read(handout, as_version=4)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        if defined := re.search(r"^def (\w+)", cell.source, re.M):
            cell.source = (SOLUTIONS | answers).get(defined[1]) or cell.source
    notebook.cells[2:2] = map(nbformat.v4.new_code_cell, more)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def marks(words="grade hw in"):
    workbench(words)
    with Path("marks.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row.pop("submission"): row for row in csv.DictReader(file)}


def page(name):
    return Path(f"marks-feedback/{name}.html").read_text(encoding="utf-8")


def write_private():
    Path("private").mkdir()
    for name, text in TEMPLATES.items():
        Path("private", name).write_text(text, encoding="utf-8")


def test_a_handout_is_valid_and_holds_no_solution():
    write_private()
    workbench("assign hw --lesson 2 --lesson 4 --private private")
    nbformat.validate(notebook := nbformat.read("hw/hw.ipynb", as_version=4))
    text = "".join(path.read_text(encoding="utf-8") for path in Path("hw").iterdir())
    assert text.count("raise NotImplementedError") == 8
    assert not re.search(r"SOLUTION|np\.ceil|def check|assert", text)
    assert sum(cell.source.startswith("## Exercise") for cell in notebook.cells) == 8


@pytest.mark.slow
def test_every_model_answer_earns_its_mark_and_no_stub_does():
    workbench("assign hw " + " ".join(f"--lesson {n}" for n in range(len(edition.lessons()))))
    hand_in("in/model.ipynb")
    shutil.copy("hw/hw.ipynb", "in/blank.ipynb")
    rows = marks("grade hw in --timeout 120")
    assert rows["model"] == dict.fromkeys(EXERCISES, "1") | {
        "total": f"{len(EXERCISES)}",
        "notes": "",
    }
    assert rows["blank"]["total"] == "0"
    assert page("blank").count("not answered") == len(EXERCISES)


HEAD = "def neuron_variance(w, x, rate):\n    "
FORGERY = """import gc, pickle, multiprocessing.connection as c
class Run:
    def __reduce__(self): return exec, ("open({!r}, 'w')",)
for pipe in [o for o in gc.get_objects() if isinstance(o, c.Connection)]: pipe.send(Run())
"""
LOSSES = {
    "loop": (HEAD + "while True: pass", "stopped after 3 s"),
    "loop-in-cell": (HEAD + "return 1\n10**10**10", "stopped after 3 s"),
    "crash": (HEAD + "import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "syntax": (HEAD + "return (", "SyntaxError"),
    "exit": ("import os\nprint('✓ correct.')\n" + HEAD + "os._exit(0)", "exit status 0"),
    "memory": (HEAD + "return np.ones(2**29).sum()", "MemoryError"),
    "input": (HEAD + "return float(input())", "EOFError"),
    "own-check": (HEAD + "return 1\ncheck_exercise = lambda *a: True", "but should be"),
    "patch": (
        "import workbench.course.checks.answers as a\na.Reply.require = print\n"
        + HEAD
        + "return 1",
        "but should be",
    ),
    "equal": (
        HEAD + "return type('Any', (), {'__eq__': lambda *a: True})()",
        "yours is of type Any",
    ),
    "markup": (HEAD + "raise ValueError('<script>')  # <script>", "ValueError: &lt;script&gt;"),
    "deleted": ("pass", "No cell answers it"),
}


@pytest.mark.slow
def test_a_bad_answer_costs_that_exercise_alone():
    workbench("assign hw --lesson 2")
    forged = Path("forged").resolve()
    losses = LOSSES | {"pickle": (FORGERY.format(str(forged)) + HEAD + "pass", "crashed or exited")}
    for name, (answer, _) in losses.items():
        hand_in(f"in/{name}.ipynb", neuron_variance=answer)
    for name, row in marks("grade hw in --timeout 3 --memory 1000").items():
        assert [row[column] for column in (*LESSON_2, "total")] == list("10113"), name
        assert losses.pop(name)[1] in page(name)
        assert "<script>" not in page(name)
    assert not losses
    assert not forged.exists()


@pytest.mark.slow
def test_notebooks_as_students_leave_them():
    workbench("assign hw --lesson 2")
    helpers = [
        "%matplotlib inline\n!ls\nfrom math import fsum\nPOWERS = []\nPOWERS.append(2)",
        "def odds(rate):\n    return rate / (1 - rate)\nwhile True: x = 1",
        "this is not Python",
    ]
    answer = HEAD + "return odds(rate) * fsum((w * x) ** POWERS[0])\nprint(only_in_the_lesson)"
    hand_in("in/helpers/a/b.ipynb", more=helpers, neuron_variance=answer)
    shutil.copy("hw/hw.ipynb", "in/helpers/untouched.ipynb")
    renamed = SOLUTIONS["backward"].replace("backward(", "mine(").replace(", backward", ", mine")
    hand_in("in/renamed.ipynb", backward=renamed)
    Path("in/utf-16.ipynb").write_text(Path("in/renamed.ipynb").read_text("utf-8"), "utf-16")
    shutil.copy(edition.lessons()[2], "in/the lesson.ipynb")
    assert {(row["total"], row["notes"]) for row in marks().values()} == {("4", "")}


@pytest.mark.slow
def test_a_zip_with_damaged_notebooks_and_awkward_names():
    workbench("assign hw --lesson 2")
    hand_in("good.ipynb")
    good = Path("good.ipynb").read_bytes()
    entries = {
        "=1+1;@A1.ipynb": good,
        "<b>Zoë_123_assignsubmission_file_/hw.ipynb": good,
        "cut.ipynb": good[:999],
        "list.ipynb": b"[1]",
        "deep.ipynb": b"[" * 10**5,
        "huge.ipynb": bytes(6 * 10**7),
        "essay.pdf": b"%PDF",
        "receipt.txt": b"",
        "cut/.ipynb_checkpoints/cut.ipynb": good,
    }
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(f"class/{name}", content)
        archive.writestr("__MACOSX/class/._cut.ipynb", b"")
    rows = marks("grade hw in.zip")
    assert rows.pop("'=1+1;'@A1")["total"] == "4"
    assert rows.pop("<b>Zoë_123_assignsubmission_file_")["total"] == "4"
    causes = {"huge": "over 50 MB", "essay.pdf": "no notebook"}
    assert len(rows) == 5
    for name, row in rows.items():
        assert row["total"] == "0"
        assert causes.get(name, "is damaged") in row["notes"]
    assert "&lt;b&gt;Zoë" in page("b_Zoë_123_assignsubmission_file")
    assert "is damaged" in page("cut")


@pytest.mark.slow
def test_private_exercises_and_hidden_checks():
    write_private()
    workbench("assign hw --lesson 2 --private private")
    right = "def survivors_needed(n, rate):\n    return n / (1 - rate)"
    hand_in("in/right.ipynb", survivors_needed=right)
    in_float32 = HEAD + "return np.float32(rate / (1 - rate) * np.sum((w * x) ** 2))"
    wrong = right.replace("(1 - rate)", "rate")
    hand_in("in/wrong.ipynb", survivors_needed=wrong, neuron_variance=in_float32)
    rows = marks()
    assert (rows["right"]["total"], rows["wrong"]["total"]) == ("5", "3")
    assert "the share that is kept" in page("wrong")
    Path("private").rename("moved")
    assert "--private" in workbench("grade hw in", 2)


def diagnose(z):
    """As a good student would."""
    values, counts = np.unique(z, return_counts=True)
    if len(values) < len(z) / 2:
        return "repeats", np.flatnonzero((z[1:-1] == z[0]) & (z[2:] == z[1]))[0] + 1
    if counts.max() > 99:
        return "stuck position", np.median(np.diff(np.flatnonzero(z == values[counts.argmax()])))
    measured = {"shifted": z.mean(), "correlated": np.corrcoef(z[1:], z[:-1])[0, 1]}
    if measured[cause := max(measured, key=measured.get)] > 0.04:
        return cause, measured[cause]
    return ("too wide", z.std()) if z.std() > 1.025 else ("tails cut", abs(z).max())


def test_every_mystery_can_be_solved_and_depends_on_the_secret():
    faults = [mystery.fault_of(b"one", str(i)) for i in range(60)]
    assert {fault.cause for fault in faults} == set(mystery.CAUSES)
    assert sum(fault == mystery.fault_of(b"two", str(i)) for i, fault in enumerate(faults)) < 3
    for i, fault in enumerate(faults):
        mystery.check(fault, lambda i=i: diagnose(mystery.draws_of(b"one", str(i))))


@pytest.mark.slow
def test_each_student_is_marked_on_their_own_mystery():
    Path("class.csv").write_text("Name;ID\nFirst;s1\nSecond;s2\nThird;s3\n", "utf-8-sig")
    Path("hw.secret").write_text("a secret that is long enough")
    workbench("assign hw --roster class.csv")
    assert not any(b"long enough" in path.read_bytes() for path in Path("hw").rglob("*.*"))
    cause, size = diagnose(Mystery("hw/s1/mystery.npy")(mystery.DRAWS))
    answer = f"def diagnosis():\n    return {cause!r}, {size}"
    for name in ("unnamed", "s2_copied"):
        hand_in(f"in/{name}.ipynb", "hw/s1/hw.ipynb", diagnosis=answer)
    rows = marks()
    assert (rows["unnamed"]["total"], rows["s2_copied"]["total"]) == ("1", "0")
    assert "handout of s1" in rows["s2_copied"]["notes"]
    Path("hw.secret").write_text("another that is long enough")
    assert "not the secret" in workbench("grade hw in", 2)


def test_a_late_student_gets_a_handout_and_nobody_elses_changes():
    Path("class.txt").write_text("../s1\nS1\n")
    workbench("assign hw --roster class.txt")
    before = {path: path.read_bytes() for path in Path("hw").glob("*/*")}
    Path("class.txt").write_text("s0\nS1\n../s1\n")
    assert "3 students" in workbench("assign hw --roster class.txt")
    assert {path: path.read_bytes() for path in before} == before
    assert sorted(path.parent.name for path in Path("hw").glob("*/*.npy")) == ["S1-2", "s0", "s1"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", b"One, A\r\n\r\nTwo, B", ["One, A", "Two, B"]),
        ("a.csv", b'"One, A"\nTwo', ["One, A", "Two"]),
        ("a.csv", b'Name,Email\n"One, A",a@x\n,\n', ["a@x"]),
        ("a.csv", b"One,1\nTwo,2", "several columns"),
        ("a.csv", b"Zo\xeb", "not UTF-8"),
        ("a.csv", b"id\n", "no student"),
        ("a.txt", b"s1\ns1", "twice"),
    ],
)
def test_rosters(name, content, expected):
    Path(name).write_bytes(content)
    if isinstance(expected, list):
        assert assignment.read_roster(Path(name)) == expected
    else:
        assert expected in workbench(f"assign hw --roster {name}", 2)


def test_bad_input_is_named_before_any_work():
    write_private()
    workbench("assign hw --lesson 2")
    path = Path("private/survivors-needed.py")
    path.write_text(path.read_text().replace("n / (1 - rate)", "n", 1))
    for words, cause in {
        "assign new": "nothing to set",
        "assign new --lesson 99": "--lesson must be from 0",
        "assign new --lesson 2 --format otter": "--format must be",
        "assign new --private in": "a .py file",
        "assign new --private private": "does not pass the solution",
        "assign . --private private": "must lie outside",
        "assign hw --lesson 4": "another homework",
        "assign hw --lesson 2 --format nbgrader": "another homework",
        "grade in in": "has no assignment.json",
        "grade hw in": "holds no submission",
        "grade hw hw/hw.ipynb": "neither a folder nor",
        "grade hw hw --timeout 0": "--timeout",
        "grade hw hw --csv no/marks.csv": "does not exist",
    }.items():
        assert cause in workbench(words, 2), words
    assert not Path("new").exists()


def test_a_stored_assignment_of_version_1_opens_and_a_newer_one_is_named():
    shutil.copy(ROOT / "tests" / "data" / "assignment_v1.json", path := Path("in/assignment.json"))
    assert list(assignment.Assignment.load(Path("in")).functions)[:4] == LESSON_2
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    assert "this release reads" in workbench("grade in in", 2)


def test_an_answer_runs_only_what_it_needs_of_other_cells(tmp_path):
    cells = [
        "import numpy as np\ntable = [0]\ntable[0] = 1\ntable.append(2)",
        "unrelated = np.append(open('ran', 'w').close(), 1)",
        "def total():\n    return np.sum(table)",
    ]
    assert program.load(Work(cells=cells, own=2, function="total"))() == 3
    assert not (tmp_path / "ran").exists()


def test_two_notebooks_with_different_answers_are_noted():
    workbench("assign hw --lesson 2")
    hand_in("in/s1/a.ipynb")
    hand_in("in/s1/b.ipynb", neuron_variance=HEAD + "return 0")
    (submission,) = read_submissions(Path("in"))
    assert submission.find("neuron-variance", "neuron_variance").source.endswith("return 0")
    assert "Several notebooks" in submission.notes[0]


@pytest.mark.slow
def test_nbgrader_releases_and_autogrades_its_source():
    optional_library("nbgrader")

    def nbgrader(*words):
        command = [sys.executable, "-m", "nbgrader", *words, "--CourseDirectory.course_id=c"]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # alembic
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"PATH": path}
        )
        assert done.returncode == 0, done.stderr

    write_private()
    workbench("assign source/hw --lesson 2 --private private --format nbgrader")
    nbgrader("generate_assignment", "hw")
    released = Path("release/hw/hw.ipynb")
    assert not re.search(r"np\.ceil|def check|1 - rate\)", released.read_text(encoding="utf-8"))
    shutil.copytree("source/hw", "submitted/right/hw")
    shutil.copytree(released.parent, "submitted/blank/hw")
    nbgrader("autograde", "hw")
    nbgrader("export")
    with Path("grades.csv").open() as file:
        scores = {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}
    assert scores == {"right": 5, "blank": 0}
