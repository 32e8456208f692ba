"""fn(low, high, size), without `high` itself."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.causes import unlike
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.trial import Trial

#: The sizes of the random words that samplers start from.
_WORD_BITS = (8, 15, 16, 24, 31, 32, 53, 63, 64)
_BINS_A_SIDE = 16


def _remainder_bias(high: int, trial: Trial, data: NDArray[Any]) -> str:
    """Name word % high, if the draws fit its law for some size of word.

    The words make some whole rounds of the range, and then part of one more. So each value below
    `extra` has one word more than the others. We count the draws in bins on both sides of it.
    """
    if not ((data >= 0) & (data < high)).all():
        return ""
    for bits in _WORD_BITS:
        rounds, extra = divmod(2**bits, high)
        if not (rounds and extra):
            continue
        below = {extra * i // _BINS_A_SIDE for i in range(_BINS_A_SIDE)}
        above = {extra + (high - extra) * i // _BINS_A_SIDE for i in range(_BINS_A_SIDE)}
        starts = np.array(sorted(below | above))
        words = np.diff(starts, append=high) * np.where(starts < extra, rounds + 1.0, rounds)
        bins = np.searchsorted(starts, data.astype(np.int64), side="right") - 1
        is_uneven = not trial.fits(bins, np.diff(starts, append=high) / high)
        if is_uneven and trial.fits(bins, words / words.sum()):
            return "the remainder of a random word, with no rejection, whose law they fit"
    return ""


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(low: int, high: int, draws: int = 200_000, **details: Any) -> Case:
        if low == 0:
            details["explain"] = partial(_remainder_bias, high)
        return follows(
            f"[{low:,}, {high:,})", (low, high), stats.randint(low, high), draws, **details
        )

    suspects = {
        "a range that includes high": stats.randint(0, 7),
        "a range that stops one short": stats.randint(0, 5),
        "rounding to nearest, which halves both ends": [0.1, 0.2, 0.2, 0.2, 0.2, 0.1],
    }
    die = case(0, 6, 1_000_000, level="core", suspects=suspects)
    yield die
    shifted = {
        "a low that is never added": stats.randint(0, 13),
        "a cast that rounds towards 0": {k: (2 if k == 0 else 1) / 13 for k in range(-4, 8)},
    }
    yield case(-5, 8, level="core", suspects=shifted)
    yield from small_calls((0, 6), stats.randint(0, 6))
    yield case(0, 2)
    yield case(7, 8, 1000)
    yield case(0, 100, 1_000_000)
    yield case(0, 10_000, 1_000_000, weight=2)
    # No power of two is near a multiple of these, so that a remainder is at its most uneven.
    yield case(0, 12_000_000, 1_000_000, weight=2)
    yield case(0, 200_000_000, 2_000_000, weight=3)
    yield case(0, 3 * 2**29)
    for high in (3 * 2**30, 3 * 2**40, 3 * 2**61):
        yield case(0, high, level="extreme")
    # No other number of this range is a float64.
    floats = unlike(die, "arithmetic in floats", lambda data: bool((data == 2**60).all()))
    yield case(2**60, 2**60 + 6, 20_000, level="extreme", explain=floats)
    yield case(-3 * 2**61, 3 * 2**61, 20_000, level="extreme")


KIND = Kind("integers", arguments="low, high, size", cases=_cases)
