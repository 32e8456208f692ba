"""Clues to a wrong answer that need no knowledge of the exercise.

A check lists the mistakes that belong to its subject. But most slips are plainer than that: a call
with its arguments in the wrong places, a sum along the wrong axis, a lost factor. They look alike
in every exercise, so they are recognised here, from the place where the answer raised, from the
shape of its result, or from how its values relate to the right ones.

Each function gives whole sentences to add to a hint, or "" if it has nothing to say.
"""

import ast
import dis
import inspect
import itertools
import linecache
import sys
import traceback
from types import FrameType, TracebackType

import numpy as np
from numpy.typing import NDArray

from workbench.generator import Generator

_LONGEST_QUOTE = 100  # A hint quotes this many characters of the student's code.
_FEWEST_FOR_A_PATTERN = 3  # Fewer different values than this may fit a pattern by chance.


def _may_be_the_students(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package != "workbench" and package not in sys.stdlib_module_names


def _failing_code(trace: TracebackType) -> tuple[FrameType, str] | None:
    """Find the last piece of the student's own code that ran, and the frame that ran it.

    The traceback leads from our code, through the student's, and perhaps on into a library. So the
    first frame that is neither ours nor Python's tells which file, or cell, is the student's.
    """
    frames = [frame for frame, _ in traceback.walk_tb(trace)]
    files = [frame.f_code.co_filename for frame in frames if _may_be_the_students(frame)]
    if not files or not (source := "".join(linecache.getlines(files[0]))):
        return None
    last = trace
    step: TracebackType | None = trace
    while step is not None:
        if step.tb_frame.f_code.co_filename == files[0]:
            last = step
        step = step.tb_next
    # Python records a stretch of source for each two-byte instruction.
    stretches = itertools.islice(last.tb_frame.f_code.co_positions(), last.tb_lasti // 2, None)
    stretch = dis.Positions(*next(stretches))
    code = ast.get_source_segment(source, stretch)  # type: ignore[arg-type]
    return (last.tb_frame, code) if code else None


def _usage(code: str, frame: FrameType) -> str:
    """If `code` calls a method of a generator, list that method's arguments in their order."""
    try:
        expression = ast.parse(code, mode="eval").body
    except SyntaxError:  # A statement, such as an assignment, is no call.
        return ""
    match expression:
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)):
            rng = frame.f_locals.get(name)
            if isinstance(rng, Generator):
                parameters = inspect.signature(getattr(rng, method)).parameters.values()
                names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
                return f" The first arguments of {name}.{method} are ({', '.join(names)})."
    return ""


def from_traceback(trace: TracebackType | None) -> str:
    """Quote the code that raised, since the student never sees the traceback."""
    found = _failing_code(trace) if trace else None
    if found is None:
        return ""
    frame, code = found
    quote = " ".join(code.split())
    if len(quote) > _LONGEST_QUOTE:
        quote = f"{quote[:_LONGEST_QUOTE]}…"
    return f"That came from `{quote}`.{_usage(code, frame)}"


def from_shape(got: tuple[int, ...], due: tuple[int, ...]) -> str:
    """Say what usually gives a result the shape `got`, when it should have the shape `due`."""
    if [length for length in got if length != 1] == [length for length in due if length != 1]:
        return "They differ only by an axis of length 1."
    if not due:
        return "Is a last step missing, such as a sum, or picking one part of a result?"
    if not got:
        return "A constant is only one number, as is a sum with no axis=, or a draw with no size."
    if sorted(got) == sorted(due):
        return "The axes are in the wrong order."
    if len(got) > len(due):
        return "There is an axis too many. Is a sum missing, or did a column meet a row?"
    if len(got) < len(due):
        return "An axis is missing. Did you sum over it, or index with a mask, which flattens?"
    if all(length in (1, full) for length, full in zip(got, due, strict=True)):
        return "An axis of length 1 has not been spread out to its full length."
    if got[1:] != due[1:]:
        return ""
    if abs(got[0] - due[0]) == 1:
        return "The length is out by one. Check both ends: range(n) has 0, but stops before n."
    if got[0] < due[0]:
        return "If you select with a mask, nothing takes the place of what you leave out."
    return ""


def from_values(got: NDArray[np.float64], due: NDArray[np.float64], rtol: float) -> str:
    """Describe any simple way in which the wrong values `got` follow from the right ones, `due`."""
    if not np.isfinite(due).all():
        return ""
    if np.isnan(got).any():
        return (
            "A nan comes from 0 / 0, from inf - inf, or from an input outside a function's range."
        )
    if np.isinf(got).any():
        return "An inf comes from dividing by 0, from log(0), or from an overflow."
    if np.unique(due[due != 0]).size < _FEWEST_FOR_A_PATTERN:
        return ""
    room = rtol * np.abs(due).max()
    if np.allclose(got, due, rtol=0, atol=100 * room):
        return ""  # Values that are nearly right would fit every pattern below.
    if np.allclose(np.sort(got, axis=None), np.sort(due, axis=None), rtol=0, atol=room):
        return "Your values are the right ones, but in another order."
    largest = np.argmax(np.abs(due))
    factor = got.flat[largest] / due.flat[largest]
    if factor and np.allclose(got / factor, due, rtol=0, atol=room):
        return f"Each of your values is {factor:.4g} times the right one."
    shift = got.flat[largest] - due.flat[largest]
    if np.allclose(got - shift, due, rtol=0, atol=room):
        return f"Each of your values is too {'high' if shift > 0 else 'low'} by {abs(shift):.4g}."
    return ""
