"""Binomial counts.

One binomial: the scalar twin of numpy/binomial.py, which explains the formulas.

Many binomials at once: each step of btrs.py as a vectorised loop over those that need it.

A rejection sampler's branches cannot be predicted, and its exact test is a long chain of
divisions. Both cost far less when every element of a batch takes the same step together. So each
binomial has a lane, and where btrs.py branches, the lanes that go on are moved to the front.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.backends import constants as c
from workbench.backends.numba.elementary import exp, log, log1p, polynomial
from workbench.backends.numba.elementwise import fill
from workbench.backends.numba.engine.arrays import load, onward
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import interleave_loops_above, list_flagged, scratch
from workbench.backends.numba.engine.words import LONG_TILE, TILE, encode, fill_listed
from workbench.backends.numba.philox import one_block
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream

#: Elements whose first attempts fit in a tile.
PER_TILE = LONG_TILE // 2


@helper
def mode_of(n: float, p: float) -> Number:
    return np.floor((n + 1) * p)


@helper
def chance_of_none(n: float, p: float) -> Number:
    return exp(n * log1p(-p))


@helper
def invert(u: float, n: float, p: float) -> float:
    odds = p / (1 - p)
    k = 0.0
    cdf = pmf = chance_of_none(n, p)
    while u >= cdf:
        pmf = pmf * (odds * (n - k) / (k + 1))
        if not cdf + pmf > cdf:
            break
        k += 1
        cdf += pmf
    return k


@helper
def stirling_series(k: float) -> Number:
    step = 1 / (k + 1)
    return polynomial(step * step, c.STIRLING_SERIES) * step


@helper
def _stirling_remainder(k: float) -> Number:
    return c.STIRLING_TABLE[int(k)] if k < len(c.STIRLING_TABLE) else stirling_series(k)


@helper
def rough_ratio(k: float, mode: float, n: float, p: float) -> Number:
    """`log_pmf_ratio` by Stirling's formula alone."""
    d = k - mode
    return (
        d * log((n - k + 1) * p / ((k + 1) * (1 - p)))
        - (mode + 0.5) * log1p(d / (mode + 1))
        - (n - mode + 0.5) * log1p(-d / (n - mode + 1))
    )


@step
def with_remainders(rough: float, k: float, mode: float, n: float) -> Number:
    at_mode = _stirling_remainder(mode) + _stirling_remainder(n - mode)
    return rough + at_mode - (_stirling_remainder(k) + _stirling_remainder(n - k))


@step
def log_pmf_ratio(k: float, mode: float, n: float, p: float) -> Number:
    return with_remainders(rough_ratio(k, mode, n, p), k, mode, n)


@helper
def hat(n: float, p: float) -> tuple[float, float, float]:
    deviation = np.sqrt(n * p * (1 - p))
    b = c.BTRS_B[0] + c.BTRS_B[1] * deviation
    return deviation, c.BTRS_A[0] + c.BTRS_A[1] * b + c.BTRS_A_PER_P * p, b


@helper
def candidate(u: float, v: float, n: float, p: float) -> tuple[float, bool]:
    """A count, and whether the squeeze accepts it without the exact test."""
    _, a, b = hat(n, p)
    margin = 0.5 - abs(u - 0.5)
    k = np.floor((2 * a / margin + b) * (u - 0.5) + (n * p + 0.5))
    squeezed = (margin >= c.BTRS_SQUEEZE_MARGIN) & (v <= c.BTRS_SQUEEZE[0] + c.BTRS_SQUEEZE[1] / b)
    return k, squeezed & (k >= 0) & (k <= n)


@helper
def log_height(u: float, v: float, n: float, p: float) -> Number:
    deviation, a, b = hat(n, p)
    margin = 0.5 - abs(u - 0.5)
    height = (c.BTRS_HEIGHT[0] + c.BTRS_HEIGHT[1] / b) * deviation / (a / (margin * margin) + b)
    return log(v * height)


