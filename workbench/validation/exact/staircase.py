"""A sampler's law as a staircase, from its table or by bisection.

Which bits of its words a value depends on.

A sampler's value for every input.
"""

import re
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.exact.exact_law import (
    IndependentValues,
    MonotoneSampler,
    ValuesShareWords,
    random_words,
)
from workbench.validation.exact.forced_call import are_equal
from workbench.validation.forcing.tape import ONES, Words, as_words

_OUTERMOST, _PROBES = 40, 2**14


class Tail(NamedTuple):
    """Values from the outermost inwards, each with the chance of it or of one further out."""

    values: list[float]
    chances: list[float]


class Steps(NamedTuple):
    """Ascending finite values. Of `total` inputs, those from `starts` to `stops` give each."""

    values: NDArray[Any]
    starts: NDArray[Any]
    stops: NDArray[Any]
    total: int
    tails: tuple[Tail, Tail]


def steps_of_table(ordered: NDArray[Any], total: int, below: int) -> Steps:
    """`ordered` are the finite values, which `below` more inputs precede."""
    is_first = np.ones(ordered.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
    ranks = np.flatnonzero(is_first).astype(np.int32)
    values = ordered[ranks[:-1]]
    ranks += below
    low, high = slice(_OUTERMOST), slice(None, -_OUTERMOST - 1, -1)
    lower = Tail(values[low].astype(float).tolist(), (ranks[1:][low] / total).tolist())
    upper = Tail(values[high].astype(float).tolist(), (1 - ranks[:-1][high] / total).tolist())
    return Steps(values, ranks[:-1], ranks[1:], total, (lower, upper))


def _outermost(line: MonotoneSampler, *, upper: bool) -> Tail:
    tail, last = Tail([], []), line.length - 1
    [start] = line.first([partial(np.less, -np.inf)])
    if upper:
        start = line.first([lambda x: ~(x < np.inf)])[0] - 1
    while 0 <= start <= last and len(tail.values) < _OUTERMOST:
        [value] = line.values([start])
        beyond = (lambda x, v=value: ~(x < v)) if upper else partial(np.less, value)
        [step] = line.first([beyond])
        tail.values.append(float(value))
        tail.chances.append((line.length - step if upper else step) / line.length)
        start = step - upper
    return tail


def steps_of_line(line: MonotoneSampler) -> Steps | None:
    """Some of the steps. Each holds at least its one input, which bounds the gap from below."""
    if not line.rises(points := line.probes(_PROBES)):
        return None
    values = line.values(points)
    finite = np.isfinite(values)
    if np.unique(values[finite]).size < 2:  # which need not be monotone
        return None
    tails = _outermost(line, upper=False), _outermost(line, upper=True)
    starts = points[finite].astype(np.float64)
    return (
        Steps(values[finite], starts, starts + 1, line.length, tails)
        if all(t.values for t in tails)
        else None
    )


_POINTS = 32


def _steps(lanes: IndependentValues, points: Words, column: int) -> Words:
    """Neighbouring inputs with different values, found by bisecting this word towards its ends."""
    low = np.tile(points, (2, 1))
    high = low.copy()
    low[: len(points), column], high[len(points) :, column] = 0, ONES
    at_low = lanes.values(low)
    differ = np.flatnonzero(~are_equal(at_low, lanes.values(high)))
    differ = np.random.default_rng(0).permutation(differ)[:_POINTS]
    low, high, at_low = low[differ], high[differ], at_low[differ]
    while (high[:, column] - low[:, column] > 1).any():
        middle = low.copy()
        middle[:, column] += (high[:, column] - low[:, column]) // 2
        same = are_equal(lanes.values(middle), at_low)
        low[same], high[~same] = middle[same], middle[~same]
    return np.concatenate([low, high])


def bits_that_matter(lanes: IndependentValues) -> list[int]:
    """A mask for each of a value's words.

    A low bit may matter at only one input in millions, as in u < p. That input lies at a step of
    the sampler, so bits are flipped at steps too. A second round finds steps that span two words.
    """
    points = np.concatenate(
        [lanes.ends, random_words(np.random.default_rng(1), _POINTS, lanes.width)]
    )
    for column in [*range(lanes.width)] * min(lanes.width, 2):
        points = np.concatenate([points, _steps(lanes, points, column)])
    return lanes.bits_that_matter(points)


MOST_BITS = 24
_BATCH, _AT_EACH_END, _SECONDS_FOR_SPARE_BITS = 2**18, 4096, 3.0


class OutputTable(NamedTuple):
    bits: int
    #: In the order of the inputs.
    values: NDArray[Any]


def count_bits(masks: list[int]) -> int:
    return sum(mask.bit_count() for mask in masks)


def _spread(inputs: Words, masks: list[int]) -> Words:
    """Words that hold each input's bits in the masks' places, and zeros elsewhere."""
    words, used = np.zeros((inputs.size, len(masks)), np.uint64), 0
    for column, mask in enumerate(masks):
        for run in re.finditer("1+", f"{mask:b}"[::-1]):
            length = len(run[0])
            words[:, column] |= (inputs >> used & (2**length - 1)) << run.start()
            used += length
    return words


def _padded(masks: list[int], width: int, bits: int) -> list[int]:
    """With the next lower bits of the first word, in case they matter at a single input."""
    first, *rest = masks
    for place in range((first.bit_length() or 64) - 1, 63 - width, -1):
        first |= (count_bits([first, *rest]) < bits) << place
    return [first, *rest]


def _seconds_an_input(lanes: IndependentValues) -> float:
    words, start = (
        random_words(np.random.default_rng(2), 4 * lanes.size, lanes.width),
        time.monotonic(),
    )
    lanes.values(words)
    return (time.monotonic() - start) / len(words)


def _confirm(lanes: IndependentValues, masks: list[int], values: NDArray[Any]) -> None:
    """Inputs must give the same again, at other places in a call and with the other bits set."""
    noise, ends = np.random.default_rng(3), np.arange(min(_AT_EACH_END, values.size))
    inputs = np.concatenate([ends, values.size - 1 - ends] * 2)
    inputs = np.append(inputs, noise.integers(values.size, size=_BATCH))
    others = random_words(noise, inputs.size, len(masks))
    others[: 2 * ends.size] = ONES
    words = _spread(inputs.astype(np.uint64), masks) | others & ~as_words(masks)
    if not are_equal(lanes.values(words), values[inputs]).all():
        raise ValuesShareWords(f"more than {count_bits(masks)} bits matter to some values")


def _without_idle_bits(values: NDArray[Any]) -> OutputTable:
    bit = 0
    while 2**bit < values.size:
        halves = values.reshape(-1, 2, 2**bit)
        probe = slice(None, None, max(len(halves) // 64, 1)), slice(64)
        is_idle = all(are_equal(halves[:, 0][at], halves[:, 1][at]).all() for at in (probe, ...))
        values, bit = (halves[:, 0].ravel(), bit) if is_idle else (values, bit + 1)
    return OutputTable(bit, values)


def table_of(lanes: IndependentValues, masks: list[int], seconds: float) -> OutputTable:
    each, bits = _seconds_an_input(lanes), count_bits(masks)
    if (needed := each * 2**bits) > seconds:
        raise ValuesShareWords(
            f"its 2^{bits} inputs would take {needed:.0f} s, and seconds={seconds:g}"
        )
    spare = min(int(np.log2(min(_SECONDS_FOR_SPARE_BITS, seconds) / max(each, 1e-9))), MOST_BITS)
    masks = _padded(masks, lanes.rig.library.traits.width, spare)
    values = np.empty(2 ** count_bits(masks), lanes.rig.plain.values.dtype)
    batch = max(_BATCH // lanes.size, 1) * lanes.size
    for start in range(0, values.size, batch):
        inputs = np.arange(start, min(start + batch, values.size), dtype=np.uint64)
        found = lanes.values(_spread(inputs, masks))
        if not np.can_cast(found.dtype, values.dtype):  # as from a list of ints and a NaN
            values = values.astype(np.result_type(found, values))
        values[start : start + batch] = found
    _confirm(lanes, masks, values)
    return _without_idle_bits(values)
