"""The tests of location and spread: do the values sit too high or low, too wide or narrow?

The problem. A z-test on the raw mean is not valid at a small alpha. Under a skewed law such as
the lognormal, the mean of even 1,000 values has a heavier upper tail than the z-test assumes, so
the test rejects too often. A Cauchy law has no mean at all.

The idea. Cut the law into at most about a thousand cells. A cell covers a range of the law's CDF,
and the same range of a standard normal's CDF covers a range of z. Give every value in the cell a
*score*: the mean of z over that range for `location`, and the mean of z**2 for `spread`. A fair
coin's two cells have the location scores -0.8 and 0.8. Whatever the law's tails, a score takes
finitely many values, with known probabilities.

Why the p-value is valid. Subtract the score's mean under the law, and let M(t) be the mean of
exp(t * score), which is a finite sum that we work out exactly. Chernoff's bound says that the mean
of n independent scores reaches m > 0 with a chance of at most exp(n * (log M(t) - t * m)), for
every *tilt* t > 0. It is Markov's inequality, applied to exp(t * the sum of the scores). A negative
m takes a negative t. Every tilt gives a true bound, so we take the least over a range of tilts, and
double it, since each side has half of the test's alpha. The bound needs independent draws and a law
that was not fitted to them, and it holds for every n. The z of the mean is shown, with its textbook
p-value, but does not decide.

Source. The bound is the textbook one. Applying it to normal scores of cells is our own choice.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.exact import mean_z_squared
from workbench.validation.values.sample import Floats

#: The tilts to try, as multiples of the tilt that would be best if the scores were normal.
_TILT_FACTORS = np.geomspace(1e-3, 8, 120)
#: A wrong spread is listed just before a shift, unless the shift has a z beyond this.
_GLARING_SHIFT_Z = 10
_PRIORITY_OF_A_SHIFT = 40
_PRIORITY_BEFORE_A_SHIFT = 42


class MeanScore(NamedTuple):
    """How far the data's mean score lies from the law's."""

    #: The distance, in standard errors.
    z: float
    pvalue: float
    textbook_pvalue: float
    #: The distance over the score's variance. For a small fault, this estimates the shift in
    #: standard deviations (with the location score), or half the excess of the mean of z**2.
    effect: float


def _cell_cdf(evidence: Evidence) -> Floats:
    """Return the law's CDF at the ends of the cells, from 0 to 1."""
    return np.concatenate([[0], evidence.law.at_most(evidence.marginal.cells.coarse_edges), [1]])


def _judge_mean(evidence: Evidence, probs: Floats, score: Floats) -> MeanScore:
    """Apply Chernoff's bound to the data's mean score, given each cell's probability and score."""
    sample = evidence.sample
    n = sample.n
    centred = score - probs @ score
    variance = float(probs @ centred**2)
    if variance < 1e-12:
        raise CannotRun("The law takes too few values for this test.")
    edges = evidence.marginal.cells.coarse_edges
    counts = np.diff(sample.count_at_most(edges), prepend=0, append=n)
    mean = float(counts @ centred / n)

    tilts = mean / variance * _TILT_FACTORS
    # M(t) is very near 1, so log1p and expm1 keep the digits that n will multiply.
    log_generating_function = np.log1p(np.expm1(np.outer(tilts, centred)) @ probs)
    exponents = log_generating_function - tilts * mean
    pvalue = 2 * math.exp(n * float(np.nanmin(np.append(exponents, 0))))
    z = mean * math.sqrt(n / variance)
    return MeanScore(
        z=z,
        pvalue=min(pvalue, 1.0),
        textbook_pvalue=float(2 * stats.norm.sf(abs(z))),
        effect=mean / variance,
    )


def _judge_shift(evidence: Evidence) -> MeanScore:
    cdf = _cell_cdf(evidence)
    probs = np.diff(cdf)
    # The integral of z times the normal density is minus that density.
    mean_z = -np.diff(stats.norm.pdf(special.ndtri(cdf))) / probs
    return _judge_mean(evidence, probs, mean_z)


