"""`workbench assign`, and what a student can do with a handout."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import nbformat
import pytest

from workbench.course import check_exercise, edition
from workbench.course.checks.diagnosis import CAUSES
from workbench.course.grading import assignment, handouts, mystery

from classroom import CHECK, HEAD, LESSON_2, diagnose, hand_in, marks, workbench, write_private
from support import ROOT, optional_library, run_python

SOLVED = "\n    # BEGIN SOLUTION\n    return 2\n    # END SOLUTION\n"


@pytest.mark.slow
def test_a_handout_is_valid_and_holds_no_solution():
    write_private()
    workbench("assign hw --lesson 2 --lesson 4 --private private")
    nbformat.validate(notebook := nbformat.read("hw/hw.ipynb", as_version=4))
    text = "".join(path.read_text(encoding="utf-8") for path in Path("hw").iterdir())
    assert text.count("raise NotImplementedError") == 8
    assert not re.search(r"SOLUTION|np\.ceil|def check|assert", text)
    assert sum(cell.source.startswith("## Exercise") for cell in notebook.cells) == 8


@pytest.mark.parametrize("options", ["", "--format nbgrader"])
def test_a_handout_has_the_pencil_problems_and_none_of_their_solutions(options):
    workbench(f"assign hw --lesson 4 --lesson 2 {options}")
    handout = [cell.source for cell in nbformat.read("hw/hw.ipynb", as_version=4).cells]
    lessons = (nbformat.read(edition.numbered_lesson(n), as_version=4) for n in (4, 2))
    cells = [cell for lesson in lessons for cell in lesson.cells]
    problems = [cell.source for cell in cells if "problem" in edition.tags_of(cell)]
    assert len(problems) >= 6
    for number, (problem, given) in enumerate(
        zip(problems, handout[-len(problems) :], strict=True), 1
    ):
        assert given.startswith(f"**Problem {number}. {problem.partition('. ')[2]}")
    assert "**Solution" not in "".join(handout)


def test_a_late_student_gets_no_exercise_that_the_lesson_has_gained_since(monkeypatch):
    of_lessons = assignment.of_lessons

    def without_the_first(numbers):
        return [task for task in of_lessons(numbers) if task.name != "rate-on-a-grid"]

    def assign(lessons):
        return handouts.assign(
            Path("hw"), lessons, None, Path("class.csv"), Path("s"), nbgrader=False
        )

    Path("class.csv").write_text("ID\ns1\n")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(assignment, "of_lessons", without_the_first)
        assign([2])
    Path("class.csv").write_text("ID\ns1\ns2\n")
    assign([2])
    early, late = (nbformat.read(f"hw/{key}/hw.ipynb", as_version=4) for key in ("s1", "s2"))
    assert late.cells == early.cells
    with pytest.raises(ValueError, match="another homework"):
        assign([2, 4])


def test_marking_is_refused_where_an_exercises_library_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assignment.require_libraries(["pack-mask", "a teacher's own"])
    workbench("assign hw --lesson 14")
    assert "marking checkpoint-by-hand needs torch" in workbench("grade hw in", 2)


def test_every_mystery_can_be_solved_and_depends_on_the_secret():
    faults = [mystery.fault_of(b"one", str(i)) for i in range(60)]
    assert {fault.cause for fault in faults} == set(CAUSES)
    assert sum(fault == mystery.fault_of(b"two", str(i)) for i, fault in enumerate(faults)) < 3
    for i, fault in enumerate(faults):
        answer = partial(diagnose, mystery.draws_of(b"one", str(i)))
        assert mystery.judge(mystery.Puzzle(fault, b"", may_reveal=True), answer)


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ((" Too Wide", 1.25), '◇ mystery-sampler: ready to hand in, as "too wide", of size 1.25.'),
        (("wide", 1.25), 'must be one of "shifted", "too wide"'),
        ((1.25, "too wide"), "Return a cause and a number"),
        ("shifted", "Return a cause and a number"),
        (("shifted", float("nan")), "finite number"),
        (None, "still open"),
    ],
)
def test_a_student_can_check_the_form_of_a_diagnosis(result, shown):
    outcome = check_exercise("mystery-sampler", lambda: result)
    assert shown in repr(outcome)
    assert not outcome


def test_outcomes_and_reports_print_to_a_pipe_that_lacks_their_signs():
    code = """
        from workbench.course import check_exercise
        print(check_exercise("tail-count", None), [check_exercise("pack-mask", lambda kept: kept)])
        print(wb.Finding("name", "note", "\\u03c7"))
        print(wb.check(["\\u03c7"] * 99, {"\\u03c7": 0.5, "b": 0.5}))
    """
    output = run_python(code, PYTHONIOENCODING="ascii")
    assert output.startswith("tail-count: still open.")
    assert "name: \\u03c7" in output


def test_the_class_gets_neither_the_secret_nor_the_rosters_details():
    Path("class.csv").write_text("Name;ID\nFirst Person;s1\n", "utf-8-sig")
    Path("hw.secret").write_text("a secret that is long enough")
    workbench("assign hw --roster class.csv")
    given = b"".join(path.read_bytes() for path in Path("hw").rglob("*.*"))
    assert b"long enough" not in given
    assert b"First Person" not in given


@pytest.mark.slow
def test_a_second_assign_never_drops_a_hidden_check_in_silence():
    write_private()
    workbench("assign hw --lesson 2 --private private")
    record = Path("hw/assignment.json").read_bytes()
    workbench("assign hw --lesson 2")
    Path("private").rename("moved")
    assert "--private" in workbench("assign hw --lesson 2", 2)
    assert Path("hw/assignment.json").read_bytes() == record
    Path("moved/neuron-variance.py").unlink()
    assert "lacks their files: neuron-variance" in workbench("assign hw --lesson 2 --private moved")


def test_a_late_student_gets_a_handout_and_nobody_elses_changes():
    Path("class.txt").write_text("../s1\nS1\n")
    workbench("assign hw --roster class.txt")
    before = {path: path.read_bytes() for path in Path("hw").glob("*/*")}
    Path("class.txt").write_text("s0\nS1\n../s1\n")
    assert "3 students" in workbench("assign hw --roster class.txt")
    assert {path: path.read_bytes() for path in before} == before
    assert sorted(path.parent.name for path in Path("hw").glob("*/*.npy")) == ["S1-2", "s0", "s1"]


def test_a_second_roster_of_another_kind_adds_only_those_who_are_new():
    Path("class.csv").write_text("Zoë Alder\n", "utf-8")
    workbench("assign hw --roster class.csv")
    for rows, count in (('"Alder, Zoë",1\nBen Birch,2', 2), ("Ben Birch,3", 3)):
        Path("class.csv").write_text(f"Name,ID\n{rows}", "utf-8")
        assert f"{count} students" in workbench("assign hw --roster class.csv")
    assert assignment.Assignment.load(Path("hw")).students == ["Zoë Alder", "2", "3"]


def test_an_id_is_never_given_to_another_student():
    Path("class.csv").write_text("id,name\n1,Ann Lee\n2,Cy Young\n")
    workbench("assign hw --roster class.csv")
    Path("class.csv").write_text("id,name\n1,Ann Park\n2,Cy Young\n")
    workbench("assign hw --roster class.csv")
    Path("class.csv").write_text("id,name\n1,Ann Park\n2,Bob Ray\n3,Cy Young\n")
    assert "2 was Cy Young's" in workbench("assign hw --roster class.csv", 2)
    assert not Path("hw/3").exists()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("helpers.py", "TWO = 2", "start its name with _"),
        ("neuron_variance.py", "def check(answer): ...", "did you mean neuron-variance.py"),
        ("two.py", f"def a():{SOLVED}def b():{SOLVED}def check(answer): ...", "in a and b"),
    ],
)
def test_a_private_file_that_is_no_exercise_is_explained(name, text, cause):
    Path("in", name).write_text(text)
    assert cause in workbench("assign hw --lesson 2 --private in", 2)


@pytest.mark.slow
def test_a_hidden_check_that_is_added_after_assign_counts_and_may_import_a_helper():
    workbench("assign hw --lesson 2")
    right = "rate / (1 - rate) * np.sum((w * x) ** 2)"
    hand_in("in/right.ipynb")
    hand_in("in/rounded.ipynb", neuron_variance=f"{HEAD}return round({right}, 30){CHECK}")
    write_private()
    check = Path("private/neuron-variance.py")
    check.write_text("from _sizes import TINY\n" + check.read_text().replace("1e-20", "TINY"))
    Path("private/_sizes.py").write_text("TINY = 1e-20")
    rows = marks("grade hw in --private private", trials=True)
    assert [row["neuron-variance"] for row in rows.values()] == ["1", "0"]
    assert marks()["rounded"]["neuron-variance"] == "1"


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
        "grade hw hw --column hw": "--gradebook",
        "grade hw hw --feedback hw/hw.ipynb": "must name a folder",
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
