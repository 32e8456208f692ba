"""What shuffles and draws without replacement share: rows of distinct items.

Two shuffles that agree in far more places than chance allows, without being equal.

Two fair shuffles agree in k or more places with a chance of at most 1 / k!, which is the expected
number of sets of k places at which they agree. The p-value is that, times the number of pairs.

Comparing every pair would take too long. So we sort the rows by their items at a few random
places, many times over, and compare only neighbours. Rows that agree in most places soon meet.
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

#: A number this large shows, by its repeats, a sampler that has only 32 bits of state.
_MOST_CODES, _MOST_LEADING = 2**44, 16


def _known(allowed: NDArray[np.bool_], start: int, rows: Floats) -> NDArray[np.bool_]:
    items = rows - start
    known = (items >= 0) & (items < allowed.size) & (items == np.floor(items))
    return np.asarray(known & allowed[np.where(known, items, 0).astype(np.intp)])


def are_distinct(allowed: NDArray[np.bool_], start: int, rows: Floats) -> NDArray[np.bool_]:
    differ = np.diff(np.sort(rows, axis=1), axis=1).all(axis=1)
    return np.asarray(_known(allowed, start, rows).all(axis=1) & differ)


def broken_rule(allowed: NDArray[np.bool_], start: int, row: Floats) -> str:
    if (known := _known(allowed, start, row)).all():
        values, counts = np.unique(row, return_counts=True)
        return f"There item {number(values[counts.argmax()])} comes more than once."
    wrong, last = row[known.argmin()], start + allowed.size - 1
    if start <= wrong <= last and not wrong % 1:
        return f"There item {number(wrong)} is drawn, although its weight is 0."
    text = f"Items run from {start} to {last}, but one is {number(wrong)}."
    if _known(allowed, start + 1, row).all():
        return f"{text} If they count from {start + 1}, give the law start={start + 1}."
    return text


def order_code(items: NDArray[Any], choices: int) -> NDArray[np.int64]:
    """Each row's place among all rows of distinct items from `choices`, in dictionary order."""
    code = np.zeros(len(items), np.int64)
    for place in range(items.shape[1]):
        smaller = (items[:, :place] < items[:, place, None]).sum(axis=1)
        code = code * (choices - place) + items[:, place] - smaller
    return code


def _leading(count: int, choices: int, of: Any, rows: Any) -> NDArray[np.int64]:
    return order_code(of(rows)[:, :count], choices)


class _Openings(DiscreteLaw):
    """The equally likely ways to start a row with `count` of these items, by their `order_code`."""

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


def leading_items(names: NDArray[np.intp], width: int, of: Any) -> Projection:
    """This is for rows of equally likely items. `of(rows)` gives their places among `names`."""
    choices = names.size
    most = min(width, _MOST_LEADING)
    count = max((k for k in range(1, most + 1) if math.perm(choices, k) <= _MOST_CODES), default=1)
    name = f"the first {count} items, in dictionary order"
    code = partial(_leading, count, choices, of)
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


def uniforms_projection(name: str, of: Any, width: int) -> Projection:
    """Offer what `as_uniforms` made. The numbers are noise, so only their order tells."""
    return Projection(name, of, stats.uniform(), per_row=width, only_order=True, explains=False)


_MOST_SORTS, _MOST_ROWS_SORTED = 64, 2**20


def _closest(of: Callable[[Any], NDArray[np.intp]], prepared: Any) -> Suspect:
    items, noise = of(prepared), np.random.default_rng(NOISE_SEED)
    rows, n = items.shape
    if rows < 2:
        return NO_SUSPECT
    # With so many places, few rows have the same items there by chance.
    count = min(math.ceil(math.log(8 * rows) / math.log(n)), n)
    most, pair = 0, (0, 1)
    for _ in range(min(max(_MOST_ROWS_SORTED // rows, 2), _MOST_SORTS)):
        keys = items[:, noise.choice(n, count, replace=False)] @ n ** np.arange(count)
        order = keys.argsort()
        tied = np.flatnonzero(np.diff(keys[order]) == 0)[: _MOST_ROWS_SORTED // n + 1]
        agreements = (items[order[tied]] == items[order[tied + 1]]).sum(axis=1)
        if agreements.max(initial=0) > most:
            at = tied[agreements.argmax()]
            most, pair = int(agreements.max()), (int(order[at]), int(order[at + 1]))
    pvalue = math.exp(min(math.log(math.comb(rows, 2)) - math.lgamma(most + 1), 0))
    text = f"Two shuffles, {{}} and {{}}, agree in {most:,} of {n:,} places, where 1 is usual."
    return Suspect(pvalue, most, text, rows=tuple(sorted(pair)))


def near_copies(of: Callable[[Any], NDArray[np.intp]]) -> Search:
    """`of(rows)` gives each row's items, counted from 0."""
    pass_message = "No two shuffles are nearly the same."
    return Search(
        "near-copies", partial(_closest, of), "repeated-row", pass_message, "independence"
    )