@step
def rare_count(
    stream: Array, index: int, u_word: Number, v_word: Number, n: float, p: float
) -> float:
    """Binomial(n, p) for p <= 1/2. The words are the block of the element's first attempt."""
    if n * p < c.INVERSION_BELOW_MEAN:
        return invert(open_unit_float64(u_word), n, p)
    mode: float = mode_of(n, p)
    for attempt in range(c.MAX_ATTEMPTS):
        if attempt:
            u_word, v_word = one_block(stream, index | attempt << c.ATTEMPT_SHIFT)
        u, v = open_unit_float64(u_word), open_unit_float64(v_word)
        k, sure = candidate(u, v, n, p)
        if sure or (0 <= k <= n and log_height(u, v, n, p) <= log_pmf_ratio(k, mode, n, p)):
            return k
    return mode


BATCH = TILE
_TABLED = len(c.STIRLING_TABLE)


class BatchScratch(NamedTuple):
    """An entry for each binomial that is still being drawn."""

    place: Array  # in the batch
    n: Array
    p: Array
    u: Array  # the attempt's two uniforms
    v: Array
    k: Array  # the count that they give


@step
def rare_counts(stream: Array, first: int, gap: int, n: Array, p: Array, out: Array) -> None:
    """`rare_count` for the elements first, first + gap, ..., of which there are BATCH at most."""
    real, flag = np.float64, np.uint8
    place = scratch(np.uint16)
    lanes = BatchScratch(
        place, scratch(real), scratch(real), scratch(real), scratch(real), scratch(real)
    )
    small, large, unsure, rejected = scratch(flag), scratch(flag), scratch(flag), scratch(flag)
    for i in range(n.size):
        small[i] = n[i] * p[i] < c.INVERSION_BELOW_MEAN
        large[i] = not small[i]

    count = _enter(lanes, n, p, small)
    _draw_uniforms(lanes, count, stream, first, gap, np.int64(0))  # a bare 0 compiles it twice
    _invert(lanes, count)
    _write_counts(lanes, count, out)

    count = _enter(lanes, n, p, large)
    for attempt in range(c.MAX_ATTEMPTS):
        if not count:
            return
        _draw_uniforms(lanes, count, stream, first, gap, attempt)
        _propose(lanes, count, unsure)
        _write_counts(lanes, count, out)  # the next attempt overwrites those that are rejected
        count = _keep(lanes, count, unsure)
        _exact_test(lanes, count, rejected)
        count = _keep(lanes, count, rejected)
    for i in range(count):  # every attempt failed
        out[place[i]] = mode_of(lanes.n[i], lanes.p[i])


@step
def _invert(lanes: BatchScratch, count: int) -> None:
    """Walk up all the CDFs together. A walk that has stopped has a pmf of 0, so it stays put."""
    _, n, p, u, _, k = lanes
    odds, pmf, cdf = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    for i in range(_padded(count)):
        pmf[i] = cdf[i] = chance_of_none(n[i], p[i])
    for i in range(_padded(count)):
        odds[i], k[i] = p[i] / (1 - p[i]), 0.0
    reached, walking = 0.0, count
    while walking:
        walking = 0
        for i in range(_padded(count)):
            following = pmf[i] * (odds[i] * (n[i] - reached) / (reached + 1))
            moves = (u[i] >= cdf[i]) & (cdf[i] + following > cdf[i])
            cdf[i] += following
            pmf[i] = following if moves else 0.0
            k[i] += 1.0 if moves else 0.0
            walking += moves
        reached += 1
    interleave_loops_above(2)


@step
def _propose(lanes: BatchScratch, count: int, unsure: Array) -> None:
    """Find the candidates, and flag those that the squeeze does not accept."""
    _, n, p, u, v, k = lanes
    for i in range(_padded(count)):
        k[i], sure = candidate(u[i], v[i], n[i], p[i])
        unsure[i] = not sure
    interleave_loops_above(2)


