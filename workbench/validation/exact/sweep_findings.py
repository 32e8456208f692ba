"""Report what only a sweep finds: a table's impossible values, and a staircase's gap and tails.

For the example, `2 + rng.random(size, np.float32)`, there are three rows. "impossible value 3"
fails, with the chance 2**-23. "staircase" passes, since the law has no mass beyond the sampler's
lowest and highest values. "cdf-gap" passes, with a gap of 1.2e-7.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.single_values import NOT_FINITE
from workbench.validation.exact import witness
from workbench.validation.exact.causes import Clues
from workbench.validation.exact.findings import passing_row, resolution_note, value_row
from workbench.validation.exact.forced_call import VALUE_CODES, ForcedCall
from workbench.validation.exact.patterns import FaultPattern
from workbench.validation.exact.staircase import (
    MOST_GAP,
    OutermostSteps,
    SamplerSteps,
    StaircaseFit,
    as_recorded,
)
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.programs.source import Comparison
from workbench.validation.reports.findings import STAIRCASE, Finding
from workbench.validation.values.wording import number, probability

#: The time in which to find real seeds for all the witnesses of one sweep.
SECONDS_FOR_SEEDS = 3.0
#: At most this many values are handed to the law at once, to bound the memory.
_MOST_VALUES_AT_ONCE = 2**20
#: So many impossible values get a row each, and so many finite ones are listed in one more row.
_MOST_ROWS = 4
_MOST_LISTED = 4096
#: A tail's chart draws the law at so many points, out to a chance so many times below the last.
_CURVE_POINTS = 60
_CURVE_OVERSHOOT = 30
#: A quantile beyond this size is left out of the chart.
_LARGEST_DRAWN = 1e300


def support_rows(
    call: ForcedCall, steps: SamplerSteps, not_finite: NDArray[Any]
) -> Iterator[Finding]:
    """Yield a row for each of a table's likeliest impossible values, or one row that passes.

    `not_finite` holds the table's infinities and NaNs, which have no steps. If there are too many
    impossible values for a row each, a last row sums them up.
    """
    values, codes, chances = _impossible_values(call, steps, not_finite)
    if not chances.size:
        yield passing_row("support", "Every value can occur under the law.")
        return
    deadline = time.monotonic() + SECONDS_FOR_SEEDS
    likeliest_first = np.argsort(-chances[: len(values)], stable=True)
    for i in likeliest_first[:_MOST_ROWS]:
        chance = float(chances[i])
        pattern = FaultPattern(codes[i], low=float(values[i]), high=float(values[i]))
        source = witness.for_pattern(call, pattern, chance, deadline).source
        name = f"impossible value {call.support.written(values[i])}"
        clues = Clues(share=chance)
        yield value_row(call, name, codes[i], values[i], chance=chance, source=source, clues=clues)
    if chances.size > _MOST_ROWS:
        joint_chance = float(chances.sum())
        listed = {call.support.written(values[i]): float(chances[i]) for i in likeliest_first}
        yield Finding(
            "impossible values",
            "fail",
            f"In all, {chances.size:,} different values cannot occur, with a joint chance of "
            f"{probability(joint_chance)}. This row's details list {len(listed):,} of them.",
            details={"chances": listed},
            aspect="distribution",
            code=codes[likeliest_first[_MOST_ROWS]],
            chance=joint_chance,
        )


def _impossible_values(
    call: ForcedCall, steps: SamplerSteps, not_finite: NDArray[Any]
) -> tuple[list[Any], list[str], NDArray[np.float64]]:
    """Return the distinct impossible values, their codes and their chances, in the same order.

    The values and the codes stop after `_MOST_LISTED` finite ones, but the chances are complete.
    """
    parts = [
        call.support.severities(steps.values[start : start + _MOST_VALUES_AT_ONCE])
        for start in range(0, steps.values.size, _MOST_VALUES_AT_ONCE)
    ]
    severities = np.concatenate([np.empty(0, np.int8), *parts])
    impossible = np.flatnonzero(severities)
    listed = impossible[:_MOST_LISTED]
    not_finite, counts = np.unique(not_finite.astype(float), return_counts=True)
    values = [*not_finite, *steps.values[listed]]
    codes = [NOT_FINITE] * not_finite.size + [VALUE_CODES[i] for i in severities[listed].tolist()]
    counts = np.append(counts, steps.stops[impossible] - steps.starts[impossible])
    return values, codes, counts / steps.total


def gap_row(call: ForcedCall, fit: StaircaseFit, repeat: str, *, exhaustive: bool) -> Finding:
    """Judge the largest gap. `repeat` is the witness if real draws would take too long."""
    gap = fit.gap
    text = f"The largest gap between its CDF and the law's is {gap.size:.2g}"
    if not exhaustive:
        text += ", at the inputs tried"
    elif fit.stride > 1:
        text += f", at one value in {fit.stride:,}, for time's sake"
    details = {"test": gap.comparison, "cut": gap.cut, "found": gap.found, "due": gap.due}
    row = passing_row("cdf-gap", f"{text}.", statistic=gap.size, details=details)
    if gap.size <= MOST_GAP:
        return row

    where = "below" if gap.comparison == "<" else "at or below"
    text += (
        f", where {MOST_GAP:g} is allowed. A value lies {where} {number(gap.cut)} with chance "
        f"{gap.found:.7g}, and the law says {gap.due:.7g}."
    )
    test = Comparison(gap.comparison, gap.cut)
    source = witness.for_wrong_share(call, test, share=gap.found, due=gap.due) or repeat
    return replace(
        row, status="fail", message=text, code="cdf-gap", witness=source, chance=gap.size
    )


def tails_row(call: ForcedCall, steps: SamplerSteps, law: Law) -> Finding:
    """Judge the *lost* mass: what the law has beyond the sampler's lowest and highest values."""
    lowest = steps.lower_tail.values[0]
    highest = steps.upper_tail.values[0]
    ends = as_recorded(law, steps.values[[0, -1]])
    lost_below = float(law.below(ends[:1])[0])
    lost_above = float(law.above(ends[1:])[0])
    lost = max(lost_below, lost_above)
    text = (
        f"It never gives a value below {number(lowest)} or above {number(highest)}, where the "
        f"law has a mass of {lost_below:.2g} and {lost_above:.2g}."
    )
    charts = [
        _chart_of_tail(steps.lower_tail, law, upper=False) | {"lost": lost_below},
        _chart_of_tail(steps.upper_tail, law, upper=True) | {"lost": lost_above},
    ]
    row = passing_row(STAIRCASE, text, statistic=lost, details={"tails": charts})
    if lost <= MOST_GAP:
        return row

    test = Comparison(">", highest) if lost_above > lost_below else Comparison("<", lowest)
    cause = "a uniform with too few bits, or clipping"
    return replace(
        row,
        status="fail",
        message=f"A tail is cut. {text} {MOST_GAP:g} is allowed. Likely cause: {cause}.",
        code="tail-cut",
        cause=cause,
        witness=witness.for_wrong_share(call, test, share=0, due=lost),
        chance=lost,
    )


