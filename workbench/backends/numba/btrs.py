"""One binomial: the scalar twin of numpy/binomial.py, which explains the formulas."""

import numpy as np

from workbench.backends import constants as c
from workbench.backends.numba.elementary import exp, log, log1p, polynomial
from workbench.backends.numba.jit import Number, helper, step
from workbench.backends.numba.philox import one_block
from workbench.backends.numba.tiles import LONG_TILE
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array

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
