"""P-values that hold at any sample size and however far out in the tail, and how to combine them.

The problem. A report may fail a sound sampler once in a million runs, so its tests must be right
about chances of 1e-7 and less. The usual approximations are not. A p-value is *valid* if, for a
sound sampler, the chance that the p-value is t or less is at most t, for every t. The exact chance
of a result at least as extreme as the data is valid, and so is any upper bound on that chance.

Sharing alpha. Give each of several tests a *share*, fixed without looking at the values, so that
the shares sum to at most 1. A test fails if its p-value is at most alpha times its share. The
chance that any test fails is at most the sum of their chances (Boole's inequality), which is at
most alpha, however the tests depend on each other. With shares of 0.8 and 0.2, the p-values 0.04
and 0.002 come to the least of 0.04 / 0.8 and 0.002 / 0.2, which is 0.01. `combined` does this. The
same rule serves at every level: between the two aspects of a report, among an aspect's tests, and
among the candidates that one test examines. We say that a test *pays for* its candidates.

A table of counts. The exact tail of Pearson's statistic is a sum over too many tables, so we bound
the tail of a close relative, in four steps.

1. Take the counts one at a time. Given the earlier counts, each has a known law: binomial in a
   multinomial table, and hypergeometric in a table with fixed row and column totals. The last count
   of a row or column is forced, so k counts are free, where k is the usual degrees of freedom.
2. Each count occupies a *step* of its own CDF, from P(X < count) to P(X <= count). Imagine a point
   drawn uniformly from that step. Such points are independent and exactly uniform on [0, 1], so
   their normal quantiles z are k independent standard normals (Rosenblatt's transformation, made
   random). The sum of the z**2 follows the chi-square law with k degrees of freedom exactly.
3. A report must not depend on extra random draws. So in place of each z**2 we take its mean over
   the step, and call the sum of these means S. With large counts, S is close to Pearson's
   statistic. Averaging can only remove spread: by Jensen's inequality, E f(S) <= E f(chi2_k) for
   every convex function f.
4. Take f(x) = max(x - a, 0), for any a below the observed sum s. By Markov's inequality,
   P(S >= s) <= E f(S) / (s - a) <= E f(chi2_k) / (s - a). Every a gives a true bound, so the least
   over many a is one too, and that is the p-value.

The bound needs independent draws and cells that were chosen without looking, but no least count.
Its price is a p-value that is a few times the chi-square tail, where that tail is accurate.

Simulation. Where alpha is large, a p-value can come from simulated data instead. That is sharper
than a bound, but has a sampling error and cannot reach far into a tail. See `simulated_pvalue`.

Sources. Lesson 07 derives Pearson's test, shows its approximation failing on sparse cells (section
4), and derives the sharing of alpha (section 7). The bound for a table is our own assembly of the
textbook steps named above. docs/evidence.md gives measured rates of false alarms.
"""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.validation.values.sample import Counts, Floats

#: The part of alpha for the tests of independence. The tests of distribution keep to the rest
#: even where those do not run, so that values and their counts get the same verdict.
ORDER_SHARE = 0.18

#: A smaller probability is too near underflow to divide by.
_TINY = 1e-300
#: A normal tail holds more than `_TINY` out to this many standard deviations.
_FURTHEST_Z = 37.0

SIMULATED_RUNS = 40_000
#: Below this alpha a test's threshold lies beyond what the simulated runs can resolve.
LEAST_SIMULATED_ALPHA = 1e-3
#: With fewer runs that are as extreme as the data, their share is too rough an estimate.
_LEAST_EXTREME_RUNS = 20


def read_alpha(alpha: Any) -> float:
    """Check the alpha that a user gave, and return it as a float."""
    if not isinstance(alpha, numbers.Real) or isinstance(alpha, bool):
        raise TypeError(f"alpha must be a number, but is {alpha!r}")
    if not 1e-100 <= float(alpha) < 1:
        raise ValueError(f"alpha must be at least 1e-100 and below 1, but is {alpha}")
    return float(alpha)


def combined(pvalues: Iterable[float], shares: Iterable[float] | float | None = None) -> float:
    """Return one p-value for several tests: the least of p-value over share, capped at 1.

    This is the weighted Bonferroni bound. The shares must sum to at most 1, and are equal by
    default. A single number is the share of every test. So `combined([p], 1 / m)` pays for m
    candidates of which only the worst was worked out. A NaN or a negative p-value counts as 0, so
    that a broken calculation cannot pass.

    >>> combined([0.04, 0.002], [0.8, 0.2])
    0.01
    """
    pvalues = list(pvalues)
    if shares is None:
        shares = 1 / max(len(pvalues), 1)
    if not isinstance(shares, Iterable):
        shares = [shares] * len(pvalues)
    least = 1.0
    for pvalue, share in zip(pvalues, shares, strict=True):
        if not pvalue > 0:
            least = 0.0
        elif pvalue < share:
            least = min(least, pvalue / share)
    return float(least)


