"""Exact chances for weighted draws without replacement, when their order is not known.

Give each item an exponential clock whose rate is its weight. The first k to ring are the draw, so
each chance is an integral over time. The trapezoid rule in log time converges geometrically.
"""

import math

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.sample import Floats

_MOST_WORK, _MOST_AT_ONCE = 2**28, 2**24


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
    for part in np.array_split(times, -(-work // _MOST_AT_ONCE)):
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
