"""The pooled rows of two samples, and the forms in which the tests read them.

The table holds a's rows and then b's. Within each sample the rows are sorted by a hash and then
shuffled from a fixed seed. Independent draws stay independent draws under that, and the result does
not depend on the order that they came in: counts of rows get the same p-values as the rows do.

Any part of both samples is taken from around the place where they meet, so that it is one slice:

    | a, held out | a, for training | b, for training | b, held out |

Two forms stand for the values, and both are blind to who holds which row:

- A *score* is the normal quantile of a value's rank in its column. Scores give every column the
  same scale, and tame its outliers. A *magnitude* is the absolute value of a score.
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
from workbench.validation.comparing.values import nearly_as_small
from workbench.validation.laws.tables import label_name
from workbench.validation.values.grids import NOISE_SEED, Recording
from workbench.validation.values.wording import number

Float32s: TypeAlias = NDArray[np.float32]
#: A score as it is, or its absolute value.
Form: TypeAlias = Literal["scores", "magnitudes"]
FORMS: tuple[Form, Form] = ("scores", "magnitudes")

#: Scores are kept in a byte each, in steps of 1/24, which reaches beyond 5 standard deviations.
SCORE_UNIT = 24
#: Up to so many different whole numbers get a code each.
_MOST_CODES = 2**18
#: Other values get so many equally full codes, and one more for each value that is common.
_QUANTILE_CODES = 16
#: Common values are sought among about so many evenly spaced ones.
_MOST_ATOMS = 2**13
#: Odd multipliers whose bits look random. The first is 2**64 over the golden ratio.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_EVERY = slice(None)


def scrambled(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix each word's bits, so that similar words give unrelated ones."""
    for factor in (_GOLDEN, _MIXER):
        words = (words ^ (words >> 32)) * factor
    return np.asarray(words ^ (words >> 29), np.uint64)


