"""What shuffles and draws without replacement share: rows of distinct items.

Four tools are here. The first is the rule that a row's items are allowed and distinct. The second
judges a row's *opening*, its first few items, as one outcome among equally likely ones. The third
turns fairly drawn items back into independent uniforms, for the general tests of order.

The fourth searches for two shuffles that agree in far more places than chance allows. Two fair
shuffles agree in k or more places with a chance of at most 1 / k!, which is the expected number of
sets of k places at which they agree. The p-value is that chance times the number of pairs of rows,
so it is valid however the pair was found.

Comparing every pair would take too long. So we sort the rows by their items at a few random places,
many times over, and compare only neighbours. Rows that agree in most places soon meet.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.discrete import DiscreteLaw, Stretches
from workbench.validation.laws.structured.base import NO_SUSPECT, Projection, Search, Suspect
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: The most different openings. Among so many, repeats show a sampler with only 32 bits of state.
_MOST_CODES = 2**44
#: The most items in an opening.
_MOST_LEADING = 16
#: The search for near copies sorts the rows up to so many times.
_MOST_SORTS = 64
#: About so many rows are sorted in all, although there are never fewer than two sorts.
_MOST_ROWS_SORTED = 2**20


def _are_allowed(allowed: NDArray[np.bool_], start: int, rows: Floats) -> NDArray[np.bool_]:
    """Mark each value that is an item that can be drawn. `allowed[i]` is for item start + i."""
    items = rows - start
    known = (items >= 0) & (items < allowed.size) & (items == np.floor(items))
    return np.asarray(known & allowed[np.where(known, items, 0).astype(np.intp)])


def are_distinct(allowed: NDArray[np.bool_], start: int, rows: Floats) -> NDArray[np.bool_]:
    """Mark the rows whose items are all allowed, and all different."""
    differ = np.diff(np.sort(rows, axis=1), axis=1).all(axis=1)
    return np.asarray(_are_allowed(allowed, start, rows).all(axis=1) & differ)


def broken_rule(allowed: NDArray[np.bool_], start: int, row: Floats) -> str:
    """Say why `are_distinct` rejects this row."""
    known = _are_allowed(allowed, start, row)
    if known.all():
        values, counts = np.unique(row, return_counts=True)
        return f"There item {number(values[counts.argmax()])} comes more than once."
    wrong = row[known.argmin()]
    last = start + allowed.size - 1
    if start <= wrong <= last and not wrong % 1:
        return f"There item {number(wrong)} is drawn, although its weight is 0."
    text = f"Items run from {start} to {last}, but one is {number(wrong)}."
    if _are_allowed(allowed, start + 1, row).all():
        return f"{text} If they count from {start + 1}, give the law start={start + 1}."
    return text


def order_code(items: NDArray[Any], choices: int) -> NDArray[np.int64]:
    """Return each row's place, in dictionary order, among all rows of distinct items.

    The items run from 0 to `choices` - 1. Each item is a digit of the code: its rank among the
    items that the row has not yet used.

    >>> order_code(np.array([[0, 1, 2], [0, 2, 1], [2, 1, 0]]), 3).tolist()
    [0, 1, 5]
    """
    code = np.zeros(len(items), np.int64)
    for place in range(items.shape[1]):
        smaller = (items[:, :place] < items[:, place, None]).sum(axis=1)
        code = code * (choices - place) + items[:, place] - smaller
    return code


def _opening_codes(count: int, choices: int, items_of: Any, rows: Any) -> NDArray[np.int64]:
    return order_code(items_of(rows)[:, :count], choices)


class _Openings(DiscreteLaw):
    """The equally likely ways to start a row with `count` of the items `names`.

    Each is coded by its `order_code`. They are too many for a table, so the tails are formulas.
    """

    outcomes = "labels"
    has_order = False
    is_whole = False
    description = "the first items of a row"

    def __init__(self, names: NDArray[np.intp], count: int) -> None:
        self._names = names
        self._count = count
        self._size = math.perm(names.size, count)

    def _share(self, codes: Floats) -> Floats:
        return np.asarray(np.clip(codes / self._size, 0, 1))

    def below(self, x: Floats) -> Floats:
        return self._share(np.ceil(x))

    def at_most(self, x: Floats) -> Floats:
        return self._share(np.floor(x) + 1)

    def above(self, x: Floats) -> Floats:
        return self._share(self._size - 1 - np.floor(x))

    def at_least(self, x: Floats) -> Floats:
        return self._share(self._size - np.ceil(x))

    def lower_quantile(self, mass: Floats) -> Floats:
        return np.asarray(np.clip(np.ceil(mass * self._size) - 1, 0, self._size - 1))

    def upper_quantile(self, mass: Floats) -> Floats:
        return self._size - 1 - self.lower_quantile(mass)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        return np.asarray((x >= 0) & (x < self._size) & (x == np.floor(x)))

    def mass(self, x: Floats) -> Floats:
        return np.full(x.shape, 1 / self._size)

    @property
    def stretches(self) -> Stretches:
        return Stretches(*np.array([[0], [self._size], [1], [1 / self._size]]))

    def name(self, x: float) -> str:
        """Write the items that a code stands for."""
        code = int(x)
        left = self._names
        opening = []
        for place in range(self._count):
            rank, code = divmod(code, math.perm(left.size - 1, self._count - 1 - place))
            opening.append(int(left[rank]))
            left = np.delete(left, rank)
        return str(opening)


def leading_items(names: NDArray[np.intp], width: int, items_of: Any) -> Projection:
    """Make the projection that judges the opening of each row of `width` equally likely items.

    `items_of(prepared)` gives the items as indices into `names`.
    """
    choices = names.size
    most = min(width, _MOST_LEADING)
    count = max((k for k in range(1, most + 1) if math.perm(choices, k) <= _MOST_CODES), default=1)
    name = f"the first {count} items, in dictionary order"
    code = partial(_opening_codes, count, choices, items_of)
    return Projection(name, code, _Openings(names, count), ordered=False)


def as_uniforms(items: NDArray[np.intp], choices: int, noise: np.random.Generator) -> Floats:
    """Give item k the k-th smallest of `choices` fresh uniforms, in each row.

    The ranks of independent uniforms are a fair shuffle, which is independent of their sorted
    values. So if the items are fairly drawn, the result is exactly independent uniforms.
    """
    if items.shape[1] == choices:
        return np.take_along_axis(np.sort(noise.random(items.shape), axis=1), items, axis=1)
    # The gaps between sorted uniforms are exponentials over their sum, and k gaps make a gamma.
    order = items.argsort(axis=1)
    ascending = np.take_along_axis(items, order, axis=1)
    sums = noise.standard_gamma(np.diff(ascending, axis=1, prepend=-1, append=choices)).cumsum(1)
    uniforms = np.empty(items.shape)
    np.put_along_axis(uniforms, order, sums[:, :-1] / sums[:, -1:], axis=1)
    return uniforms


def uniforms_projection(name: str, uniforms_of: Any, width: int) -> Projection:
    """Make a projection of what `as_uniforms` gave. Only the order of such noise is tested."""
    return Projection(
        name, uniforms_of, stats.uniform(), per_row=width, only_order=True, explains=False
    )


def _closest_rows(items_of: Callable[[Any], NDArray[np.intp]], prepared: Any) -> Suspect:
    """Find two rows that agree in many places, by sorting the rows on a few random places."""
    items = items_of(prepared)
    noise = np.random.default_rng(NOISE_SEED)
    rows, n = items.shape
    if rows < 2:
        return NO_SUSPECT
    # With so many places, few rows have the same items there by chance.
    count = min(math.ceil(math.log(8 * rows) / math.log(n)), n)
    most = 0
    pair = (0, 1)
    for _ in range(min(max(_MOST_ROWS_SORTED // rows, 2), _MOST_SORTS)):
        keys = items[:, noise.choice(n, count, replace=False)] @ n ** np.arange(count)
        order = keys.argsort()
        tied = np.flatnonzero(np.diff(keys[order]) == 0)[: _MOST_ROWS_SORTED // n + 1]
        agreements = (items[order[tied]] == items[order[tied + 1]]).sum(axis=1)
        if agreements.max(initial=0) > most:
            at = tied[agreements.argmax()]
            most = int(agreements.max())
            pair = (int(order[at]), int(order[at + 1]))
    pvalue = math.exp(min(math.log(math.comb(rows, 2)) - math.lgamma(most + 1), 0))
    text = f"Two shuffles, {{}} and {{}}, agree in {most:,} of {n:,} places, where 1 is usual."
    return Suspect(pvalue, most, text, rows=tuple(sorted(pair)))


def near_copies(items_of: Callable[[Any], NDArray[np.intp]]) -> Search:
    """Make the search for near copies. `items_of(prepared)` gives the items, counted from 0."""
    pass_message = "No two shuffles are nearly the same."
    search = partial(_closest_rows, items_of)
    return Search("near-copies", search, "repeated-row", pass_message, aspect="independence")
