"""What the tests of location and spread share.

Each cell is scored by the mean of z, or of z**2, over the same stretch of a standard normal.
The scores are bounded whatever the law's tails, and their exact generating function gives
Chernoff's bound. A z-test on the raw mean does not hold: for 1,000 lognormals it rejects
thousands of times too often at 1e-6.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from workbench.validation.battery.base import CannotRun, Evidence
from workbench.validation.values.sample import Floats


class MeanScore(NamedTuple):
    z: float
    pvalue: float
    textbook_pvalue: float
    effect: float  # the mean, as a multiple of the score's variance


def has_edges(evidence: Evidence, least: int) -> bool:
    is_given = evidence.has_magnitudes and not evidence.fitted
    return is_given and evidence.marginal.cells.coarse_edges.size >= least


def cell_cdf(evidence: Evidence) -> Floats:
    return np.concatenate([[0], evidence.law.at_most(evidence.marginal.cells.coarse_edges), [1]])


def mean_score(evidence: Evidence, probs: Floats, score: Floats) -> MeanScore:
    sample, edges = evidence.sample, evidence.marginal.cells.coarse_edges
    n, centred = sample.n, score - probs @ score
    variance = float(probs @ centred**2)
    if variance < 1e-12:
        raise CannotRun("The law takes too few values for this test.")
    mean = float(np.diff(sample.count_at_most(edges), prepend=0, append=n) @ centred / n)
    tilts = mean / variance * np.geomspace(1e-3, 8, 120)
    exponents = np.log1p(np.expm1(np.outer(tilts, centred)) @ probs) - tilts * mean
    pvalue = 2 * math.exp(n * float(np.nanmin(np.append(exponents, 0))))
    z = mean * math.sqrt(n / variance)
    return MeanScore(z, min(pvalue, 1.0), float(2 * stats.norm.sf(abs(z))), mean / variance)


def mean_normal_score(evidence: Evidence) -> MeanScore:
    cdf = cell_cdf(evidence)
    probs = np.diff(cdf)
    return mean_score(evidence, probs, -np.diff(stats.norm.pdf(special.ndtri(cdf))) / probs)
