"""Find a witness, in a program's own language, for draws that have failed by statistics.

A Python sampler that fails by statistics gets the call of the validator as its witness. The author
of a C++ sampler needs something that runs without us, so `from_real_draws` looks for a fault that
is plain enough to show in a few lines. It draws again, with the seeds 1, 2, 3 and so on, until

* a value comes that cannot occur, which the witness then prints; or
* some *band* of values, from one quantile of the law to another, holds so many or so few draws
  that chance is ruled out. The witness then counts them, beside the number that is due.

If a draw is a whole row, as a shuffle is, bands are sought in those columns whose own law is known.

This search only illustrates a failure, and never decides one. It finds nothing if the draws have
the right law, and fail only because they depend on each other.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.calling.sampler import Draw, SamplerUnderTest
from workbench.validation.exact.forced_call import CallResult, SupportCheck
from workbench.validation.exact.program_witness import ProgramWriter
from workbench.validation.forcing.tape import as_words
from workbench.validation.laws.base import Law
from workbench.validation.laws.reading import is_normal_family, read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw, column
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.programs.failures import SamplerFailed
from workbench.validation.programs.source import Comparison
from workbench.validation.values.grids import Recording

#: Where a clock may decide, the search takes this long at most.
SECONDS_TO_SEARCH = 5.0
#: The search makes calls of up to this size. It takes so many times the draws that failed, within
#: these limits.
_LARGEST_CALL = 2**16
_TIMES_THE_FAILED_DRAWS = 8
_LEAST_DRAWS = 2**22
_MOST_DRAWS = 2**26
_MOST_CALLS = 2**14
_MOST_COLUMNS = 8
#: A band is shown once its count has at most this chance, which thousands of bands cannot explain.
_PLAIN_PVALUE = 1e-12
#: Bands end at the quantiles that have these masses below them, or above them.
_MASSES_AT_EDGES = np.concatenate([np.geomspace(1e-7, 1e-2, 11), np.arange(1, 17) / 32])


class _Band(NamedTuple):
    """A range of values, as the `tests` that they pass, with how many came and how many are due."""

    pvalue: float
    tests: list[Comparison]
    drawn: int
    due: float


class _ColumnCounts:
    """Counts one column's values between the quantiles of its law.

    Sound samplers may follow any of `laws`, so each band is judged by the one that suits it best.
    """

    def __init__(self, index: int, laws: Sequence[Law]) -> None:
        self._index = index
        law = laws[0]
        quantiles = [law.lower_quantile(_MASSES_AT_EDGES), law.upper_quantile(_MASSES_AT_EDGES)]
        edges = np.unique(np.concatenate(quantiles))
        self._edges = edges[np.isfinite(edges)]
        self._cdfs = np.array([[0, *each.at_most(self._edges), 1] for each in laws])
        self._in_cells = np.zeros(self._edges.size + 1, np.int64)

    def add(self, rows: NDArray[Any]) -> None:
        cells = np.searchsorted(self._edges, rows[:, self._index].astype(np.float64))
        self._in_cells += np.bincount(cells, minlength=self._in_cells.size)

    def plainest_band(self) -> _Band:
        """Try each band from one edge to a later one, and give the one that best shows a fault."""
        draws = int(self._in_cells.sum())
        up_to = np.cumsum(np.append(0, self._in_cells))
        starts, stops = np.triu_indices(up_to.size, 1)
        counts = up_to[stops] - up_to[starts]
        masses = np.clip(self._cdfs[:, stops] - self._cdfs[:, starts], 0, 1)
        too_few = stats.binom.cdf(counts, draws, masses)
        too_many = stats.binom.sf(counts - 1, draws, masses)
        pvalues = np.minimum(too_few, too_many).max(axis=0)
        dues = masses[0] * draws
        # Of the bands that are plain enough, the one that is furthest out in proportion reads best.
        log_ratios = abs(np.log((counts + 1) / (dues + 1)))
        best = int(np.where(pvalues <= _PLAIN_PVALUE, -log_ratios, pvalues).argmin())
        ends = [-math.inf, *self._edges.tolist(), math.inf]
        tests = [
            Comparison(operator, end, self._index)
            for operator, end in ((">", ends[starts[best]]), ("<=", ends[stops[best]]))
            if math.isfinite(end)
        ]
        return _Band(pvalues[best], tests, int(counts[best]), dues[best])


def _columns_to_count(law: Any, recording: Recording, width: int) -> list[_ColumnCounts]:
    if not isinstance(law, RowLaw):
        return [_ColumnCounts(0, sound_laws(law, recording))]
    columns = []
    for projection in law.structures(recording, _LEAST_DRAWS)[0].projections:
        if isinstance(projection.of, partial) and projection.of.func is column:
            [index] = projection.of(np.arange(width)[None])
            laws = sound_laws(read_law(projection.law), recording)
            columns.append(_ColumnCounts(int(index), laws))
    return columns[:_MOST_COLUMNS]


def _call_numbers(size: int, failed_draws: int, deadline: float) -> Iterator[tuple[int, bool]]:
    """Yield each call's seed, and whether to look at the bands after it, as its draws double."""
    draws = min(max(_TIMES_THE_FAILED_DRAWS * failed_draws, _LEAST_DRAWS), _MOST_DRAWS)
    last = min(math.ceil(draws / size), _MOST_CALLS)
    for seed in range(1, last + 1):
        is_last = seed == last or time.monotonic() > deadline
        yield seed, is_last or seed.bit_count() == 1
        if is_last:
            return


@np.errstate(all="ignore")
def from_real_draws(
    sampler: SamplerUnderTest,
    draw: Draw,
    recording_of: Callable[[Any, NDArray[Any]], Recording],
    *,
    size: int,
    failed_draws: int,
    deadline: float,
) -> str:
    """Write a witness for so many draws that failed in calls of this size, or return "".

    `recording_of(law, values)` says how the values are rounded. The search ends at the `deadline`.
    """
    program = sampler.program
    assert program is not None
    law = read_law(draw.law)
    if is_normal_family(law) or isinstance(law, LabelLaw):
        return ""
    size = min(size, _LARGEST_CALL) if draw.is_sized else 1
    with sampler.aside(), contextlib.suppress(SamplerFailed):
        with sampler.stream("witness"):
            first = draw.call(sampler, size)
        # A witness sees the program's own values, so those must be the draws. A dropout's are not.
        sent = program.last_values
        if sent is None or not np.array_equal(first.ravel(), sent, equal_nan=True):
            return ""
        recording = replace(recording_of(law, first), dtype=first.dtype)
        support = SupportCheck(law, recording, first.dtype)
        width = first.size // size
        columns = _columns_to_count(law, recording, width)
        writer = ProgramWriter(sampler, draw)
        arguments = writer.arguments(size)

        for seed, should_look in _call_numbers(size, failed_draws, deadline):
            request = program.request(arguments, seed)
            values = program.send(request)
            if values.size != first.size:
                return ""
            draws = values.reshape(first.shape)
            if (wrong := np.flatnonzero(support.severities(draws))).size:
                return writer.with_seed(seed, CallResult(draws, as_words([])), size, wrong[0])
            for counts in columns:
                counts.add(values.reshape(size, width))
            if not (should_look and columns):
                continue
            band = min((counts.plainest_band() for counts in columns), key=lambda each: each.pvalue)
            if band.pvalue <= _PLAIN_PVALUE:
                comment = str(band.drawn) if program.library else f"about {band.drawn}"
                return program.source_writer.counting(
                    request, band.tests, calls=seed, due=band.due, width=width, comment=comment
                )
    return ""
