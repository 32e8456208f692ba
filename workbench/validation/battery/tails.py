"""Counts far out on both sides, where chi-square and KS have almost no power."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.validation.battery.base import CONSISTENT, Alarm, Chart, Evidence, Result, Test
from workbench.validation.battery.exact import binomial_pvalues, combined
from workbench.validation.data.summaries import tail_masses
from workbench.validation.laws.base import Law
from workbench.validation.values import fields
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


class _Tail(NamedTuple):
    side: str  # "below" or "above"
    threshold: float
    observed: int
    expected: float
    pvalue: float


def _at_depths(sample: Sample, law: Law, low: Floats, high: Floats) -> list[_Tail]:
    n = sample.n
    sides = [
        ("below", low, sample.count_below(low), law.below(low)),
        ("above", high, n - sample.count_at_most(high), law.above(high)),
    ]
    return [
        _Tail(side, float(x), int(count), float(n * mass), float(pvalue))
        for side, places, counts, chances in sides
        for x, count, mass, pvalue in zip(
            places, counts, chances, binomial_pvalues(counts, n, chances), strict=True
        )
        if mass > 0
    ]


def _at_extremes(sample: Sample, law: Law) -> list[_Tail]:
    """Whether the smallest and largest values stop too early, or go too far."""
    n, low, high = sample.n, np.array([sample.lowest.value]), np.array([sample.highest.value])
    result = []
    for side, x, count, beyond, reached in (
        ("below", low[0], sample.lowest.times, law.below(low)[0], law.at_most(low)[0]),
        ("above", high[0], sample.highest.times, law.above(high)[0], law.at_least(high)[0]),
    ):
        result.append(_Tail(side, x, 0, n * beyond, float(np.exp(n * np.log1p(-beyond)))))
        is_excused = count == 1 and law.may_be_fitted_bound(x)
        chance = 1.0 if is_excused else float(-np.expm1(n * np.log1p(-reached)))
        result.append(_Tail(f"at or {side}", x, count, n * reached, chance))
    return result


def _counted(tail: _Tail, n: int, law: Law) -> str:
    where = f"lie {tail.side} {law.name(tail.threshold)}"
    if law.outcomes == "labels":
        side = tail.side.replace("below", "before").replace("above", "after")
        where = f"come {side} {law.name(tail.threshold)} in the law's order"
    return f"{tail.observed:,} of {n:,} values {where}, where about {amount(tail.expected)} should."


def _alarm(tail: _Tail, evidence: Evidence) -> Alarm:
    sample, law = evidence.sample, evidence.law
    code = "tail-heavy" if tail.observed > tail.expected else "tail-light"
    code = "rate-off" if sample.values.size <= 2 else code if tail.observed else CUT
    heading = (_HEADINGS if law.outcomes == "numbers" else _HEADINGS_FOR_CLASSES)[code]
    text = f"{heading}: {_counted(tail, sample.n, law)}"
    if code != CUT or not evidence.marginal.bulk_fits:  # a law that is too narrow has short tails
        return Alarm(code, text)
    return Alarm(code, text, "too little precision, or clipping" * (law.outcomes == "numbers"), 48)


def tails(evidence: Evidence) -> Result:
    sample, law, cells = evidence.sample, evidence.law, evidence.marginal.cells
    depths = _at_depths(sample, law, cells.low_tails, cells.high_tails)
    every = _at_extremes(sample, law) + depths
    worst = min(every, key=lambda tail: (tail.pvalue, not tail.expected))
    pvalue = combined([worst.pvalue], 1 / len(every))
    both = "Both tails" if law.outcomes == "numbers" else "The classes at both ends"
    pass_message = f"{both} are within chance. The most unusual: {_counted(worst, sample.n, law)}"
    ends = {"lowest": sample.lowest.value, "highest": sample.highest.value, "of": law.outcomes}
    details = {"tails": [tail._asdict() for tail in depths], **ends}
    return Result(
        float(worst.observed), pvalue, pass_message, _alarm(worst, evidence), None, details
    )


def smallest_cut_caught(n: int, alpha: float) -> float:
    """The mass of a missing tail that is certain to fail this test at `alpha`."""
    return -math.expm1(math.log(alpha / (2 * len(tail_masses(n)) + 4)) / n)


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


_TAIL = fields.record(side=fields.text, observed=fields.COUNT, expected=fields.number(5e-324))
_NEEDS = {"tails": fields.list_of(_TAIL), "lowest": fields.number(), "highest": fields.number()}
_CHART = Chart(_draw, _NEEDS)
TAILS = Test(
    "tails", "distribution", 1, tails, lambda e: e.has_magnitudes, chart=_CHART, priority=20
)
