"""Binomial counts, one at a time and in batches, with the values of numpy/binomial.py.

That file explains the formulas. In short, we count the rarer outcome, so p is at most 1/2. Below a
mean of 10, *inversion* walks up the CDF until it passes a uniform. From 10 on, Hörmann's BTRS is a
rejection method. Each *attempt* turns two uniforms, u and v, into a *candidate* count. A cheap
test, the *squeeze*, accepts many candidates at once. The others face the *exact test*, which
compares a random height under the *hat*, a curve above the pmf, with the pmf itself.

The first half of this file draws one binomial, and ends in `rare_count`. Multinomials with few rows
use it. It is slow for two reasons: the core cannot predict its branches, and the exact test is a
long chain of divisions.

The second half, `rare_counts`, draws a *batch* of up to 1,024. Each stage is a vector loop over all
the binomials that are *pending*, which means that they still need that stage. Where the scalar code
would branch, the loop sets flags, and the flagged binomials are then moved to the front:

    pending   a b c d e f     all get a candidate, and the squeeze accepts a, c, d and f
    pending   b e             the exact test accepts e
    pending   b               b alone gets a second attempt

The invariant is that attempt t of element i always reads block i + 2**56 t. So a binomial's count
does not depend on its place in a batch, and the two halves give the same counts.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.backends import constants
from workbench.backends.numba.elementary import exp, log, log1p, polynomial
from workbench.backends.numba.elementwise import fill
from workbench.backends.numba.engine.arrays import load, slice_from
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import interleave_loops_above, list_flagged, scratch
from workbench.backends.numba.engine.words import LONG_TILE, TILE, encode, fill_listed
from workbench.backends.numba.philox import one_block
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream

#: An attempt takes a whole block, so a tile holds the attempts of this many elements.
PER_TILE = LONG_TILE // 2
#: The most binomials that are drawn together. An entry for each fits in a scratch array.
BATCH = TILE
#: The fewest binomials worth waking a thread for.
SMALLEST_CHUNK = 2**13
#: Below this count, the remainder of Stirling's formula comes from a table, not from its series.
_TABLED = len(constants.STIRLING_TABLE)


@helper
def mode_of(n: float, p: float) -> Number:
    return np.floor((n + 1) * p)


@helper
def chance_of_none(n: float, p: float) -> Number:
    """Return (1 - p)**n, the chance of no success."""
    return exp(n * log1p(-p))


@helper
def invert(u: float, n: float, p: float) -> float:
    """Walk up the CDF from 0 until it passes u, or until its steps are too small to count."""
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
    """Return the remainder of Stirling's formula for log k!, for k of 10 or more."""
    reciprocal = 1 / (k + 1)
    return polynomial(reciprocal * reciprocal, constants.STIRLING_SERIES) * reciprocal


@helper
def _stirling_remainder(k: float) -> Number:
    return constants.STIRLING_TABLE[int(k)] if k < _TABLED else stirling_series(k)


@helper
def rough_ratio(k: float, mode: float, n: float, p: float) -> Number:
    """Return `log_pmf_ratio` by Stirling's formula alone, without its remainders."""
    d = k - mode
    return (
        d * log((n - k + 1) * p / ((k + 1) * (1 - p)))
        - (mode + 0.5) * log1p(d / (mode + 1))
        - (n - mode + 0.5) * log1p(-d / (n - mode + 1))
    )


@step
def with_remainders(rough: float, k: float, mode: float, n: float) -> Number:
    """Turn a `rough_ratio` into `log_pmf_ratio`, by adding the remainders of Stirling's formula."""
    at_mode = _stirling_remainder(mode) + _stirling_remainder(n - mode)
    return rough + at_mode - (_stirling_remainder(k) + _stirling_remainder(n - k))


@step
def log_pmf_ratio(k: float, mode: float, n: float, p: float) -> Number:
    """Return log(P(k) / P(mode))."""
    return with_remainders(rough_ratio(k, mode, n, p), k, mode, n)


@helper
def hat(n: float, p: float) -> tuple[float, float, float]:
    """Return the standard deviation, and the two parameters of the hat that BTRS calls a and b."""
    deviation = np.sqrt(n * p * (1 - p))
    b = constants.BTRS_B[0] + constants.BTRS_B[1] * deviation
    return deviation, constants.BTRS_A[0] + constants.BTRS_A[1] * b + constants.BTRS_A_PER_P * p, b


@helper
def candidate(u: float, v: float, n: float, p: float) -> tuple[float, bool]:
    """Return a count, and whether the squeeze accepts it without the exact test."""
    _, a, b = hat(n, p)
    margin = 0.5 - abs(u - 0.5)
    k = np.floor((2 * a / margin + b) * (u - 0.5) + (n * p + 0.5))
    squeezed = (margin >= constants.BTRS_SQUEEZE_MARGIN) & (
        v <= constants.BTRS_SQUEEZE[0] + constants.BTRS_SQUEEZE[1] / b
    )
    return k, squeezed & (k >= 0) & (k <= n)