def binomial_pvalues(count: Counts, n: int, p: Floats) -> Floats:
    """Return the two-sided p-value of each count of successes in n trials of chance p.

    It is twice the smaller exact tail, since "too few" and "too many" have half of alpha each.
    """
    tail = np.minimum(stats.binom.cdf(count, n, p), stats.binom.sf(count - 1, n, p))
    return np.asarray(np.minimum(2 * tail, 1))


def hypergeometric(count: int, marked: int, others: int, drawn: int) -> tuple[float, float, float]:
    """Return P(X < count), P(X = count) and P(X > count) for draws without replacement.

    X is the number of marked balls among `drawn`, from an urn of `marked` and `others`. SciPy takes
    milliseconds at our sizes, so we multiply up the ratios of successive probabilities, over the
    counts that have any chance worth keeping. A count outside that range gets three zeros.
    """
    mean = drawn * marked / max(marked + others, 1)
    # Each of the three numbers under the root is at least the variance. The 200 allows for a
    # small mean, whose tail is heavier than a normal's.
    half_width = _FURTHEST_Z * math.sqrt(min(mean, drawn - mean, marked - mean)) + 200
    low = max(0, drawn - others, int(mean - half_width))
    high = min(marked, drawn, int(mean + half_width))
    if not low <= count <= high:
        return 0.0, 0.0, 0.0
    k = np.arange(low, high, dtype=np.float64)
    ratios = (marked - k) * (drawn - k) / ((k + 1) * (others - drawn + k + 1))
    log_pmf = np.append(0, np.cumsum(np.log(ratios)))
    pmf = np.exp(log_pmf - log_pmf.max())
    pmf /= pmf.sum()
    return pmf[: count - low].sum(), pmf[count - low], pmf[count - low + 1 :].sum()


# The bound for a table of counts.


