"""What the tests of location and spread share.

Each cell is scored by the mean of z, or of z**2, over the same stretch of a standard normal.
The scores are bounded whatever the law's tails, and their exact generating function gives
Chernoff's bound. A z-test on the raw mean does not hold: for 1,000 lognormals it rejects
thousands of times too often at 1e-6.

Whether the values sit too high or too low: the mean of their normal scores.

Whether the values are too spread out or too close: the mean of their squared normal scores.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.exact import scores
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


def location(evidence: Evidence) -> Result:
    edges, cdf = evidence.marginal.cells.coarse_edges, cell_cdf(evidence)
    probs, mean = np.diff(cdf), mean_normal_score(evidence)
    side = "high" if mean.z > 0 else "low"
    text = f"The values sit too {side}, by about {abs(mean.effect):.2g} standard deviations."
    if (outcomes := evidence.law.outcomes) != "numbers":
        text = f"The law's {'later' if mean.z > 0 else 'earlier'} {outcomes} come too often."
    if edges.size == 1:
        share = 1 - evidence.sample.count_at_most(edges)[0] / evidence.sample.n
        text = (
            f"A rate is too {side}: {100 * share:.5g}% of the values lie above "
            f"{evidence.law.name(edges[0])}, where {100 * probs[1]:.5g}% should."
        )
    pass_message = "The values sit neither too high nor too low."
    if outcomes == "labels":
        pass_message = "Neither the law's earlier labels nor its later ones come too often."
        if edges.size == 1:
            text = (
                f"A rate is off: {100 * (1 - share):.5g}% of the values are "
                f"{evidence.law.name(edges[0])}, where {100 * probs[0]:.5g}% should be."
            )
    return Result(
        mean.z, mean.pvalue, pass_message, Alarm(f"too-{side}", text), mean.textbook_pvalue
    )


LOCATION = Test("location", "distribution", 1, location, lambda e: has_edges(e, 1), priority=40)


def spread(evidence: Evidence) -> Result:
    cdf = cell_cdf(evidence)
    probs = np.diff(cdf)
    mean = mean_score(evidence, probs, scores(cdf[:-1], probs, 1 - cdf[1:]))
    code, how = ("too-wide", "spread out") if mean.z > 0 else ("too-narrow", "close together")
    shift = mean_normal_score(evidence)
    ratio = max(1 + 2 * mean.effect - shift.effect**2, 0)
    text = f"The values are too {how}: their normal scores have a variance of about {ratio:.4g}."
    if (outcomes := evidence.law.outcomes) != "numbers":
        text = f"The first and last {outcomes} come too {'often' if mean.z > 0 else 'seldom'}."
    alarm = Alarm(code, text, priority=None if abs(shift.z) > 10 else 42)
    if abs(shift.z) > abs(mean.z) or shift.effect**2 > abs(mean.effect):
        text = "The values' distance from the law's middle is off, as their shift alone would do."
        alarm = Alarm("off-centre", text, priority=0)
    pass_message = "The values are neither too spread out nor too close together."
    if outcomes == "labels":
        pass_message = "The law's first and last labels come as often as they should."
    return Result(mean.z, mean.pvalue, pass_message, alarm, mean.textbook_pvalue)


SPREAD = Test("spread", "distribution", 0.5, spread, lambda e: has_edges(e, 2), priority=30)
