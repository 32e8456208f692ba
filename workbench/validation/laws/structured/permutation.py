"""Shuffles: rows in which all n! orders of n *items* are equally likely.

Up to 7 items, every order is counted. A longer shuffle is the order of independent uniforms, so it
is turned back into such uniforms (`items.py`) for the general tests of order. That is done for the
row and for its inverse, which lists the *place*, or position, of each item.

Counts whose laws are known exactly are judged too. In the row [1, 2, 0, 3], there are two
*ascents*, or items followed by a larger one. Item 3 is a *fixed point*, since it lies in place 3.
Item 2 is a *succession*, since it follows the item one smaller. Going from each place to the place
that its item names gives two *cycles*, 0 to 1 to 2 and 3 alone. The number of swaps that make a row
is odd exactly if n minus its cycles is odd.

`shuffle_patterns.py` seeks arithmetic patterns, and faults that last only a while. Lesson 13 shows
the wrong shuffles that these tests are meant to catch.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special, stats

from workbench.validation.laws.structured import items, shuffle_patterns
from workbench.validation.laws.structured.base import (
    SECOND_VIEW_VALUES,
    Projection,
    RowLaw,
    Search,
    Structure,
    Totals,
    column,
    equal_chances,
)
from workbench.validation.laws.tables import TableLaw, rows_law
from workbench.validation.values.arguments import whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

MOST_ITEMS = 2**24
#: Up to so many items, each one is counted at each place and after each other item.
_MOST_FOR_PAIRS = 512
#: Up to so many items, each of the n! orders is counted.
_MOST_FOR_WHOLE_ORDERS = 7
#: In longer rows, the relative orders of so many neighbours are counted.
_WINDOW = 4
#: The places are judged as uniforms only if there are at least so many rows of them.
_LEAST_ROWS_OF_PLACES = 16
#: A count of fixed points from this one up is too unlikely for a float, and is taken for this one.
_MOST_MATCHES = 150
#: Row b holds the eight bits of the byte b, from the lowest up.
_BITS_OF_A_BYTE = np.arange(256)[:, None] >> np.arange(8) & 1
_ASCENT_NAMES = (
    "The number of items that are followed by a larger one",
    "The number of items that come before the next larger one",
)


class _Shuffles(NamedTuple):
    """A chunk as it is prepared. Items and places are counted from 0."""

    items: NDArray[np.intp]
    #: The inverse of each row: the place of item 0, of item 1, and so on.
    places: NDArray[np.intp]
    #: Each row's number of cycles.
    cycles: NDArray[np.intp]
    #: Independent uniforms in the order of the items, and others in that of the places.
    item_uniforms: Floats
    place_uniforms: Floats


def _neighbours(shuffles: _Shuffles) -> NDArray[Any]:
    """Count, for each two items, the rows in which the second comes right after the first."""
    order = shuffles.items
    n = order.shape[1]
    return np.bincount((order[:, :-1] * n + order[:, 1:]).ravel(), minlength=n * n)


def _count_cycles(order: NDArray[np.intp]) -> NDArray[np.intp]:
    """Count each row's cycles, as the components of one graph that joins places to items."""
    rows, n = order.shape
    size = order.size
    if not size:
        return np.zeros(0, np.intp)
    targets = (order + n * np.arange(rows)[:, None]).ravel()
    graph = sparse.csr_array((np.ones(size), targets, np.arange(size + 1)), shape=(size, size))
    count, labels = sparse.csgraph.connected_components(graph, connection="strong")
    row_of_cycle = np.empty(count, np.intp)
    row_of_cycle[labels] = np.arange(size) // n
    return np.bincount(row_of_cycle, minlength=rows)


def _whole_order(shuffles: _Shuffles) -> NDArray[np.int64]:
    return items.order_code(shuffles.items, shuffles.items.shape[1])


