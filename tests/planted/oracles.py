"""Tests for a fault whose place is known. Each returns the natural logarithm of a p-value.

A p-value is honest if sound data gives one below t with a chance of at most t, for every t. The
usual normal approximations are far from honest at 1e-30, so we use three other tools.

- An exact tail, as long as a float can hold it.
- Chernoff's bound on that tail, where the exact one underflows.
- A likelihood ratio. Its mean on sound data is 1, so by Markov's inequality its reciprocal is an
  honest p-value. This still holds when each draw is predicted from earlier ones, which lets us
  count pairs that overlap.

*Scores* are values that have been mapped to standard normals, and *marks* are booleans that say
which values lie in some set. Several tests take `others`, the same quantities from a sound second
sample. They then compare the two samples, since `wb.compare` is not told the law either.
"""

import numpy as np
from scipy import special, stats

_UNDERFLOW = 1e-290


def best_of(*log_pvalues):
    """Take the least of several p-values, and pay for the choice by Bonferroni's rule."""
    return min(0.0, min(log_pvalues) + np.log(len(log_pvalues)))


def _log_tail(exact, log_bound):
    return float(np.log(exact) if exact > _UNDERFLOW else log_bound)


def _two_sided(below, above, log_bound):
    return min(0.0, np.log(2) + _log_tail(min(below, above), log_bound))


def _chernoff(count, trials, chance):
    """Bound the binomial tail that lies beyond `count`, on the side away from the mean."""
    hits = special.rel_entr(count, trials * chance)
    misses = special.rel_entr(trials - count, trials * (1 - chance))
    return -(hits + misses)


def _normal(z):
    return min(0.0, np.log(2) + float(special.log_ndtr(-abs(z))))


def too_many(count, trials, chance):
    """Test whether events whose chance is at most `chance` have happened too often."""
    if count <= trials * chance:
        return 0.0
    return _log_tail(stats.binom.sf(count - 1, trials, chance), _chernoff(count, trials, chance))


def binomial(count, trials, chance):
    """Test whether events of a known chance have happened too often or too seldom."""
    law = stats.binom(trials, chance)
    return _two_sided(law.cdf(count), law.sf(count - 1), _chernoff(count, trials, chance))


def fisher(count, trials, other_count, other_trials):
    """Test whether events are as frequent in one sample as in another, by Fisher's exact test."""
    events = count + other_count
    everything = trials + other_trials
    if events in (0, everything):
        return 0.0
    law = stats.hypergeom(everything, trials, events)
    # Hoeffding showed that Chernoff's bound also holds for draws without replacement.
    log_bound = _chernoff(count, events, trials / everything)
    return _two_sided(law.cdf(count), law.sf(count - 1), log_bound)


def rate(marks, chance, others=None):
    """Test the share of the values that are marked."""
    if others is None:
        return binomial(marks.sum(), marks.size, chance)
    return fisher(marks.sum(), marks.size, others.sum(), others.size)


def mean(scores, others=None):
    """Test whether the scores are centred on zero, or on the mean of the others."""
    if others is None:
        return _normal(scores.mean() * np.sqrt(scores.size))
    return _normal((scores.mean() - others.mean()) / np.sqrt(1 / scores.size + 1 / others.size))


def variance(scores, others=None):
    """Test the sum of the squared scores, which follows a chi-square law."""
    n = scores.size
    squares = max(np.sum(scores**2), 1e-12)
    if others is None:
        log_bound = -n / 2 * (squares / n - 1 - np.log(squares / n))
        return _two_sided(special.chdtr(n, squares), special.chdtrc(n, squares), log_bound)
    # One sample's share of all the squares follows a beta law.
    share = squares / (squares + np.sum(others**2))
    law = stats.beta(n / 2, others.size / 2)
    log_bound = _chernoff(n / 2, (n + others.size) / 2, share)
    return _two_sided(law.cdf(share), law.sf(share), log_bound)


def correlation(x, y, others=None):
    """Test whether two separate sets of scores are correlated, or as much so as another pair."""
    if others is None:
        unexplained = max(1 - (x @ y) ** 2 / (x @ x) / (y @ y), 1e-6)
        half = (x.size - 1) / 2
        return _log_tail(special.betainc(half, 0.5, unexplained), half * np.log(unexplained))
    other_x, other_y = others
    gap = (x @ y) / (x @ x) - (other_x @ other_y) / (other_x @ other_x)
    return _normal(gap / np.sqrt(1 / (x @ x) + 1 / (other_x @ other_x)))


def serial_correlation(earlier, later):
    """Test whether each score predicts a later one. A score may be in two of the pairs.

    This is the likelihood ratio of a regression, averaged over slopes that are normal with a
    deviation of one half.
    """
    products = np.sum(earlier * later)
    precision = 4 + np.sum(earlier**2)
    return min(0.0, np.log(precision / 4) / 2 - products**2 / (2 * precision))


def serial_marks(earlier, later, chance):
    """Test whether each mark predicts a later one, which has more power if marks are rare.

    The likelihood ratio lets the later mark have one chance after a mark and another after none,
    and is averaged over both by Jeffreys's prior.
    """
    log_ratio = 0.0
    for followers in (later[earlier], later[~earlier]):
        hits = followers.sum()
        misses = followers.size - hits
        log_ratio += special.betaln(hits + 0.5, misses + 0.5) - np.log(np.pi)
        log_ratio -= hits * np.log(chance) + misses * np.log1p(-chance)
    return min(0.0, -log_ratio)


def copies(matches, log_masses, share=1.0):
    """Test whether a `share` of the draws are copies of their originals, by the likelihood ratio.

    `log_masses` holds the logarithm of the chance that a sound draw equals each original. If every
    draw is a copy, the p-value is simply the product of those chances.
    """
    with np.errstate(divide="ignore"):
        fresh = np.log1p(-share)
    log_ratios = np.where(matches, np.logaddexp(fresh, np.log(share) - log_masses), fresh)
    return min(0.0, -float(log_ratios.sum()))


def ties(values, greatest_mass):
    """Test how many values equal an earlier one. The k-th does so with at most k masses' chance."""
    count = values.size - np.unique(values).size
    expected = values.size**2 / 2 * greatest_mass
    return -float(special.kl_div(count, expected)) if count > expected else 0.0


def log_chance_of_grouping(sizes):
    """Give the chance that a shuffle sends each group of items to a set of places of its own."""
    return float(special.gammaln(sizes + 1).sum() - special.gammaln(sizes.sum() + 1))


def in_order(values):
    """Test whether the values are sorted, given which values there are."""
    values = values.astype(float)
    if np.any(np.diff(values) < 0):
        return 0.0
    return log_chance_of_grouping(np.unique(values, return_counts=True)[1])


def equal_counts(counts, trials, chance):
    """Test how many binomial counts lie within 1 of their mean, as stratified counts all do."""
    nearest = np.unique([np.floor(trials * chance), np.ceil(trials * chance)])
    chance_of_nearest = min(1.0, stats.binom.pmf(nearest, trials, chance).sum())
    return too_many(np.isin(counts, nearest).sum(), counts.size, chance_of_nearest)