def _multinomial_steps(observed: Counts, probs: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the probabilities below, at and above each count, given the counts before it.

    The values that no earlier cell took are the trials, and each falls in this cell with the cell's
    part of the probability that is left. The last cell's count is forced, and is left out.
    """
    trials = np.cumsum(observed[::-1])[::-1][:-1]
    chance = (probs / np.cumsum(probs[::-1])[::-1])[:-1]
    count = observed[:-1]
    law = stats.binom(trials, chance)
    return law.cdf(count - 1), law.pmf(count), law.sf(count)


def _z_times_density(tail: Floats) -> Floats:
    # The density is 0 in float64 before 40, and clipping avoids infinity times zero.
    z = np.clip(special.ndtri(tail), -40, 40)
    return np.asarray(z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi))


def mean_z_squared(below: Floats, at: Floats, above: Floats) -> Floats:
    """Return the mean of z**2 over each step of a CDF, where z is the normal quantile.

    A step is given by the probabilities below, at and above its outcome. With phi for the normal
    density, z**2 phi(z) has the integral Phi(z) - z phi(z). So the mean is 1 plus the fall of
    z phi(z) across the step, over the step's probability.
    """
    start = np.minimum(below, above)  # z**2 is even, and the smaller tail is the more precise.
    fall = _z_times_density(start) - _z_times_density(np.minimum(start + at, 1))
    return np.where(at > _TINY, 1 + fall / np.maximum(at, _TINY), _FURTHEST_Z**2)


def _chi_square_tail_bound(total: float, freedom: int) -> float:
    """Bound the chance that a sum of `freedom` means of z**2 reaches `total` (step 4 above)."""
    if total <= freedom:
        return 1.0
    a = total - np.geomspace(0.25, total, 400)
    # E max(chi2_k - a, 0) equals k P(chi2_(k + 2) > a) - a P(chi2_k > a).
    excess = freedom * special.chdtrc(freedom + 2, a) - a * special.chdtrc(freedom, a)
    return float(np.clip(excess / (total - a), 0, 1).min())


def multinomial_pvalue(observed: Counts, probs: Floats) -> float:
    """Return the p-value of counts in cells that stray too far from the cells' probabilities."""
    terms = mean_z_squared(*_multinomial_steps(observed, probs))
    return _chi_square_tail_bound(float(terms.sum()), terms.size)


def independence_pvalue(table: Counts) -> float:
    """Return the p-value of a link between a table's rows and its columns, given their totals.

    Row i draws its items without replacement from what the earlier rows left. Given the entries
    above it and to its left, entry (i, j) is therefore hypergeometric.
    """
    rows, columns = table.shape
    steps = [
        hypergeometric(
            count=int(table[i, j]),
            marked=int(table[i:, j].sum()),
            others=int(table[i:, j + 1 :].sum()),
            drawn=int(table[i, j:].sum()),
        )
        for i in range(rows - 1)
        for j in range(columns - 1)
    ]
    terms = mean_z_squared(*np.transpose(steps))
    return _chi_square_tail_bound(float(terms.sum()), len(steps))


# Counts that fit too well. Here a small sum is the surprise, so the bounds run the other way.


def too_close_pvalue(observed: Counts, probs: Floats, freedom: int) -> float:
    """Return the p-value of counts that lie too close to their expected values.

    Each count is given the largest z**2 on its step. The sum of those is at least the exactly
    chi-square sum of step 2 above, so the chi-square CDF at that sum bounds the chance of one so
    small. `freedom` is the number of cells less 1, and less any fitted parameters.
    """
    below, _, above = _multinomial_steps(observed, probs)
    largest_squares = special.ndtri(np.minimum(below, above)) ** 2
    return float(stats.chi2.cdf(largest_squares.sum(), freedom))


def too_mirrored_pvalue(observed: Counts, probs: Floats) -> float:
    """Return the p-value of a lower half of the cells that mirrors the upper half too closely.

    Pair the first cell with the last, the second with the last but one, and so on. Given what each
    pair holds together, the counts of the first cells are independent binomials. They are bounded
    as in `too_close_pvalue`.
    """
    half = observed.size // 2
    together = observed[:half] + observed[::-1][:half]
    law = stats.binom(together, probs[:half] / (probs[:half] + probs[::-1][:half]))
    tails = np.minimum(law.cdf(observed[:half] - 1), law.sf(observed[:half]))
    return float(stats.chi2.cdf((special.ndtri(tails) ** 2).sum(), half))


def near_perfect_fit_pvalue(pearson: float, n: int, probs: Floats) -> float:
    """Bound the chance that Pearson's statistic is this small, by counting the tables that do it.

    For a nearly perfect fit this is sharper than `too_close_pvalue`. In such a table, a cell that
    expects e lies within sqrt(pearson * e) of e, and the largest cell is forced by the others. That
    bounds the number of tables. A table's chance is that of independent Poisson counts, over the
    chance that those sum to n. By Stirling's bounds, no Poisson count has a chance above
    1 / sqrt(2 pi floor(e)), and the sum has at least exp(-1 / (12 n)) / sqrt(2 pi n).
    """
    expected = np.sort(n * probs)
    log_tables = np.log1p(2 * np.sqrt(pearson * expected[:-1])).sum()
    log_likeliest = -np.log(2 * np.pi * np.floor(expected)).sum() / 2
    log_bound = log_tables + log_likeliest + math.log(2 * math.pi * n) / 2 + 1 / (12 * n)
    return math.exp(min(log_bound, 0))


# P-values by simulation.


def simulation_generator() -> np.random.Generator:
    """Return a generator with a fixed seed, so that the same data always gets the same report."""
    return np.random.default_rng(0)


def simulated_pvalue(statistic: float, simulated: Floats, bound: float) -> float:
    """Return the share of simulated runs that are at least as extreme as the data.

    The data counts as one more run. A sound sampler's data is as likely to have any rank among
    fresh runs as any other, which makes this share a valid p-value (Barnard's Monte Carlo test).
    Our runs are not fresh, since their seed is fixed. So the share is valid on average over seeds,
    and for our one seed the true rate of false alarms may lie somewhat above or below a threshold.

    That error grows as the threshold falls, so the share is never taken below a floor of 21 runs,
    about 5e-4. There the rate's standard error is about a fifth of the rate. Where fewer runs are
    as extreme, the answer is the smaller of that floor and `bound`, which must be a valid p-value.
    Taking the smaller costs nothing: at a threshold below the floor only the bound can fail the
    data, and at any other threshold the share alone decides.
    """
    # The margin makes a run that ties with the data count, whatever the rounding.
    as_extreme = int((simulated >= statistic * (1 - 1e-9)).sum())
    share = (max(as_extreme, _LEAST_EXTREME_RUNS) + 1) / (simulated.size + 1)
    return share if as_extreme >= _LEAST_EXTREME_RUNS else min(share, bound)
