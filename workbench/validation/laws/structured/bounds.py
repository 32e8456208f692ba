"""The tail bound that searches share.

Many counts in this package are no more spread out than a Poisson count of some mean m, in this
sense: for each k, the expected number of ways to pick k of the counted events is at most
m**k / k!. That holds for independent events whose chances sum to m, and for events that exclude
each other in part, as the places of a shuffle do. Two bounds follow on the chance of c or more
events. One is that expected number itself, for k = c, by Markov's inequality. The other is
Chernoff's, since E (1 + t)**count is the sum of t**k times those numbers, so at most exp(t m).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from workbench.validation.values.sample import Floats


def log_poisson_bound(count: ArrayLike, mean: ArrayLike) -> Floats:
    """Bound the log of the chance of `count` or more events, where at most `mean` are due."""
    found = np.asarray(count, np.float64)
    due = np.maximum(np.asarray(mean, np.float64), 1e-300)
    markov = found * np.log(due) - special.gammaln(found + 1)
    chernoff = np.where(found > due, -special.kl_div(found, due), 0)
    return np.asarray(np.minimum(markov, chernoff))


def paid(log_chance: float, candidates: float) -> float:
    """Return the p-value of the least chance among so many candidates, by Boole's inequality."""
    return float(np.exp(min(log_chance + np.log(max(candidates, 1)), 0)))