def _describe_rate(evidence: Evidence, side: str) -> str:
    """Describe a shift of a law that has only two cells, as a rate that is off."""
    edges = evidence.marginal.cells.coarse_edges
    probs = np.diff(_cell_cdf(evidence))
    edge_name = evidence.law.name(edges[0])
    share_above = 1 - evidence.sample.count_at_most(edges)[0] / evidence.sample.n
    if evidence.law.outcomes == "labels":
        return (
            f"A rate is off: {100 * (1 - share_above):.5g}% of the values are "
            f"{edge_name}, where {100 * probs[0]:.5g}% should be."
        )
    return (
        f"A rate is too {side}: {100 * share_above:.5g}% of the values lie above "
        f"{edge_name}, where {100 * probs[1]:.5g}% should."
    )


def location(evidence: Evidence) -> Result:
    """Judge whether the values sit too high or too low, by the mean of their normal scores."""
    shift = _judge_shift(evidence)
    outcomes = evidence.law.outcomes
    side = "high" if shift.z > 0 else "low"
    if evidence.marginal.cells.coarse_edges.size == 1:
        text = _describe_rate(evidence, side)
    elif outcomes == "numbers":
        text = f"The values sit too {side}, by about {abs(shift.effect):.2g} standard deviations."
    else:
        text = f"The law's {'later' if shift.z > 0 else 'earlier'} {outcomes} come too often."
    pass_message = "The values sit neither too high nor too low."
    if outcomes == "labels":
        pass_message = "Neither the law's earlier labels nor its later ones come too often."
    alarm = Alarm(f"too-{side}", text)
    return Result(shift.z, shift.pvalue, pass_message, alarm, textbook_pvalue=shift.textbook_pvalue)


def _spread_alarm(squares: MeanScore, shift: MeanScore, outcomes: str) -> Alarm:
    # A shift raises the mean of z**2 too, and must not be reported as a wrong spread.
    if abs(shift.z) > abs(squares.z) or shift.effect**2 > abs(squares.effect):
        text = "The values' distance from the law's middle is off, as their shift alone would do."
        return Alarm("off-centre", text, priority=0)
    is_wide = squares.z > 0
    if outcomes == "numbers":
        how = "spread out" if is_wide else "close together"
        variance = max(1 + 2 * squares.effect - shift.effect**2, 0)
        text = (
            f"The values are too {how}: their normal scores have a variance of about "
            f"{variance:.4g}."
        )
    else:
        text = f"The first and last {outcomes} come too {'often' if is_wide else 'seldom'}."
    priority = None if abs(shift.z) > _GLARING_SHIFT_Z else _PRIORITY_BEFORE_A_SHIFT
    return Alarm("too-wide" if is_wide else "too-narrow", text, priority=priority)


def spread(evidence: Evidence) -> Result:
    """Judge whether the values are too spread out or too close, by their squared normal scores."""
    cdf = _cell_cdf(evidence)
    probs = np.diff(cdf)
    score = mean_z_squared(below=cdf[:-1], at=probs, above=1 - cdf[1:])
    squares = _judge_mean(evidence, probs, score)
    alarm = _spread_alarm(squares, _judge_shift(evidence), evidence.law.outcomes)
    pass_message = "The values are neither too spread out nor too close together."
    if evidence.law.outcomes == "labels":
        pass_message = "The law's first and last labels come as often as they should."
    return Result(
        squares.z, squares.pvalue, pass_message, alarm, textbook_pvalue=squares.textbook_pvalue
    )


def _has_cells(least: int, evidence: Evidence) -> bool:
    """Say whether the law has at least so many ordered cells, and was not fitted to the data."""
    is_given = evidence.has_magnitudes and not evidence.fitted
    return is_given and evidence.marginal.cells.coarse_edges.size + 1 >= least


LOCATION = Test(
    "location",
    "distribution",
    weight=1,
    run=location,
    applies=partial(_has_cells, 2),
    priority=_PRIORITY_OF_A_SHIFT,
)
SPREAD = Test(
    "spread", "distribution", weight=0.5, run=spread, applies=partial(_has_cells, 3), priority=30
)
