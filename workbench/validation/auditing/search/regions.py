"""Finding where a fault begins and ends, starting from one input at which it shows.

First we find how many draws show the fault plainly at that input. Then each parameter in turn is
moved up and down, with the others held still. An *edge* is found in two steps. Strides that grow
lead to a value at which the fault no longer shows, or else to the end of the range. Bisection then
closes in on the place between.

Several parameters may each have a window for one reason. At (n, p) = (1000, 0.01), a fault may show
for n from 800 to 1,200, and for p from 0.008 to 0.012. Both mean that n p lies from 8 to 12, so
that is what the finding says. If the edges are too few or too vague to agree, the fault is sought
at a distant input with the same n p, such as (100, 0.1), which settles the matter.

A fault that fades away has no true edge, and then the edge is where so many draws stop showing it.
All this happens after a failure and never decides one, so it spends no alpha.
"""

import bisect
import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.validation.auditing.budget import Allowance
from workbench.validation.auditing.looks import Examiner, Look, with_sentence
from workbench.validation.auditing.ranges import Point, Quantity, Range, Space
from workbench.validation.auditing.search.screening import MOST_WORK_IN_A_BATCH, Screening, screen
from workbench.validation.battery import TESTS_OF_ORDER
from workbench.validation.calling.sampler import Skip
from workbench.validation.programs.failures import CRASH, RAISED
from workbench.validation.reports.findings import Finding
from workbench.validation.values.wording import number

#: Edges are sought on a ladder of values that lie this factor apart.
_RUNG_RATIO = 1.05
#: The first stride covers a factor of about 1.5, and each later one is so many times as long.
_FIRST_STRIDE = 8
_STRIDE_GROWTH = 3
#: A batch shows the fault if its least p-value is below the first of these. Batches are made so
#: large that the failed input is below the second, so that inputs like it are seldom missed.
_SHOWS_BELOW = 1e-3
_PLAIN_BELOW = 1e-10
#: Above this p-value, a batch that shows the fault may only have been unlucky.
_SURELY_BELOW = 1e-6
#: Likewise, a batch at the failed input must hold this many impossible values, if it holds any.
_PLAIN_COUNT = 10
#: The first batch is this share of the search's first, and each later one so many times the last.
_FIRST_FACTOR = 1 / 8
_BATCH_GROWTH = 2.5
#: The edges of one fault get about so many draws at most.
_MOST_DRAWS = 40_000_000
#: They get this share of the time, which leaves some for a distant input.
_SHARE_FOR_EDGES = 0.75
#: Two parameters put an edge at the same value of a quantity if they agree within this factor.
_AGREEMENT = 1.35
#: A distant input is picked from so many random ones. It has the failed input's quantity to within
#: this share, and has a parameter that is at least so many times beyond an edge.
_CANDIDATES = 20_000
_SAME_QUANTITY = 0.03
_DISTANT = 2.0
#: The fault may be too faint to show at one of them, so up to this many are tried.
_MOST_DISTANT_INPUTS = 3
#: An input this much beyond an edge is taken to have the same fault, since edges are inexact.
_MARGIN = 1.1


class Edge(NamedTuple):
    """How far a fault reaches in one direction."""

    value: float
    #: If not, the fault still showed at `value`, and nothing further out was tried.
    is_found: bool


class Window(NamedTuple):
    """The values of one parameter or quantity at which a fault shows."""

    range: Range
    low: Edge
    high: Edge

    def holds(self, x: float, margin: float = _MARGIN) -> bool:
        """Say whether x lies in the window, once each edge has been moved out by this factor."""
        low, high = self.low.value, self.high.value
        is_too_low = self.low.is_found and x < min(low * margin, low / margin)
        is_too_high = self.high.is_found and x > max(high * margin, high / margin)
        return not (is_too_low or is_too_high or math.isnan(x))

    @property
    def is_bounded(self) -> bool:
        return self.low.is_found or self.high.is_found

    @property
    def ends(self) -> list[float]:
        """The two edges, rounded to the two digits that they deserve."""
        low, high = self.low.value, self.high.value
        if self.range.whole:  # An edge lies between two whole numbers, and the inner one is meant.
            low, high = math.ceil(low), math.floor(high)
        return [self.range.rounded(x, digits=2) for x in (low, high)]

    def __str__(self) -> str:
        name = self.range.plural or self.range.name
        low, high = (f"{x:,.0f}" if abs(x) >= 1000 else number(x) for x in self.ends)
        if not self.is_bounded:
            return f"for all {name} that were tried, from {low} to {high}"
        if not self.low.is_found:
            return f"for {name} from {low}, the least tried, to about {high}"
        if not self.high.is_found:
            return f"for {name} from about {low} to {high}, the most tried"
        return (
            f"for {name} of about {low}"
            if low == high
            else f"for {name} from about {low} to {high}"
        )


