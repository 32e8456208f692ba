"""The largest gap between the data's CDF and the law's.

A narrow band of values that seldom or never comes, which wider cells would average away.

Put the n values in order, and carry them to [0, 1] by the law's CDF. The distance from one of them
to the m-th after it then follows the law Beta(m, n - m + 1). So a band that the law gives much
probability, but that holds few values, has an exact p-value. Ties only make the distances shorter.

We try the bands between about a thousand evenly spaced values, and the widest empty gaps between
neighbours. Each kind has half of alpha, and pays for every band that might have been the worst.
"""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special, stats

from workbench.validation.battery import exact
from workbench.validation.battery.base import (
    CONSISTENT,
    Alarm,
    CannotRun,
    Chart,
    Evidence,
    Result,
    Test,
)
from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.discrete import DiscreteLaw
from workbench.validation.values import fields
from workbench.validation.values.sample import Counts, Floats, Sample, overlapping_spans
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOTTED_POINTS = 200
_LARGEST_EXACT_N = 100_000
_LARGEST_SIMULATED_N, _RUNS_AT_ONCE = 400, 2000


def _gaps(sample: Sample, law: Law, index: Counts) -> tuple[Floats, Floats, Floats]:
    """The law's CDF just before and at these values, and the larger signed gap at each."""
    x = sample.values[index]
    below, at_most = law.below(x), law.at_most(x)
    before, after = (
        sample.ranks[index] / sample.n - below,
        sample.ranks[index + 1] / sample.n - at_most,
    )
    return below, at_most, np.where(abs(before) > abs(after), before, after)


def _largest_gap(sample: Sample, law: Law) -> tuple[float, int]:
    """The signed gap that is largest, and the index of its value.

    Both CDFs rise, so their values at a stretch's ends bound the gap inside it. Halving only the
    stretches that could hold the record finds it exactly, from few values of the law's CDF.
    """
    first, last = np.array([0]), np.array([sample.values.size - 1])
    floor, ceiling = np.zeros(1), np.ones(1)
    record, place = 0.0, 0
    while first.size:
        middle = (first + last) // 2
        below, at_most, gaps = _gaps(sample, law, middle)
        best = abs(gaps).argmax()
        if abs(gaps[best]) > abs(record):
            record, place = float(gaps[best]), int(middle[best])
        first, last = np.append(first, middle + 1), np.append(middle - 1, last)
        floor, ceiling = np.append(floor, at_most), np.append(below, ceiling)
        bound = np.maximum(
            sample.ranks[last + 1] / sample.n - floor, ceiling - sample.ranks[first] / sample.n
        )
        open_ = (first <= last) & (bound > abs(record))
        first, last, floor, ceiling = first[open_], last[open_], floor[open_], ceiling[open_]
    return record, place


def _pvalue(gap: float, n: int) -> float:
    """Exact for a continuous law, and a bound for others: jumps only make the gap smaller."""
    # SciPy's tail sum takes seconds for a large n, where the Dvoretzky-Kiefer-Wolfowitz bound,
    # with Massart's constant, is almost equal to it.
    if n > _LARGEST_EXACT_N and n * gap**2 > 2:
        return 2 * math.exp(-2 * n * gap**2)
    # For some very close fits SciPy's matrix power overflows, and it answers 0 where 1 is right.
    if n > 1000 and n * gap**2 < 0.2:
        return float(stats.kstwobign.sf(_scaled(gap, n)))
    return float(np.clip(stats.kstwo.sf(gap, n), 0, 1))


def _result(
    gap: float, place: str, n: int, curve: tuple[Floats, Floats], aside: str = ""
) -> Result:
    pass_message = f"The data's CDF stays within {abs(gap):.2g} of the law's.{aside}"
    text = (
        f"The data's CDF strays from the law's: the share of values up to about {place} is "
        f"{abs(gap):.2g} too {'large' if gap > 0 else 'small'}.{aside}"
    )
    pvalue = _pvalue(abs(gap), n)
    details = {"law_cdf": curve[0].tolist(), "gap": curve[1].tolist(), "n": n}
    return Result(abs(gap), pvalue, pass_message, Alarm("cdf-gap", text), pvalue, details)


def _plotted(count: int, place: int) -> Counts:
    return np.union1d(np.linspace(0, count - 1, _PLOTTED_POINTS).astype(np.int64), place)


