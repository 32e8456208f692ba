"""The pooled rows of two samples, and the forms in which the tests read them.

a's rows come first. Within each sample the rows are sorted by a hash and then shuffled from a fixed
seed. Independent draws stay independent draws under that, and the result no longer depends on the
order that they came in: counts of rows get the same p-values as the rows themselves.

Two forms stand for the values, and both are blind to who holds which row:

- A *score* is the normal quantile of a value's rank in its column. Scores give every column the
  same scale, and tame its outliers.
- A *code* numbers the value among those of all columns, so that equal tokens have equal codes.
  Where there are very many different values, neighbours share a code.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.exact import combined
from workbench.validation.comparing.pool import mean_pvalue
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import Side, blocks
from workbench.validation.laws.tables import label_name
from workbench.validation.values.grids import NOISE_SEED, Recording
from workbench.validation.values.wording import number

Singles: TypeAlias = NDArray[np.float32]
#: A score as it is, or its absolute value.
Form: TypeAlias = Literal["scores", "magnitudes"]
FORMS: tuple[Form, Form] = ("scores", "magnitudes")

#: Scores are kept in a byte each, in steps of 1/24.
SCORE_UNIT = 24
_MOST_CODES, _QUANTILE_CODES, _MOST_ATOMS = 2**18, 16, 2**13
_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_EVERY = slice(None)


def scrambled(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix each word's bits, so that similar words give unrelated ones."""
    for factor in (_GOLDEN, _MIXER):
        words = (words ^ (words >> 32)) * factor
    return np.asarray(words ^ (words >> 29), np.uint64)


def row_hashes(rows: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.uint64]:
    """A word for each row, which equal rows share. `dtype` holds the values in eight bytes."""
    hashes = np.zeros(len(rows), np.uint64)
    for columns in blocks(rows.shape[1]):
        salts = np.arange(columns.start + 1, columns.stop + 1, dtype=np.uint64) * _GOLDEN
        for block in blocks(len(rows), salts.size):
            values = rows[block, columns].astype(dtype) + 0  # which turns -0.0 into 0.0
            hashes[block] += scrambled(values.view(np.uint64) + salts).sum(axis=1)
    return hashes


class ColumnRanking(NamedTuple):
    """Some columns, sorted. Each array is flat, with one column after another."""

    columns: slice
    #: The rows that the sorted values come from.
    rows: NDArray[np.intp]
    #: Where each run of equal values ends, and its length.
    ends: NDArray[np.intp]
    lengths: NDArray[np.intp]