@dataclass(frozen=True)
class Region:
    """Where one fault shows: in a window of each parameter, or of one `quantity` of them all."""

    space: Space
    windows: list[Window]
    quantity: Quantity | None = None

    def holds(self, point: Point) -> bool:
        if self.quantity:
            return self.windows[0].holds(float(self.quantity.of(*np.array(point, float))))
        return all(map(Window.holds, self.windows, point))

    def added_to(self, row: Finding) -> Finding:
        """Say in a failure's message and details where its fault shows."""
        told = [window for window in self.windows if window.is_bounded] or self.windows
        where = ", and ".join(map(str, told))
        details = {"where": where, "region": {window.range.name: window.ends for window in told}}
        row = with_sentence(row, f"The fault shows {where}.")
        return replace(row, details=row.details | details)


#: Yields an edge after each batch, each better than the last.
_EdgeSearch = Generator[Edge, None, None]


def _edge_search(values: list[float], shows: Callable[[float], bool | None]) -> _EdgeSearch:
    """Follow `values` outwards from the first, at which the fault shows, to where it stops.

    `shows` gives None for a value that cannot be tried. Such a value ends the search in that
    direction, but is no edge of the fault.
    """
    inside = 0
    outside = len(values)
    is_clean_outside = False
    stride = _FIRST_STRIDE
    while outside - inside > 1:
        if outside == len(values):
            trying = min(inside + stride, outside - 1)
            stride *= _STRIDE_GROWTH
        else:
            trying = (inside + outside) // 2
        result = shows(values[trying])
        if result:
            inside = trying
        else:
            outside = trying
            is_clean_outside = result is not None
        if is_clean_outside:
            middle = (inside + outside) / 2
            yield Edge((values[math.floor(middle)] + values[math.ceil(middle)]) / 2, is_found=True)
        else:
            yield Edge(values[inside], is_found=False)


class _Locator:
    """The search for the edges of one fault, which must be over by the time `end`."""

    def __init__(
        self, examiner: Examiner, space: Space, point: Point, failed: Look, end: float
    ) -> None:
        self._examiner = examiner
        self._space = space
        self._point = point
        self._failed = failed
        self._end = end
        self._is_about_order = set(failed.row.details["tests"]) <= TESTS_OF_ORDER
        self._factor = _FIRST_FACTOR
        self._batches = 0
        self._draws = 0

    def _screen(self, point: Point) -> Screening | None:
        """Draw one batch at this point, or give None if the point has no law."""
        # A listed case may have failed beyond a limit, and then so may the inputs around it.
        start_is_allowed, is_allowed = self._space.allows(
            np.array([self._point, point], float), only_strict=True
        )
        if start_is_allowed and not is_allowed:
            return None
        self._batches += 1
        try:
            case = self._space.case_at(
                point, f"{self._space.name_of(point)} (edge {self._batches})"
            )
        except Skip:
            return None
        allowance = Allowance(self._factor, most_work=self._factor * MOST_WORK_IN_A_BATCH)
        allowance = self._examiner.effort.timed(allowance, share=1 / 2, stage_end=self._end)
        batch = screen(self._examiner.aside(), case, allowance, ordered=self._is_about_order)
        self._draws += batch.look.made
        return batch

    def _size_the_batches(self) -> bool:
        """Grow the batches until they show the fault plainly, and say whether they ever do."""
        made = 0
        while batch := self._screen(self._point):
            if batch.impossible:
                is_plain = batch.impossible >= _PLAIN_COUNT
            else:
                is_plain = batch.look.row.status == "fail" or batch.least_pvalue < _PLAIN_BELOW
            if is_plain:
                return True
            # The batches may have met a limit, or have outgrown the look that failed.
            if not made < batch.look.made <= self._failed.made:
                break
            made = batch.look.made
            self._factor *= _BATCH_GROWTH
        return False

    def _shows(self, point: Point) -> bool | None:
        """Say whether the fault shows at this point, or give None if that is unknown."""
        batch = self._screen(point)
        # One wrong answer would misplace the edge for good, so a narrow one gets a second batch.
        if batch and _SURELY_BELOW < batch.least_pvalue < _SHOWS_BELOW:
            batch = self._screen(point)
        if batch is None:
            return None
        if batch.was_judged:
            return batch.least_pvalue < _SHOWS_BELOW
        # An extreme input may be refused. That is the same fault only if the fault is a refusal.
        was_raised = self._failed.row.code in (RAISED, CRASH) and batch.look.row.code == "refused"
        return True if batch.look.row.status == "fail" or was_raised else None

    def _searches_along(self, index: int) -> list[_EdgeSearch]:
        """Begin the searches down and up one parameter. It may have failed beyond its range."""
        start = self._point[index]
        own = self._space.ranges[index]
        ladder = replace(own, low=min(own.low, start), high=max(own.high, start)).ladder(
            _RUNG_RATIO
        )
        below = ladder[: bisect.bisect_left(ladder, start)]
        above = ladder[bisect.bisect_right(ladder, start) :]

        def shows(x: float) -> bool | None:
            return self._shows((*self._point[:index], x, *self._point[index + 1 :]))

        return [_edge_search([start, *values], shows) for values in (below[::-1], above)]

    def follows(self, quantity: Quantity, windows: list[Window]) -> bool:
        """Say whether the fault also shows far outside the windows, at the same quantity."""
        rng = np.random.default_rng(0)
        ladders = (each.ladder(_RUNG_RATIO) for each in self._space.ranges)
        columns = [rng.choice(ladder, _CANDIDATES) for ladder in ladders]
        start = float(quantity.of(*np.array(self._point, float)))
        is_same = abs(quantity.of(*columns) - start) < _SAME_QUANTITY * abs(start)
        distant = [
            point
            for point in zip(*(column[is_same].tolist() for column in columns), strict=True)
            if not all(each.holds(x, _DISTANT) for each, x in zip(windows, point, strict=True))
        ]
        return any(map(self._shows, distant[:_MOST_DISTANT_INPUTS]))

    def windows(self) -> list[Window] | None:
        """Find each parameter's window. The edges take turns, since time may run out."""
        if not self._size_the_batches():
            return None
        searches = [
            each for index in range(len(self._point)) for each in self._searches_along(index)
        ]
        edges = [Edge(x, is_found=False) for x in self._point for _ in range(2)]
        waiting = list(range(len(searches)))
        effort = self._examiner.effort
        now = effort.sampler.elapsed()
        end = now + (self._end - now) * _SHARE_FOR_EDGES
        while waiting and self._draws < _MOST_DRAWS and not effort.is_past(end):
            turn = waiting.pop(0)
            if better := next(searches[turn], None):
                edges[turn] = better
                waiting.append(turn)
        return list(map(Window, self._space.ranges, edges[::2], edges[1::2]))


