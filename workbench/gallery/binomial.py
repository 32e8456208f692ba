"""A faulty coin, `fn(p, size)`, and faulty binomials, `fn(n, p, size)`.

Two of the binomials share `by_rejection`, which is Hörmann's transformed rejection (BTRS). That
function is correct, and each fault lies in the ratio that it is given. Lesson 06 explains
rejection, and cites Hörmann's paper.
"""

import math
from collections.abc import Callable

import numpy as np
from ml_dtypes import bfloat16
from scipy.stats import binom

from workbench.gallery.catalogue import Sampler, fault
from workbench.gallery.sound import Array

Ratio = Callable[[Array, int, int, float], Array]


@fault(
    "bernoulli",
    dtype="bfloat16",
    source="seen in PyTorch 2.13",
    story="""In PyTorch, a bfloat16 uniform was below 0.01 in 1.19% of draws. This imitation gets
    the same figure by rounding a float32 draw to bfloat16 and turning the one in 512 that reaches 1
    into 0. A mask made by such a comparison fires a fifth too often at that rate, and three times
    too often at 0.001.""",
)
def low_precision_rate(rng: np.random.Generator) -> Sampler:
    def bernoulli(p: float, size: int) -> Array:
        u = rng.random(size, dtype=np.float32).astype(bfloat16).astype(np.float32)
        u[u == 1] = 0  # keeps u below 1, but piles those draws on 0
        return u < float(bfloat16(p))

    return bernoulli


def by_rejection(rng: np.random.Generator, n: int, p: float, size: int, ratio: Ratio) -> Array:
    """Draw binomials, where `ratio(k, mode, n, p)` should be P(k) / P(mode).

    Most candidates fall in a box that is known to lie under the law. The rest are kept or not by
    the ratio. The method needs a mean of 10 or more; below that NumPy's sampler stands in.
    """
    if p > 0.5:
        return n - by_rejection(rng, n, 1 - p, size, ratio)
    if n * p < 10:
        return rng.binomial(n, p, size)
    deviation, mode = math.sqrt(n * p * (1 - p)), math.floor((n + 1) * p)
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    draws = np.empty(0, np.int64)
    while (missing := size - len(draws)) > 0:
        u, v = rng.random(missing) - 0.5, rng.random(missing)
        margin = 0.5 - np.abs(u)
        k = np.floor((2 * a / margin + b) * u + n * p + 0.5)
        height = v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)
        accepted = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
        doubtful = ~accepted & (k >= 0) & (k <= n)
        accepted[doubtful] = height[doubtful] <= ratio(k[doubtful], mode, n, p)
        draws = np.append(draws, k[accepted].astype(np.int64))
    return draws


def stirling_error(k: Array) -> Array:
    """Give the part of log k! that Stirling's formula, taken at k + 1, leaves out."""
    x = 1 / (k + 1)
    return np.asarray(x / 12 - x**3 / 360 + x**5 / 1260)


@fault(
    "binomial",
    source="seen in MXNet 2.0.0b1",
    story="""MXNet's Binomial(20, 0.5) had a mean of 10.8, while Binomial(20, 0.4) was right. From
    a mean of 10 it switches to rejection, where a loop multiplies ratios of neighbouring
    probabilities from the mode to the candidate, and that loop's range was off by one. Candidates
    above the mode were accepted too often, and tests with small n never ran the code.""",
)
def rejection_off_by_one(rng: np.random.Generator) -> Sampler:
    def binomial(n: int, p: float, size: int) -> Array:
        def ratio(k: Array, mode: int, n: int, p: float) -> Array:
            # Within 15 of the mode, P(i) / P(i - 1) is multiplied over i = mode, ..., k - 1.
            # It should be mode + 1, ..., k, so both ends of the product slip down by one.
            slip = np.where(np.abs(k - mode) <= 15, 1, 0)
            at_mode = binom.pmf([mode, mode - 1], n, p)
            return np.asarray(binom.pmf(k - slip, n, p) / at_mode[slip])

        return by_rejection(rng, n, p, size, ratio)

    return binomial


@fault(
    "binomial",
    source="seen in PyTorch 2.13",
    story="""PyTorch's float32 Binomial(1e8, 0.5) had 1.24 times the variance that it should. This
    imitation gets 1.25 by keeping the counts of the rejection test in float32, where adding
    1 to a number so large changes nothing. The test then accepts candidates that it should refuse.
    The mean stays right, so a test of the mean passes, but the counts are too spread out.""",
)
def float32_binomial_too_wide(rng: np.random.Generator) -> Sampler:
    def binomial(n: int, p: float, size: int) -> Array:
        def ratio(k: Array, m: int, n: int, p: float) -> Array:
            odds, k32 = p / (1 - p), k.astype(np.float32)
            # Above 2**24, float32 cannot hold every whole number, and "+ 1" is lost.
            wins, losses = (k32 + 1).astype(float), (np.float32(n) - k32 + 1).astype(float)
            log_ratio = (
                (m + 0.5) * np.log((m + 1) / (odds * (n - m + 1)))
                + (n + 1) * np.log((n - m + 1) / losses)
                + (k32.astype(float) + 0.5) * np.log(odds * losses / wins)
                + stirling_error(np.array([m, n - m])).sum()
                - (stirling_error(k) + stirling_error(n - k))
            )
            with np.errstate(over="ignore"):
                return np.asarray(np.exp(log_ratio))

        return by_rejection(rng, n, p, size, ratio)

    return binomial


@fault(
    "binomial",
    shows_as="hang",
    source="https://github.com/numba/numba/issues/1640",
    story="""In Numba 0.23, Binomial(1458, 0.4) gave an answer and Binomial(1459, 0.4) never
    returned. That is just where 0.6 to the power n, the chance of no successes, underflows to 0. A
    sampler that builds every other probability from that one finds them all 0, and tries again for
    ever.""",
)
def underflow_hangs(rng: np.random.Generator) -> Sampler:
    def binomial(n: int, p: float, size: int) -> Array:
        if p > 0.5:
            return n - binomial(n, 1 - p, size)
        first = math.exp(n * math.log1p(-p))  # P(0), which underflows
        k = np.arange(min(n, 2000))  # far past any mean at which it does not
        cdf = np.cumsum(np.cumprod(np.append(first, (n - k) / (k + 1) * p / (1 - p))))
        draws = np.full(size, len(cdf))
        while (missed := draws == len(cdf)).any():  # past the table's end: draw again
            draws[missed] = np.searchsorted(cdf, rng.random(missed.sum()), side="right")
        return draws

    return binomial
