"""A homework: its tasks, the record that `assign` leaves for `grade`, and its secret.

A task is one of the lessons' exercises, or one from a teacher's private folder.

The record holds no answer, so students may see it. The secret decides which mystery sampler each
student gets, so it lies outside the folder, and the record holds only its hash.
"""

import ast
import difflib
import functools
import hashlib
import importlib.util
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from workbench.course import edition
from workbench.course.checks.diagnosis import MYSTERY
from workbench.course.exercises import EXERCISES
from workbench.course.grading import hidden_checks
from workbench.plumbing.schemas import require_fit

FILE = "assignment.json"
FORMAT = "workbench.assignment"
VERSION = 1
#: The marks have these columns beside the exercises', so no exercise may have such a name.
TEXT_COLUMNS = ("submission", "total", "notes", "student", "student name")
STAMP_COLUMN = "as graded"
_LEAST_SECRET_BYTES = 16


class StoredAssignment(Struct, forbid_unknown_fields=True):
    """What each field of a stored `Assignment` may hold."""

    functions: dict[str, str]
    hidden: list[str]
    private: str | None
    students: list[str]
    secret_hash: str | None


@dataclass(frozen=True)
class Assignment:
    """What one homework consists of."""

    #: The name of the function that a student writes, by the exercise's name and in order.
    functions: dict[str, str]
    #: The exercises that have a file in the instructor's private folder.
    hidden: list[str]
    #: The path of the private folder, relative to the homework's folder.
    private: str | None
    #: The students who each have a mystery sampler.
    students: list[str]
    secret_hash: str | None

    def as_json(self) -> str:
        """The text of the record's file."""
        return json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}, indent=1) + "\n"

    def private_folder(self, folder: Path) -> Path | None:
        """Where `assign` found the hidden checks, if the homework in `folder` has any."""
        return Path(os.path.normpath(folder / self.private)) if self.private else None

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the record in a homework's folder. A missing or damaged one raises ValueError."""
        path = folder / FILE
        if not path.is_file():
            raise ValueError(
                f"{folder} has no {FILE}; name the folder that `workbench assign` wrote"
            )
        try:
            stored = json.loads(path.read_bytes())
            found = stored.pop("format"), stored.pop("version")
            if found == (FORMAT, VERSION):
                require_fit(stored, StoredAssignment)
                return cls(**stored)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        raise ValueError(f"{path} has format {found}, but this release reads {FORMAT, VERSION}")


def secret_path(folder: Path) -> Path:
    """Where the secret lies by default: beside the homework's folder, which the class is given."""
    return Path(f"{folder.resolve()}.secret")


def make_secret(path: Path) -> None:
    """Write a new secret that only its owner may read. An existing file is never replaced."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        print(secrets.token_hex(32), file=file)


def read_secret(path: Path, known_hash: str | None) -> tuple[bytes, str]:
    """Return the secret and its hash, which must equal `known_hash` if one is given."""
    if not path.is_file():
        raise ValueError(f"the mysteries' secret is not at {path}; name its file with --secret")
    secret = path.read_bytes().strip()
    if len(secret) < _LEAST_SECRET_BYTES:
        raise ValueError(
            f"the secret in {path} could be guessed: it needs {_LEAST_SECRET_BYTES} characters "
            "or more"
        )
    secret_hash = hashlib.sha256(secret).hexdigest()[:16]
    if known_hash not in (None, secret_hash):
        raise ValueError(f"{path} is not the secret that chose these mysteries")
    return secret, secret_hash


#: What an exercise may take for granted. The course comes first, as it guards the other imports.
PRELUDE = """from workbench.course import check_exercise

import numpy as np
from scipy import special, stats

import workbench as wb"""
_RESERVED = (MYSTERY, *TEXT_COLUMNS, STAMP_COLUMN)


@dataclass(frozen=True)
class Task:
    name: str
    function: str
    prose: str
    source: str  # with its solution
    hidden: str = ""  # the source of a private `check`


def _cells_of_lesson(number: int) -> list[dict[str, Any]]:
    return list(json.loads(edition.numbered_lesson(number).read_bytes())["cells"])


def of_lessons(numbers: Iterable[int]) -> Iterator[Task]:
    for number in dict.fromkeys(numbers):
        cells = ["".join(cell["source"]) for cell in _cells_of_lesson(number)]
        for before, source in pairwise(cells):
            if call := re.search(r'^check_exercise\("([\w-]+)", (\w+)\)', source, re.MULTILINE):
                question = re.split(r"^\*\*\d+\. ", before, flags=re.MULTILINE)[-1]
                prose = f"**{question}\n\n*From lesson {number:02}.*"
                yield Task(call[1], call[2], prose, source)


@functools.cache
def libraries_by_exercise() -> dict[str, list[str]]:
    """Name what each of the lessons' exercises imports for itself, such as PyTorch."""
    return {
        task.name: re.findall(r"^\s+import (\w+)", edition.without_solutions(task.source), re.M)
        for task in of_lessons(range(len(edition.lessons())))
    }