def _agree(x: float, y: float) -> bool:
    """Say whether two edges have the same sign, and nearly the same size."""
    return x * y >= 0 and abs(x) <= _AGREEMENT * abs(y) and abs(y) <= _AGREEMENT * abs(x)


def _window_of_quantity(
    quantity: Quantity, point: Point, windows: list[Window], follows: Callable[[], bool]
) -> Window | None:
    """Give the quantity's window, if two parameters' edges agree on it, or the fault `follows` it.

    In the module's example, the four edges n = 800, n = 1,200, p = 0.008 and p = 0.012 become the
    means 8, 12, 8 and 12. Two lie below the starting mean of 10 and agree, and so do the two above.
    """
    start = float(quantity.of(*np.array(point, float)))
    edges = []
    for index, window in enumerate(windows):
        for edge in (window.low, window.high):
            moved = np.array([*point[:index], edge.value, *point[index + 1 :]], float)
            edges.append(Edge(float(quantity.of(*moved)), edge.is_found))
    below = [edge for edge in edges if edge.value < start]
    above = [edge for edge in edges if edge.value > start]
    if any(edge.is_found and edge not in below + above for edge in edges):
        return None  # The fault ends where the quantity is unchanged, or does not apply.

    ends = []
    is_shared = False
    do_agree = True
    for side, outermost in ((below, min), (above, max)):
        found = [edge.value for edge in side if edge.is_found]
        furthest = outermost((edge.value for edge in side), default=start)
        do_agree &= all(_agree(x, furthest) for x in found)
        is_shared |= len(found) > 1
        ends.append(Edge(float(np.mean(found)), True) if found else Edge(furthest, False))
    return Window(quantity.range, *ends) if (is_shared and do_agree) or follows() else None


def locate(examiner: Examiner, space: Space, point: Point, failed: Look) -> Region | None:
    """Find the region of the fault that failed at this point, unless batches do not show it."""
    if failed.row.code == "hang":  # Each batch that showed it would take as long as the audit.
        return None
    with examiner.effort.overtime() as end:
        locator = _Locator(examiner, space, point, failed, end)
        windows = locator.windows()
        if windows is None or all(w.low == w.high and not w.is_bounded for w in windows):
            return None
        for quantity in space.quantities:
            follows = partial(locator.follows, quantity, windows)
            if window := _window_of_quantity(quantity, point, windows, follows):
                return Region(space, [window], quantity)
    return Region(space, windows)