def _over_values(sample: Sample, law: Law) -> Result:
    gap, place = _largest_gap(sample, law)
    _, at_most, gaps = _gaps(sample, law, _plotted(sample.values.size, place))
    return _result(gap, law.name(sample.values[place]), sample.n, (at_most, gaps))


def _over_edges(sample: Sample, law: Law, edges: Floats) -> Result:
    """For a stream, whose CDF is known only at the cells' edges."""
    at_most = law.at_most(edges)
    gaps = sample.count_at_most(edges) / sample.n - at_most
    place = int(abs(gaps).argmax())
    shown = _plotted(edges.size, place)
    aside = f" This is a lower bound, taken over {edges.size:,} cell edges."
    curve = (at_most[shown], gaps[shown])
    return _result(float(gaps[place]), law.name(edges[place]), sample.n, curve, aside)


def _scaled(gap: Any, n: int) -> Any:
    """The gap in a form whose distribution hardly depends on n."""
    return math.sqrt(n) * gap + 1 / (6 * math.sqrt(n))


@functools.lru_cache(maxsize=8)
def _simulated_fitted_gaps(n: int) -> Floats:
    rng, steps, gaps = exact.generator(), np.arange(n) / n, []
    for _ in range(exact.RUNS // _RUNS_AT_ONCE):
        z = np.sort(rng.standard_normal((_RUNS_AT_ONCE, n)), axis=1)
        cdf = special.ndtr(stats.zscore(z, axis=1, ddof=1))
        gaps.append(np.maximum(cdf - steps, steps + 1 / n - cdf).max(axis=1))
    return np.asarray(_scaled(np.concatenate(gaps), n))


def _lilliefors(sample: Sample, law: Law) -> Result:
    """KS against a fitted normal. Fitting shrinks the gap, so its distribution is simulated."""
    plain = _over_values(sample, law)
    if sample.n < 3:
        return plain
    simulated = _simulated_fitted_gaps(min(sample.n, _LARGEST_SIMULATED_N))
    pvalue = exact.pvalue(_scaled(plain.statistic, sample.n), simulated, plain.pvalue)
    return dataclasses.replace(plain, pvalue=pvalue, textbook_pvalue=pvalue)


def kolmogorov_smirnov(evidence: Evidence) -> Result:
    if not evidence.marginal.whole:
        return _over_edges(evidence.sample, evidence.law, evidence.marginal.cells.points)
    return (_lilliefors if evidence.fitted else _over_values)(evidence.sample, evidence.law)


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.cdf_gap(details["law_cdf"], details["gap"], details["n"], ax)
    if details.get("samples") == 2:
        ax.set(xlabel="both samples' CDF", ylabel="a's CDF − b's CDF")
        return f"The two CDFs {'agree' if code == CONSISTENT else 'differ'}"
    return f"The data's CDF {'follows' if code == CONSISTENT else 'leaves'} the law's"


_CURVE = fields.list_of(fields.number(-2, 2))
_CHART = Chart(_draw, {"law_cdf": _CURVE, "gap": _CURVE, "n": fields.number(1, 2**63)})
KOLMOGOROV_SMIRNOV = Test("kolmogorov-smirnov", "distribution", 2, kolmogorov_smirnov, chart=_CHART)


_MOST_STEPS, _LEAST_STEP, _MOST_EMPTY = 1024, 32, 8


def _widest_gaps(values: Floats, step: int) -> Counts:
    """The places of the gaps that take up most of their run of `step` gaps."""
    runs = np.diff(values[: (values.size - 1) // step * step + 1]).reshape(-1, step)
    chosen = np.argsort(-runs.max(axis=1) / runs.sum(axis=1))[:_MOST_EMPTY]
    return np.asarray(chosen * step + runs[chosen].argmax(axis=1), np.int64)


def gaps(evidence: Evidence) -> Result:
    sample, law, n = evidence.singles, evidence.law, evidence.singles.n
    values, pass_message = sample.values, "No band of values is missing."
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
    return Result(
        float(inside[worst]), min(float(pvalues[worst]), 1), pass_message, Alarm("gap", text)
    )


def _applies(evidence: Evidence) -> bool:
    """Where the values are few, each has a cell of its own in chi-square."""
    law = evidence.law
    return law.has_order and (not isinstance(law, DiscreteLaw) or law.is_wide)


GAPS = Test("gaps", "distribution", 0.1, gaps, _applies, priority=5)