def row_hashes(rows: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.uint64]:
    """Hash each row to a word, which equal rows share. `dtype` holds the values in eight bytes.

    Each value is mixed with a number for its column, so that the order within a row matters.
    """
    hashes = np.zeros(len(rows), np.uint64)
    for columns in blocks(rows.shape[1]):
        salts = np.arange(columns.start + 1, columns.stop + 1, dtype=np.uint64) * _GOLDEN
        for block in blocks(len(rows), salts.size):
            values = rows[block, columns].astype(dtype) + 0  # Adding 0 turns -0.0 into 0.0.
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
    """The meaning of the codes: code i stands for the values from lows[i] to highs[i]."""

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
    """The rows of both samples as one matrix, of which the first `n` rows are a's."""

    values: NDArray[Any]
    n: int
    #: The shape that a row had before it was flattened.
    row_shape: tuple[int, ...]
    labels: list[Any] | None = None
    #: The relative precision of the coarser sample's dtype.
    epsilon: float = 0

    @classmethod
    def of(cls, a: Side, b: Side, scale: Scale) -> Self:
        """Pool two samples of rows, on one scale."""
        values = np.empty((a.n + b.n, math.prod(a.row_shape)), scale.dtype)
        noise = np.random.default_rng(NOISE_SEED)
        for side, place in ((a, values[: a.n]), (b, values[a.n :])):
            rows = side.values.reshape(side.n, -1)
            order = row_hashes(rows, scale.dtype).argsort()
            noise.shuffle(order)
            for block in blocks(*place.shape):
                place[block] = rows[order[block]]
                if scale.dtype.kind == "f":  # NaN has no rank, and has failed the test of support.
                    place[block][np.isnan(place[block])] = np.inf
            scale.round(place, side.values.dtype, noise)
        grids = [Recording(side.values.dtype).dtype_grid for side in (a, b)]
        epsilon = max(float(grid.gap(np.ones(1), 1)[0]) for grid in grids)
        return cls(values, a.n, a.row_shape, a.labels, epsilon)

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

    def middle_rows(self, most: int) -> slice:
        """Return a slice with at most so many rows of each sample, around where the two meet."""
        return slice(max(self.n - most, 0), min(self.n + most, self.total))

    def shortened(self, most: int) -> Self:
        """Return a table with at most so many rows of each sample."""
        rows = self.middle_rows(most)
        return replace(self, values=self.values[rows], n=self.n - rows.start)

    @property
    def training_rows(self) -> slice:
        """The half of each sample on which a feature may be chosen freely."""
        n, m = self.sizes
        return slice(self.n - n // 2, self.n + m // 2)

    def row_blocks(self, rows: slice = _EVERY, width: int | None = None) -> Iterator[slice]:
        """Cut these rows into blocks of a modest size, for work on `width` numbers a row."""
        start, stop, _ = rows.indices(self.total)
        for block in blocks(stop - start, width or self.width):
            yield slice(start + block.start, start + block.stop)

    def contrast(self, rows: slice) -> Float32s:
        """Return weights such that `weights @ feature` is the feature's mean in a less that in b.

        The means are those of these `rows`, and all other rows get a weight of 0.
        """
        weights = np.zeros(self.total, np.float32)
        weights[rows.start : self.n] = 1 / max(self.n - rows.start, 1)
        weights[self.n : rows.stop] = -1 / max(rows.stop - self.n, 1)
        return weights

    def rankings(self) -> Iterator[ColumnRanking]:
        """Sort every column, a block of columns at a time."""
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
        """Each value's score, times `SCORE_UNIT`. Equal values share the middle of their ranks."""
        half_ranks = np.arange(2 * self.total + 1) / (2 * self.total)
        by_rank = np.rint(SCORE_UNIT * special.ndtri(half_ranks)).clip(-127, 127).astype(np.int8)
        scores = np.empty(self.values.shape, np.int8)
        for columns, rows, ends, lengths in self.rankings():
            # A run of equal values that ends at rank r has its middle at r - length / 2.
            ordered = np.repeat(by_rank[2 * (ends % self.total + 1) - lengths], lengths)
            block = np.empty((columns.stop - columns.start, self.total), np.int8)
            np.put_along_axis(block, rows.reshape(block.shape), ordered.reshape(block.shape), 1)
            scores[:, columns] = block.T
        return scores

    def _unscaled(self, form: Form, rows: Any, columns: Any) -> Float32s:
        scores = self.scores[rows, columns]
        return np.array(scores if form == "scores" else abs(scores), np.float32)

    @cached_property
    def _scalings(self) -> dict[Form, tuple[Float32s, Float32s]]:
        """For each form, the columns' means and one over their deviations, or 0 if constant."""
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

    def standardised(self, form: Form, rows: Any = _EVERY, columns: Any = _EVERY) -> Float32s:
        """Return scores or magnitudes, scaled to mean 0 and variance 1 in each pooled column."""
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
        """Each value's code, in the smallest dtype that holds all the codes."""
        codes = np.empty(self.values.shape, np.min_scalar_type(self.code_count))
        for rows in self.row_blocks():
            codes[rows] = self.coding.highs.searchsorted(self.values[rows])
        return codes

    def value_name(self, value: Any) -> str:
        return number(value.item()) if self.labels is None else label_name(self.labels[value])

    def code_name(self, code: int) -> str:
        low, high = (self.value_name(ends[code]) for ends in self.coding)
        return low if low == high else f"a value from {low} to {high}"

    def column_name(self, column: int) -> str:
        return column_name(self.row_shape, column)

    def describe_means(self, feature: NDArray[Any]) -> str:
        """Write a feature's two means as in "0.2 in a, and 0.5 in b"."""
        in_a, in_b = (part.mean(dtype=np.float64) for part in np.split(feature, [self.n]))
        return f"{in_a:.3g} in a, and {in_b:.3g} in b"

    def judge_nominee(
        self, feature: NDArray[Any], among: float, alarm: Alarm, columns: Iterable[int] = ()
    ) -> Result:
        """Compare the means of a feature that a search picked, and pay for the search.

        `among` is the number of features that could have been picked, and `columns` are those that
        this one was made from.
        """
        z, pvalue = mean_pvalue(feature, self.n)
        listed = sorted(map(int, columns))
        details = {"columns": listed} if listed else {}
        return Result(z, combined([pvalue], 1 / among), "", alarm, details=details)

    def judge_held_out(self, feature: NDArray[Any], alarm: Alarm) -> Result:
        """Test whether a feature that is higher in a's training rows is so in its other rows too.

        Only that direction counts. Two samples that share their rows would show the other
        direction.
        """
        training = self.training_rows
        z, pvalue = mean_pvalue(np.delete(feature, training), training.start)
        return Result(z, pvalue if z > 0 else 1.0, "", alarm)


def column_name(row_shape: tuple[int, ...], column: int) -> str:
    """Write the index that a column had before its row was flattened, counted from 0."""
    place = [int(index) for index in np.unravel_index(column, row_shape)]
    return str(place[0] if len(place) == 1 else place)


def worst_of(searches: Iterable[Iterable[Result]], pass_message: str) -> Result:
    """Make one result of several searches, which share alpha equally.

    Each search gives the results of its nominees, whose p-values have paid for that search already.
    A search with no results takes no share.
    """
    worst = [min(found, key=lambda result: result.pvalue) for found in map(list, searches) if found]
    if not worst:
        raise CannotRun("The rows give this test nothing to work on.")
    pvalue = combined([result.pvalue for result in worst])
    # The earlier searches give the plainer messages, so one that is nearly as sure is preferred.
    nearly = nearly_as_small(min(result.pvalue for result in worst))
    chosen = next(result for result in worst if result.pvalue <= nearly)
    return replace(chosen, pvalue=pvalue, pass_message=pass_message)


def largest(ratings: NDArray[Any], count: int) -> list[int]:
    """Return the flat indices of the largest ratings, and overwrite those ratings with -1."""
    flat = ratings.reshape(-1)
    indices = []
    for _ in range(min(count, flat.size)):
        indices.append(int(flat.argmax()))
        flat[indices[-1]] = -1
    return indices
