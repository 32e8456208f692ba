"""Two shuffles that agree in far more places than chance allows, without being equal.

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

from workbench.validation.laws.structured.base import NO_SUSPECT, Search, Suspect
from workbench.validation.values.grids import NOISE_SEED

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
    calm = "No two shuffles are nearly the same."
    return Search("near-copies", partial(_closest, of), "repeated-row", calm, "independence")
