"""Running a teacher's `check(answer)`, and telling the student on which input it failed.

A check is ordinary code that calls the answer and asserts. To know which calls a failed assertion
was about, we log each call, and have each assertion that passes close the calls before it.
"""

import ast
import textwrap
from collections import deque
from pathlib import Path
from typing import Any

from workbench.course.checks.answers import Answer, Hint, StillOpen, describe
from workbench.course.checks.showing import show
from workbench.course.exercises import EXERCISES, Outcome, outcome_of
from workbench.generator import Generator

_MOST_CALLS_SHOWN = 8
_PASSED = "__assertion_passed__"


def _brief(value: Any) -> str:
    if isinstance(value, Generator):
        return "rng"
    if callable(value) and not isinstance(value, type):
        return "a function"
    return textwrap.shorten(repr(value) if isinstance(value, str) else show(value), 200)


class _CallLog:
    """An answer that remembers the calls since the check last passed an assertion."""

    def __init__(self, answer: Answer, function: str) -> None:
        self._answer = answer
        self._function = function
        self._calls: deque[str] = deque(maxlen=_MOST_CALLS_SHOWN)
        self._count = 0
        self._is_closed = False

    def close(self) -> None:
        """The calls are kept until the next one, since several assertions may be about them."""
        self._is_closed = True

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._is_closed:
            self._calls.clear()
            self._count = 0
            self._is_closed = False
        self._count += 1
        shown = [*map(_brief, arguments), *(f"{k}={_brief(v)}" for k, v in keywords.items())]
        call = f"{self._function}({', '.join(shown)})"
        try:
            result = self._answer(*arguments, **keywords)
        except NotImplementedError:
            raise StillOpen(f"In {call}") from None
        except Exception as error:
            self._calls.append(f"{call} raised {describe(error)}")
            raise
        self._calls.append(f"{call} gave {_brief(result)}")
        return result

    def sentence(self) -> str:
        if self._count <= 1:
            return "".join(f"Here {call}." for call in self._calls)
        some = "" if self._count == len(self._calls) else f", of which the last {len(self._calls)}"
        return f"It is about {self._count:,} calls{some}: {'; '.join(self._calls)}."


class _ReportingAssertions(ast.NodeTransformer):
    """Follows each `assert`, and each call such as `assert_allclose(...)`, with word of it."""

    def visit_Assert(self, node: ast.stmt) -> list[ast.stmt]:
        return [node, ast.copy_location(ast.parse(f"{_PASSED}()").body[0], node)]

    def visit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        is_assertion = isinstance(node.value, ast.Call) and "assert" in ast.unparse(node.value.func)
        return self.visit_Assert(node) if is_assertion else [node]


def _run(path: Path, function: str, answer: Answer) -> None:
    log = _CallLog(answer, function)
    names: dict[str, Any] = {"__name__": "hidden_check", "__file__": str(path), _PASSED: log.close}
    tree = _ReportingAssertions().visit(ast.parse(path.read_bytes(), str(path)))
    exec(compile(tree, str(path), "exec"), names)
    try:
        names["check"](log)
    except (Hint, StillOpen, KeyboardInterrupt):
        raise
    except AssertionError as error:
        advice = str(error).strip()[:1000] or "It fails one of your teacher's checks."
        raise Hint(f"{advice} {log.sentence()}".strip()) from None
    except BaseException as error:  # pytest's failures are no ordinary exceptions
        trouble = f"Your teacher's check met {describe(error)}."
        raise Hint(f"{trouble} {log.sentence()}".strip()) from None


def judge(name: str, function: str, path: Path, answer: Answer) -> Outcome:
    """By the package's check, if the exercise has one, and then by the hidden one in `path`."""

    def check(counted: Answer) -> None:
        if name in EXERCISES:
            EXERCISES[name](counted)
        _run(path, function, counted)

    return outcome_of(name, check, answer)
