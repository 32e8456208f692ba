"""The test of the tails: counts far out on both sides, where chi-square and KS have little power.

A sampler that never goes beyond 5 standard deviations moves its CDF by only 3e-7, which no test of
the whole CDF can see. So we look at each tail directly, in two ways.

At fixed depths. The law's quantiles give the thresholds beyond which it has a probability of 0.1,
0.01 and so on, down to the first tail that expects less than one value. The thresholds do not
depend on the data, so the count beyond each is binomial, and gets a two-sided exact p-value.

At the extremes. Let x be the largest value. The chance that n values all stop at x or sooner is
(1 - P(X > x))**n, and the chance that some value gets as far as x is 1 - (1 - P(X >= x))**n. These
are the two exact tails of the largest value's law. The smallest value is treated likewise. If the
law has 1e-4 of its probability beyond the largest of a million values, the first chance is e**-100.

All these p-values share the test's alpha equally: the least is multiplied by their number.

Source. Section 5 of lesson 04 shows where a normal sampler's tail ends. The sharing of alpha is
explained in `battery/exact.py`.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.validation.battery.base import CONSISTENT, Alarm, Evidence, Result, Test
from workbench.validation.battery.exact import binomial_pvalues, combined
from workbench.validation.data.summaries import tail_masses
from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats, Sample
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CUT = "tail-cut"
_HEADINGS = {
    "rate-off": "A rate is off",
    CUT: "A tail is cut",
    "tail-heavy": "A tail is too heavy",
    "tail-light": "A tail is too light",
}
#: Classes such as token ids have no tails, but a search of their CDF can miss either end.
_HEADINGS_FOR_CLASSES = _HEADINGS | {
    CUT: "The classes at one end are cut off",
    "tail-heavy": "The classes at one end come too often",
    "tail-light": "The classes at one end come too seldom",
}
#: A cut tail on a law that otherwise fits explains a wrong spread or an atom, so it comes first.
_PRIORITY_OF_A_CUT = 48


class _TailCount(NamedTuple):
    """How many values lie on one side of a threshold, and how many should."""

    #: This is "below", "above", "at or below" or "at or above".
    side: str
    threshold: float
    observed: int
    expected: float
    pvalue: float


def _at_depths(sample: Sample, law: Law, low: Floats, high: Floats) -> list[_TailCount]:
    """Judge the counts below each of the thresholds `low`, and above each of `high`."""
    n = sample.n
    tails = []
    for side, thresholds, counts, masses in (
        ("below", low, sample.count_below(low), law.below(low)),
        ("above", high, n - sample.count_at_most(high), law.above(high)),
    ):
        pvalues = binomial_pvalues(counts, n, masses)
        for x, count, mass, pvalue in zip(thresholds, counts, masses, pvalues, strict=True):
            if mass > 0:
                tails.append(_TailCount(side, float(x), int(count), float(n * mass), float(pvalue)))
    return tails


def _at_extremes(sample: Sample, law: Law) -> list[_TailCount]:
    """Judge whether the smallest and the largest value stop too early, or go too far."""
    n = sample.n
    low = np.array([sample.lowest.value])
    high = np.array([sample.highest.value])
    tails = []
    for side, x, count, mass_beyond, mass_from_here in (
        ("below", low[0], sample.lowest.times, law.below(low)[0], law.at_most(low)[0]),
        ("above", high[0], sample.highest.times, law.above(high)[0], law.at_least(high)[0]),
    ):
        none_beyond = float(np.exp(n * np.log1p(-mass_beyond)))
        tails.append(_TailCount(side, x, 0, n * mass_beyond, none_beyond))
        # Fitting a law to data often puts an end of its support right on the most extreme value.
        is_excused = count == 1 and law.may_be_fitted_bound(x)
        some_this_far = 1.0 if is_excused else float(-np.expm1(n * np.log1p(-mass_from_here)))
        tails.append(_TailCount(f"at or {side}", x, count, n * mass_from_here, some_this_far))
    return tails


def _describe(tail: _TailCount, n: int, law: Law) -> str:
    where = f"lie {tail.side} {law.name(tail.threshold)}"
    if law.outcomes == "labels":
        side = tail.side.replace("below", "before").replace("above", "after")
        where = f"come {side} {law.name(tail.threshold)} in the law's order"
    return f"{tail.observed:,} of {n:,} values {where}, where about {amount(tail.expected)} should."


def _alarm(tail: _TailCount, evidence: Evidence) -> Alarm:
    sample = evidence.sample
    law = evidence.law
    if sample.values.size <= 2:
        code = "rate-off"
    elif not tail.observed:
        code = CUT
    else:
        code = "tail-heavy" if tail.observed > tail.expected else "tail-light"
    headings = _HEADINGS if law.outcomes == "numbers" else _HEADINGS_FOR_CLASSES
    text = f"{headings[code]}: {_describe(tail, sample.n, law)}"
    # Values that are too narrow all over have short tails too, and then nothing was cut.
    if code != CUT or not evidence.marginal.bulk_fits:
        return Alarm(code, text)
    cause = "too little precision, or clipping" if law.outcomes == "numbers" else ""
    return Alarm(code, text, cause, priority=_PRIORITY_OF_A_CUT)


def tails(evidence: Evidence) -> Result:
    """Judge both tails at every depth and at their extremes, and report the most unusual."""
    sample = evidence.sample
    law = evidence.law
    cells = evidence.marginal.cells
    depths = _at_depths(sample, law, cells.low_tails, cells.high_tails)
    candidates = _at_extremes(sample, law) + depths
    worst = min(candidates, key=lambda tail: (tail.pvalue, not tail.expected))
    both = "Both tails" if law.outcomes == "numbers" else "The classes at both ends"
    pass_message = f"{both} are within chance. The most unusual: {_describe(worst, sample.n, law)}"
    return Result(
        statistic=float(worst.observed),
        pvalue=combined([worst.pvalue], 1 / len(candidates)),
        pass_message=pass_message,
        alarm=_alarm(worst, evidence),
        details={
            "tails": [tail._asdict() for tail in depths],
            "lowest": sample.lowest.value,
            "highest": sample.highest.value,
            "of": law.outcomes,
        },
    )


def smallest_cut_caught(n: int, alpha: float) -> float:
    """Return the mass of a missing tail that is certain to make n values fail at `alpha`.

    It is the mass q at which (1 - q)**n equals one candidate's part of alpha.
    """
    most_candidates = 2 * len(tail_masses(n)) + 4
    return -math.expm1(math.log(alpha / most_candidates) / n)


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.tail_counts(details["tails"], ax)
    if details.get("samples") == 2:
        ax.set(xlabel="a's even share beyond a threshold (further out →)", ylabel="a's values")
        return f"The two samples' tails {'agree' if code == CONSISTENT else 'differ'}"
    are_classes = details.get("of") in ("classes", "labels")
    if code == CONSISTENT:
        return f"The {'classes at the ends' if are_classes else 'tails'} hold what they should"
    heading = (_HEADINGS_FOR_CLASSES if are_classes else _HEADINGS).get(code, "A tail is off")
    return f"{heading}: values run from {details['lowest']:.3g} to {details['highest']:.3g}"


TAILS = Test(
    "tails",
    "distribution",
    weight=1,
    run=tails,
    applies=lambda evidence: evidence.has_magnitudes,
    chart=_draw,
    priority=20,
)
