"""The kinds for integers in a range, for shuffles, and for draws without replacement.

The first two each have a classic mistake whose law can be worked out exactly, so that a failure can
name it: taking the remainder of a random word, and swapping with the wrong positions in Fisher and
Yates's shuffle. Lesson 13 derives both.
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
    explain_by_control,
    one_row_case,
    sized_case,
    small_call_cases,
)
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.classes import (
    FOUR_PROBS,
    STRIDES_CAUSE,
    ZEROS_CAUSE,
    halved_vector,
    vector_of_runs,
)
from workbench.validation.auditing.ranges import Quantity, Range, Space
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.laws.structured.permutation import Permutation
from workbench.validation.laws.structured.without_replacement import WithoutReplacement
from workbench.validation.values.sample import Floats

#: These are the sizes, in bits, of the random words that samplers start from.
_WORD_BITS = (8, 15, 16, 24, 31, 32, 53, 63, 64)
#: The draws are counted in this many bins on each side of the step in a remainder's law.
_BINS_PER_SIDE = 16
#: A first batch of the search makes at most so many calls of one row each, with so many items.
_CALLS_IN_A_BATCH = 600
_ITEMS_IN_A_BATCH = 100_000


def _remainder_bias(high: int, trial: Trial, data: NDArray[Any]) -> str:
    """Name word % high as the cause, if the draws fit its law for some size of word.

    The words make some whole rounds of the range, and then part of one more. With 8 bits and a high
    of 100, there are 2 rounds and 56 extra words, so each value below 56 has 3 words and each other
    value has 2. We count the draws in bins on both sides of that step. The cause is named if the
    counts fit the uneven law, and do not fit the even one.
    """
    if not ((data >= 0) & (data < high)).all():
        return ""
    for bits in _WORD_BITS:
        rounds, extra = divmod(2**bits, high)
        if not (rounds and extra):
            continue
        below = {extra * i // _BINS_PER_SIDE for i in range(_BINS_PER_SIDE)}
        above = {extra + (high - extra) * i // _BINS_PER_SIDE for i in range(_BINS_PER_SIDE)}
        starts = np.array(sorted(below | above))
        widths = np.diff(starts, append=high)
        words = widths * np.where(starts < extra, rounds + 1.0, rounds)
        bins = np.searchsorted(starts, data.astype(np.int64), side="right") - 1
        is_uneven = not trial.fits(bins, widths / high)
        if is_uneven and trial.fits(bins, words / words.sum()):
            return "the remainder of a random word, with no rejection, whose law they fit"
    return ""


def _integers_cases(inputs: Inputs) -> Iterator[Case]:
    def case(low: int, high: int, draws: int = 200_000, **options: Any) -> Case:
        if low == 0:
            options["explain"] = partial(_remainder_bias, high)
        law = stats.randint(low, high)
        return sized_case(f"[{low:,}, {high:,})", (low, high), law, draws, **options)

    wrong_ends = {
        "a range that includes high": stats.randint(0, 7),
        "a range that stops one short": stats.randint(0, 5),
        "rounding to nearest, which halves both ends": [0.1, 0.2, 0.2, 0.2, 0.2, 0.1],
    }
    die = case(0, 6, draws=1_000_000, level="core", mistakes=wrong_ends)
    yield die
    wrong_shifts = {
        "a low that is never added": stats.randint(0, 13),
        "a cast that rounds towards 0": {k: (2 if k == 0 else 1) / 13 for k in range(-4, 8)},
    }
    yield case(-5, 8, level="core", mistakes=wrong_shifts)
    yield from small_call_cases((0, 6), stats.randint(0, 6))
    yield case(0, 2)
    yield case(7, 8, draws=1000)
    yield case(0, 100, draws=1_000_000)
    yield case(0, 10_000, draws=1_000_000, weight=2)
    # No power of two is near a multiple of these, so that a remainder is at its most uneven.
    yield case(0, 12_000_000, draws=1_000_000, weight=2)
    yield case(0, 200_000_000, draws=2_000_000, weight=3)
    yield case(0, 3 * 2**29)
    for high in (3 * 2**30, 3 * 2**40, 3 * 2**61):
        yield case(0, high, level="extreme")
    # float64 holds only the first number of this range, so a sampler in floats gives no other.
    floats = explain_by_control(
        die, "arithmetic in floats", sign=lambda data: bool((data == 2**60).all())
    )
    yield case(2**60, 2**60 + 6, draws=20_000, level="extreme", explain=floats)
    # The width of this range overflows an int64.
    yield case(-3 * 2**61, 3 * 2**61, draws=20_000, level="extreme")


#: fn(low, high, size), which gives whole numbers from `low` up to but not including `high`.
INTEGERS = Kind(
    "integers",
    stats.randint,
    ranges=[Range("low", -1000, 1000, whole=True), Range("high", 0, 10**9, whole=True)],
    quantities=[
        Quantity(
            Range("width", 2, 2 * 10**9, whole=True, plural="widths"), lambda low, high: high - low
        )
    ],
    arguments="low, high, size",
    cases=_integers_cases,
)


#: A shuffle's steps in turn: each maps a position to the positions that it may be swapped with.
#: A sound shuffle of three items is {2: (0, 1, 2), 1: (0, 1)}.
_Swaps = dict[int, tuple[int, ...]]
#: Each mistake has its variants: it may run up or down, and may leave out its last step.
_WRONG_SWAPS: dict[str, list[_Swaps]] = {
    "a swap with any position, where only those not yet placed are right": [
        {0: (0, 1, 2), 1: (0, 1, 2), 2: (0, 1, 2)},
        {2: (0, 1, 2), 1: (0, 1, 2), 0: (0, 1, 2)},
        {2: (0, 1, 2), 1: (0, 1, 2)},
        {0: (0, 1, 2), 1: (0, 1, 2)},
    ],
    "a swap that never leaves an item where it is": [{2: (0, 1), 1: (0,)}],
}
#: An order of three items is numbered by reading it in base 3, so that (2, 0, 1) is 19.
_PLACE_VALUES = np.array([9, 3, 1])


def _law_of_swaps(steps: _Swaps) -> Floats:
    """Give the chance of each numbered order, by following every choice of partners."""
    counts = np.zeros(3**3)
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
    def case(n: int, calls: int, plenty: int = 0, **options: Any) -> Case:
        demand = Demand(calls, plenty, scale=n, largest_call=max(2**16 // n, 1))
        return one_row_case(f"{n:,} items", (n,), Permutation(n), demand, **options)

    yield case(3, calls=2000, plenty=20_000, level="core", explain=_wrong_swaps, weight=2)
    yield case(52, calls=1000, plenty=10_000, level="core", weight=2)
    yield case(1, calls=75)
    yield case(2, calls=200, plenty=2000)
    yield case(5, calls=1000, plenty=10_000)
    yield case(1000, calls=200, plenty=500)
    yield case(100_000, calls=2)
    yield case(1_000_000, calls=1, level="extreme", weight=2)


def _demand_of_batch(items: int) -> Demand:
    """Give a searched input's calls. Each makes one row, so they are few, and fewer if long."""
    return Demand(min(_CALLS_IN_A_BATCH, _ITEMS_IN_A_BATCH // items + 1), scale=items)


def _permutation_spaces(inputs: Inputs) -> Iterator[Space]:
    def build(name: str, n: int) -> Case:
        return one_row_case(name, (n,), Permutation(n), _demand_of_batch(n))

    yield Space([Range("n", 2, 100_000, whole=True)], build, point_of=lambda given: given or None)


#: fn(n), which gives one shuffle of 0 to n - 1.
PERMUTATION = Kind(
    "permutation", arguments="n", cases=_permutation_cases, spaces=_permutation_spaces
)


def _without_replacement_cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, weights: Vector, k: int, calls: int = 500, **options: Any) -> Case:
        items = weights.values.size
        law = WithoutReplacement(weights.values, k)
        demand = Demand(calls, plenty=10 * calls, scale=items, largest_call=max(2**20 // items, 1))
        return one_row_case(f"{k} of {name}", (weights, k), law, demand, **options)

    four = inputs.vector(FOUR_PROBS)
    yield case("four weights", four, k=2, calls=2000, level="core", weight=3)
    equal = inputs.vector([0.125] * 8)
    yield case("eight equal weights", equal, k=3, calls=1000, level="core", weight=2)
    yield case("four weights", four, k=4)
    yield case("four weights", four, k=1)
    no_zeros = case("no zeros", inputs.vector([0.25, 0.625, 0.125]), k=3)
    gaps = inputs.vector([0, 0.25, 0, 0.625, 0.125, 0])
    yield case("weights with zeros", gaps, k=3, explain=explain_by_control(no_zeros, ZEROS_CAUSE))
    strides = explain_by_control(case("contiguous", four, k=2), STRIDES_CAUSE)
    yield case("a strided view", inputs.vector(FOUR_PROBS, strided=True), k=2, explain=strides)
    yield case("301 weights", vector_of_runs([(2.0**-9, 299)], inputs), k=20)
    # Three items are drawn, so one is always tiny, and the tiny ones' ratio of 1 to 3 shows.
    tiny = inputs.vector([2.0**-14, 0.5, 3 * 2.0**-14, 0.5 - 2.0**-12])
    if tiny.values.sum() == 1:  # In bfloat16 the last weight is rounded.
        mild = case("no tiny weights", inputs.vector([2.0**-4, 0.5, 3 * 2.0**-4, 0.25]), k=3)
        cause = "tiny weights that underflow or are floored, since larger ones are sound"
        underflow = explain_by_control(mild, cause)
        yield case("weights of which two are tiny", tiny, k=3, level="extreme", explain=underflow)
    zipf = vector_of_runs([(2.0 ** -(run + 4), 2**run) for run in range(15)], inputs)
    yield case("a Zipf vocabulary", zipf, k=16, calls=100, level="extreme", weight=2)


def _without_replacement_spaces(inputs: Inputs) -> Iterator[Space]:
    def build(name: str, items: int, k: int) -> Case:
        weights = halved_vector(items, inputs)
        law = WithoutReplacement(weights.values, k)
        return one_row_case(name, (weights, k), law, _demand_of_batch(items))

    def point_of(parameters: tuple[Any, ...]) -> tuple[int, int]:
        weights, k = parameters
        return weights.values.size, k

    items = Range("items", 2, 2000, ordinary=(1, 301), whole=True, plural="numbers of items")
    # Samplers switch their method where k is a large enough share of the items.
    share = Quantity(Range("k / items", 0.0005, 1.0), lambda items, k: k / items, is_strict=True)
    yield Space([items, Range("k", 1, 200, whole=True)], build, [share], point_of)


#: fn(weights, k), which gives k distinct items in the order drawn. The weights sum to 1.
WITHOUT_REPLACEMENT = Kind(
    "without-replacement",
    arguments="weights, k",
    cases=_without_replacement_cases,
    spaces=_without_replacement_spaces,
)
