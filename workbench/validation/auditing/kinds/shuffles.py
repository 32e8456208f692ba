"""fn(low, high, size), without `high` itself.

fn(n), which gives one shuffle of 0 to n - 1.

fn(weights, k), which gives k distinct items in the order drawn. The weights sum to 1.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import (
    Case,
    Trial,
    follows,
    row_by_row,
    small_calls,
    unlike,
)
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.classes import BASIC, STRIDES, ZEROS, runs
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.laws.structured.permutation import Permutation
from workbench.validation.laws.structured.without_replacement import WithoutReplacement
from workbench.validation.values.sample import Floats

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


def _integers_cases(inputs: Inputs) -> Iterator[Case]:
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


INTEGERS = Kind("integers", arguments="low, high, size", cases=_integers_cases)


#: An order of three items is numbered by reading it in base 3.
_PLACE_VALUES = np.array([9, 3, 1])
#: For each mistake, its steps in turn: a position, and the positions that it may be swapped with.
_WRONG_SWAPS: dict[str, list[dict[int, tuple[int, ...]]]] = {
    "a swap with any position, where only those not yet placed are right": [
        {0: (0, 1, 2), 1: (0, 1, 2), 2: (0, 1, 2)},
        {2: (0, 1, 2), 1: (0, 1, 2), 0: (0, 1, 2)},
        {2: (0, 1, 2), 1: (0, 1, 2)},
        {0: (0, 1, 2), 1: (0, 1, 2)},
    ],
    "a swap that never leaves an item where it is": [{2: (0, 1), 1: (0,)}],
}


def _law_of_swaps(steps: dict[int, tuple[int, ...]]) -> Floats:
    """The chance of each numbered order, from following every choice of partners."""
    counts = np.zeros(27)
    for partners in itertools.product(*steps.values()):
        order = np.arange(3)
        for position, partner in zip(steps, partners, strict=True):
            order[[position, partner]] = order[[partner, position]]
        counts[order @ _PLACE_VALUES] += 1
    return np.asarray(counts / counts.sum())


def _wrong_swaps(trial: Trial, rows: NDArray[Any]) -> str:
    """Name a mistake in Fisher and Yates's shuffle, if these orders of three items fit its law."""
    for cause, variants in _WRONG_SWAPS.items():
        if any(trial.fits(rows @ _PLACE_VALUES, _law_of_swaps(steps)) for steps in variants):
            return f"{cause}, whose law they fit"
    return ""


def _permutation_cases(inputs: Inputs) -> Iterator[Case]:
    def case(n: int, calls: int, plenty: int = 0, **details: Any) -> Case:
        demand = Demand(calls, plenty, scale=n, most=max(2**16 // n, 1))
        return row_by_row(f"{n:,} items", (n,), Permutation(n), demand, **details)

    yield case(3, 2000, 20_000, level="core", explain=_wrong_swaps, weight=2)
    yield case(52, 1000, 10_000, level="core", weight=2)
    yield case(1, 75)
    yield case(2, 200, 2000)
    yield case(5, 1000, 10_000)
    yield case(1000, 200, 500)
    yield case(100_000, 2)
    yield case(1_000_000, 1, level="extreme", weight=2)


PERMUTATION = Kind("permutation", arguments="n", cases=_permutation_cases)


def _without_replacement_cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, weights: Vector, k: int, calls: int = 500, **details: Any) -> Case:
        law, size = WithoutReplacement(weights.values, k), weights.values.size
        demand = Demand(calls, 10 * calls, scale=size, most=max(2**20 // size, 1))
        return row_by_row(f"{k} of {name}", (weights, k), law, demand, **details)

    basic = inputs.vector(BASIC)
    yield case("four weights", basic, 2, 2000, level="core", weight=3)
    yield case("eight equal weights", inputs.vector([0.125] * 8), 3, 1000, level="core", weight=2)
    yield case("four weights", basic, 4)
    yield case("four weights", basic, 1)
    zeros = unlike(case("no zeros", inputs.vector([0.25, 0.625, 0.125]), 3), ZEROS)
    yield case("weights with zeros", inputs.vector([0, 0.25, 0, 0.625, 0.125, 0]), 3, explain=zeros)
    strides = unlike(case("contiguous", basic, 2), STRIDES)
    yield case("a strided view", inputs.vector(BASIC, strided=True), 2, explain=strides)
    yield case("301 weights", runs([(2.0**-9, 299)], inputs), 20)
    tiny = inputs.vector([2.0**-14, 0.5, 3 * 2.0**-14, 0.5 - 2.0**-12])
    if tiny.values.sum() == 1:
        mild = case("no tiny weights", inputs.vector([2.0**-4, 0.5, 3 * 2.0**-4, 0.25]), 3)
        cause = "tiny weights that underflow or are floored, since larger ones are sound"
        explain = unlike(mild, cause)
        yield case("weights of which two are tiny", tiny, 3, level="extreme", explain=explain)
    zipf = runs([(2.0 ** -(j + 4), 2**j) for j in range(15)], inputs)
    yield case("a Zipf vocabulary", zipf, 16, 100, level="extreme", weight=2)


WITHOUT_REPLACEMENT = Kind(
    "without-replacement", arguments="weights, k", cases=_without_replacement_cases
)
