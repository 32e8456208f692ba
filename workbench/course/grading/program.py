"""The part of a student's notebook that one answer needs, and nothing else of it."""

import ast
import dis
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

from workbench.course.grading.submissions import Work
from workbench.course.grading.tasks import PRELUDE

_MAGIC = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)


def _statements(cell: str) -> list[ast.stmt]:
    try:
        return ast.parse(cell, "your cell").body
    except SyntaxError:  # perhaps only IPython's own commands
        return ast.parse(_MAGIC.sub(r"\1pass", cell), "your cell").body


def _compiled(statement: ast.stmt) -> CodeType:
    return compile(ast.Module([statement], []), "your cell", "exec")


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _names(step.argval, *operations)
        elif step.opname in operations:
            yield step.argval


def _read(statement: ast.stmt) -> set[str]:
    return set(_names(_compiled(statement), "LOAD_NAME", "LOAD_GLOBAL"))


def _changed(statement: ast.stmt) -> set[str]:
    """The globals that it sets, with the `table` of `table[0] = 1` and `table.append(1)`."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = set(_names(_compiled(statement), "STORE_NAME"))
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(ast.Name(owner), ctx=ast.Store()):
                names.add(owner)
            # A call whose result is used, such as np.append's, grows nothing.
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), "append" | "extend" | "update"))):
                names.add(owner)
    return names


def _needed_from_others(work: Work, own: list[ast.stmt]) -> list[ast.stmt]:
    others: list[tuple[ast.stmt, set[str]]] = []
    for cell in work.cells[: work.own] + work.cells[work.own + 1 :]:
        try:
            others += [(statement, _changed(statement)) for statement in _statements(cell)]
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # another exercise's loss
            continue
    provided = set().union(*map(_changed, own)) | {"check_exercise"}
    chosen: set[ast.stmt] = {
        s for s, _ in others if isinstance(s, ast.ImportFrom) and s.names[0].name == "*"
    }
    while True:
        needed = set().union(*map(_read, [*own, *chosen])) - provided
        if not (more := {s for s, changed in others if changed & needed} - chosen):
            return [statement for statement, _ in others if statement in chosen]
        chosen |= more


def load(work: Work) -> Any:
    """Run it, and return the answer. As in a notebook, a later error leaves that defined."""
    names: dict[str, Any] = {"__name__": "__main__"}
    exec(PRELUDE, names)
    own, errors = _statements(work.source), []
    for statement in [*_needed_from_others(work, own), *own]:
        names["check_exercise"] = lambda *_: None  # the judge will call the answer itself
        try:
            exec(_compiled(statement), names)
        except Exception as error:
            errors.append(error)
    if work.function not in names:
        raise errors[-1] if errors else NameError(f"{work.function} is not defined")
    return names[work.function]