@helper
def log_height(u: float, v: float, n: float, p: float) -> Number:
    """Return the log of the attempt's height under the hat, as a multiple of P(mode)."""
    deviation, a, b = hat(n, p)
    margin = 0.5 - abs(u - 0.5)
    height = (
        (constants.BTRS_HEIGHT[0] + constants.BTRS_HEIGHT[1] / b)
        * deviation
        / (a / (margin * margin) + b)
    )
    return log(v * height)


@step
def rare_count(
    stream: Array, index: int, u_word: Number, v_word: Number, n: float, p: float
) -> float:
    """Draw element `index` from Binomial(n, p), for p <= 1/2.

    The two words are the block of the element's first attempt, which the caller has made in a tile.
    """
    if n * p < constants.INVERSION_BELOW_MEAN:
        return invert(open_unit_float64(u_word), n, p)
    mode: float = mode_of(n, p)
    for attempt in range(constants.MAX_ATTEMPTS):
        if attempt:
            u_word, v_word = one_block(stream, index | attempt << constants.ATTEMPT_SHIFT)
        u, v = open_unit_float64(u_word), open_unit_float64(v_word)
        k, sure = candidate(u, v, n, p)
        if sure or (0 <= k <= n and log_height(u, v, n, p) <= log_pmf_ratio(k, mode, n, p)):
            return k
    return mode


class PendingBinomials(NamedTuple):
    """Scratch arrays with an entry for each binomial that is still being drawn.

    Only the first `count` entries are in use. That count is passed beside the arrays.
    """

    place: Array  # where in the batch the binomial's count belongs
    n: Array
    p: Array
    u: Array  # the attempt's two uniforms
    v: Array
    k: Array  # the count that they give


@step
def rare_counts(stream: Array, first: int, stride: int, n: Array, p: Array, out: Array) -> None:
    """Draw out[i] from Binomial(n[i], p[i]) as `rare_count` would, for at most BATCH entries.

    Entry i is element first + i * stride of the call.
    """
    place = scratch(np.uint16)
    pending = PendingBinomials(
        place,
        scratch(np.float64),
        scratch(np.float64),
        scratch(np.float64),
        scratch(np.float64),
        scratch(np.float64),
    )
    small, large = scratch(np.uint8), scratch(np.uint8)
    unsure, rejected = scratch(np.uint8), scratch(np.uint8)
    for i in range(n.size):
        small[i] = n[i] * p[i] < constants.INVERSION_BELOW_MEAN
        large[i] = not small[i]

    # Those with a small mean are inverted. To Numba a bare 0 is a type of its own, for which it
    # would compile `_draw_uniforms` a second time.
    count = _enter(pending, n, p, small)
    _draw_uniforms(pending, count, stream, first, stride, np.int64(0))
    _invert(pending, count)
    _write_counts(pending, count, out)

    # The others go through rounds of BTRS, until none is left.
    count = _enter(pending, n, p, large)
    for attempt in range(constants.MAX_ATTEMPTS):
        if not count:
            return
        _draw_uniforms(pending, count, stream, first, stride, attempt)
        _propose(pending, count, unsure)
        _write_counts(pending, count, out)  # A later attempt overwrites any that is rejected.
        count = _keep(pending, count, unsure)
        _exact_test(pending, count, rejected)
        count = _keep(pending, count, rejected)
    for i in range(count):  # Every attempt failed, as happens only with forced words.
        out[place[i]] = mode_of(pending.n[i], pending.p[i])


@step
def _invert(pending: PendingBinomials, count: int) -> None:
    """Walk up all the CDFs together, and leave the counts in `k`.

    A walk that has stopped gets a pmf of 0, so it stays where it is while the others go on.
    """
    _, n, p, u, _, k = pending
    odds = scratch(np.float64)
    pmf = scratch(np.float64)
    cdf = scratch(np.float64)
    for i in range(_padded(count)):
        pmf[i] = cdf[i] = chance_of_none(n[i], p[i])
    for i in range(_padded(count)):
        odds[i] = p[i] / (1 - p[i])
        k[i] = 0.0
    reached = 0.0
    walking = count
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
def _propose(pending: PendingBinomials, count: int, unsure: Array) -> None:
    """Put each binomial's candidate in `k`, and flag those that the squeeze does not accept."""
    _, n, p, u, v, k = pending
    for i in range(_padded(count)):
        k[i], sure = candidate(u[i], v[i], n[i], p[i])
        unsure[i] = not sure
    interleave_loops_above(2)