class Coding(NamedTuple):
    """Code i stands for the values from lows[i] to highs[i]."""

    lows: NDArray[Any]
    highs: NDArray[Any]

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        ordered = np.sort(values, axis=None)
        is_last = np.append(ordered[1:] != ordered[:-1], True)
        if values.dtype.kind in "iu" and np.count_nonzero(is_last) <= _MOST_CODES:
            return cls(ordered[is_last], ordered[is_last])
        # A value that shows twice among evenly spaced ones is common, and gets its own code.
        spaced = ordered[:: max(ordered.size // _MOST_ATOMS, 4)]
        atoms = spaced[1:][spaced[1:] == spaced[:-1]]
        quantiles = np.arange(1, _QUANTILE_CODES + 1) * ordered.size // _QUANTILE_CODES - 1
        below_atoms = ordered.searchsorted(atoms) - 1
        highs = np.union1d(ordered[np.append(quantiles, below_atoms)], atoms)
        return cls(ordered[np.append(0, ordered.searchsorted(highs[:-1], "right"))], highs)


@dataclass(frozen=True)
class PooledRows:
    """The first `n` rows of `values` are a's. A row had the shape `row` before it was flattened."""

    values: NDArray[Any]
    n: int
    row: tuple[int, ...]
    labels: list[Any] | None = None
    #: The relative precision of the coarser sample's dtype.
    epsilon: float = 0

    @classmethod
    def of(cls, a: Side, b: Side, scale: Scale) -> Self:
        values = np.empty((a.n + b.n, math.prod(a.row)), scale.dtype)
        noise = np.random.default_rng(NOISE_SEED)
        for side, place in ((a, values[: a.n]), (b, values[a.n :])):
            rows = side.values.reshape(side.n, -1)
            order = row_hashes(rows, scale.dtype).argsort()
            noise.shuffle(order)
            for block in blocks(*place.shape):
                place[block] = rows[order[block]]
                if scale.dtype.kind == "f":  # NaN has failed already, and it has no rank
                    place[block][np.isnan(place[block])] = np.inf
            scale.round(place, side.values.dtype, noise)
        grids = [Recording(side.values.dtype).own_floats for side in (a, b)]
        epsilon = max(float(grid.gap(np.ones(1), 1)[0]) for grid in grids)
        return cls(values, a.n, a.row, a.labels, epsilon)

    @property
    def total(self) -> int:
        return len(self.values)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.n, self.total - self.n

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_discrete(self) -> bool:
        return self.values.dtype.kind in "iu"

    def some_rows(self, most: int) -> slice:
        """At most so many rows of each sample. They lie side by side, around the samples' seam."""
        return slice(max(self.n - most, 0), min(self.n + most, self.total))

    def shortened(self, most: int) -> Self:
        rows = self.some_rows(most)
        return replace(self, values=self.values[rows], n=self.n - rows.start)

    @property
    def training_rows(self) -> slice:
        """The half of each sample on which a feature may be chosen freely."""
        n, m = self.sizes
        return slice(self.n - n // 2, self.n + m // 2)

    def row_blocks(self, rows: slice = _EVERY, width: int | None = None) -> Iterator[slice]:
        start, stop, _ = rows.indices(self.total)
        for block in blocks(stop - start, width or self.width):
            yield slice(start + block.start, start + block.stop)

    def contrast(self, rows: slice) -> Singles:
        """Weights for all rows, whose sum with a feature is its mean in a less that in b."""
        weights = np.zeros(self.total, np.float32)
        weights[rows.start : self.n] = 1 / max(self.n - rows.start, 1)
        weights[self.n : rows.stop] = -1 / max(rows.stop - self.n, 1)
        return weights

    def rankings(self) -> Iterator[ColumnRanking]:
        for columns in blocks(self.width, self.total):
            values = np.ascontiguousarray(self.values[:, columns].T)
            rows = values.argsort(axis=1)
            values = np.take_along_axis(values, rows, axis=1)
            is_last = np.ones(values.shape, bool)
            is_last[:, :-1] = values[:, 1:] != values[:, :-1]
            ends = np.flatnonzero(is_last)
            yield ColumnRanking(columns, rows.ravel(), ends, np.diff(ends, prepend=-1))

    @cached_property
    def scores(self) -> NDArray[np.int8]:
        """Equal values share the middle of their ranks."""
        half_ranks = np.arange(2 * self.total + 1) / (2 * self.total)
        by_rank = np.rint(SCORE_UNIT * special.ndtri(half_ranks)).clip(-127, 127).astype(np.int8)
        scores = np.empty(self.values.shape, np.int8)
        for columns, rows, ends, lengths in self.rankings():
            ordered = np.repeat(by_rank[2 * (ends % self.total + 1) - lengths], lengths)
            block = np.empty((columns.stop - columns.start, self.total), np.int8)
            np.put_along_axis(block, rows.reshape(block.shape), ordered.reshape(block.shape), 1)
            scores[:, columns] = block.T
        return scores

    def _unscaled(self, form: Form, rows: Any, columns: Any) -> Singles:
        scores = self.scores[rows, columns]
        return np.array(scores if form == "scores" else abs(scores), np.float32)

    @cached_property
    def _scalings(self) -> dict[Form, tuple[Singles, Singles]]:
        scalings = {}
        for form in FORMS:
            sums = np.zeros((2, self.width))
            for rows in self.row_blocks():
                block = self._unscaled(form, rows, _EVERY)
                sums += [power.sum(axis=0, dtype=np.float64) for power in (block, block**2)]
            mean, square = sums / self.total
            deviation = np.sqrt(np.maximum(square - mean**2, 0))
            factor = np.divide(1, deviation, out=np.zeros(self.width), where=deviation > 1e-4)
            scalings[form] = mean.astype(np.float32), factor.astype(np.float32)
        return scalings

    def standard(self, form: Form, rows: Any = _EVERY, columns: Any = _EVERY) -> Singles:
        """Scores or magnitudes, scaled so that each pooled column has mean 0 and variance 1."""
        mean, factor = self._scalings[form]
        block = self._unscaled(form, rows, columns)
        block -= mean[columns]
        block *= factor[columns]
        return block

    @cached_property
    def coding(self) -> Coding:
        return Coding.of(self.values)

    @property
    def code_count(self) -> int:
        return self.coding.highs.size

    @cached_property
    def codes(self) -> NDArray[Any]:
        codes = np.empty(self.values.shape, np.min_scalar_type(self.code_count))
        for rows in self.row_blocks():
            codes[rows] = self.coding.highs.searchsorted(self.values[rows])
        return codes

    def value_name(self, value: Any) -> str:
        return number(value.item()) if self.labels is None else label_name(self.labels[value])

    def code_name(self, code: int) -> str:
        low, high = (self.value_name(own[code]) for own in self.coding)
        return low if low == high else f"a value from {low} to {high}"

    def column_name(self, column: int) -> str:
        return column_name(self.row, column)

    def means(self, feature: NDArray[Any]) -> str:
        in_a, in_b = (own.mean(dtype=np.float64) for own in np.split(feature, [self.n]))
        return f"{in_a:.3g} in a, and {in_b:.3g} in b"

    def nominated(
        self, feature: NDArray[Any], among: float, alarm: Alarm, columns: Iterable[int] = ()
    ) -> Result:
        """Compare the means of a feature that a search picked from `among` features."""
        z, pvalue = mean_pvalue(feature, self.n)
        listed = sorted(map(int, columns))
        details = {"columns": listed} if listed else {}
        return Result(z, combined([pvalue], 1 / among), "", alarm, None, details)

    def held_out(self, feature: NDArray[Any], alarm: Alarm) -> Result:
        """Whether a feature that is higher in a's training rows is higher in its other rows too.

        Only that direction counts. Two samples that share their rows would show the other one.
        """
        training = self.training_rows
        z, pvalue = mean_pvalue(np.delete(feature, training), training.start)
        return Result(z, pvalue if z > 0 else 1.0, "", alarm)


def column_name(row: tuple[int, ...], column: int) -> str:
    """A column's index, counted from 0 as in NumPy."""
    place = [int(index) for index in np.unravel_index(column, row)]
    return str(place[0] if len(place) == 1 else place)


def worst_of(searches: Iterable[Iterable[Result]], pass_message: str) -> Result:
    """The searches share alpha equally. Within each, the p-values have paid for it already."""
    worst = [min(found, key=lambda own: own.pvalue) for found in map(list, searches) if found]
    if not worst:
        raise CannotRun("The rows give this test nothing to work on.")
    pvalue = combined([result.pvalue for result in worst])
    # The earlier searches give the plainer messages, so one that is nearly as sure is preferred.
    nearly = max(min(result.pvalue for result in worst) ** 0.5, 1e-30)
    chosen = next(result for result in worst if result.pvalue <= nearly)
    return replace(chosen, pvalue=pvalue, pass_message=pass_message)


def largest(values: NDArray[Any], count: int) -> list[int]:
    """The flat indices of the largest values. It changes `values`."""
    flat = values.reshape(-1)
    indices = []
    for _ in range(min(count, flat.size)):
        indices.append(int(flat.argmax()))
        flat[indices[-1]] = -1
    return indices
