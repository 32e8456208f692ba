"""Many binomials at once: each step of btrs.py as a vectorised loop over those that need it.

A rejection sampler's branches cannot be predicted, and its exact test is a long chain of
divisions. Both cost far less when every element of a batch takes the same step together. So each
binomial has a lane, and where btrs.py branches, the lanes that go on are moved to the front.
"""

from typing import NamedTuple

import numpy as np

from workbench.backends import constants as c
from workbench.backends.numba import btrs
from workbench.backends.numba.flags import list_flagged
from workbench.backends.numba.interleave import interleave_loops_above
from workbench.backends.numba.intrinsics import scratch
from workbench.backends.numba.jit import Number, helper, step
from workbench.backends.numba.tiles import TILE, fill_listed
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array

BATCH = TILE
_TABLED = len(c.STIRLING_TABLE)


class Lanes(NamedTuple):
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
    lanes = Lanes(place, scratch(real), scratch(real), scratch(real), scratch(real), scratch(real))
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
        out[place[i]] = btrs.mode_of(lanes.n[i], lanes.p[i])


@step
def _invert(lanes: Lanes, count: int) -> None:
    """Walk up all the CDFs together. A walk that has stopped has a pmf of 0, so it stays put."""
    _, n, p, u, _, k = lanes
    odds, pmf, cdf = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    for i in range(_padded(count)):
        pmf[i] = cdf[i] = btrs.chance_of_none(n[i], p[i])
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
def _propose(lanes: Lanes, count: int, unsure: Array) -> None:
    """Find the candidates, and flag those that the squeeze does not accept."""
    _, n, p, u, v, k = lanes
    for i in range(_padded(count)):
        k[i], sure = btrs.candidate(u[i], v[i], n[i], p[i])
        unsure[i] = not sure
    interleave_loops_above(2)


@step
def _exact_test(lanes: Lanes, count: int, rejected: Array) -> None:
    """Flag the candidates whose height is above the pmf's ratio. Short loops overlap better."""
    _, n, p, u, v, k = lanes
    height, rough, ratio = scratch(np.float64), scratch(np.float64), scratch(np.float64)
    mode, near_an_end, listed = scratch(np.float64), scratch(np.uint8), scratch(np.uint16)
    for i in range(_padded(count)):
        height[i] = btrs.log_height(u[i], v[i], n[i], p[i])
    for i in range(_padded(count)):
        mode[i] = btrs.mode_of(n[i], p[i])
        rough[i] = btrs.rough_ratio(k[i], mode[i], n[i], p[i])
    for i in range(_padded(count)):
        at_mode = btrs.stirling_series(mode[i]) + btrs.stirling_series(n[i] - mode[i])
        at_k = btrs.stirling_series(k[i]) + btrs.stirling_series(n[i] - k[i])
        ratio[i] = rough[i] + at_mode - at_k
        near_an_end[i] = (k[i] < _TABLED) | (n[i] - k[i] < _TABLED)  # the mode never is
    interleave_loops_above(2)
    for j in range(list_flagged(near_an_end, count, listed)):  # where Stirling needs the table
        i = listed[j]
        possible = 0 <= k[i] <= n[i]
        ratio[i] = btrs.with_remainders(rough[i], k[i], mode[i], n[i]) if possible else -np.inf
    for i in range(count):
        rejected[i] = not height[i] <= ratio[i]


@helper
def _padded(count: int) -> int:
    """Whole vectors, whose spare lanes are ignored. A scalar tail would cost more than they."""
    return (count + 7) & ~7


@step
def _enter(lanes: Lanes, n: Array, p: Array, flags: Array) -> int:
    """Give a lane to each flagged binomial, and count them."""
    count = list_flagged(flags, n.size, lanes.place)
    for i in range(count):
        lanes.n[i], lanes.p[i] = n[lanes.place[i]], p[lanes.place[i]]
    for i in range(count, _padded(count)):
        lanes.n[i] = lanes.p[i] = 0.0
    return count


@step
def _keep(lanes: Lanes, count: int, flags: Array) -> int:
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
    lanes: Lanes, count: int, stream: Array, first: int, gap: int, attempt: Number
) -> None:
    blocks, words = scratch(np.int64), scratch(np.uint64)
    for start in range(0, count, btrs.PER_TILE):
        size = min(count - start, btrs.PER_TILE)
        place, u, v = lanes.place[start:], lanes.u[start:], lanes.v[start:]
        for i in range(size):
            blocks[i] = (first + gap * np.int64(place[i])) | attempt << c.ATTEMPT_SHIFT
        fill_listed(words, stream, blocks, size)
        for i in range(_padded(size)):
            u[i], v[i] = open_unit_float64(words[2 * i]), open_unit_float64(words[2 * i + 1])


@helper
def _write_counts(lanes: Lanes, count: int, out: Array) -> None:
    for i in range(count):
        out[lanes.place[i]] = lanes.k[i]