@step
def _exact_test(lanes: BatchScratch, count: int, rejected: Array) -> None:
    """Flag the candidates whose height is above the pmf's ratio. Short loops overlap better."""
    _, n, p, u, v, k = lanes
    height, rough, ratio = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    mode, near_an_end, listed = scratch(np.float64), scratch(np.uint8), scratch(np.uint16)
    for i in range(_padded(count)):
        height[i] = log_height(u[i], v[i], n[i], p[i])
    for i in range(_padded(count)):
        mode[i] = mode_of(n[i], p[i])
        rough[i] = rough_ratio(k[i], mode[i], n[i], p[i])
    for i in range(_padded(count)):
        at_mode = stirling_series(mode[i]) + stirling_series(n[i] - mode[i])
        at_k = stirling_series(k[i]) + stirling_series(n[i] - k[i])
        ratio[i] = rough[i] + at_mode - at_k
        near_an_end[i] = (k[i] < _TABLED) | (n[i] - k[i] < _TABLED)  # the mode never is
    interleave_loops_above(2)
    for j in range(list_flagged(near_an_end, count, listed)):  # where Stirling needs the table
        i = listed[j]
        possible = 0 <= k[i] <= n[i]
        ratio[i] = with_remainders(rough[i], k[i], mode[i], n[i]) if possible else -np.inf
    for i in range(count):
        rejected[i] = not height[i] <= ratio[i]


@helper
def _padded(count: int) -> int:
    """Whole vectors, whose spare lanes are ignored. A scalar tail would cost more than they."""
    return (count + 7) & ~7


@step
def _enter(lanes: BatchScratch, n: Array, p: Array, flags: Array) -> int:
    """Give a lane to each flagged binomial, and count them."""
    count = list_flagged(flags, n.size, lanes.place)
    for i in range(count):
        lanes.n[i], lanes.p[i] = n[lanes.place[i]], p[lanes.place[i]]
    for i in range(count, _padded(count)):
        lanes.n[i] = lanes.p[i] = 0.0
    return count


@step
def _keep(lanes: BatchScratch, count: int, flags: Array) -> int:
    """Move the flagged lanes to the front, and count them."""
    place, n, p, u, v, k = lanes
    listed = scratch(np.uint16)
    kept = list_flagged(flags, count, listed)
    for i in range(kept):
        j = listed[i]
        place[i], n[i], p[i], u[i], v[i], k[i] = place[j], n[j], p[j], u[j], v[j], k[j]
    return kept


@step
def _draw_uniforms(
    lanes: BatchScratch, count: int, stream: Array, first: int, gap: int, attempt: Number
) -> None:
    blocks, words = scratch(np.int64), scratch(np.uint64)
    for start in range(0, count, PER_TILE):
        size = min(count - start, PER_TILE)
        place, u, v = lanes.place[start:], lanes.u[start:], lanes.v[start:]
        for i in range(size):
            blocks[i] = (first + gap * np.int64(place[i])) | attempt << c.ATTEMPT_SHIFT
        fill_listed(words, stream, blocks, size)
        for i in range(_padded(size)):
            u[i], v[i] = open_unit_float64(words[2 * i]), open_unit_float64(words[2 * i + 1])


@helper
def _write_counts(lanes: BatchScratch, count: int, out: Array) -> None:
    for i in range(count):
        out[lanes.place[i]] = lanes.k[i]


#: The fewest binomials worth waking a thread for.
SMALLEST_CHUNK = 2**13


@kernel
def in_batches(stream: Array, first: int, out: Array, n: Parameter, p: Parameter) -> None:
    trials, rarer, rare = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    for start in range(0, out.size, BATCH):
        part, ns, ps = out[start : start + BATCH], onward(n, start), onward(p, start)
        for i in range(part.size):
            trials[i], rarer[i] = load(ns, i), min(load(ps, i), 1 - load(ps, i))
        rare_counts(stream, first + start, 1, trials[: part.size], rarer, rare)
        for i in range(part.size):
            part[i] = trials[i] - rare[i] if load(ps, i) > 0.5 else rare[i]


def binomial(stream: Stream, n: Parameter, p: Parameter, out: Array) -> None:
    fill(partial(in_batches, encode(stream)), out, n, p, dtype=np.int64, smallest=SMALLEST_CHUNK)
