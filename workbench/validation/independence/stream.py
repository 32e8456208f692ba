"""One stream of values, in the forms that the searches for a link need.

Values are replaced by their ranks, so that every law looks alike. Neighbouring ranks are joined
into at most 32 *cells*, and each cell has the two scores of `data/arrangement.py`: a *level*, which
is what a standard normal would be at the same ranks, and a *magnitude*, which is large at both ends
of the distribution. NaN counts as one more value, above all others.

The invariant. Cells and scores depend on which values occur, and never on their order.

A stream may meet hundreds of others, so whatever is derived from it alone is kept.
"""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.betting import Winnings
from workbench.validation.data.arrangement import Codes, Scores
from workbench.validation.values.sample import Counts, Floats

Derived = TypeVar("Derived")

_MOST_CELLS = 32
#: A cell spans this much of the normal scores, and the outermost cells begin near the widest score.
_CELL_WIDTH = 0.25
_WIDEST_SCORE = 3.25
#: float64 holds every whole number up to this.
_EXACT_IN_FLOAT = 2**53


def _exact_values(array: NDArray[Any]) -> NDArray[Any]:
    """Flatten to float64, with one zero and one NaN. Integers too large for that stay integers."""
    flat = np.asarray(array).ravel()
    is_integer = flat.dtype.kind in "iu" and flat.size > 0
    if is_integer and max(int(flat.max()), -int(flat.min())) > _EXACT_IN_FLOAT:
        return flat.astype(np.int64 if flat.dtype.kind == "i" else np.uint64)
    with np.errstate(all="ignore"):
        values = flat.astype(np.float64) + 0.0
    values[np.isnan(values)] = np.nan
    return values


def _standardised(score: Floats, shares: Floats) -> Floats:
    centred = score - score @ shares
    return np.asarray(centred / math.sqrt(centred**2 @ shares))


class Stream:
    """The values of an array of numbers, in the order in which NumPy ravels them."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.values = _exact_values(array)
        self.n = self.values.size
        _, ranks, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        #: Equal values share a rank, and no rank is left out.
        self.ranks = ranks.astype(np.int32)
        self.rank_counts = counts.astype(np.int32)
        self._kept: dict[Hashable, tuple[Hashable, Any]] = {}

    def kept(self, name: Hashable, setting: Hashable, make: Callable[[], Derived]) -> Derived:
        """Return `make()`, which runs again only if `setting` differs from last time's."""
        if name not in self._kept or self._kept[name][0] != setting:
            self._kept[name] = (setting, make())
        derived: Derived = self._kept[name][1]
        return derived

    def head(self, length: int) -> "Stream":
        """Return the first values as a stream, which is in random order if this one is."""
        if length >= self.n:
            return self
        return self.kept(("head", length), None, lambda: Stream(self.values[:length]))

    @property
    def varies(self) -> bool:
        return self.rank_counts.size > 1

    @property
    def bits(self) -> NDArray[np.uint64]:
        """The values' bits, which are equal where values are equal, even if those are NaN."""
        return self.values.view(np.uint64)

    def middles(self) -> Floats:
        """For each rank, the share of the values that lie below the rank's middle."""
        return np.asarray((np.cumsum(self.rank_counts) - self.rank_counts / 2) / self.n)

    @cached_property
    def cells(self) -> Codes:
        """Each value's cell. A few ranks each get a cell, and many are joined by normal score."""
        if self.rank_counts.size <= _MOST_CELLS:
            return self.ranks.astype(np.uint8)
        scores = special.ndtri(self.middles()).clip(-_WIDEST_SCORE, _WIDEST_SCORE)
        slots = np.round(scores / _CELL_WIDTH)
        cell_of_rank = np.append(0, np.cumsum(np.diff(slots) > 0)).astype(np.uint8)
        return np.asarray(cell_of_rank[self.ranks])

    @cached_property
    def counts(self) -> Counts:
        """How many values each cell holds. No cell is empty."""
        return np.bincount(self.cells).astype(np.int64)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.counts / self.n)

    @cached_property
    def edges(self) -> Floats:
        """The shares of the values that lie below each cell, and then 1."""
        return np.asarray(np.append(0, np.cumsum(self.counts)) / self.n)

    @cached_property
    def scores(self) -> list[Floats]:
        """Each cell's level, and its magnitude if there are more than two cells."""
        if self.counts.size < 2:
            return []
        density = np.exp(-(special.ndtri(self.edges) ** 2) / 2)
        level = _standardised(-np.diff(density) / self.shares, self.shares)
        if self.counts.size == 2:
            return [level]
        size = abs(level)
        return [level, _standardised(size - (size * level) @ self.shares * level, self.shares)]

    def scored(self, score: int) -> Scores:
        """Each value's level or magnitude."""
        table = self.scores[score].astype(np.float32)
        return self.kept(("scored", score), None, lambda: np.asarray(table[self.cells]))

    def score_size(self, score: int) -> float:
        """The mean cube of a score's size. It is large where rare values carry the variance."""
        return float(abs(self.scores[score]) ** 3 @ self.shares)


class Lead(NamedTuple):
    """What one search found: the winnings of its bet, and a description of the link."""

    winnings: Winnings
    #: This is "copy", "level", "magnitude", "remainders", "table", "slipping" or "counting".
    form: str
    #: The link ties b[i] to a[i + lag].
    lag: int = 0
    #: The link was seen from b[start] up to, but not including, b[stop].
    start: int = 0
    stop: int = 0
    #: Further numbers for the finding's details, as plain JSON.
    more: dict[str, Any] | None = None


def worse(first: Winnings, second: Callable[[], Winnings]) -> Winnings:
    """Return the worse of a bet and its reverse, which is played only if the first has won.

    The larger of two p-values is valid if either of them is.
    """
    if first.pvalue >= 1:
        return first
    return max(first, second(), key=lambda each: (each.pvalue, -each.strength))


def overlap(a: Stream, b: Stream, lag: int) -> tuple[int, int]:
    """Return the start and the stop of the positions i for which b[i] and a[i + lag] both exist."""
    return max(0, -lag), min(b.n, a.n - lag)
