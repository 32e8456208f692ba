"""P-values that hold at any sample size and however far out in the tail.

A table of counts is a chain of single counts, each binomial or hypergeometric given those before
it. Spread a count evenly over its step of the CDF, and the chain becomes independent exact normals
z (Rosenblatt's transformation, randomised). A count's *score* is the mean of z**2 over its step.
By Jensen's inequality, averaging only removes spread, so a sum S of k scores has
E (S - a)+ <= E (chi2_k - a)+ for every a. Markov's inequality, at the best a, turns that into a
p-value. With large counts, S is Pearson's statistic.

P-values by simulation, which are sharper than bounds but cannot reach far into a tail.

One error budget for many p-values.
"""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.validation.values.sample import Counts, Floats

_TINY = 1e-300
_REACH = 37.0  # a normal tail holds more than _TINY out to here


def binomial_pvalues(count: Counts, n: int, p: Floats) -> Floats:
    """Twice the smaller exact tail."""
    tail = np.minimum(stats.binom.cdf(count, n, p), stats.binom.sf(count - 1, n, p))
    return np.asarray(np.minimum(2 * tail, 1))


def _z_times_density(tail: Floats) -> Floats:
    z = np.clip(special.ndtri(tail), -40, 40)
    return np.asarray(z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi))


def scores(below: Floats, at: Floats, above: Floats) -> Floats:
    """The scores of outcomes, from the probabilities below, at and above them."""
    start = np.minimum(below, above)  # z**2 is even, and the smaller tail is the more precise
    change = _z_times_density(start) - _z_times_density(np.minimum(start + at, 1))
    return np.where(at > _TINY, 1 + change / np.maximum(at, _TINY), _REACH**2)


def _pvalue_of_scores(total: float, terms: int) -> float:
    if total <= terms:
        return 1.0
    a = total - np.geomspace(0.25, total, 400)
    excess = terms * special.chdtrc(terms + 2, a) - a * special.chdtrc(terms, a)
    return float(np.clip(excess / (total - a), 0, 1).min())


def _chain(observed: Counts, probs: Floats) -> tuple[Floats, Floats, Floats]:
    """The probabilities below, at and above each count, given those before it."""
    trials = np.cumsum(observed[::-1])[::-1][:-1]
    share = (probs / np.cumsum(probs[::-1])[::-1])[:-1]
    count, law = observed[:-1], stats.binom(trials, share)
    return law.cdf(count - 1), law.pmf(count), law.sf(count)


def multinomial_pvalue(observed: Counts, probs: Floats) -> float:
    """Whether counts in cells fit the cells' probabilities."""
    terms = scores(*_chain(observed, probs))
    return _pvalue_of_scores(float(terms.sum()), terms.size)


def too_close_pvalue(observed: Counts, probs: Floats, freedom: int) -> float:
    """Whether they fit too well. The largest z**2 of a count's step is at least its own."""
    below, _, above = _chain(observed, probs)
    return float(stats.chi2.cdf((special.ndtri(np.minimum(below, above)) ** 2).sum(), freedom))


def too_mirrored_pvalue(observed: Counts, probs: Floats) -> float:
    """Whether each cell and its mirror image split their values too nearly as they should.

    Given what the two hold together, the first one's count is binomial.
    """
    half = observed.size // 2
    together = observed[:half] + observed[::-1][:half]
    law = stats.binom(together, probs[:half] / (probs[:half] + probs[::-1][:half]))
    tails = np.minimum(law.cdf(observed[:half] - 1), law.sf(observed[:half]))
    return float(stats.chi2.cdf((special.ndtri(tails) ** 2).sum(), half))


def so_close_pvalue(pearson: float, n: int, probs: Floats) -> float:
    """The same, and sharper for a nearly perfect fit: so few tables are as close, each unlikely.

    A table's chance is that of independent Poisson counts, over the chance that they sum to n.
    """
    expected = np.sort(n * probs)
    tables = np.log1p(2 * np.sqrt(pearson * expected[:-1])).sum()
    likeliest = -np.log(2 * np.pi * np.floor(expected)).sum() / 2  # by Stirling's bounds
    return math.exp(min(tables + likeliest + math.log(2 * math.pi * n) / 2 + 1 / (12 * n), 0))


def hypergeometric(count: int, marked: int, others: int, drawn: int) -> tuple[float, float, float]:
    """P(X < count), P(X = count) and P(X > count). SciPy's take milliseconds at these sizes."""
    mean = drawn * marked / max(marked + others, 1)
    reach = _REACH * math.sqrt(min(mean, drawn - mean, marked - mean)) + 200
    low = max(0, drawn - others, int(mean - reach))
    high = min(marked, drawn, int(mean + reach))
    if not low <= count <= high:
        return 0.0, 0.0, 0.0
    k = np.arange(low, high, dtype=np.float64)
    ratios = (marked - k) * (drawn - k) / ((k + 1) * (others - drawn + k + 1))
    log_pmf = np.append(0, np.cumsum(np.log(ratios)))
    pmf = np.exp(log_pmf - log_pmf.max())
    pmf /= pmf.sum()
    return pmf[: count - low].sum(), pmf[count - low], pmf[count - low + 1 :].sum()


def independence_pvalue(table: Counts) -> float:
    """Whether a table's rows and columns are independent, given their totals."""
    rows, columns = table.shape
    outcomes = [
        hypergeometric(
            int(table[i, j]),
            int(table[i:, j].sum()),
            int(table[i:, j + 1 :].sum()),
            int(table[i, j:].sum()),
        )
        for i in range(rows - 1)
        for j in range(columns - 1)
    ]
    return _pvalue_of_scores(float(scores(*np.transpose(outcomes)).sum()), len(outcomes))


RUNS = 40_000
WORTH_IT_FROM_ALPHA = 1e-3
_LEAST_HITS = 20


def generator() -> np.random.Generator:
    """Seeded, so that the same data always gets the same report."""
    return np.random.default_rng(0)


def pvalue(statistic: float, simulated: Floats, bound: float) -> float:
    """The share of runs at least as extreme, or `bound` where too few are to tell.

    Counting the data as one more run makes it a true p-value: Barnard's Monte Carlo test.
    """
    hits = int((simulated >= statistic * (1 - 1e-9)).sum())
    share = (max(hits, _LEAST_HITS) + 1) / (simulated.size + 1)
    return share if hits >= _LEAST_HITS else min(share, bound)


#: The part of alpha for the tests of independence. The tests of distribution keep to the rest
#: even where those do not run, so that values and their counts get the same verdict.
ORDER_SHARE = 0.18


def read_alpha(alpha: Any) -> float:
    if not isinstance(alpha, numbers.Real) or isinstance(alpha, bool):
        raise TypeError(f"alpha must be a number, but is {alpha!r}")
    if not 1e-100 <= float(alpha) < 1:
        raise ValueError(f"alpha must be at least 1e-100 and below 1, but is {alpha}")
    return float(alpha)


def combined(pvalues: Iterable[float], shares: Iterable[float] | float | None = None) -> float:
    """One p-value for several tests, whose shares of alpha sum to at most 1; by default, equal.

    It is the least p-value over its share, which holds however the tests depend on each other,
    by Boole's inequality (the weighted Bonferroni bound). What is no probability counts as 0.
    """
    pvalues = list(pvalues)
    shares = 1 / max(len(pvalues), 1) if shares is None else shares
    each = shares if isinstance(shares, Iterable) else [shares] * len(pvalues)
    pairs = zip(pvalues, each, strict=True)
    return float(min([1, *(p / s if 0 < p < s else p > 0 for p, s in pairs)]))
