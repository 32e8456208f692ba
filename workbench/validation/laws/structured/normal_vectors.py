"""SciPy's multivariate_normal. Every combination of its coordinates is normal.

A vector is *whitened*: multiplied by a matrix that leaves independent standard normals. Many
matrices do that. The symmetric one, the inverse square root of the correlations, moves each
coordinate least, so that a fault in one coordinate stays mostly in its own column. Directions in
which the law does not vary are filled with noise, so that there is a column for every coordinate.
"""

import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special, stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.ties import Coarseness, Ties
from workbench.validation.values.grids import Grid, Recording, dithered
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.multivariate_normal(0))
_ALONE = 4
#: The most standard errors by which rounding may move a variance.
_MOST_BLUR = 0.5
#: A sum or difference of two coordinates that varies less than this is left to the support.
_LEAST_VARIANCE = 1e-6


class _Vectors(NamedTuple):
    values: Floats
    standard: Floats  # each coordinate that varies, in its own standard deviations
    principal: Floats  # along the principal axes, which are independent
    white: Floats  # those axes turned back, to lie nearest to the coordinates


def _squared_length(vectors: _Vectors) -> Floats:
    return np.asarray((vectors.principal**2).sum(axis=1))


class _Pairs(NamedTuple):
    """For each pair of coordinates and each sign, first + sign * second has this variance."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    sign: Floats
    variance: Floats


def _pair_squares(pairs: _Pairs, vectors: _Vectors) -> Floats:
    products = vectors.standard.T @ vectors.standard
    squares = np.diag(products)
    mixed = 2 * pairs.sign * products[pairs.first, pairs.second]
    combined = np.maximum(squares[pairs.first] + squares[pairs.second] + mixed, 0)
    return np.asarray(combined / pairs.variance)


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
        self._axes = axes[:, kept]
        self._factor = axes[:, kept] * np.sqrt(variances[kept])
        # SciPy allows no scale of 0, so a constant coordinate borrows the largest deviation.
        self.marginals = stats.norm(mean, np.where(self._deviation, self._deviation, own.max()))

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
        principal = standard @ self._whitening
        filling = noise.normal(size=(len(rows), self._flat.shape[1])) @ self._flat.T
        white = principal @ self._axes.T + filling
        if self._live.size < self._mean.size:
            varying = white
            white = noise.normal(size=rows.shape)
            white[:, self._live] = varying
        return _Vectors(rows, standard, principal, white)

    def _masses(self, rows: Floats, gaps: Floats) -> Floats:
        """Bound each value's chance on a grid with these gaps. A constant has no bound."""
        distance = abs(rows - self._mean)
        nearer, further = ((distance + side * gaps) / self.marginals.std() for side in (-1.5, 1.5))
        return np.where(self._deviation, special.ndtr(-nearer) - special.ndtr(-further), 1)

    def _log_chances(self, recording: Recording, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Given the coordinates before it, each one is normal, with a deviation that QR finds.

        Its chance of any interval is at most that of an equal interval around its mean.
        """
        triangle, order = linalg.qr(self._factor.T, mode="r", pivoting=True)
        free = self._live[order[: len(triangle)]]
        deviations = abs(np.diag(triangle)) * self._deviation[free]
        coarseness = Coarseness(rows[:, free], recording)
        reach = coarseness.gaps(rows[chosen][:, free]) / deviations
        return coarseness.log_chances(special.erf(reach / math.sqrt(2)))

    def _coordinate(self, index: int) -> str:
        return f"coordinate {self._live[index]}"

    def _pairs(self, grid: Grid, n: int) -> _Pairs:
        """List the sums and differences of all pairs, but those that rounding would blur."""
        first, second = np.tile(np.triu_indices(self._live.size, 1), 2)
        sign = np.repeat([1.0, -1.0], first.size // 2)
        variance = 2 + 2 * sign * self._correlation[first, second]
        blur = self._gaps(grid) ** 2 / 6
        least = (blur[first] + blur[second]) * math.sqrt(n / 2) / _MOST_BLUR
        kept = variance > np.maximum(least, _LEAST_VARIANCE)
        return _Pairs(first[kept], second[kept], sign[kept], variance[kept])

    def _pair(self, pairs: _Pairs, index: int) -> str:
        first, second = (self._coordinate(side[index]) for side in (pairs.first, pairs.second))
        return (
            f"The variance of {first} {'plus' if pairs.sign[index] > 0 else 'minus'} {second}, "
            "each in its own standard deviations, as a multiple of the law's,"
        )

    def _totals(self, grid: Grid, n: int) -> Iterator[Totals]:
        each, axes = np.arange(self._live.size), np.arange(self._whitening.shape[1])
        yield from pooling.moments(attrgetter("standard"), each, self._coordinate)
        yield from pooling.moments(attrgetter("principal"), axes, "principal axis {}".format)
        pairs = self._pairs(grid, n)
        if pairs.sign.size:
            squares, subject = partial(_pair_squares, pairs), partial(self._pair, pairs)
            yield Totals("covariances", squares, "squares", np.ones(pairs.sign.size), subject)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        rank, grid = self._whitening.shape[1], recording.grid
        alone = [
            Projection(f"coordinate {i}", partial(column, i), law, raw=True, ordered=False)
            for i in self._live[spread_out(self._live.size, _ALONE)]
            for law in [stats.norm(self._mean[i], self._deviation[i])]
        ]
        white = attrgetter("white")
        joint = [
            Projection("the whitened coordinates", white, stats.norm(), per_row=self._mean.size),
            Projection("the squared Mahalanobis distance", _squared_length, stats.chi2(rank)),
        ]
        log_chances = partial(self._log_chances, recording)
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
            alone[0] = alone[0]._replace(ordered=True)
            return [Structure(*head, alone, doubt=doubt, log_chances=log_chances)]
        ties = Ties(recording, self._masses, "coordinate {}".format, attrgetter("values"))
        return [
            Structure(
                *head,
                joint + alone,
                list(self._totals(grid, n)),
                prepare=partial(self._prepare, grid),
                searches=[ties.search()],
                log_chances=log_chances,
            )
        ]


def read_normal_vectors(law: Any) -> NormalVectors | None:
    if not isinstance(law, _FROZEN):
        return None
    return NormalVectors(np.asarray(law.mean, float), np.asarray(law.cov_object.covariance, float))
