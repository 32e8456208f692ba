"""What a homework asks: the lessons' exercises, and those in a teacher's private folder."""

import ast
import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from workbench.course import edition
from workbench.course.checks.diagnosis import MYSTERY
from workbench.course.exercises import EXERCISES
from workbench.course.grading import hidden_checks
from workbench.course.grading.assignment import STAMP_COLUMN, TEXT_COLUMNS

#: What an exercise may take for granted.
PRELUDE = """import numpy as np
from scipy import special, stats

import workbench as wb
from workbench.course import check_exercise"""
_RESERVED = (MYSTERY, *TEXT_COLUMNS, STAMP_COLUMN)


@dataclass(frozen=True)
class Task:
    name: str
    function: str
    prose: str
    source: str  # with its solution
    hidden: str = ""  # the source of a private `check`


def of_lessons(numbers: Iterable[int]) -> Iterator[Task]:
    lessons = {int(path.name[:2]): path for path in edition.lessons()}
    for number in dict.fromkeys(numbers):
        if number not in lessons:
            raise ValueError(f"--lesson must be from 0 to {max(lessons)}, but is {number}")
        cells = [
            "".join(cell["source"]) for cell in json.loads(lessons[number].read_bytes())["cells"]
        ]
        for before, source in pairwise(cells):
            if call := re.search(r'^check_exercise\("([\w-]+)", (\w+)\)', source, re.MULTILINE):
                question = re.split(r"^\*\*\d+\. ", before, flags=re.MULTILINE)[-1]
                prose = f"**{question}\n\n*From lesson {number:02}.*"
                yield Task(call[1], call[2], prose, source)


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
