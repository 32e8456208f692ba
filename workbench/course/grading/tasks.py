"""What a homework asks: the lessons' exercises, and those in a teacher's private folder."""

import ast
import json
import re
import runpy
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from types import CodeType
from typing import Any

from workbench.course import edition
from workbench.course.checks.answers import Answer, Hint, StillOpen, describe
from workbench.course.checks.diagnosis import MYSTERY
from workbench.course.checks.showing import show
from workbench.course.exercises import EXERCISES, Outcome, outcome_of
from workbench.generator import Generator

#: What an exercise may take for granted.
PRELUDE = """import numpy as np
from scipy import special, stats

import workbench as wb
from workbench.course import check_exercise"""
#: The marks have these columns beside the exercises'.
_RESERVED = (MYSTERY, "submission", "total", "notes", "student", "student name", "as graded")
_MOST_CALLS_SHOWN = 3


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
        raise ValueError(f"{path} needs a function check(answer)")
    if path.stem in EXERCISES:
        return Task(path.stem, "", "", "", text)
    if path.stem in _RESERVED:
        raise ValueError(f"{path} needs another name, since the marks have such a column")
    lines, prose = text.split("\n"), ast.get_docstring(tree)
    solved = [
        node.name
        for node in functions[: functions.index(check)]
        if "# BEGIN SOLUTION" in "".join(lines[node.lineno : node.end_lineno])
    ]
    cut = min([check.lineno, *(node.lineno for node in check.decorator_list)]) - 1
    source = "\n".join(lines[tree.body[0].end_lineno : cut]).strip()
    if not prose or len(solved) != 1 or "SOLUTION" in edition.without_solutions(source):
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
    for own in map(_read_private, paths):
        if own.function:
            by_name[own.name] = own
        elif own.name in by_name:
            by_name[own.name] = replace(by_name[own.name], hidden=own.hidden)
    return list(by_name.values())


class _CallLog:
    """An answer that remembers its calls, so that a failed hidden check can give its input."""

    def __init__(self, answer: Answer, function: str) -> None:
        self._answer = answer
        self._function = function
        #: The latest call from each place in the check, in the order made, with its line.
        self._latest: dict[tuple[CodeType, int], tuple[int, str]] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        shown = [*map(_brief, arguments), *(f"{k}={_brief(v)}" for k, v in keywords.items())]
        call = f"{self._function}({', '.join(shown)})"
        caller = sys._getframe(1)
        place = caller.f_code, caller.f_lasti
        self._latest.pop(place, None)
        try:
            result = self._answer(*arguments, **keywords)
        except NotImplementedError:
            raise StillOpen(f"In {call}") from None
        except Exception as error:
            self._latest[place] = caller.f_lineno, f"{call} raised {describe(error)}"
            raise
        if result is None:
            raise StillOpen(f"In {call}")
        self._latest[place] = caller.f_lineno, f"{call} gave {_brief(result)}"
        return result

    def before(self, failure: Exception) -> str:
        """The calls on the line that failed, or else the last ones before it."""
        failing = {(frame.f_code, line) for frame, line in traceback.walk_tb(failure.__traceback__)}
        calls = [(code, line, text) for (code, _), (line, text) in self._latest.items()]
        if on_the_line := [text for code, line, text in calls if (code, line) in failing]:
            return f"Here {' and '.join(on_the_line)}."
        last = [text for _, _, text in calls[-_MOST_CALLS_SHOWN:]]
        return f"Just before, {' and '.join(last)}." if last else ""


def _brief(value: Any) -> str:
    if isinstance(value, Generator):
        return "rng"
    if callable(value) and not isinstance(value, type):
        return "a function"
    return textwrap.shorten(repr(value) if isinstance(value, str) else show(value), 200)


def _run_hidden(path: Path, function: str, answer: Answer) -> None:
    check = runpy.run_path(str(path))["check"]
    log = _CallLog(answer, function)
    try:
        check(log)
    except (Hint, StillOpen):
        raise
    except AssertionError as error:
        advice = str(error).strip()[:1000] or "It fails one of your teacher's checks."
        raise Hint(f"{advice} {log.before(error)}".strip()) from None
    except Exception as error:
        trouble = f"Your teacher's check met {describe(error)}."
        raise Hint(f"{trouble} {log.before(error)}".strip()) from None


def judge(name: str, function: str, private: Path, answer: Answer) -> Outcome:
    """By the package's check, if it has one, and then by the hidden one in the file `private`."""

    def check(counted: Answer) -> None:
        if name in EXERCISES:
            EXERCISES[name](counted)
        _run_hidden(private, function, counted)

    return outcome_of(name, check, answer)


def require_solvable(task: Task, private: Path) -> None:
    """A hidden check that fails the model answer would fail the whole class."""
    names: dict[str, Callable[..., Any]] = {}
    try:
        exec(f"{PRELUDE}\n{task.source}", names)
        outcome = judge(task.name, task.function, private, names[task.function])
    except Exception as error:
        raise ValueError(f"{private} raised {type(error).__name__}: {error}") from None
    if not outcome:
        raise ValueError(f"the check in {private} does not pass the solution: {outcome!r}")
