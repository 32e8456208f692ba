"""Whether each sample's values are independent, which every other test assumes."""

from dataclasses import replace

import numpy as np

from workbench.validation.battery import TESTS
from workbench.validation.comparing.pool import Pool, Side
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.findings import Finding
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

#: The others need a law.
_TESTS = {"support", "serial-dependence", "axis-dependence", "drift", "repeated-blocks"}


class _Pooled(TableLaw):
    """It only names the values, and says how often two are equal."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        super().__init__(pool.values.astype(np.float64), pool.in_both.astype(np.float64), "")

    def name(self, x: float) -> str:
        return self._pool.name(min(int(np.searchsorted(self.values, x)), self.values.size - 1))

    def collision_chance(self, n: int) -> float:
        return float(self.probs @ self.probs)

    def cell_edges(self, n: int) -> Floats:
        return np.empty(0)


def independence(pool: Pool, side: Side, alpha: float, share: float) -> tuple[float, list[Finding]]:
    terms = Terms(side.n, True, Recording(), True, alpha, share, frozenset(TESTS) - _TESTS)
    check = NumberCheck(_Pooled(pool), terms)
    report = check.report(check.summarise(side.values))
    own = [finding for finding in report.findings if finding.aspect == "independence"]
    rows = [replace(row, message=f"In {side.name}: {row.message}") for row in own]
    return min([1, *((row.pvalue or 0) * alpha / (row.threshold or 1) for row in rows)]), rows
