"""Writing a homework's notebooks: for students, or as a source for nbgrader."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.course.checks.diagnosis import MYSTERY
from workbench.course.edition import without_solutions
from workbench.course.exercises import EXERCISES
from workbench.course.grading import assignment, mystery, roster, trial
from workbench.course.grading.assignment import Assignment, Task
from workbench.course.grading.remote_kernel import Rules
from workbench.course.grading.roster import file_names
from workbench.plumbing.saving import write_whole

Cell = dict[str, Any]
_OPENING = """# Homework

Write each answer in its cell, and keep the function's name. Your notebook will be run from the
top, so restart its kernel and run all its cells before you save it and hand it in. Each answer is
marked as it stands at its last `check_exercise`. An exercise with no such line has no check that
you can run, and is marked as it stands just after its cell."""
_BEFORE_THE_PROBLEMS = """## Pencil problems

These need no code, and no program marks them. Your teacher will say which to hand in, and how."""
_KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}


def _prose(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(True)}


def _code(text: str, **metadata: Any) -> Cell:
    code: Cell = {"cell_type": "code", "metadata": metadata, "outputs": [], "execution_count": None}
    return _prose(text) | code


def _for_students(task: Task) -> Iterator[Cell]:
    yield _code(without_solutions(task.source))


def _for_nbgrader(task: Task) -> Iterator[Cell]:
    def marked(text: str, grade_id: str, is_test: bool) -> Cell:
        flags = {"grade": is_test, "locked": is_test, "solution": not is_test, "task": False}
        fields = {"grade_id": grade_id, "schema_version": 3, **flags}
        return _code(text, nbgrader=fields | {"points": 1} if is_test else fields)

    test = []
    if task.name in EXERCISES:
        test += [
            "from workbench.course import check_exercise\n",
            f'outcome = check_exercise("{task.name}", {task.function})',
            "assert outcome, outcome",
        ]
    if task.hidden:
        test += ["### BEGIN HIDDEN TESTS", task.hidden, f"check({task.function})"]
        test += ["### END HIDDEN TESTS"]
    stem = file_names([task.name])[0].encode("ascii", "ignore").decode()
    yield marked(task.source.partition("\ncheck_exercise(")[0].strip(), f"{stem}-answer", False)
    yield marked("\n".join(test), stem, True)


def _notebook(
    chosen: list[Task], problems: list[str], *, nbgrader: bool, student: str | None = None
) -> str:
    cells = [
        _prose(_OPENING.partition(" Your")[0] if nbgrader else _OPENING),
        _code(assignment.PRELUDE),
    ]
    for number, task in enumerate(chosen, 1):
        cells.append(_prose(f"## Exercise {number}\n\n{task.prose}"))
        cells += [_code(mystery.SETUP)] if task.name == MYSTERY else []
        cells += (_for_nbgrader if nbgrader else _for_students)(task)
    if problems:
        cells += [_prose(text) for text in [_BEFORE_THE_PROBLEMS, *problems]]
    metadata = {"kernelspec": _KERNEL, "workbench": {"student": student}}
    numbered = [cell | {"id": f"cell-{i}"} for i, cell in enumerate(cells)]
    notebook = {"cells": numbered, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _keep_or_write(path: Path, content: str | bytes) -> None:
    if not path.exists():  # A file that is there may hold a teacher's edits.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)


def _chosen_tasks(lessons: list[int], private: Path | None, with_mystery: bool) -> list[Task]:
    chosen = list(assignment.of_lessons(lessons))
    if private is not None:
        chosen = assignment.with_private(chosen, private)
    if with_mystery:
        chosen.append(Task(MYSTERY, "diagnosis", mystery.PROSE, mystery.SOURCE))
    if not chosen:
        raise ValueError("there is nothing to set: give --lesson, --private or --roster")
    functions = [task.function for task in chosen]
    if repeated := [name for name in functions if functions.count(name) > 1]:
        raise ValueError(f"two exercises ask for a function called {repeated[0]}; rename one")
    return chosen


def _gained_since(before: Assignment, lessons: list[int]) -> set[str]:
    """Name the exercises that a homework's lessons have gained since it was first set.

    A student who joins after an upgrade must get the same exercises as the rest of the class.
    """
    gained: set[str] = set()
    for number in lessons:
        names = {task.name for task in assignment.of_lessons([number])}
        if names & before.functions.keys():
            gained |= names - before.functions.keys()
    return gained


def _try_hidden_checks(chosen: list[Task], private: Path, *, nbgrader: bool) -> None:
    """Mark the model answers in the way that the students' will be marked."""
    paths = {task: (private / f"{task.name}.py").resolve() for task in chosen if task.hidden}
    if nbgrader:
        for task, path in paths.items():
            assignment.require_solvable(task, path)
        return
    with tempfile.TemporaryDirectory() as workspace:
        functions = {task.name: task.function for task in chosen}
        rules = Rules(functions, Path(workspace), confined=False)
        trial.require_sound_checks(rules, {task.name: path for task, path in paths.items()})


