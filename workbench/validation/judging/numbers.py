"""Single numbers against one law: from chunks to summaries, and from their sum to a report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import TESTS
from workbench.validation.data.arrangement import Arrangement, pieces_of
from workbench.validation.data.groups import Chunk, Grouping
from workbench.validation.data.marginals import Cells, Marginal
from workbench.validation.data.sums import Sums
from workbench.validation.data.support import Screened, Values, possible_part
from workbench.validation.judging.judge import Judge, Setting
from workbench.validation.judging.resolution import resolution
from workbench.validation.laws.reading import (
    fitted_normal,
    is_normal_family,
    is_unfrozen,
    read_laws,
)
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Counts, Sample

#: Of a stream, the chunks that begin among so many values are kept, to see which values repeat.
_KEPT_VALUES = 2**20
#: Beside what each test has counted, under its name, stand the pieces that the searches keep.
_PIECES = "pieces"


@dataclass(frozen=True)
class Terms:
    """With `whole`, the data comes in one chunk. Otherwise memory must not grow with `n`."""

    n: int
    whole: bool
    recording: Recording
    ordered: bool
    alpha: float
    #: This check's part of alpha, where it is one of several. Its p-values allow for the others.
    share: float = 1
    #: The names of tests to leave out.
    without: frozenset[str] = frozenset()
    #: Whether findings may name the options of `check`, which an audit does not take.
    advises: bool = False
    #: Whether findings may name a likely cause. The usual ones do not hold for derived numbers.
    explains: bool = True
    #: Whether the values are rows in no order, of which only the columns are to be compared.
    only_columns: bool = False


class NumberCheck:
    """The first chunk settles what to count, since its dtype decides how the law is rounded."""

    def __init__(self, law: Any, terms: Terms) -> None:
        self._law, self._terms, self._started = law, terms, False

    def _start(self, chunk: NDArray[Any], counts: Counts | None) -> Values:
        terms = self._terms
        recording = terms.recording.of(chunk.dtype)
        as_given = replace(recording, dtype=chunk.dtype)
        if fitted := is_normal_family(self._law):
            values = Values.of(chunk, np.ascontiguousarray(chunk, np.float64), counts)
            self._laws = [fitted_normal(values.sample, recording.grid)]
        else:
            self._laws = read_laws(self._law, recording)
            values = Values.of(chunk, self._laws[0].read(chunk), counts)
        self._cells = [] if terms.whole else [Cells(law, terms.n) for law in self._laws]
        law, first, grouping, self._started = self._laws[0], values.sample, None, True
        if terms.ordered:
            points = first.values if terms.whole else self._cells[0].points
            cdf = first.ranks[1:] / max(first.n, 1) if terms.whole else law.at_most(points)
            grouping = Grouping(law, points, cdf, first, terms.n)
        judges_atoms = "atoms" not in terms.without
        found = None
        if judges_atoms:
            found = resolution(values.read, law, as_given, advises=terms.advises)
        tests = [name for name in TESTS if name not in terms.without]
        unfrozen = is_unfrozen(self._law)
        self._setting = Setting(
            terms.alpha,
            terms.share,
            recording,
            fitted,
            unfrozen,
            found,
            grouping,
            tests,
            advises=terms.advises,
            explains=terms.explains,
        )
        return values

    def _counted(self, seen: Screened, start: int) -> Sums:
        tests = [TESTS[name] for name in self._setting.tests]
        counted = {test.name: test.tally(seen) for test in tests}
        if grouping := self._setting.grouping:
            read = seen.values.read
            finite = read if seen.values.sample.n == read.size else read[np.isfinite(read)]
            alpha = self._terms.alpha * self._terms.share
            run = Chunk(
                finite,
                start,
                grouping,
                alpha,
                is_whole=seen.values.n == self._terms.n and not start,
            )
            counted[_PIECES] = pieces_of(run)
            of_order = (test for test in tests if test.aspect == "independence")
            counted |= {test.name: test.count(run) for test in of_order}
        return Sums(counted)

    def summarise(self, chunk: NDArray[Any], start: int = 0, counts: Counts | None = None) -> Sums:
        if self._started:
            values = Values.of(chunk, self._laws[0].read(chunk), counts)
        else:
            values = self._start(chunk, counts)
        first = Screened(values, self._laws[0])
        summary = Sums(counted=self._counted(first, start))
        if self._terms.whole:
            return summary + Sums(seen=first)
        each = [first, *(Screened(values, law) for law in self._laws[1:])]
        summary["cells"] = Sums(enumerate(map(Cells.count, self._cells, each)))
        if start < _KEPT_VALUES and not isinstance(first.law, TableLaw):  # whose cells tell all
            summary["kept"] = [values.sample]
        return summary

    def _marginals(self, total: Sums) -> Iterator[Marginal]:
        if self._terms.whole:
            yield Marginal.of_all(total["seen"])
            for law in self._laws[1:]:
                yield Marginal.of_all(Screened(total["seen"].values, law))
            return
        kept = Sample.joined(total["kept"]) if "kept" in total else None
        for cells, counts in zip(self._cells, total["cells"].values(), strict=True):
            yield Marginal.of_counts(cells, counts, kept and possible_part(kept, cells.law))

    def report(self, total: Sums) -> Report:
        counted, grouping = total["counted"], self._setting.grouping
        arrangement = None
        if grouping:
            only_columns = self._terms.only_columns
            arrangement = Arrangement.of(counted[_PIECES], grouping, only_columns=only_columns)
        return Judge(self._setting, counted, arrangement).best_report(self._marginals(total))