def require_libraries(exercises: Iterable[str]) -> None:
    """Refuse to mark an exercise whose library is missing, since every answer would get 0."""
    for name in exercises:
        for library in libraries_by_exercise().get(name, ()):
            if importlib.util.find_spec(library) is None:
                raise ValueError(
                    f"marking {name} needs {library}: run `python -m pip install {library}`"
                )


def pencil_problems(numbers: Iterable[int]) -> Iterator[str]:
    """Yield the lessons' problems without their solutions, numbered afresh from 1."""
    problems = (
        (number, "".join(cell["source"]))
        for number in dict.fromkeys(numbers)
        for cell in _cells_of_lesson(number)
        if "problem" in edition.tags_of(cell)
    )
    for place, (number, text) in enumerate(problems, 1):
        renumbered = re.sub(r"^\*\*Problem \d+", f"**Problem {place}", text)
        yield f"{renumbered}\n\n*From lesson {number:02}.*"


def _read_private(path: Path) -> Task:
    """All that stands above `def check` is handed out, and the rest is hidden."""
    try:
        tree = ast.parse(text := path.read_text(encoding="utf-8-sig"), str(path))
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{path} is not Python in UTF-8: {error}") from None
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    if (check := next((node for node in functions if node.name == "check"), None)) is None:
        raise ValueError(
            f"{path} needs a function check(answer); if it is a helper, start its name with _"
        )
    if path.stem in EXERCISES:
        return Task(path.stem, "", "", "", text)
    if path.stem in _RESERVED:
        raise ValueError(f"{path} needs another name, since the marks have such a column")
    lines = text.split("\n")
    prose = ast.get_docstring(tree)
    solved = [
        node.name
        for node in functions[: functions.index(check)]
        if "# BEGIN SOLUTION" in "".join(lines[node.lineno : node.end_lineno])
    ]
    cut = min([check.lineno, *(node.lineno for node in check.decorator_list)]) - 1
    source = "\n".join(lines[tree.body[0].end_lineno : cut]).strip()
    if not solved and (meant := difflib.get_close_matches(path.stem, EXERCISES, 1, cutoff=0.8)):
        raise ValueError(f"{path} is named for no lesson's exercise; did you mean {meant[0]}.py?")
    if len(solved) > 1:
        raise ValueError(
            f"{path} has solutions in {' and '.join(solved)}, but an exercise is one function; "
            "move any helper inside it"
        )
    if not prose or not solved or "SOLUTION" in edition.without_solutions(source):
        raise ValueError(
            f"{path} needs a docstring with the question, and then one function whose answer "
            "stands between the lines # BEGIN SOLUTION and # END SOLUTION"
        )
    imports = [ast.unparse(n) for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom)]
    return Task(path.stem, solved[0], prose, source, "\n".join([*imports, *lines[cut:]]))


def with_private(tasks: Iterable[Task], folder: Path) -> list[Task]:
    """A file that is named for a lesson's exercise adds a hidden check, if that is set."""
    if not (paths := sorted(folder.glob("[!._]*.py"))):
        raise ValueError(
            f"--private must name a folder with a .py file for each exercise: {folder}"
        )
    by_name = {task.name: task for task in tasks}
    for private_task in map(_read_private, paths):
        if private_task.function:
            by_name[private_task.name] = private_task
        elif private_task.name in by_name:
            by_name[private_task.name] = replace(
                by_name[private_task.name], hidden=private_task.hidden
            )
    return list(by_name.values())


def with_hidden_check(path: Path) -> Task:
    """The exercise that a private file sets, or that it adds a check to."""
    private_task = _read_private(path)
    lessons = () if private_task.function else of_lessons(range(len(edition.lessons())))
    return next((task for task in lessons if task.name == private_task.name), private_task)


def require_solvable(task: Task, private: Path) -> None:
    """Try a hidden check on the model answer in one process, as nbgrader will run it."""
    names: dict[str, Callable[..., Any]] = {}
    try:
        exec(f"{PRELUDE}\n{task.source}", names)
        outcome = hidden_checks.judge(task.name, task.function, private, names[task.function])
    except Exception as error:
        raise ValueError(f"{private} raised {type(error).__name__}: {error}") from None
    if not outcome:
        raise ValueError(f"the check in {private} does not pass the solution: {outcome!r}")