def _private_as_before(folder: Path, before: Assignment | None) -> Path | None:
    """With no --private, a second `assign` keeps the hidden checks of the first."""
    if before is None or not before.hidden:
        return None
    private = before.private_folder(folder)
    if private is None or not private.is_dir():
        raise ValueError(
            f"this homework's hidden checks are no longer in {private}; name their folder with "
            "--private"
        )
    return private


def assign(
    folder: Path,
    lessons: list[int],
    private: Path | None,
    roster_file: Path | None,
    secret_file: Path,
    *,
    nbgrader: bool,
) -> tuple[Assignment, list[str]]:
    """Write the handouts that are missing, as for a student who joins late.

    Return the record, and the exercises that had a hidden check but whose file has gone.
    """
    if nbgrader and roster_file:
        raise ValueError("--roster needs our own format: nbgrader gives all students one notebook")
    before = Assignment.load(folder) if (folder / assignment.FILE).exists() else None
    private = private or _private_as_before(folder, before)
    for name, kept in {"--private": private, "--secret": roster_file and secret_file}.items():
        if kept and kept.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{name} must lie outside {folder}, which the students get")
    listed = roster.read_roster(roster_file) if roster_file else []
    chosen = _chosen_tasks(lessons, private, bool(listed))
    if before:
        gained = _gained_since(before, lessons)
        chosen = [task for task in chosen if task.name not in gained]
    problems = list(assignment.pencil_problems(lessons))
    functions = {task.name: task.function for task in chosen}
    name = f"{file_names([folder.resolve().name])[0]}.ipynb"
    was_for_nbgrader = (folder / name).is_file() and b'"grade_id"' in (folder / name).read_bytes()
    if before and (before.functions != functions or was_for_nbgrader != nbgrader):
        raise ValueError(f"{folder} already holds another homework; name a new folder")

    if private is not None:
        _try_hidden_checks(chosen, private, nbgrader=nbgrader)

    folder.mkdir(parents=True, exist_ok=True)
    secret_hash = None
    students = {}
    if listed:
        if not before and not secret_file.exists():
            assignment.make_secret(secret_file)
        known = before.secret_hash if before else None
        secret, secret_hash = assignment.read_secret(secret_file, known)
        earlier = roster.load_details(folder, before.students) if before else []
        everyone = roster.join(earlier, listed, is_the_whole_class=False)[0]
        students = {student.key: student for student in everyone}
        for key, place in zip(students, file_names(students), strict=True):
            _keep_or_write(folder / place / mystery.FILE, mystery.file_of(secret, key))
            _keep_or_write(
                folder / place / name, _notebook(chosen, problems, nbgrader=False, student=key)
            )
        roster.save_details(folder, students.values())
    else:
        _keep_or_write(folder / name, _notebook(chosen, problems, nbgrader=nbgrader))
    seen_from_here = None if private is None else os.path.relpath(private, folder)
    hidden = [task.name for task in chosen if task.hidden]
    record = Assignment(functions, hidden, seen_from_here, list(students), secret_hash)
    write_whole(folder / assignment.FILE, record.as_json())
    return record, [name for name in (before.hidden if before else ()) if name not in hidden]
