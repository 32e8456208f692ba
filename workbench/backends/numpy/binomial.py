"""Binomial counts: inversion for a small mean, Hörmann's transformed rejection (BTRS) above.

*Inversion* adds up the chances of 0, 1, 2 and so on until they pass a uniform, which takes about as
many steps as the mean. *Rejection* proposes a count from a simple curve that lies above the law,
and accepts it with the ratio of the two heights, which takes about as long for any mean. Lesson 06
explains both, and the constants are from Hörmann, "The generation of binomial random variates"
(1993).

Counts are held in float64, which is exact far beyond the limit of 2**40.
"""

import numpy as np

from workbench.backends import constants as c
from workbench.backends.numpy.elementary import exp, log, log1p, polynomial
from workbench.backends.numpy.philox import blocks, join
from workbench.backends.numpy.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream


def _uniforms(stream: Stream, index: Array, attempt: int) -> Array:
    """The two uniforms of each element's attempt, as two rows."""
    return open_unit_float64(join(blocks(stream, index | (attempt << c.ATTEMPT_SHIFT)))).T


def invert(u: Array, n: Array, p: Array) -> Array:
    """Walk up the CDF from 0 until it passes u, or until its steps are too small to count."""
    odds = p / (1 - p)
    k = np.zeros_like(n)
    cdf = pmf = exp(n * log1p(-p))
    walking = u >= cdf
    while walking.any():
        pmf = pmf * (odds * (n - k) / (k + 1))
        walking &= cdf + pmf > cdf
        k += walking
        cdf = cdf + pmf
        walking &= u >= cdf
    return k


def stirling_remainder(k: Array) -> Array:
    """log k! - ((k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2)."""
    step = 1 / (k + 1)
    series = polynomial(step * step, c.STIRLING_SERIES) * step
    tabled = np.take(c.STIRLING_TABLE, k.astype(np.int64), mode="clip")
    return np.where(k < len(c.STIRLING_TABLE), tabled, series)


def log_pmf_ratio(k: Array, mode: Array, n: Array, p: Array) -> Array:
    """log(P(k) / P(mode)), arranged so that no term is much larger than |k - mode|.

    The published form multiplies n by the log of a rounded ratio, and errs by 1e-4 at n = 1e12.
    """
    d = k - mode
    return np.asarray(
        d * log((n - k + 1) * p / ((k + 1) * (1 - p)))
        - (mode + 0.5) * log1p(d / (mode + 1))
        - (n - mode + 0.5) * log1p(-d / (n - mode + 1))
        + (stirling_remainder(mode) + stirling_remainder(n - mode))
        - (stirling_remainder(k) + stirling_remainder(n - k))
    )


def propose(u: Array, v: Array, n: Array, p: Array) -> tuple[Array, Array]:
    """One BTRS attempt: return the candidate count, and whether it is accepted."""
    deviation = np.sqrt(n * p * (1 - p))
    b = c.BTRS_B[0] + c.BTRS_B[1] * deviation
    a = c.BTRS_A[0] + c.BTRS_A[1] * b + c.BTRS_A_PER_P * p
    u = u - 0.5
    margin = 0.5 - np.abs(u)
    k = np.floor((2 * a / margin + b) * u + (n * p + 0.5))

    squeeze = c.BTRS_SQUEEZE[0] + c.BTRS_SQUEEZE[1] / b
    surely_under = (margin >= c.BTRS_SQUEEZE_MARGIN) & (v <= squeeze)
    height = (c.BTRS_HEIGHT[0] + c.BTRS_HEIGHT[1] / b) * deviation / (a / (margin * margin) + b)
    under = log(v * height) <= log_pmf_ratio(np.clip(k, 0, n), np.floor((n + 1) * p), n, p)
    return k, (k >= 0) & (k <= n) & (surely_under | under)


@np.errstate(under="ignore")
def rare_counts(stream: Stream, index: Array, n: Array, p: Array) -> Array:
    """Binomial(n, p) for p <= 1/2, from the blocks of the elements `index`."""
    counts = np.floor((n + 1) * p)  # the mode, which stands only if every attempt fails
    small = n * p < c.INVERSION_BELOW_MEAN
    counts[small] = invert(_uniforms(stream, index[small], 0)[0], n[small], p[small])

    waiting = np.flatnonzero(~small)
    for attempt in range(c.MAX_ATTEMPTS):
        if not waiting.size:
            break
        u, v = _uniforms(stream, index[waiting], attempt)
        k, accepted = propose(u, v, n[waiting], p[waiting])
        counts[waiting[accepted]] = k[accepted]
        waiting = waiting[~accepted]
    return np.asarray(counts)


def binomial(stream: Stream, n: Parameter, p: Parameter, out: Array) -> None:
    n, p = (np.broadcast_to(parameter, out.shape).ravel() for parameter in (n, p))
    rare = rare_counts(stream, np.arange(out.size, dtype=np.uint64), n, np.minimum(p, 1 - p))
    out[...] = np.where(p > 0.5, n - rare, rare).astype(np.int64).reshape(out.shape)
