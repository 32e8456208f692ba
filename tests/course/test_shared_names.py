"""No cell of a lesson depends on a global that a second cell also sets."""

import dis
from collections import Counter
from types import CodeType

import nbformat
import pytest

from workbench.course import edition

COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}


def uses_of_globals(code, at_once=True):
    """Each ("set", "read" or "read later", name), in the order of the code."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from uses_of_globals(
                step.argval, at_once and step.argval.co_name in COMPREHENSIONS
            )
        elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield "read" if at_once else "read later", step.argval
        elif step.opname == "STORE_GLOBAL" or (step.opname == "STORE_NAME" and at_once):
            yield "set", step.argval


def unsafe_names(sources):
    """A cell may reuse a name, such as `ax`, if every cell sets it before it reads it.

    A function reads its globals when it is called, by which time any cell may have run.
    """
    setters, relied_on = Counter(), set()
    for source in sources:
        own = set()
        for use, name in uses_of_globals(compile(source, "<cell>", "exec")):
            if use == "set":
                own.add(name)
            elif use == "read later" or name not in own:
                relied_on.add(name)
        setters.update(own)
    return {name for name in relied_on if setters[name] > 1}


@pytest.mark.parametrize(
    ("sources", "unsafe"),
    [
        (["x = 1; print(x)", "x = 2; print([x for _ in 'ab'])"], set()),
        (["x = 1", "print(x)", "print(x)"], set()),
        (["x = 1", "print(x)", "for x in 'ab': pass"], {"x"}),
        (["x = 1", "x += 1"], {"x"}),
        (["x = 1\ndef draw(): return [x for _ in 'ab']", "x = 2"], {"x"}),
        (["x = 1; call = lambda: x", "[x := 2 for _ in 'ab']"], {"x"}),
    ],
)
def test_the_search_finds_a_reused_name(sources, unsafe):
    assert unsafe_names(sources) == unsafe


@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)
def test_a_name_that_outlives_its_cell_is_set_by_one_cell(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    assert unsafe_names(cell.source for cell in cells if cell.cell_type == "code") == set()
