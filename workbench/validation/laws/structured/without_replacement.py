"""Draws without replacement: each draw is in proportion to the weights that are left.

With weights 3, 2 and 1, once the first item is gone the others have the chances 2/3 and 1/3. So
given the draws before it, a draw has a known law. Its normal score (see `pooling.py`) under that
law is independent of the earlier scores, and all the tests of one law apply to the scores.

A score costs more the longer the row is. So a long row has scores for some draws only, and the
whole row is also turned into independent uniforms in a cheaper way.

`clocks.py` does the rest. It gives a random order to rows that have none, before anything else is
judged. It also supplies each item's chance of being in a row, and the marks by which pairs of items
are judged. Lesson 13, section 6, explains how to draw such rows.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import combinations, permutations
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

from workbench.validation.laws.structured import clocks, items, pooling, shuffle_patterns
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Search,
    Structure,
    Totals,
    spread_out,
)
from workbench.validation.laws.structured.permutation import MOST_ITEMS
from workbench.validation.laws.tables import TableLaw, rows_law
from workbench.validation.values.arguments import numeric_array, whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

#: Whole rows are judged as single outcomes if there are at most so many, of at most so many items.
_MOST_WHOLE_ROWS = 20_000
_MOST_FOR_WHOLE_ROWS = 200
#: Up to so many draws of each row get a normal score.
_SCORED_DRAWS = 16
#: Shorter rows have too few neighbours to show a pattern that the other tests would miss.
_LEAST_FOR_PATTERNS = 3
#: Pairs are counted among up to so many items.
_MOST_PAIRED = 2**12
#: Each row has a mark for every item, and only as many rows of a chunk as make this many are used.
_MOST_MARKS = 2**22


class _ItemDraws(NamedTuple):
    """A chunk as it is prepared. Only the items of positive weight are numbered, from 0."""

    #: The items in the order drawn. Rows without an order have been given one.
    items: NDArray[np.intp]
    #: The same rows, sorted.
    ascending: NDArray[np.intp]
    #: Each scored draw's normal score among the items that were left, from the lightest up.
    scores: Floats
    #: An independent uniform for each draw. The array is empty if every draw has a score.
    uniforms: Floats
    #: For the first rows, the independent marks of `clocks.early_marks`.
    marks: NDArray[np.bool_]


def _read_weights(weights: Any) -> Floats:
    if isinstance(weights, Integral):
        return np.ones(whole_number("weights", weights, 1, MOST_ITEMS))
    given = numeric_array("weights", weights).astype(np.float64)
    if given.ndim != 1 or not 0 < given.size <= MOST_ITEMS:
        raise ValueError(
            f"weights must be a number of items, or list up to {MOST_ITEMS:,} weights, but has "
            f"shape {given.shape}"
        )
    wrong = ~(np.isfinite(given) & (given >= 0))
    if wrong.any():
        first = wrong.argmax()
        raise ValueError(f"weights must be finite and 0 or more, but [{first}] is {given[first]}")
    return given


def _whole_set(draws: _ItemDraws) -> NDArray[np.int64]:
    """Return each row's place among all sets, which are sorted by their last items first.

    For the ascending items a, b, c, that place is C(a, 1) + C(b, 2) + C(c, 3).
    """
    ways = special.comb(draws.ascending, np.arange(draws.ascending.shape[1]) + 1)
    return np.asarray(np.round(ways).sum(axis=1), np.int64)


def _runs_of_successive_items(draws: _ItemDraws) -> NDArray[Any]:
    """Count each sorted row's runs of successive items. [1, 2, 3, 7, 9] has three."""
    return np.asarray(1 + (np.diff(draws.ascending, axis=1) > 1).sum(axis=1))


def _count_in(marked: NDArray[np.bool_], draws: _ItemDraws) -> NDArray[Any]:
    return np.asarray(marked[draws.items].sum(axis=1))


def _items_without_places(draws: _ItemDraws) -> tuple[NDArray[np.intp], None]:
    return draws.items, None


def _sorted_rows(draws: _ItemDraws) -> NDArray[Any]:
    return np.asarray((draws.items == draws.ascending).all(axis=1).sum(keepdims=True))


