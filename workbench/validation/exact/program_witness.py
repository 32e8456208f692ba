"""Write witnesses for a sampler in another program, in that program's own language.

`ProgramWriter` writes the forms that `witness.py` chooses, for faults that forced words found.

A Python sampler that fails by statistics gets the call of the validator as its witness. The author
of a C++ sampler needs something that runs without us, so `from_real_draws` looks for a fault that
is plain enough to show in a few lines. It draws again, with the seeds 1, 2, 3 and so on, until

* a value comes that cannot occur, which the witness then prints; or
* some *band* of values, from one quantile of the law to another, holds so many or so few draws
  that chance is ruled out. The witness then counts them, beside the number that is due.

This search only illustrates a failure, and never decides one. If it finds nothing, as it cannot
for draws that depend on each other, the witness stays the call of the validator.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.calling.sampler import Draw, SamplerUnderTest
from workbench.validation.exact.forced_call import Breakdown, CallResult, SupportCheck
from workbench.validation.exact.patterns import FaultPattern
from workbench.validation.forcing.program import Position
from workbench.validation.forcing.tape import ForcedWords, Tape
from workbench.validation.laws.base import Law
from workbench.validation.laws.reading import is_normal_family, read_law
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.programs.failures import SamplerFailed
from workbench.validation.programs.protocol import Request, Value
from workbench.validation.programs.sampler import Rehearsal, Rehearsed
from workbench.validation.programs.source import Comparison
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

#: Where a clock may decide, the search takes this long at most.
SECONDS_TO_SEARCH = 5.0
#: The search makes calls of up to this size. It takes so many times the draws that failed, within
#: these limits.
_LARGEST_CALL = 2**16
_TIMES_THE_FAILED_DRAWS = 8
_LEAST_DRAWS = 2**22
_MOST_DRAWS = 2**26
_MOST_CALLS = 2**12
#: A band is shown once its count has at most this chance, which thousands of bands cannot explain.
_PLAIN_PVALUE = 1e-12
#: Bands end at the quantiles that have these masses below them, or above them.
_MASSES_AT_EDGES = np.concatenate([np.geomspace(1e-7, 1e-2, 11), np.arange(1, 17) / 32])


class ProgramWriter:
    """Writes the witnesses of one `draw`. It gives "" where the arguments are too long to write."""

    def __init__(self, sampler: SamplerUnderTest, draw: Draw) -> None:
        assert sampler.program is not None
        self._sampler = sampler
        self._program = sampler.program
        self._draw = draw
        self._source = sampler.program.source_writer

    def arguments(self, size: int) -> Mapping[str, Value]:
        """Find what a call for so many draws would send, without sending it."""
        with self._sampler.aside(), self._sampler.using(contextlib.nullcontext(Rehearsal)):
            try:
                self._draw.call(self._sampler, size)
            except Rehearsed as rehearsed:
                return rehearsed.arguments
        raise AssertionError("a draw must call its sampler")

    def with_seed(self, seed: int, result: CallResult, size: int, index: int) -> str:
        """Show the draw at this index of a call with a real seed, or how that call breaks."""
        return self._showing(self._program.request(self.arguments(size), seed), result, index)

    def with_words(self, words: ForcedWords, result: CallResult, size: int, index: int) -> str:
        """Do the same with forced words."""
        forced = Position(0, tape=Tape.of(words)).words_to_force()
        return self._showing(Request(self.arguments(size), forced=forced), result, index)

    def _showing(self, request: Request, result: CallResult, index: int) -> str:
        if result.breakdown:
            return self._source.repeating(request, f"It {result.breakdown.text}.")
        row = np.ravel(result.values[index])
        indices = range(index * row.size, (index + 1) * row.size)
        return self._source.showing(request, indices, listing(map(number, row.tolist())))

    def over_seeds(
        self, size: int, pattern: FaultPattern, breakdown: Breakdown | None, comment: str
    ) -> str:
        """Try one seed after another, until a draw fits the pattern or the call breaks."""
        request = self._program.request(self.arguments(size), seed=0)
        if breakdown:
            return self._source.seeking_breakdown(request, f"{comment}, until it {breakdown.text}")
        tests = [pattern.comparison] if pattern.comparison else []
        if pattern.row:
            row = np.ravel(pattern.row).tolist()
            tests = [Comparison("==", value, offset) for offset, value in enumerate(row)]
        return self._source.seeking_value(request, tests, comment)

    def counting(self, size: int, calls: int, test: Comparison, *, due: float) -> str:
        """Count the draws that pass the test, in so many calls."""
        request = self._program.request(self.arguments(size), seed=0)
        return self._source.counting(request, [test], calls=calls, due=due)


class _Band(NamedTuple):
    """The values above `low` and up to `high`, with how many were drawn and how many are due."""

    low: float
    high: float
    count: int
    due: float
    pvalue: float

    @property
    def tests(self) -> list[Comparison]:
        ends = (Comparison(">", self.low), Comparison("<=", self.high))
        return [end for end in ends if math.isfinite(end.number)]


def _edges_of_bands(law: Law) -> Floats:
    quantiles = [law.lower_quantile(_MASSES_AT_EDGES), law.upper_quantile(_MASSES_AT_EDGES)]
    edges = np.unique(np.concatenate(quantiles))
    return edges[np.isfinite(edges)]


def _plainest_band(laws: Sequence[Law], edges: Floats, in_cells: NDArray[np.int64]) -> _Band:
    """Find the band with the least likely count. `in_cells` counts the draws between the edges.

    Sound samplers may follow any of `laws`, so each band is judged by the one that suits it best.
    """
    draws = int(in_cells.sum())
    up_to = np.cumsum(np.append(0, in_cells))
    starts, stops = np.triu_indices(up_to.size, 1)
    counts = up_to[stops] - up_to[starts]
    cdfs = np.array([[0, *law.at_most(edges), 1] for law in laws])
    masses = np.clip(cdfs[:, stops] - cdfs[:, starts], 0, 1)
    tails = np.minimum(
        stats.binom.cdf(counts, draws, masses), stats.binom.sf(counts - 1, draws, masses)
    )
    pvalues = tails.max(axis=0)
    # Of bands that are plain enough, the one whose count is furthest out in proportion reads best.
    ratios = abs(np.log((counts + 1) / (masses[0] * draws + 1)))
    best = int(np.where(pvalues <= _PLAIN_PVALUE, -ratios, pvalues).argmin())
    ends = np.array([-math.inf, *edges, math.inf])
    low, high = ends[starts[best]], ends[stops[best]]
    return _Band(low, high, int(counts[best]), masses[0, best] * draws, pvalues[best])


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
        support = SupportCheck(law, recording_of(law, first), first.dtype)
        writer = ProgramWriter(sampler, draw)
        arguments = writer.arguments(size)
        laws = support.laws
        edges = _edges_of_bands(laws[0]) if laws else np.empty(0)
        in_cells = np.zeros(edges.size + 1, np.int64)

        for seed, should_look in _call_numbers(size, failed_draws, deadline):
            request = program.request(arguments, seed)
            values = program.send(request)
            if values.size != first.size:
                return ""
            values = values.reshape(first.shape)
            if (wrong := np.flatnonzero(support.severities(values))).size:
                return writer.with_seed(seed, CallResult(values, Tape().addresses), size, wrong[0])
            if not laws:
                continue
            cells = np.searchsorted(edges, values.astype(np.float64))
            in_cells += np.bincount(cells, minlength=in_cells.size)
            if (
                should_look
                and (band := _plainest_band(laws, edges, in_cells)).pvalue <= _PLAIN_PVALUE
            ):
                seen = str(band.count) if program.library else f"about {band.count}"
                return program.source_writer.counting(
                    request, band.tests, calls=seed, due=band.due, comment=seen
                )
    return ""