def _window_orders(side: str, shuffles: _Shuffles) -> NDArray[np.int64]:
    """Return the `order_code` of each window's relative order. `side` is "items" or "places".

    The windows do not overlap, so their relative orders are independent.
    """
    rows = getattr(shuffles, side)
    windows = rows[:, : rows.shape[1] // _WINDOW * _WINDOW].reshape(-1, _WINDOW).T
    code = np.zeros(windows.shape[1], np.int64)
    for place in range(_WINDOW):
        code = code * (_WINDOW - place) + (windows[place + 1 :] < windows[place]).sum(axis=0)
    return code


def _ascents(shuffles: _Shuffles) -> NDArray[Any]:
    """Count the ascents of all the rows, and those of their inverses."""
    sides = shuffles.items, shuffles.places
    return np.array([(rows[:, 1:] > rows[:, :-1]).sum() for rows in sides])


def _cycle_total(shuffles: _Shuffles) -> NDArray[Any]:
    return np.asarray(shuffles.cycles.sum(keepdims=True))


def _odd_rows(shuffles: _Shuffles) -> NDArray[Any]:
    """Count the rows that take an odd number of swaps."""
    return np.asarray(((shuffles.items.shape[1] - shuffles.cycles) % 2).sum(keepdims=True))


def _fixed_points(shuffles: _Shuffles) -> NDArray[Any]:
    counts = (shuffles.items == np.arange(shuffles.items.shape[1])).sum(axis=1)
    return np.asarray(np.minimum(counts, _MOST_MATCHES))


def _successions(shuffles: _Shuffles) -> NDArray[Any]:
    """Count the items that follow the item one smaller, and item 0 if it comes first."""
    counts = (np.diff(shuffles.items, axis=1, prepend=-1) == 1).sum(axis=1)
    return np.asarray(np.minimum(counts, _MOST_MATCHES))


def _rencontres(n: int) -> TableLaw:
    """Return the law of the fixed points of a shuffle, which its successions follow too.

    There are k of them with chance d(n - k) / k!, where d(m), the chance that m items have none,
    is the sum of (-1)**j / j! up to j = m.
    """
    counts = np.arange(min(n, _MOST_MATCHES) + 1)
    inverse_factorials = 1 / special.factorial(counts)
    deranged = np.cumsum(inverse_factorials * (-1.0) ** counts)
    probs = deranged[np.minimum(n - counts, counts[-1])] * inverse_factorials
    return TableLaw(counts.astype(np.float64), probs, "the rencontres law")


def _bits_together(bits: int, shuffles: _Shuffles) -> NDArray[Any]:
    """For each bit of a place and each bit of an item, count the places where both are set."""
    order = shuffles.items
    places = np.arange(order.shape[1])
    size = -(-bits // 8) * 8
    table = np.zeros((size, size))
    # One count of pairs of bytes gives all 64 pairs of their bits.
    for row in range(0, size, 8):
        for start in range(0, size, 8):
            cells = (places >> row & 255) << 8 | order >> start & 255
            joint = np.bincount(cells.ravel(), minlength=2**16).reshape(256, 256).astype(np.float64)
            table[row : row + 8, start : start + 8] = _BITS_OF_A_BYTE.T @ joint @ _BITS_OF_A_BYTE
    return table[:bits, :bits].ravel()


def _name_bits_together(bits: int, index: int) -> str:
    place, item = divmod(index, bits)
    return (
        f"The number of positions with bit {place} set whose item, counted from 0, has bit {item} "
        "set"
    )


class Permutation(RowLaw):
    """Each row is a shuffle of the n items from `start` up, and all orders are equally likely.

    One long row is enough to judge.

    >>> import numpy as np, workbench as wb
    >>> g = np.random.default_rng(0)
    >>> wb.check(g.permutation(100_000), Permutation(100_000)).verdict
    'pass'
    >>> keys = g.integers(2**16, size=100_000)  # Many of these keys tie.
    >>> wb.check(keys.argsort(kind="stable"), Permutation(100_000)).verdict
    'fail'
    """

    noun = "items"

    def __init__(self, n: int, *, start: int = 0) -> None:
        self.n = whole_number("n", n, 1, MOST_ITEMS)
        self.start = whole_number("start", start, -(2**52), 2**52)
        self.shape = (self.n,)

    def __repr__(self) -> str:
        start = f", start={self.start}" if self.start else ""
        return f"Permutation({self.n}{start})"

    @property
    def _rows_of_places(self) -> int:
        """The number of first rows whose places are turned into uniforms."""
        return SECOND_VIEW_VALUES // self.n

    def _prepare(self, rows: Floats, noise: np.random.Generator) -> _Shuffles:
        order = (rows - self.start).astype(np.intp)
        places = np.empty_like(order)
        np.put_along_axis(places, order, np.arange(self.n), axis=1)
        if self.n <= _MOST_FOR_WHOLE_ORDERS:
            return _Shuffles(order, places, _count_cycles(order), np.empty(0), np.empty(0))
        sides = order, places[: self._rows_of_places]
        uniforms = (items.as_uniforms(side, self.n, noise) for side in sides)
        return _Shuffles(order, places, _count_cycles(order), *uniforms)

    def _blocks(self, count: int) -> NDArray[np.intp]:
        """Cut the n items, or places, into `count` blocks, and return the block of each."""
        return np.arange(self.n) * count // self.n

    def _placements(self, count: int, shuffles: _Shuffles) -> NDArray[Any]:
        """Count the items of each block that lie in each block of places."""
        block = self._blocks(count)
        return np.bincount((block * count + block[shuffles.items]).ravel(), minlength=count**2)

    def _name_placement(self, count: int, index: int) -> str:
        def span(noun: str, block: int, start: int) -> str:
            first, last = np.flatnonzero(self._blocks(count) == block)[[0, -1]] + start
            return f"{noun} {first:,}" if first == last else f"{noun}s {first:,} to {last:,}"

        place, item = divmod(index, count)
        return f"The count of {span('item', item, self.start)} at {span('position', place, 0)}"

    def _table_totals(
        self, name: str, shares: Floats, table: Any, name_entry: Callable[[int], str]
    ) -> Totals:
        """Make the totals of a table that counts the items of set j at the places of set i.

        Set i holds the share `shares[i]` of the items, or places. Each entry is hypergeometric.
        """
        n = self.n
        mean = n * np.outer(shares, shares).ravel()
        variance = mean * np.outer(1 - shares, 1 - shares).ravel() * n / (n - 1)
        return Totals(name, table, "trials", mean, name_entry, variance=variance)

    def _searches(self) -> list[Search]:
        searches = []
        if self.n > _MOST_FOR_WHOLE_ORDERS:
            searches += shuffle_patterns.offset_searches(self.n, attrgetter("items", "places"))
            searches.append(items.near_copies(attrgetter("items")))
        if 1 < self.n <= shuffle_patterns.MOST_ITEMS_FOR_SPELLS:
            searches.append(shuffle_patterns.spells(attrgetter("items", "cycles"), self.start))
        return searches

    def _name_neighbours(self, index: int) -> str:
        first, second = (self.start + item for item in divmod(index, self.n))
        return f"The number of rows in which item {second:,} comes right after item {first:,}"

    def _totals(self) -> Iterator[Totals]:
        """Yield the totals. Ascents, cycles and table entries are sums of independent trials."""
        n = self.n
        for count in sorted({min(n, 4), min(n, 64), n if n <= _MOST_FOR_PAIRS else 64}):
            shares = np.bincount(self._blocks(count)) / n
            table = partial(self._placements, count)
            name_entry = partial(self._name_placement, count)
            yield self._table_totals("placements", shares, table, name_entry)
        if n > _MOST_FOR_WHOLE_ORDERS:
            bits = (n - 1).bit_length()
            items_with_bit = [np.count_nonzero(np.arange(n) & 1 << bit) for bit in range(bits)]
            table = partial(_bits_together, bits)
            name_entry = partial(_name_bits_together, bits)
            yield self._table_totals("placed-bits", np.array(items_with_bit) / n, table, name_entry)
        if 2 < n <= _MOST_FOR_PAIRS:
            chances = (1 - np.eye(n)).ravel() / n
            yield Totals("neighbours", _neighbours, "binomial", chances, self._name_neighbours)

        mean = np.full(2, (n - 1) / 2)
        variance = np.full(2, (n + 1) / 12)
        name = _ASCENT_NAMES.__getitem__
        yield Totals("ascents", _ascents, "trials", mean, name, variance=variance)

        # Follow the cycles item by item. With k items left, the next closes one with chance 1 / k.
        closing = 1 / np.arange(1, n + 1)[None]
        mean = closing.sum(axis=1)
        variance = (closing * (1 - closing)).sum(axis=1)
        name_cycles = "The number of cycles".format
        yield Totals("cycles", _cycle_total, "trials", mean, name_cycles, variance=variance)
        name_odd = "The number of rows that take an odd number of swaps".format
        yield Totals("parity", _odd_rows, "binomial", np.array([0.5]), name_odd)

    def _projections_of_long_rows(self, rows: int) -> Iterator[Projection]:
        """Yield what stands in for whole orders, where those are too many to count."""
        n = self.n
        law = rows_law(np.array(list(permutations(range(_WINDOW)))))
        for side, what in (("items", "neighbouring items"), ("places", "successive items' places")):
            name = f"the relative order of {_WINDOW} {what}"
            orders = partial(_window_orders, side)
            yield Projection(name, orders, law, per_row=n // _WINDOW, ordered=False)
        yield items.leading_items(np.arange(n) + self.start, n, attrgetter("items"))
        for name, count in (
            ("the number of items in their own positions", _fixed_points),
            ("the number of items that follow the next smaller one", _successions),
        ):
            yield Projection(name, count, _rencontres(n), ordered=False, explains=False)
        name = "the items, as uniforms in the same order"
        yield items.uniforms_projection(name, attrgetter("item_uniforms"), n)
        # The places show an item that keeps to some positions, or to another item.
        if min(rows, self._rows_of_places) >= _LEAST_ROWS_OF_PLACES:
            name = "the position of each item in turn, as uniforms"
            places = items.uniforms_projection(name, attrgetter("place_uniforms"), n)
            yield places._replace(first_rows=self._rows_of_places)

    def _projections(self, rows: int) -> Iterator[Projection]:
        if self.n <= _MOST_FOR_WHOLE_ORDERS:
            orders = np.array(list(permutations(range(self.n)))) + self.start
            yield Projection("whole orders", _whole_order, rows_law(orders))
        else:
            yield from self._projections_of_long_rows(rows)
        any_item = stats.randint(self.start, self.start + self.n)
        for name, index in (("the first item", 0), ("the last item", -1)):
            yield Projection(name, partial(column, index), any_item, raw=True, ordered=False)

    def _unexamined(self) -> str:
        if self.n > _MOST_FOR_PAIRS:
            return "Single items were not counted at each position, or after each other item."
        if self.n > shuffle_patterns.MOST_ITEMS_FOR_SPELLS:
            return "Single items were counted at each position over all rows, and not in stretches."
        return ""

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        allowed = np.ones(self.n, bool)
        last = self.start + self.n - 1
        return [
            Structure(
                description=f"a fair shuffle of {self.start} to {last:,}",
                width=self.n,
                noun=self.noun,
                rule=partial(items.broken_rule, allowed, self.start),
                possible=partial(items.are_distinct, allowed, self.start),
                projections=list(self._projections(n)),
                totals=list(self._totals()) if self.n > 1 else [],
                prepare=self._prepare,
                searches=self._searches(),
                log_chances=partial(equal_chances, -math.lgamma(self.n + 1)),
                unexamined=self._unexamined(),
            )
        ]
