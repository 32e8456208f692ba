"""SciPy's multivariate_normal. Every combination of its coordinates is normal."""

import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.formats import FORMATS
from workbench.validation.laws.structured import scores
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.values.grids import Grid, Recording, dithered
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.multivariate_normal(0))
_ALONE = 4
#: The most standard errors by which rounding may move a variance.
_MOST_BLUR = 0.5


class _Vectors(NamedTuple):
    standard: Floats  # each coordinate in its own standard deviations
    white: Floats  # along the principal axes, which are independent


def _squared_length(vectors: _Vectors) -> Floats:
    return np.asarray((vectors.white**2).sum(axis=1))


class NormalVectors(RowLaw):
    noun = "coordinates"

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        self.shape, self._mean, self._deviation = mean.shape, mean, np.sqrt(np.diag(covariance))
        self._live = live = np.flatnonzero(self._deviation)
        if not live.size or not np.isfinite(mean).all():
            raise ValueError("law must have a finite mean, and a coordinate that varies")
        own = self._deviation[live]
        self._correlation = covariance[np.ix_(live, live)] / np.outer(own, own)
        variances, axes = np.linalg.eigh(self._correlation)
        kept = variances > 1e-12 * variances.max()
        self._whitening, self._flat = axes[:, kept] / np.sqrt(variances[kept]), axes[:, ~kept]
        self._paired = spread_out(live.size, scores.PAIRED)

    def _standard(self, rows: Floats) -> Floats:
        return np.asarray((rows - self._mean)[:, self._live] / self._deviation[self._live])

    def _gaps(self, grid: Grid) -> Floats:
        """The grid's, in standard deviations, where the values are large."""
        large = grid.snap(abs(self._mean) + 2 * self._deviation)
        return np.asarray(grid.gap(large, 1)[self._live] / self._deviation[self._live])

    def _possible(self, recording: Recording, rows: Floats) -> NDArray[np.bool_]:
        # A factor of a singular matrix is only as good as the square root of epsilon.
        epsilon = max(FORMATS[str(recording.own_floats)].epsilon, 1e-12)
        slack = 8 * math.sqrt(epsilon * self._live.size) + 4 * self._gaps(recording.grid).sum()
        within = (abs(self._standard(rows) @ self._flat) <= slack).all(axis=1)
        fixed, mean = rows[:, self._deviation == 0], self._mean[self._deviation == 0]
        slack = recording.grid.gap(abs(mean), 1) + math.sqrt(epsilon) * self._deviation.max()
        return np.asarray(within & np.isfinite(rows).all(1) & (abs(fixed - mean) <= slack).all(1))

    def _prepare(self, grid: Grid, rows: Floats, noise: np.random.Generator) -> _Vectors:
        standard = self._standard(dithered(rows, grid, noise))
        return _Vectors(standard, standard @ self._whitening)

    def _coordinate(self, index: int) -> str:
        return f"coordinate {self._live[index]}"

    def _pair_sums(self, vectors: _Vectors) -> Floats:
        """Of each pair's sum, or its difference if that varies more, over its variance."""
        own = vectors.standard[:, self._paired]
        products, correlation = own.T @ own, self._correlation[np.ix_(self._paired, self._paired)]
        squares = np.add.outer(np.diag(products), np.diag(products))
        combined = squares + 2 * np.where(correlation < 0, -products, products)
        return scores.upper_triangle(combined / (2 + 2 * abs(correlation)))

    def _totals(self) -> Iterator[Totals]:
        each, axes = np.arange(self._live.size), np.arange(self._whitening.shape[1])
        yield from scores.moments(attrgetter("standard"), each, self._coordinate)
        yield from scores.moments(attrgetter("white"), axes, "principal axis {}".format)
        if (paired := self._paired.size) > 1:
            words = "The variance of {} and {} together, as a multiple of the law's,"
            subject = partial(scores.pair_name, words, self._paired, self._coordinate)
            ones = np.ones(paired * (paired - 1) // 2)
            yield Totals("covariances", self._pair_sums, "squares", ones, subject)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        rank, grid = self._whitening.shape[1], recording.grid
        alone = [
            Projection(f"coordinate {i}", partial(column, i), law, raw=True, ordered=False)
            for i in self._live[spread_out(self._live.size, _ALONE)]
            for law in [stats.norm(self._mean[i], self._deviation[i])]
        ]
        alone[0] = alone[0]._replace(ordered=True)
        joint = [
            Projection("the whitened coordinates", attrgetter("white"), stats.norm(), per_row=rank),
            Projection("the squared Mahalanobis distance", _squared_length, stats.chi2(rank)),
        ]
        head = (
            f"multivariate_normal(mean=[{listing(map(number, self._mean))}]), of rank {rank}",
            self._mean.size,
            self.noun,
            "A vector must be finite, and lie where the covariance lets it.",
            partial(self._possible, recording),
        )
        blur = self._gaps(grid) ** 2 @ self._whitening**2 / 6
        if np.linalg.norm(blur) * math.sqrt(n / 2) > _MOST_BLUR:
            doubt = (
                f"Rounded to {grid}, so many vectors are too coarse to judge their covariance. "
                "Pass finer values, or fewer."
            )
            return [Structure(*head, alone, doubt=doubt)]
        prepare = partial(self._prepare, grid)
        return [Structure(*head, joint + alone, list(self._totals()), prepare=prepare)]


def read(law: Any) -> NormalVectors | None:
    if not isinstance(law, _FROZEN):
        return None
    return NormalVectors(np.asarray(law.mean, float), np.asarray(law.cov_object.covariance, float))
