"""Finds an exercise's check by its name, runs it, and tells the student the outcome."""

import base64
import html
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from workbench.course import lessons
from workbench.course.checks.answers import Answer, Hint, StillOpen
from workbench.course.checks.diagnosis import MYSTERY, read_diagnosis
from workbench.plumbing.printing import printable

#: Every exercise's check, by the exercise's name, from the `CHECKS` of each module in `lessons`.
#: Students' notebooks hold these names, so they never change.
EXERCISES: Mapping[str, Callable[[Answer], None]] = {
    name: check
    for module in pkgutil.iter_modules(lessons.__path__, f"{lessons.__name__}.")
    for name, check in importlib.import_module(module.name).CHECKS.items()
}
#: The symbol before an outcome, by its status. Saved notebooks hold these, so they never change.
SYMBOLS = {"correct": "✓", "wrong": "✗", "open": "○", "unmarked": "◇"}
#: While a notebook is being marked, this gives the outcome for each exercise of the homework.
examiner: Callable[[str, Any], "Outcome | None"] | None = None


@dataclass(frozen=True, repr=False)
class Outcome:
    """The result of checking an answer. It is true only for a correct one."""

    name: str
    status: Literal["correct", "wrong", "open", "unmarked"]
    hint: str = ""
    picture: bytes = b""  # This PNG, if there is one, goes with the hint.

    def __bool__(self) -> bool:
        return self.status == "correct"

    def __repr__(self) -> str:
        verdict = {
            "correct": "correct.",
            "wrong": f"not yet. {self.hint}",
            "open": "still open. Fill in the function; if it has a result, return it.",
            "unmarked": self.hint,
        }[self.status]
        symbol = f"{SYMBOLS[self.status]} "
        if printable(symbol) != symbol:  # The terminal's encoding lacks the symbol.
            symbol = ""
        return printable(f"{symbol}{self.name}: {verdict}")

    @property
    def picture_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.picture).decode()}"

    def _repr_html_(self) -> str | None:
        if not self.picture:
            return None
        return f'<p>{html.escape(repr(self))}</p><img src="{self.picture_url}" alt="The faults">'


def check_exercise(name: str, answer: Answer | None) -> Outcome:
    """Try the function `answer` on the exercise `name`. A faulty answer never raises.

    Random answers must draw from what they are given, and are judged by their distribution, so
    any correct method passes, except for a chance of about one in a million. Each call runs in a
    thread of its own, and is stopped after about five seconds of work. Of a homework's mystery,
    only the form is checked.

    >>> check_exercise("tail-count", lambda n, limit: None)
    ○ tail-count: still open. Fill in the function; if it has a result, return it.
    """
    if name not in EXERCISES and name != MYSTERY:
        raise ValueError(f"name must be one of {', '.join(EXERCISES)}, but is {name!r}")
    if examiner is not None and (outcome := examiner(name, answer)) is not None:
        return outcome
    if answer is None:
        return Outcome(name, "open")
    if not callable(answer):
        return Outcome(name, "wrong", "Pass the function itself, without calling it.")
    if name == MYSTERY:
        return _form_of_diagnosis(answer)
    return outcome_of(name, EXERCISES[name], answer)


def _form_of_diagnosis(diagnosis: Answer) -> Outcome:
    """Say whether an answer to a mystery has the right form. Only the teacher knows the fault."""
    try:
        fault = read_diagnosis(diagnosis)
    except StillOpen:
        return Outcome(MYSTERY, "open")
    except Hint as hint:
        return Outcome(MYSTERY, "wrong", str(hint))
    reading = f'ready to hand in, as "{fault.cause}", of size {fault.size:g}.'
    return Outcome(MYSTERY, "unmarked", f"{reading} Only the marking can tell whether it is right.")


def outcome_of(name: str, check: Callable[[Answer], None], answer: Answer) -> Outcome:
    """Run `check` on the answer, and turn what it raises into an outcome."""
    calls = 0

    def counted(*arguments: Any, **keywords: Any) -> Any:
        nonlocal calls
        calls += 1
        return answer(*arguments, **keywords)

    try:
        with np.errstate(all="ignore"):
            check(counted)
    except StillOpen as inputs:
        # A stub returns nothing at once. An answer that does so later has missed a branch.
        if calls == 1:
            return Outcome(name, "open")
        return Outcome(name, "wrong", f"{inputs}, your function returns nothing.")
    except Hint as hint:
        return Outcome(name, "wrong", str(hint), hint.picture)
    return Outcome(name, "correct")
