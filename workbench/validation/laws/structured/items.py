"""What shuffles and draws without replacement share: rows of distinct items."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.structured.base import Projection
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
    advice = f" If they count from {start + 1}, give the law start={start + 1}."
    is_shifted = _known(allowed, start + 1, row).all()
    return (
        f"Items run from {start} to {last}, but one is {number(wrong)}.{advice * bool(is_shifted)}"
    )


def order_code(items: NDArray[Any], choices: int) -> NDArray[np.int64]:
    """Each row's place among all rows of distinct items from `choices`, in dictionary order."""
    code = np.zeros(len(items), np.int64)
    for place in range(items.shape[1]):
        smaller = (items[:, :place] < items[:, place, None]).sum(axis=1)
        code = code * (choices - place) + items[:, place] - smaller
    return code


def _leading(count: int, choices: int, of: Any, rows: Any) -> NDArray[np.int64]:
    return order_code(of(rows)[:, :count], choices)


def leading_items(choices: int, width: int, of: Any) -> Projection:
    """For rows in which all items are equally likely. `of(rows)` gives them, counted from 0."""
    most = min(width, _MOST_LEADING)
    count = max((k for k in range(1, most + 1) if math.perm(choices, k) <= _MOST_CODES), default=1)
    law = stats.randint(0, math.perm(choices, count))
    name = f"the first {count} items, as one number"
    return Projection(name, partial(_leading, count, choices, of), law)