@step
def _exact_test(pending: PendingBinomials, count: int, rejected: Array) -> None:
    """Flag the candidates whose height is above the pmf.

    The work is spread over three short loops, which the core overlaps better than one long loop.
    """
    _, n, p, u, v, k = pending
    height = scratch(np.float64)
    rough = scratch(np.float64)
    ratio = scratch(np.float64)
    mode = scratch(np.float64)
    near_an_end = scratch(np.uint8)
    listed = scratch(np.uint16)
    for i in range(_padded(count)):
        height[i] = log_height(u[i], v[i], n[i], p[i])
    for i in range(_padded(count)):
        mode[i] = mode_of(n[i], p[i])
        rough[i] = rough_ratio(k[i], mode[i], n[i], p[i])
    for i in range(_padded(count)):
        at_mode = stirling_series(mode[i]) + stirling_series(n[i] - mode[i])
        at_k = stirling_series(k[i]) + stirling_series(n[i] - k[i])
        ratio[i] = rough[i] + at_mode - at_k
        near_an_end[i] = (k[i] < _TABLED) | (n[i] - k[i] < _TABLED)
    interleave_loops_above(2)
    # A candidate near 0 or n needs Stirling's table, and one beyond them is impossible. The mode is
    # never so near an end, since the mean is at least 10.
    for j in range(list_flagged(near_an_end, count, listed)):
        i = listed[j]
        possible = 0 <= k[i] <= n[i]
        ratio[i] = with_remainders(rough[i], k[i], mode[i], n[i]) if possible else -np.inf
    for i in range(count):
        rejected[i] = not height[i] <= ratio[i]


@helper
def _padded(count: int) -> int:
    """Round `count` up to whole vectors of 8.

    The spare entries are computed and ignored. That costs less than a scalar loop for the last few.
    """
    return (count + 7) & ~7


@step
def _enter(pending: PendingBinomials, n: Array, p: Array, flags: Array) -> int:
    """Make the flagged binomials of the batch the pending ones, and return how many there are."""
    count = list_flagged(flags, n.size, pending.place)
    for i in range(count):
        pending.n[i], pending.p[i] = n[pending.place[i]], p[pending.place[i]]
    for i in range(count, _padded(count)):
        pending.n[i] = pending.p[i] = 0.0
    return count


@step
def _keep(pending: PendingBinomials, count: int, flags: Array) -> int:
    """Move the flagged binomials to the front, drop the others, and return how many are left."""
    place, n, p, u, v, k = pending
    listed = scratch(np.uint16)
    kept = list_flagged(flags, count, listed)
    for i in range(kept):
        j = listed[i]
        place[i], n[i], p[i], u[i], v[i], k[i] = place[j], n[j], p[j], u[j], v[j], k[j]
    return kept


@step
def _draw_uniforms(
    pending: PendingBinomials, count: int, stream: Array, first: int, stride: int, attempt: Number
) -> None:
    """Give each pending binomial its u and v for this attempt."""
    blocks = scratch(np.int64)
    words = scratch(np.uint64)
    for start in range(0, count, PER_TILE):
        size = min(count - start, PER_TILE)
        place = pending.place[start:]
        u = pending.u[start:]
        v = pending.v[start:]
        for i in range(size):
            blocks[i] = (first + stride * np.int64(place[i])) | attempt << constants.ATTEMPT_SHIFT
        fill_listed(words, stream, blocks, size)
        for i in range(_padded(size)):
            u[i], v[i] = open_unit_float64(words[2 * i]), open_unit_float64(words[2 * i + 1])


@helper
def _write_counts(pending: PendingBinomials, count: int, out: Array) -> None:
    for i in range(count):
        out[pending.place[i]] = pending.k[i]


@kernel
def in_batches(stream: Array, first: int, out: Array, n: Parameter, p: Parameter) -> None:
    """Fill a chunk that starts at element `first`. Where p > 1/2, the failures are drawn."""
    trials = scratch(np.float64)
    rarer = scratch(np.float64)
    rare = scratch(np.float64)
    for start in range(0, out.size, BATCH):
        batch = out[start : start + BATCH]
        batch_n = slice_from(n, start)
        batch_p = slice_from(p, start)
        for i in range(batch.size):
            trials[i] = load(batch_n, i)
            rarer[i] = min(load(batch_p, i), 1 - load(batch_p, i))
        rare_counts(stream, first + start, 1, trials[: batch.size], rarer, rare)
        for i in range(batch.size):
            batch[i] = trials[i] - rare[i] if load(batch_p, i) > 0.5 else rare[i]


def binomial(stream: Stream, n: Parameter, p: Parameter, out: Array) -> None:
    launch = partial(in_batches, encode(stream))
    fill(launch, out, n, p, dtype=np.int64, smallest=SMALLEST_CHUNK)
