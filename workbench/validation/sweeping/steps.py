"""A sampler's law as a staircase, from its table or by bisection."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.exact.line import Line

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


def _outermost(line: Line, *, upper: bool) -> Tail:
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


def steps_of_line(line: Line) -> Steps | None:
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
