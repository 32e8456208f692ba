"""Answers that are random: how much to ask of them, and where their randomness comes from."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workbench import backends
from workbench.course.checks.answers import Answer, Floats, Hint, Reply, ask, close
from workbench.generator import Generator

_FEWEST, _GROWTH = 50, 4
_SLOW_SECONDS = 0.4

DRAW_FROM_RNG = "Draw from the rng that you are given, and from nothing else."


def ask_for_many(answer: Answer, most: int, /, **inputs: Any) -> tuple[Reply, int]:
    """The reply to `answer(rng, *inputs)`, and a size. Inputs that depend on it are functions.

    The size grows to `most`, unless the answer turns out to be slow. A loop that draws one value
    at a time is right too, and is judged on as many as it makes in about a second.
    """
    sizes = [most]
    while sizes[-1] >= _FEWEST * _GROWTH:
        sizes.append(sizes[-1] // _GROWTH)
    # The bits are the same. NumPy needs no compiling, and Numba is quicker in a loop.
    for backend in ("numpy", backends.load("auto").name):
        while True:
            size = sizes[-1]
            sized = {
                name: v(size) if isinstance(v, FunctionType) else v for name, v in inputs.items()
            }
            reply = ask(answer, rng=Generator(0, backend=backend), **sized)
            if size == most:
                return reply, size
            if reply.seconds > _SLOW_SECONDS:
                break
            sizes.pop()
    return reply, size


def share_hint(
    reply: Reply, advice: str, draws: ArrayLike, chances_of: Callable[[Any], Any], what: str = ""
) -> Hint:
    """A hint about the value, or the row, whose share of the draws is furthest from its chance."""
    seen, counts = np.unique(np.asarray(draws, np.int64), axis=0, return_counts=True)
    shares, chances = counts / counts.sum(), chances_of(seen)
    worst = np.argmax(np.abs(shares - chances))
    subject = f"the share of {what or 'rows equal to'} {seen[worst].tolist()}"
    return reply.hint(advice, f"{shares[worst]:.2%}", f"about {chances[worst]:.2%}", subject)


def require_given_rng(answer: Answer, shape: tuple[int, ...], /, **inputs: Any) -> None:
    """The result must follow from the state of `rng`, and change when that has moved on."""
    rng, twin = Generator(1, backend="numpy"), Generator(1, backend="numpy")
    first, again, later = (ask(answer, rng=g, **inputs).floats(shape) for g in (rng, twin, rng))
    if not np.array_equal(first, again, equal_nan=True):
        raise Hint(f"Two generators with the same seed gave different results. {DRAW_FROM_RNG}")
    if np.array_equal(first, later, equal_nan=True):
        raise Hint(f"Two calls in a row gave the same result. {DRAW_FROM_RNG}")


def require_one_by_one(convert: Callable[[slice], Floats], whole: Floats, given: str) -> None:
    """Each result must follow from its own input, so cutting the inputs in two changes none.

    `convert` gives the results for a slice of the inputs. They may come in any order.
    """
    parts = np.concatenate([convert(np.s_[1::2]), convert(np.s_[::2])], axis=-1)
    if not close(np.sort(parts), np.sort(whole)):
        raise Hint(
            f"The same {given} gave other results when they came in two calls. Compute each "
            f"result from its own input alone: the {given} hold all the randomness that you need."
        )
