"""A narrow band of values that seldom or never comes, which wider cells would average away.

Put the n values in order, and carry them to [0, 1] by the law's CDF. The distance from one of them
to the m-th after it then follows the law Beta(m, n - m + 1). So a band that the law gives much
probability, but that holds few values, has an exact p-value. Ties only make the distances shorter.

We try the bands between about a thousand evenly spaced values, and the widest empty gaps between
neighbours. Each kind has half of alpha, and pays for every band that might have been the worst.
"""

import numpy as np
from scipy import special

from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.discrete import DiscreteLaw
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.spans import overlapping_spans
from workbench.validation.values.wording import amount

_MOST_STEPS, _LEAST_STEP, _MOST_EMPTY = 1024, 32, 8


def _widest_gaps(values: Floats, step: int) -> Counts:
    """The places of the gaps that take up most of their run of `step` gaps."""
    runs = np.diff(values[: (values.size - 1) // step * step + 1]).reshape(-1, step)
    chosen = np.argsort(-runs.max(axis=1) / runs.sum(axis=1))[:_MOST_EMPTY]
    return np.asarray(chosen * step + runs[chosen].argmax(axis=1), np.int64)


def gaps(evidence: Evidence) -> Result:
    sample, law, n = evidence.singles, evidence.law, evidence.singles.n
    values, calm = sample.values, "No band of values is missing."
    if values.size < 4:
        raise CannotRun("It needs four different values.")
    if evidence.resolution:
        raise CannotRun("Values on a coarser grid than the law's have gaps by their nature.")
    step = min(max(values.size // _MOST_STEPS, _LEAST_STEP), values.size - 1)
    marks, empty = np.arange(0, values.size, step), _widest_gaps(values, step)
    starts, stops = overlapping_spans(max(marks.size - 1, 2)).clip(max=marks.size - 1)
    low, high = np.append(marks[starts], empty), np.append(marks[stops], empty + 1)
    masses = np.append(
        law.below(values[marks])[stops] - law.at_most(values[marks])[starts],
        law.below(values[empty + 1]) - law.at_most(values[empty]),
    )
    # A sound sampler's own grid may take a little from each end of a band.
    masses = (masses - (2 * law.grain if isinstance(law, ContinuousLaw) else 0)).clip(0, 1)
    inside = np.maximum(sample.ranks[high] - sample.ranks[low + 1], 0)
    # With ties the data decides at which ranks a band ends, so any two ranks are paid for.
    candidates = np.full(low.size, float(n))
    candidates[: starts.size] = starts.size if values.size == n else n * n / 2
    pvalues = 2 * candidates * special.betainc(n - inside, inside + 1, 1 - masses)
    worst = int(np.lexsort((inside, pvalues))[0])
    text = (
        f"A band of values is too rare: {inside[worst]:,} of {n:,} lie between "
        f"{law.name(values[low[worst]])} and {law.name(values[high[worst]])}, where about "
        f"{amount(n * masses[worst])} should."
    )
    return Result(float(inside[worst]), min(float(pvalues[worst]), 1), calm, Alarm("gap", text))


def _applies(evidence: Evidence) -> bool:
    """Where the values are few, each has a cell of its own in chi-square."""
    law = evidence.law
    return law.has_order and (not isinstance(law, DiscreteLaw) or law.is_wide)


TEST = Test("gaps", "distribution", 0.1, gaps, _applies, telling=5)
