"""Draws without replacement: each is in proportion to the weights that are left.

Given the draws before it, a draw has a known law, so its normal score is independent of theirs.
Those scores cost more the longer a row is, so a long row has them for some draws only, and is also
turned into uniforms in a cheaper way. Rows without an order are first given one, by `clocks.py`.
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
    Structure,
    Totals,
    spread_out,
)
from workbench.validation.laws.structured.clocks import inclusion_chances, set_chances
from workbench.validation.laws.structured.permutation import MOST_ITEMS
from workbench.validation.laws.structured.pooling import moments, step_scores
from workbench.validation.laws.tables import TableLaw, rows_law
from workbench.validation.values.arguments import numeric_array, whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_MOST_WHOLE_ROWS, _MOST_FOR_WHOLE_ROWS, _SCORED_DRAWS = 20_000, 200, 16
#: Shorter rows have too few neighbours to show a pattern that the other tests would miss.
_LEAST_FOR_PATTERNS = 3
#: Pairs are counted among up to so many items, in as many of a chunk's rows as make so many marks.
_MOST_PAIRED, _MOST_MARKS = 2**12, 2**22


class _ItemDraws(NamedTuple):
    #: Counted among the items of positive weight. Rows without an order are given one.
    items: NDArray[np.intp]
    ascending: NDArray[np.intp]
    #: Each scored draw's normal score among the items that were left, from the lightest up.
    scores: Floats
    #: An independent uniform for each draw. It is empty where the scores are of all draws.
    uniforms: Floats
    #: For the first rows, an independent mark for each item that is nearly its being drawn.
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
    if (wrong := ~(np.isfinite(given) & (given >= 0))).any():
        first = wrong.argmax()
        raise ValueError(f"weights must be finite and 0 or more, but [{first}] is {given[first]}")
    return given


def _whole_set(draws: _ItemDraws) -> NDArray[np.int64]:
    """Its place among the sets, sorted by their last items first."""
    ways = special.comb(draws.ascending, np.arange(draws.ascending.shape[1]) + 1)
    return np.asarray(np.round(ways).sum(axis=1), np.int64)


def _runs(draws: _ItemDraws) -> NDArray[Any]:
    return np.asarray(1 + (np.diff(draws.ascending, axis=1) > 1).sum(axis=1))


def _count_in(marked: NDArray[np.bool_], draws: _ItemDraws) -> NDArray[Any]:
    return np.asarray(marked[draws.items].sum(axis=1))


def _items_without_places(draws: _ItemDraws) -> tuple[NDArray[np.intp], None]:
    return draws.items, None


def _sorted_rows(draws: _ItemDraws) -> NDArray[Any]:
    return np.asarray((draws.items == draws.ascending).all(axis=1).sum(keepdims=True))


class WithoutReplacement(RowLaw):
    """Each row holds k distinct items, drawn one by one in proportion to the weights left.

    `weights` lists them for the items from `start` up, or is a number of equally likely items.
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
        self.weights, self.in_draw_order = _read_weights(weights), bool(in_draw_order)
        self.k = whole_number("k", k, 1, MOST_ITEMS)
        self.start, self.shape = whole_number("start", start, -(2**52), 2**52), (self.k,)
        self._live = np.flatnonzero(self.weights)
        if self.k > self._live.size:
            raise ValueError(f"k is {self.k}, but only {self._live.size} weights are positive")
        self._weights = self.weights[self._live] / self.weights.max()
        self._are_equal = bool(self._weights.min() == 1)
        self._index = np.cumsum(self.weights > 0) - 1
        lightest_first = self._weights.argsort(kind="stable")
        self._rank = lightest_first.argsort()
        self._lighter = np.append(0, np.cumsum(self._weights[lightest_first]))
        self._scored = spread_out(self.k, _SCORED_DRAWS)
        if not (self.in_draw_order or self._are_equal) and self._inclusion is None:
            raise ValueError(
                f"sets of {self.k:,} from {self._live.size:,} unequal weights are too large to "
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
        return inclusion_chances(self._weights, self.k)

    def _score(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> Floats:
        """Of the last column. What is left is summed by gaps, since subtracting would cancel."""
        ranks = self._rank[drawn]
        gone = np.sort(ranks, axis=1)
        starts = np.pad(gone + 1, ((0, 0), (1, 0)))
        stops = np.pad(gone, ((0, 0), (0, 1)), constant_values=self._rank.size)
        gaps, is_below = self._lighter[stops] - self._lighter[starts], stops <= ranks[:, -1:]
        below, above = (gaps * is_below).sum(axis=1), (gaps * ~is_below).sum(axis=1)
        return step_scores(below, self._weights[drawn[:, -1]], above, noise)

    def _with_replacement(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> Floats:
        """Turn the draws into draws with replacement, and those into uniforms.

        A draw with replacement hits an earlier item in proportion to its weight, and is otherwise
        a draw from what is left. So noise decides the first case, and the data gives the second.
        """
        total = self._lighter[-1]
        gone = self._weights[drawn].cumsum(axis=1) / total
        # Each row's number is added to its masses, so that one search serves all the rows.
        row = np.arange(len(drawn))[:, None]
        hits = np.searchsorted((gone + 2 * row).ravel(), noise.random(drawn.shape) + 2 * row)
        own = np.arange(drawn.size).reshape(drawn.shape)
        again = drawn.ravel()[np.minimum(hits, own)]
        below = self._lighter[self._rank[again]]
        return np.asarray((below + noise.random(drawn.shape) * self._weights[again]) / total)

    @property
    def _has_uniforms(self) -> bool:
        return self.k > _SCORED_DRAWS

    @property
    def _marked_rows(self) -> int:
        size = self._live.size
        return _MOST_MARKS // size if 1 < self.k < size <= _MOST_PAIRED else 0

    def _marks(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> NDArray[np.bool_]:
        if not self._marked_rows:
            return np.empty(0, bool)
        return clocks.early_marks(self._weights, drawn[: self._marked_rows], noise)

    def _in_order(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> NDArray[np.intp]:
        if self.in_draw_order:
            return drawn
        if self._are_equal:
            return noise.permuted(drawn, axis=1)
        return clocks.in_a_likely_order(self._weights, drawn, noise)

    def _uniforms(self, drawn: NDArray[np.intp], noise: np.random.Generator) -> Floats:
        if not self._has_uniforms:
            return np.empty(0)
        if self._are_equal:
            return items.as_uniforms(drawn, self._live.size, noise)
        return self._with_replacement(drawn, noise)

    def _log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """A set is at most k! times as likely as its likeliest order, the heaviest item first."""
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
        scores = np.array([self._score(drawn[:, : place + 1], noise) for place in self._scored])
        uniforms = self._uniforms(drawn, noise)
        return _ItemDraws(
            drawn, np.sort(drawn, axis=1), scores.T, uniforms, self._marks(drawn, noise)
        )

    def _first(self, draws: _ItemDraws) -> NDArray[Any]:
        return np.asarray(self._live[draws.items[:, 0]] + self.start)

    def _whole_row(self, draws: _ItemDraws) -> NDArray[np.int64]:
        return items.order_code(draws.items, self._live.size)

    def _whole_rows(self) -> Iterator[Projection]:
        size, k, weights, names = self._live.size, self.k, self._weights, self._live + self.start
        if size > _MOST_FOR_WHOLE_ROWS or k == 1:
            return
        if self.in_draw_order and math.perm(size, k) <= _MOST_WHOLE_ROWS:
            rows = np.array(list(permutations(range(size), k)))
            left, probs = np.tile(weights, (len(rows), 1)), np.ones(len(rows))
            for drawn in rows.T:
                probs *= weights[drawn] / left.sum(axis=1)
                left[np.arange(len(rows)), drawn] = 0
            yield Projection("whole rows", self._whole_row, rows_law(names[rows], probs))
        elif k < size and math.comb(size, k) <= _MOST_WHOLE_ROWS:
            sets = np.array(sorted(combinations(range(size), k), key=lambda own: own[::-1]))
            probs = np.ones(len(sets)) if self._are_equal else set_chances(weights, sets)
            yield Projection("whole sets", _whole_set, rows_law(names[sets], probs))

    def _projections(self) -> Iterator[Projection]:
        size, k, scored = self._live.size, self.k, self._scored.size
        law = TableLaw((self._live + self.start).astype(np.float64), self._weights, "items")
        law.outcomes = "classes"
        how = "" if self.in_draw_order else ", once each row is given a random order"
        yield Projection(f"the first item drawn{how}", self._first, law)
        yield from self._whole_rows()
        if scored > 1:
            name = f"each draw's normal score among the items left{how}"
            of = attrgetter("scores")
            ordered = not self._has_uniforms
            yield Projection(name, of, stats.norm(), per_row=scored, ordered=ordered)
        if self._has_uniforms:
            yield items.uniforms_projection(
                f"the draws, as uniforms{how}", attrgetter("uniforms"), k
            )
        if self._are_equal and 1 < k < size:
            yield items.leading_items(self._live + self.start, k, attrgetter("items"))
            law = stats.hypergeom(size, size - k + 1, k)
            yield Projection("the number of runs of successive items", _runs, law, ordered=False)
            each = np.arange(size)
            for what, marked in (
                ("the lower half", each < size // 2),
                ("every other", each % 2 > 0),
            ):
                count, law = partial(_count_in, marked), stats.hypergeom(size, marked.sum(), k)
                yield Projection(f"the count in {what} of the items", count, law, ordered=False)

    def _included(self, draws: _ItemDraws) -> NDArray[Any]:
        return np.bincount(draws.items.ravel(), minlength=self._live.size)

    def _item(self, index: int) -> str:
        return f"The number of rows that hold {self._item_name(index)}"

    def _item_name(self, index: int) -> str:
        return f"item {self._live[index] + self.start}"

    def _unexamined(self, n: int) -> str:
        if not 1 < self.k < self._live.size or n <= self._marked_rows:
            return ""
        if not self._marked_rows:
            return "Among so many items, no particular pair was judged."
        return f"Pairs of items were counted in up to {self._marked_rows:,} rows at a time."

    def _draw(self, index: int) -> str:
        return f"draw {self._scored[index]}, among the items left from the lightest up,"

    def _totals(self) -> Iterator[Totals]:
        if self.in_draw_order and self.k > 1 and self._are_equal:
            chance = np.array([max(1 / special.factorial(self.k), 1e-300)])
            name, cause = "The number of sorted rows".format, "sorting; see in_draw_order=False"
            yield Totals("sorted-rows", _sorted_rows, "binomial", chance, name, cause=cause)
        if self._inclusion is not None:
            yield Totals("inclusion", self._included, "binomial", self._inclusion, self._item)
        if self.in_draw_order:
            yield from moments(attrgetter("scores"), np.arange(self._scored.size), self._draw)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        known = self.weights > 0, self.start
        rules = partial(items.broken_rule, *known), partial(items.are_distinct, *known)
        views, totals = list(self._projections()), list(self._totals())
        head = repr(self), self.k, self.noun
        searches = []
        if self.in_draw_order and self._are_equal and self.k >= _LEAST_FOR_PATTERNS:
            searches = shuffle_patterns.searches(self._live.size, _items_without_places)
        if self._marked_rows:
            marks = attrgetter("marks")
            searches.append(
                pooling.pairs_search("item-pairs", marks, "drawn early", self._item_name)
            )
        return [
            Structure(
                *head,
                *rules,
                views,
                totals,
                prepare=self._prepare,
                searches=searches,
                log_chances=self._log_chances,
                is_set=not self.in_draw_order,
                unexamined=self._unexamined(n),
            )
        ]
