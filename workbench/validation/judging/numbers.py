"""Single numbers against one law: from chunks to summaries, and from their sum to a report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import TESTS
from workbench.validation.data.groups import Chunk, Grouping
from workbench.validation.data.marginals import Cells, Marginal
from workbench.validation.data.sums import Sums
from workbench.validation.judging.judge import Judge
from workbench.validation.judging.resolution import resolution
from workbench.validation.laws.reading import fitted_normal, is_normal_family, read_laws
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import read_grid
from workbench.validation.values.sample import Counts, Floats, Sample


@dataclass(frozen=True)
class Terms:
    """With `whole`, the data comes in one chunk. Otherwise memory must not grow with `n`."""

    n: int
    whole: bool
    rounding: Any
    ordered: bool
    alpha: float


class NumberCheck:
    """The first chunk settles what to count, since its dtype decides how the law is rounded."""

    def __init__(self, law: Any, terms: Terms) -> None:
        self._law, self._terms, self._started = law, terms, False
        if not terms.whole:  # a bad law is refused before any draw
            read_laws(law, read_grid(terms.rounding, np.dtype(float)))

    def _start(self, dtype: np.dtype[Any], values: Floats, first: Sample) -> None:
        terms, grid = self._terms, read_grid(self._terms.rounding, dtype)
        fitted = is_normal_family(self._law)
        self._laws = [fitted_normal(first, grid)] if fitted else read_laws(self._law, grid)
        self._cells = [] if terms.whole else [Cells(law, terms.n) for law in self._laws]
        law, self._started = self._laws[0], True
        self._resolution, self._grouping = resolution(values, law, grid), None
        if terms.ordered:
            points = first.values if terms.whole else self._cells[0].points
            cdf = first.ranks[1:] / max(first.n, 1) if terms.whole else law.at_most(points)
            self._grouping = Grouping(law, points, cdf, first, terms.n)

    def summarise(self, chunk: NDArray[Any], counts: Counts | None = None) -> Sums:
        values = np.ascontiguousarray(chunk, dtype=np.float64)
        sample = Sample.of(values.ravel(), counts)
        n = values.size if counts is None else int(counts.sum())
        if not self._started:
            self._start(chunk.dtype, values, sample)
        order = Sums()
        if self._grouping:
            finite = values if sample.n == n else values[np.isfinite(values)]
            run = Chunk(finite, self._grouping, self._terms.alpha)
            order = Sums({name: test.count(run) for name, test in TESTS.items()})
        if self._terms.whole:
            return Sums(order=order, sample=sample, n=n)
        counted = Sums({i: cells.count(sample, n) for i, cells in enumerate(self._cells)})
        return Sums(order=order, cells=counted)

    def report(self, total: Sums) -> Report:
        marginals = (
            (Marginal.of_all(law, total["sample"], total["n"]) for law in self._laws)
            if self._terms.whole
            else map(Marginal.of_counts, self._cells, total["cells"].values())
        )
        fitted = is_normal_family(self._law)
        judge = Judge(self._terms.alpha, fitted, self._resolution, self._grouping, total["order"])
        return judge.best_report(marginals)
