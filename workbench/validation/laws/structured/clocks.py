"""Draws without replacement, turned back into the independent clocks that could have made them.

Give each item an exponential clock whose rate is its weight. The first k to ring are a draw, in
the order drawn. A row tells only part of what its clocks did, and noise can fill in the rest from
its conditional law. If the rows are sound, the result is a set of independent clocks, as
nearly as one numerical integral allows.

That gives an order to rows that have lost theirs, so that every test of ordered rows applies. It
also marks the items that ring before a fixed time. The marks are nearly the row's own items, but
unlike those they are independent, so two items that come together too often show by counting.

Exact chances for weighted draws without replacement, when their order is not known.

Give each item an exponential clock whose rate is its weight. The first k to ring are the draw, so
each chance is an integral over time. The trapezoid rule in log time converges geometrically.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from workbench.validation.values.sample import Floats

_MOST_WORK, _INCLUSION_MOST_AT_ONCE = 2**28, 2**24


def log_time_grid(weights: Floats, k: int) -> tuple[Floats, float]:
    """From before any clock rings until k + 1 have, and the step between their logs."""
    step, slowest = 0.3 / math.sqrt(k), np.sort(weights)[:-k].sum()
    last = (k + 10 * math.sqrt(k) + 40) / slowest
    return np.exp(np.arange(math.log(1e-12 / weights.sum()), math.log(last), step)), step


def _fewer_than_k_others(rung: Floats, silent: Floats, k: int) -> Floats:
    """For each item and time, from the chances that each clock has rung by then, and has not."""

    def add(counts: Floats, item: int) -> Floats:
        result = counts * silent[item]
        result[1:] += counts[:-1] * rung[item]
        return np.asarray(result)

    before = np.zeros((len(rung), k, rung.shape[1]))  # that exactly so many have rung
    before[0, 0] = 1
    for item in range(1, len(rung)):
        before[item] = add(before[item - 1], item - 1)
    after, result = np.ones(before.shape[1:]), np.empty(rung.shape)  # that at most so many have
    for item in reversed(range(len(rung))):
        result[item] = np.einsum("ct,ct->t", before[item], after[::-1])
        after = add(after, item)
    return result


def inclusion_chances(weights: Floats, k: int) -> Floats | None:
    """For positive weights. None where it would take more than a few seconds."""
    if k == weights.size or weights.min() == weights.max():
        return np.full(weights.size, k / weights.size)
    times, step = log_time_grid(weights, k)
    if (work := weights.size * max(k, 8) * times.size) > _MOST_WORK:
        return None
    total = np.zeros(weights.size)
    for part in np.array_split(times, -(-work // _INCLUSION_MOST_AT_ONCE)):
        due = np.outer(weights, part)
        silent = np.exp(-due)
        total += (due * silent * _fewer_than_k_others(-np.expm1(-due), silent, k)).sum(axis=1)
    return np.minimum(step * total, 1)


def set_chances(weights: Floats, sets: NDArray[np.intp]) -> Floats:
    """All of a set's clocks ring before the first of the others."""
    times, step = log_time_grid(weights, sets.shape[1])
    outside = np.ones((len(sets), weights.size), bool)
    np.put_along_axis(outside, sets, False, axis=1)
    due = np.outer(outside @ weights, times)
    density, rung = due * np.exp(-due), -np.expm1(-np.outer(weights, times))
    for members in sets.T:
        density *= rung[members]
    return np.asarray(step * density.sum(axis=1))


_CLOCKS_MOST_AT_ONCE = 2**21
#: By this time every clock has rung, unless its weight is too small to be told from 0.
_LATEST_LOG_TIME = 700


def _undrawn_weight(weights: Floats, drawn: NDArray[np.intp]) -> Floats:
    """Sum the weights outside each row by the gaps between its items, since subtracting cancels."""
    lightest_first = weights.argsort()
    lighter = np.append(0, weights[lightest_first].cumsum())
    ranks = np.sort(lightest_first.argsort()[drawn], axis=1)
    starts = np.pad(ranks + 1, ((0, 0), (1, 0)))
    stops = np.pad(ranks, ((0, 0), (0, 1)), constant_values=weights.size)
    return np.asarray((lighter[stops] - lighter[starts]).sum(axis=1))


def _first_outsider(weights: Floats, sets: NDArray[np.intp], noise: np.random.Generator) -> Floats:
    """Draw the time at which the first clock outside each set rings, given that the set's all have.

    The time is drawn on the grid over which `inclusion.py` integrates, and is as exact as that is.
    """
    k = sets.shape[1]
    times, _ = log_time_grid(weights, k)
    log_rung = np.log(np.maximum(-np.expm1(-np.outer(weights, times)), 1e-300))
    outside = _undrawn_weight(weights, sets)
    chosen = np.empty(len(sets), np.intp)
    step = max(_CLOCKS_MOST_AT_ONCE // times.size, 1)
    for start in range(0, len(sets), step):
        part = slice(start, start + step)
        members = sets[part].ravel()
        entries = np.ones(members.size), members, np.arange(0, members.size + 1, k)
        holds = sparse.csr_array(entries, shape=(members.size // k, weights.size))
        logs = holds @ log_rung + np.log(times) - np.outer(outside[part], times)
        masses = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        chosen[part] = (masses < noise.random((len(masses), 1)) * masses[:, -1:]).sum(axis=1)
    return np.asarray(times[chosen])


def in_a_likely_order(
    weights: Floats, sets: NDArray[np.intp], noise: np.random.Generator
) -> NDArray[np.intp]:
    """Put each set in an order that is drawn from the law of its orders.

    Given when the first outsider rings, the set's clocks are independent, and ring before that.
    """
    rates = weights[sets]
    rung = np.ones(sets.shape)
    if sets.shape[1] < weights.size:
        rung = -np.expm1(-rates * _first_outsider(weights, sets, noise)[:, None])
    clocks = -np.log1p(-rung * noise.random(sets.shape)) / rates
    return np.take_along_axis(sets, clocks.argsort(axis=1), axis=1)


def early_marks(
    weights: Floats, drawn: NDArray[np.intp], noise: np.random.Generator
) -> NDArray[np.bool_]:
    """Mark, for each row, the items whose clocks ring by the time when k of them are due to have.

    Between two rings, the wait is exponential at the rate of the weight that is left. After the
    last, the clocks of the undrawn items start afresh. There must be some of those.
    """
    k = drawn.shape[1]

    def excess(log_time: float) -> float:
        return float(-np.expm1(-np.maximum(weights, 1e-300) * np.exp(log_time)).sum() - k)

    deadline = np.exp(optimize.brentq(excess, -np.log(2 * weights.sum()), _LATEST_LOG_TIME))
    left = _undrawn_weight(weights, drawn)[:, None] + weights[drawn][:, ::-1].cumsum(1)[:, ::-1]
    rings = (noise.standard_exponential(drawn.shape) / left).cumsum(axis=1)
    waits = noise.standard_exponential((len(drawn), weights.size))
    marks = waits < weights * (deadline - rings[:, -1:])
    np.put_along_axis(marks, drawn, rings < deadline, axis=1)
    return np.asarray(marks)
