"""Counts in cells against their expected counts."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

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
from workbench.validation.battery.exact import multinomial_pvalue
from workbench.validation.data.summaries import LEAST_EXPECTED
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values import fields
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SIMULATED_CELLS = _MOST_NAMED_CELLS = 40


def _ends(edges: Floats, cell: int, law: TableLaw) -> list[str]:
    """The first and last outcomes of a cell, or its only one."""
    first, stop = np.r_[0, np.searchsorted(law.values, edges, "right"), law.values.size][cell:][:2]
    return [law.name(x) for x in np.unique(law.values[[first, stop - 1]])]


def _cell_name(edges: Floats, cell: int, law: Law) -> str:
    if isinstance(law, TableLaw) and law.outcomes != "numbers":
        ends = _ends(edges, cell, law)
        return f"{'are among' if ends[1:] else 'equal'} {' to '.join(ends)}"
    if cell == edges.size:
        mass = law.above(edges[-1:])
        top = law.upper_quantile(mass / 2)
        if not law.above(top)[0] and law.at_least(top)[0] >= mass[0]:
            return f"equal {law.name(top[0])}"
        return f"lie above {law.name(edges[-1])}"
    upper = edges[cell : cell + 1]
    start = law.at_most(edges[cell - 1 : cell])[0] if cell else 0
    if law.below(upper)[0] <= start:
        return f"equal {law.name(upper[0])}"
    lower = f"above {law.name(edges[cell - 1])} and " if cell else ""
    return f"lie {lower}at or below {law.name(upper[0])}"


@functools.lru_cache(maxsize=8)
def _simulated(n: int, probs: tuple[float, ...]) -> Floats:
    tables, expected = (
        exact.generator().multinomial(n, probs, exact.RUNS),
        n * np.array(probs),
    )
    return np.asarray(((tables - expected) ** 2 / expected).sum(axis=1))


def _pvalue(observed: Counts, probs: Floats, statistic: float, alpha: float) -> float:
    bound = multinomial_pvalue(observed, probs)
    if alpha < exact.WORTH_IT_FROM_ALPHA or probs.size > _MOST_SIMULATED_CELLS:
        return bound
    return exact.pvalue(statistic, _simulated(int(observed.sum()), tuple(probs)), bound)


def chi_square(evidence: Evidence) -> Result:
    n, law, pooled = evidence.sample.n, evidence.law, evidence.marginal.pooled
    (edges, observed, probs), terms = pooled, pooled.terms
    if not edges.size:
        raise CannotRun(f"It needs two cells that each expect {LEAST_EXPECTED} values.")
    expected = n * probs
    statistic, freedom, worst = float(terms.sum()), edges.size, int(terms.argmax())
    pass_message = f"The counts in {probs.size:,} cells are as near to expected as chance allows."
    text = (
        f"The counts in {probs.size:,} cells are off. Most of all, {observed[worst]:,} values "
        f"{_cell_name(edges, worst, law)}, where about {amount(expected[worst])} should."
    )
    lists = {"edges": edges.tolist(), "observed": observed.tolist(), "expected": expected.tolist()}
    if isinstance(law, TableLaw) and probs.size <= _MOST_NAMED_CELLS:
        lists["names"] = [" to ".join(_ends(edges, cell, law)) for cell in range(probs.size)]
    pvalue = _pvalue(observed, probs, statistic, evidence.alpha)
    textbook, details = stats.chi2.sf(statistic, freedom), lists | {"degrees_of_freedom": freedom}
    return Result(
        statistic, pvalue, pass_message, Alarm("counts-off", text), float(textbook), details
    )


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.cell_residuals(details["observed"], details["expected"], ax, details.get("names"))
    how = "scatter as" if code == CONSISTENT else "stray further than"
    return f"Cell counts {how} chance allows"


_NAMES = fields.optional(fields.list_of(fields.text))
_CHART = Chart(_draw, {"observed": fields.COUNTS, "expected": fields.COUNTS, "names": _NAMES})
CHI_SQUARE = Test("chi-square", "distribution", 2.5, chi_square, chart=_CHART, priority=10)