@np.errstate(all="ignore")
def _chart_of_tail(tail: OutermostSteps, law: Law, *, upper: bool) -> dict[str, Any]:
    """Return the outermost steps, and the law's curve along them and beyond the last of them."""
    chance_beyond = law.at_least if upper else law.at_most
    quantile = law.upper_quantile if upper else law.lower_quantile
    least_chance = tail.chances[0] / _CURVE_OVERSHOOT
    curve = quantile(np.geomspace(least_chance, min(tail.chances[-1], 0.5), _CURVE_POINTS))
    at_steps = law.recorded(np.array(tail.values))
    x = np.unique(np.append(at_steps, curve[abs(curve) < _LARGEST_DRAWN]))
    return {
        "values": tail.values,
        "chances": tail.chances,
        "law_values": x.tolist(),
        "law_chances": np.nan_to_num(chance_beyond(x)).clip(0, 1).tolist(),
    }


def rare_class_note(steps: SamplerSteps, law: Law) -> Finding | None:
    """Note the class of a table whose rate is furthest off in proportion, if it is far enough."""
    if not isinstance(law, TableLaw) or steps.values.size > _MOST_VALUES_AT_ONCE:
        return None
    x = as_recorded(law, steps.values)
    possible = law.possible(x)
    classes = np.searchsorted(law.values, x[possible])
    heights = (steps.stops - steps.starts)[possible]
    rates = np.bincount(classes, weights=heights, minlength=law.values.size) / steps.total
    worst = int((abs(rates - law.probs) / law.probs).argmax())
    event = f"{law.name(law.values[worst])} is drawn"
    return resolution_note(event, rate=float(rates[worst]), due=float(law.probs[worst]))
