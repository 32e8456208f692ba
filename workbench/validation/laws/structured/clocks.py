"""Draws without replacement, seen as a race between independent clocks.

Give each item a *clock* that rings after an exponential time, whose rate is the item's weight w. By
the time t it has rung with chance 1 - exp(-w t). The first k clocks to ring are a draw without
replacement, in the order drawn. Minus the log of a clock's time is the item's Gumbel score, so this
is the Gumbel-top-k trick of lesson 13, section 6. We use the clocks in two ways.

First, they give exact chances where the order is unknown. The clocks are independent, so each
chance is one integral over time. An item is *included* in the draw if, when its clock rings, fewer
than k others have. The trapezoid rule in log time converges geometrically on such integrals.

Second, a row can be turned back into clocks. It tells only part of what its clocks did, and noise
can fill in the rest from the conditional law. If the rows are sound, the result is a set of
independent clocks, as nearly as one numerical integral allows.

That gives an order to rows that have lost theirs, so that every test of ordered rows applies. It
also lets us *mark* the items that ring before a fixed time. The marked items are nearly the row's
items. But a row holds exactly k items, which makes them dependent, while marks are independent. So
two items that come together too often show by counting marks.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from workbench.validation.values.sample import Floats

#: The most terms (items × k × moments) to spend on the chances of inclusion.
_MOST_WORK = 2**28
#: These two bound the memory: of those terms, and of a table of rows by moments.
_MOST_TERMS_AT_ONCE = 2**24
_MOST_TIMES_AT_ONCE = 2**21
#: By this log time every clock has rung, unless its weight is too small to be told from 0.
_LATEST_LOG_TIME = 700


def _log_time_grid(weights: Floats, k: int) -> tuple[Floats, float]:
    """Return the moments over which to integrate, and the even step between their logs.

    They run from before any clock is likely to ring until k + 1 clocks have almost surely rung.
    """
    step = 0.3 / math.sqrt(k)
    slowest = np.sort(weights)[:-k].sum()  # After k rings, at least this weight is left.
    last = (k + 10 * math.sqrt(k) + 40) / slowest
    return np.exp(np.arange(math.log(1e-12 / weights.sum()), math.log(last), step)), step


def _fewer_than_k_others(rung: Floats, silent: Floats, k: int) -> Floats:
    """Return, for each item and moment, the chance that fewer than k other clocks have rung.

    `rung` and `silent` hold the chances that each clock has rung by each moment, and that it has
    not. The others are the items before this one and the items after it, whose counts are
    independent, so one pass in each direction serves all the items.
    """

    def add(counts: Floats, item: int) -> Floats:
        """Update the law of a count of rung clocks, for one more clock."""
        result = counts * silent[item]
        result[1:] += counts[:-1] * rung[item]
        return np.asarray(result)

    # `before[i, c]` is the chance that exactly c of the clocks before item i have rung.
    before = np.zeros((len(rung), k, rung.shape[1]))
    before[0, 0] = 1
    for item in range(1, len(rung)):
        before[item] = add(before[item - 1], item - 1)
    # `after[c]` is the chance that at most c of the clocks after the current item have rung.
    after = np.ones(before.shape[1:])
    result = np.empty(rung.shape)
    for item in reversed(range(len(rung))):
        result[item] = np.einsum("ct,ct->t", before[item], after[::-1])
        after = add(after, item)
    return result


def inclusion_chances(weights: Floats, k: int) -> Floats | None:
    """Return each item's chance of being among k draws, or None if that takes over a few seconds.

    The weights must be positive. The chances are not in proportion to them:

    >>> inclusion_chances(np.array([2.0, 1.0, 1.0]), 2).round(3).tolist()
    [0.833, 0.583, 0.583]
    """
    if k == weights.size or weights.min() == weights.max():
        return np.full(weights.size, k / weights.size)
    times, step = _log_time_grid(weights, k)
    work = weights.size * max(k, 8) * times.size
    if work > _MOST_WORK:
        return None
    total = np.zeros(weights.size)
    for part in np.array_split(times, -(-work // _MOST_TERMS_AT_ONCE)):
        due = np.outer(weights, part)
        silent = np.exp(-due)
        # In log time, the density of a ring at t is w t exp(-w t).
        total += (due * silent * _fewer_than_k_others(-np.expm1(-due), silent, k)).sum(axis=1)
    return np.minimum(step * total, 1)


def set_chances(weights: Floats, sets: NDArray[np.intp]) -> Floats:
    """Return each set's chance: that all its clocks ring before the first clock outside it."""
    times, step = _log_time_grid(weights, sets.shape[1])
    outside = np.ones((len(sets), weights.size), bool)
    np.put_along_axis(outside, sets, False, axis=1)
    due = np.outer(outside @ weights, times)
    density = due * np.exp(-due)
    rung = -np.expm1(-np.outer(weights, times))
    for members in sets.T:
        density *= rung[members]
    return np.asarray(step * density.sum(axis=1))


def _undrawn_weight(weights: Floats, drawn: NDArray[np.intp]) -> Floats:
    """Return the weight of the items that each row does not hold.

    Subtracting the drawn weight from the total would lose very light items. So the items are lined
    up from the lightest, and the gaps between the drawn ones are summed.
    """
    lightest_first = weights.argsort()
    lighter = np.append(0, weights[lightest_first].cumsum())
    ranks = np.sort(lightest_first.argsort()[drawn], axis=1)
    starts = np.pad(ranks + 1, ((0, 0), (1, 0)))
    stops = np.pad(ranks, ((0, 0), (0, 1)), constant_values=weights.size)
    return np.asarray((lighter[stops] - lighter[starts]).sum(axis=1))


def _first_outsider(weights: Floats, sets: NDArray[np.intp], noise: np.random.Generator) -> Floats:
    """Draw the moment when the first clock outside each set rings, given that the set rang first.

    The moment is drawn from the grid over which `set_chances` integrates, and is as exact as that.
    """
    k = sets.shape[1]
    times, _ = _log_time_grid(weights, k)
    log_rung = np.log(np.maximum(-np.expm1(-np.outer(weights, times)), 1e-300))
    outside = _undrawn_weight(weights, sets)
    chosen = np.empty(len(sets), np.intp)
    step = max(_MOST_TIMES_AT_ONCE // times.size, 1)
    for start in range(0, len(sets), step):
        part = slice(start, start + step)
        members = sets[part].ravel()
        entries = np.ones(members.size), members, np.arange(0, members.size + 1, k)
        holds = sparse.csr_array(entries, shape=(members.size // k, weights.size))
        # These are the logs of the terms that `set_chances` sums, up to a constant for each set.
        logs = holds @ log_rung + np.log(times) - np.outer(outside[part], times)
        masses = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        chosen[part] = (masses < noise.random((len(masses), 1)) * masses[:, -1:]).sum(axis=1)
    return np.asarray(times[chosen])


def in_a_likely_order(
    weights: Floats, sets: NDArray[np.intp], noise: np.random.Generator
) -> NDArray[np.intp]:
    """Put each set in a random order, with the chance that it was drawn in that order.

    Given the moment when the first outsider rings, the set's clocks are independent exponentials
    that are cut off at that moment.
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
    """Mark the items whose clocks ring before a deadline, by which k are expected to have rung.

    The rows of `drawn` are in the order drawn, and must leave some items undrawn. Between two
    rings, the wait is exponential at the rate of the weight that is left. After the last, the
    clocks of the undrawn items start afresh, since an exponential has no memory.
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