class WithoutReplacement(RowLaw):
    """Each row holds k distinct items, drawn one by one in proportion to the weights left.

    `weights` has a weight for each item from `start` up, or is a number of equally likely items.
    With `in_draw_order=False` a row's order means nothing, as when it has been sorted.

    >>> import numpy as np, workbench as wb
    >>> keys = np.random.default_rng(0).random((2000, 37))
    >>> lottery = np.sort(keys.argsort()[:, :6]) + 1
    >>> wb.check(lottery, WithoutReplacement(37, 6, in_draw_order=False, start=1)).verdict
    'pass'
    """

    noun = "items"

    def __init__(
        self, weights: ArrayLike, k: int, *, in_draw_order: bool = True, start: int = 0
    ) -> None:
        self.weights = _read_weights(weights)
        self.in_draw_order = bool(in_draw_order)
        self.k = whole_number("k", k, 1, MOST_ITEMS)
        self.start = whole_number("start", start, -(2**52), 2**52)
        self.shape = (self.k,)
        self._drawable = np.flatnonzero(self.weights)
        if self.k > self._drawable.size:
            raise ValueError(f"k is {self.k}, but only {self._drawable.size} weights are positive")
        # From here on, only the items of positive weight are numbered. `_index` gives that number.
        self._weights = self.weights[self._drawable] / self.weights.max()
        self._are_equal = bool(self._weights.min() == 1)
        self._index = np.cumsum(self.weights > 0) - 1
        # Item i is the `_rank[i]`-th lightest, and the r lightest weigh `_lighter[r]` together.
        lightest_first = self._weights.argsort(kind="stable")
        self._rank = lightest_first.argsort()
        self._lighter = np.append(0, np.cumsum(self._weights[lightest_first]))
        #: The places in a row whose draws get a normal score.
        self._scored = spread_out(self.k, _SCORED_DRAWS)
        if not (self.in_draw_order or self._are_equal) and self._inclusion is None:
            raise ValueError(
                f"sets of {self.k:,} from {self._drawable.size:,} unequal weights are too large to "
                "judge exactly; pass the rows in the order drawn, with in_draw_order=True"
            )

    def __repr__(self) -> str:
        are_equal = self._are_equal and self.weights.all()
        how = "equally likely" if are_equal else f"of weights {listing(map(number, self.weights))}"
        return (
            f"{self.k:,} of the items {self.start} to {self.start + self.weights.size - 1:,} "
            f"without replacement, {how}, "
            f"in {'the order drawn' if self.in_draw_order else 'any order'}"
        )

    @cached_property
    def _inclusion(self) -> Floats | None:
        """Each item's chance of being in a row, or None if that is too costly to compute."""
        return clocks.inclusion_chances(self._weights, self.k)

    def _score_of_last(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> Floats:
        """Return the normal score of each row's last draw, among the items that were left.

        The weight left on each side of the draw is summed over the gaps between the drawn items,
        since subtracting from the total would lose very light items.
        """
        ranks = self._rank[drawn]
        gone = np.sort(ranks, axis=1)
        starts = np.pad(gone + 1, ((0, 0), (1, 0)))
        stops = np.pad(gone, ((0, 0), (0, 1)), constant_values=self._rank.size)
        gaps = self._lighter[stops] - self._lighter[starts]
        is_below = stops <= ranks[:, -1:]
        below, above = (gaps * is_below).sum(axis=1), (gaps * ~is_below).sum(axis=1)
        return pooling.step_scores(below, self._weights[drawn[:, -1]], above, noise)

    def _with_replacement(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> Floats:
        """Turn the draws into draws with replacement, and those into uniforms.

        A draw with replacement hits an earlier item in proportion to its weight, and is otherwise
        a draw from what is left. So noise decides the first case, and the data gives the second.
        """
        total = self._lighter[-1]
        gone = self._weights[drawn].cumsum(axis=1) / total
        # Twice the row's number is added to its masses, so that one search serves all the rows.
        row = np.arange(len(drawn))[:, None]
        hits = np.searchsorted((gone + 2 * row).ravel(), noise.random(drawn.shape) + 2 * row)
        places = np.arange(drawn.size).reshape(drawn.shape)
        again = drawn.ravel()[np.minimum(hits, places)]
        below = self._lighter[self._rank[again]]
        return np.asarray((below + noise.random(drawn.shape) * self._weights[again]) / total)

    @property
    def _has_uniforms(self) -> bool:
        return self.k > _SCORED_DRAWS

    @property
    def _marked_rows(self) -> int:
        """The number of a chunk's first rows that get marks, or 0 if pairs are not judged."""
        size = self._drawable.size
        return _MOST_MARKS // size if 1 < self.k < size <= _MOST_PAIRED else 0

    def _marks(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> NDArray[np.bool_]:
        if not self._marked_rows:
            return np.empty(0, bool)
        return clocks.early_marks(self._weights, drawn[: self._marked_rows], noise)

    def _in_order(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> NDArray[np.intp]:
        """Return the rows in the order drawn, or in a random order that fits the law."""
        if self.in_draw_order:
            return drawn
        if self._are_equal:
            return noise.permuted(drawn, axis=1)
        return clocks.in_a_likely_order(self._weights, drawn, noise)

    def _uniforms(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> Floats:
        if not self._has_uniforms:
            return np.empty(0)
        if self._are_equal:
            return items.as_uniforms(drawn, self._drawable.size, noise)
        return self._with_replacement(drawn, noise)

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Bound the log of each chosen row's chance.

        A set is at most k! times as likely as its likeliest order, which has the heaviest first.
        """
        weights = self._weights[self._index[(rows[chosen] - self.start).astype(np.intp)]]
        orders = 0.0
        if not self.in_draw_order:
            weights = -np.sort(-weights, axis=1)
            orders = math.lgamma(self.k + 1)
        # Subtracting may cancel, so the weight that was never drawn is taken a little too low.
        undrawn = self._lighter[-1] * (1 - 1e-9) - weights.sum(axis=1, keepdims=True)
        left = np.maximum(undrawn, 0) + weights[:, ::-1].cumsum(axis=1)[:, ::-1]
        return np.asarray(np.minimum(np.log(weights / left).sum(axis=1) + orders, 0))

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> _ItemDraws:
        drawn = self._index[(rows - self.start).astype(np.intp)]
        drawn = self._in_order(drawn, noise)
        scores = [self._score_of_last(drawn[:, : place + 1], noise) for place in self._scored]
        return _ItemDraws(
            items=drawn,
            ascending=np.sort(drawn, axis=1),
            scores=np.array(scores).T,
            uniforms=self._uniforms(drawn, noise),
            marks=self._marks(drawn, noise),
        )

    def _first_item(self, draws: _ItemDraws) -> NDArray[Any]:
        return np.asarray(self._drawable[draws.items[:, 0]] + self.start)

    def _whole_row(self, draws: _ItemDraws) -> NDArray[np.int64]:
        return items.order_code(draws.items, self._drawable.size)

    def _whole_rows(self) -> Iterator[Projection]:
        """Judge each row as one outcome, or failing that its set, if there are few enough."""
        size, k = self._drawable.size, self.k
        weights = self._weights
        names = self._drawable + self.start
        if size > _MOST_FOR_WHOLE_ROWS or k == 1:
            return
        if self.in_draw_order and math.perm(size, k) <= _MOST_WHOLE_ROWS:
            rows = np.array(list(permutations(range(size), k)))
            left = np.tile(weights, (len(rows), 1))
            probs = np.ones(len(rows))
            for drawn in rows.T:
                probs *= weights[drawn] / left.sum(axis=1)
                left[np.arange(len(rows)), drawn] = 0
            yield Projection("whole rows", self._whole_row, rows_law(names[rows], probs))
        elif k < size and math.comb(size, k) <= _MOST_WHOLE_ROWS:
            sets = np.array(sorted(combinations(range(size), k), key=lambda members: members[::-1]))
            probs = np.ones(len(sets)) if self._are_equal else clocks.set_chances(weights, sets)
            yield Projection("whole sets", _whole_set, rows_law(names[sets], probs))

    def _projections_of_equal_items(self) -> Iterator[Projection]:
        """Yield the numbers whose laws are known only if all items are equally likely."""
        size, k = self._drawable.size, self.k
        yield items.leading_items(self._drawable + self.start, k, attrgetter("items"))
        # A run begins in one of the size - k + 1 gaps that the undrawn items leave.
        law = stats.hypergeom(size, size - k + 1, k)
        name = "the number of runs of successive items"
        yield Projection(name, _runs_of_successive_items, law, ordered=False)
        each = np.arange(size)
        for what, marked in (("the lower half", each < size // 2), ("every other", each % 2 > 0)):
            count = partial(_count_in, marked)
            law = stats.hypergeom(size, marked.sum(), k)
            yield Projection(f"the count in {what} of the items", count, law, ordered=False)

    def _projections(self) -> Iterator[Projection]:
        law = TableLaw((self._drawable + self.start).astype(np.float64), self._weights, "items")
        law.outcomes = "classes"
        how = "" if self.in_draw_order else ", once each row is given a random order"
        yield Projection(f"the first item drawn{how}", self._first_item, law)
        yield from self._whole_rows()
        if self._scored.size > 1:
            yield Projection(
                f"each draw's normal score among the items left{how}",
                attrgetter("scores"),
                stats.norm(),
                per_row=self._scored.size,
                ordered=not self._has_uniforms,
            )
        if self._has_uniforms:
            name = f"the draws, as uniforms{how}"
            yield items.uniforms_projection(name, attrgetter("uniforms"), self.k)
        if self._are_equal and 1 < self.k < self._drawable.size:
            yield from self._projections_of_equal_items()

    def _included(self, draws: _ItemDraws) -> NDArray[Any]:
        return np.bincount(draws.items.ravel(), minlength=self._drawable.size)

    def _name_inclusion(self, index: int) -> str:
        return f"The number of rows that hold {self._name_item(index)}"

    def _name_item(self, index: int) -> str:
        return f"item {self._drawable[index] + self.start}"

    def _unexamined(self, n: int) -> str:
        if not 1 < self.k < self._drawable.size or n <= self._marked_rows:
            return ""
        if not self._marked_rows:
            return "Among so many items, no particular pair was judged."
        return f"Pairs of items were counted in up to {self._marked_rows:,} rows at a time."

    def _name_draw(self, index: int) -> str:
        return f"draw {self._scored[index]}, among the items left from the lightest up,"

    def _totals(self) -> Iterator[Totals]:
        if self.in_draw_order and self.k > 1 and self._are_equal:
            chance = np.array([max(1 / special.factorial(self.k), 1e-300)])
            name = "The number of sorted rows".format
            cause = "sorting; see in_draw_order=False"
            yield Totals("sorted-rows", _sorted_rows, "binomial", chance, name, cause=cause)
        if self._inclusion is not None:
            yield Totals(
                "inclusion", self._included, "binomial", self._inclusion, self._name_inclusion
            )
        if self.in_draw_order:
            each = np.arange(self._scored.size)
            yield from pooling.moment_totals(attrgetter("scores"), each, self._name_draw)

    def _searches(self) -> Iterator[Search]:
        if self.in_draw_order and self._are_equal and self.k >= _LEAST_FOR_PATTERNS:
            yield from shuffle_patterns.offset_searches(self._drawable.size, _items_without_places)
        if self._marked_rows:
            marks = attrgetter("marks")
            yield pooling.pairs_search("item-pairs", marks, "drawn early", self._name_item)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        allowed = self.weights > 0
        return [
            Structure(
                description=repr(self),
                width=self.k,
                noun=self.noun,
                rule=partial(items.broken_rule, allowed, self.start),
                possible=partial(items.are_distinct, allowed, self.start),
                projections=list(self._projections()),
                totals=list(self._totals()),
                prepare=self._prepare,
                searches=list(self._searches()),
                log_chances=self._log_chances,
                is_set=not self.in_draw_order,
                unexamined=self._unexamined(n),
            )
        ]
