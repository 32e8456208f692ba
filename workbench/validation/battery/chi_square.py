"""The chi-square test: do the counts in cells match the counts that the law expects?

The law's range is cut into *cells*, which are its classes or intervals of about equal probability.
Neighbouring cells are pooled until each expects 5 values. The cells depend only on the law and on
n, so a sound sampler's counts are exactly multinomial. The statistic that a report shows is
Pearson's: the sum over the cells of (observed - expected)**2 / expected. For 61 heads and 39 tails
of a fair coin it is 121/50 + 121/50 = 4.84.

The textbook p-value is the tail of a chi-square law at that statistic. It holds only in the limit,
and can be far too small out in the tail, so it is shown but never decides. The p-value that
decides comes from `battery/exact.py`, in one of two ways:

- As a rule it is the bound for a table of counts, which holds for any n. That bound works from each
  count's exact binomial law, and does not use Pearson's statistic.
- With at most 40 cells and an alpha of 0.001 or more, it is the share of 40,000 simulated tables
  whose Pearson statistic is at least the data's. If fewer than 20 are, it is the smaller of the
  bound and a floor of 21 / 40,001.

The choice between these two ways depends on the cells and on alpha, and not on the counts. Taking
the smaller of two p-values would usually need a correction, but needs none here: a threshold below
the floor can be reached only by the bound, and at any other threshold the simulation alone decides.
`exact.simulated_pvalue` says how accurate the simulation is.

A law that was fitted to the data is treated as given, which makes the p-value cautious
(docs/validator.md says how far that is proven).

Source. Lesson 07 derives the test in section 1, and breaks its approximation in section 4.
"""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from workbench.validation.battery import exact
from workbench.validation.battery.base import (
    CONSISTENT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.data.summaries import LEAST_EXPECTED
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Simulating takes time in proportion to the number of cells.
_MOST_SIMULATED_CELLS = 40
#: A chart has room for the names of this many cells.
_MOST_NAMED_CELLS = 40


@functools.lru_cache(maxsize=8)
def _simulated_statistics(n: int, probs: tuple[float, ...]) -> Floats:
    """Return Pearson's statistic for many tables of n draws from a sound sampler."""
    tables = exact.simulation_generator().multinomial(n, probs, exact.SIMULATED_RUNS)
    expected = n * np.array(probs)
    return np.asarray(((tables - expected) ** 2 / expected).sum(axis=1))


def _pvalue(observed: Counts, probs: Floats, statistic: float, alpha: float) -> float:
    bound = exact.multinomial_pvalue(observed, probs)
    if alpha < exact.LEAST_SIMULATED_ALPHA or probs.size > _MOST_SIMULATED_CELLS:
        return bound
    simulated = _simulated_statistics(int(observed.sum()), tuple(probs))
    return exact.simulated_pvalue(statistic, simulated, bound)


def _end_names(edges: Floats, cell: int, law: TableLaw) -> list[str]:
    """Name the first and the last outcome in a cell, or its only one."""
    starts = np.r_[0, np.searchsorted(law.values, edges, "right"), law.values.size]
    first, stop = starts[cell : cell + 2]
    return [law.name(x) for x in np.unique(law.values[[first, stop - 1]])]


def _describe_cell(edges: Floats, cell: int, law: Law) -> str:
    """Say what the values in a cell do, as in "equal 3" or "lie above 1.5"."""
    if isinstance(law, TableLaw) and law.outcomes != "numbers":
        names = _end_names(edges, cell, law)
        verb = "are among" if len(names) > 1 else "equal"
        return f"{verb} {' to '.join(names)}"
    if cell == edges.size:
        mass = law.above(edges[-1:])
        top = law.upper_quantile(mass / 2)
        holds_one_value = not law.above(top)[0] and law.at_least(top)[0] >= mass[0]
        if holds_one_value:
            return f"equal {law.name(top[0])}"
        return f"lie above {law.name(edges[-1])}"
    upper = edges[cell : cell + 1]
    mass_before = law.at_most(edges[cell - 1 : cell])[0] if cell else 0
    if law.below(upper)[0] <= mass_before:
        return f"equal {law.name(upper[0])}"
    lower = f"above {law.name(edges[cell - 1])} and " if cell else ""
    return f"lie {lower}at or below {law.name(upper[0])}"


def chi_square(evidence: Evidence) -> Result:
    """Judge the counts in the pooled cells, and name the cell that is furthest off."""
    n = evidence.sample.n
    law = evidence.law
    edges, observed, probs = evidence.marginal.pooled
    terms = evidence.marginal.pooled.terms
    if not edges.size:
        raise CannotRun(f"It needs two cells that each expect {LEAST_EXPECTED} values.")
    expected = n * probs
    statistic = float(terms.sum())
    freedom = edges.size
    worst = int(terms.argmax())
    pass_message = f"The counts in {probs.size:,} cells are as near to expected as chance allows."
    text = (
        f"The counts in {probs.size:,} cells are off. Most of all, {observed[worst]:,} values "
        f"{_describe_cell(edges, worst, law)}, where about {amount(expected[worst])} should."
    )
    details: dict[str, Any] = {
        "edges": edges.tolist(),
        "observed": observed.tolist(),
        "expected": expected.tolist(),
    }
    if isinstance(law, TableLaw) and probs.size <= _MOST_NAMED_CELLS:
        details["names"] = [" to ".join(_end_names(edges, cell, law)) for cell in range(probs.size)]
    details["degrees_of_freedom"] = freedom
    return Result(
        statistic=statistic,
        pvalue=_pvalue(observed, probs, statistic, evidence.alpha),
        pass_message=pass_message,
        alarm=Alarm("counts-off", text),
        textbook_pvalue=float(stats.chi2.sf(statistic, freedom)),
        details=details,
    )


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.cell_residuals(details["observed"], details["expected"], ax, details.get("names"))
    how = "scatter as" if code == CONSISTENT else "stray further than"
    return f"Cell counts {how} chance allows"


CHI_SQUARE = Test(
    "chi-square", "distribution", weight=2.5, run=chi_square, chart=_draw, priority=10
)
