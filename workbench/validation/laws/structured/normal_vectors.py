"""SciPy's multivariate_normal and matrix_normal. Every linear combination of values is normal.

A vector is *standardised*, so that each coordinate has mean 0 and deviation 1, and then *whitened*:
multiplied by a matrix that leaves independent standard normals. Many matrices do that. The
symmetric one, the inverse square root of the correlations, moves the coordinates least, so a fault
in one coordinate stays mostly in that column.

The *principal axes* are the eigenvectors of the correlations, along which a vector's parts are
independent. An axis is *flat* if the law does not vary along it. A vector must have no part along a
flat axis, and whitening fills that direction with noise, so that every coordinate has a column.

Two more things have exact chi-square laws. One is the whitened vector's squared length without that
noise, the Mahalanobis distance. The other is the sum over the rows of the squared sum, or
difference, of two standardised coordinates, over its variance. That judges their covariance.

Rounded values are first dithered (see `values/grids.py`). Rounding and dithering each add gap**2 /
12 to a variance, and we call their sum the *blur*. A variance from n draws has a relative standard
error of sqrt(2 / n), so with enough draws the blur would fail a sound sampler. The covariances are
then not judged, and the report cannot pass.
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
    name_entry,
    spread_out,
)
from workbench.validation.laws.structured.ties import ApparentGrid, AtomSearch
from workbench.validation.values.grids import Grid, Recording, dithered
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_FROZEN = type(stats.multivariate_normal(0))
_FROZEN_MATRICES = type(stats.matrix_normal())
#: The covariance of a larger matrix's entries would take long to decompose.
_MOST_ENTRIES = 2**10
#: Up to so many coordinates are also judged alone, each as a normal law of single numbers.
_MOST_COORDINATES_ALONE = 4
#: The most standard errors by which rounding may move a variance.
_MOST_BLUR = 0.5
#: A sum or difference of two coordinates that varies less than this is left to the support.
_LEAST_VARIANCE = 1e-6


class _Vectors(NamedTuple):
    """A chunk as it is prepared: four arrays with a row for each draw."""

    values: Floats
    #: The coordinates that vary, standardised.
    standard: Floats
    #: The parts along the principal axes that are not flat, as independent standard normals.
    principal: Floats
    #: Those parts turned back to lie nearest to the coordinates, with noise in flat directions.
    white: Floats


def _squared_length(vectors: _Vectors) -> Floats:
    return np.asarray((vectors.principal**2).sum(axis=1))


class _Pairs(NamedTuple):
    """For each pair of coordinates and each sign, first + sign * second has this variance."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    sign: Floats
    variance: Floats


def _pair_squares(pairs: _Pairs, vectors: _Vectors) -> Floats:
    """For each pair, sum (first + sign * second)**2 over the rows, and divide by its variance."""
    products = vectors.standard.T @ vectors.standard
    squares = np.diag(products)
    mixed = 2 * pairs.sign * products[pairs.first, pairs.second]
    combined = np.maximum(squares[pairs.first] + squares[pairs.second] + mixed, 0)
    return np.asarray(combined / pairs.variance)


class NormalVectors(RowLaw):
    """Normal vectors with this mean and covariance. The covariance may be singular."""

    noun = "coordinates"
    _draw_noun = "rows"
    _white_name = "the whitened coordinates"
    _distance_name = "the squared Mahalanobis distance"
    _axis_name = "principal axis {}"

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        self.shape = mean.shape
        self._mean = mean
        self._deviation = np.sqrt(np.diag(covariance))
        #: The coordinates that are not constant.
        self._varying = varying = np.flatnonzero(self._deviation)
        if not varying.size or not np.isfinite(mean).all():
            raise ValueError("law must have a finite mean, and a coordinate that varies")
        scales = self._deviation[varying]
        self._correlation = covariance[np.ix_(varying, varying)] / np.outer(scales, scales)
        variances, axes = np.linalg.eigh(self._correlation)
        kept = variances > 1e-12 * variances.max()
        self._axes = axes[:, kept]
        self._flat_axes = axes[:, ~kept]
        self._whitening = axes[:, kept] / np.sqrt(variances[kept])
        #: This matrix times its transpose is the correlations.
        self._factor = axes[:, kept] * np.sqrt(variances[kept])
        # SciPy allows no scale of 0, so a constant coordinate borrows the largest deviation.
        self._scales = np.where(self._deviation, self._deviation, scales.max())
        self.marginals = self._marginal(mean, self._scales)

    def _marginal(self, mean: Any, scale: Any) -> Any:
        return stats.norm(mean, scale)

    def _describe(self) -> str:
        mean = listing(map(number, self._mean))
        return f"multivariate_normal(mean=[{mean}]), of rank {self._whitening.shape[1]}"

    def _as_normal(self, standard: Floats) -> Floats:
        """Let a related law turn its standardised vectors into normal ones."""
        return standard

    def _sizes(self, standard: Floats) -> Floats | float:
        """Return the factor by which each vector's rounding errors may exceed a typical one's."""
        return 1.0

    def _standard(self, rows: Floats) -> Floats:
        return np.asarray((rows - self._mean)[:, self._varying] / self._deviation[self._varying])

    def _gaps(self, grid: Grid) -> Floats:
        """Return each varying coordinate's gap on the grid, in deviations, at a large value."""
        large = grid.snap(abs(self._mean) + 2 * self._deviation)
        return np.asarray(grid.gap(large, 1)[self._varying] / self._deviation[self._varying])

    def _possible(self, recording: Recording, rows: Floats) -> NDArray[np.bool_]:
        """Mark the finite rows that keep their constant coordinates, and lie along no flat axis."""
        # A factor of a singular matrix is only as good as the square root of epsilon.
        epsilon = max(FORMATS[str(recording.dtype_grid)].epsilon, 1e-12)
        slack = 8 * math.sqrt(epsilon * self._varying.size) + 4 * self._gaps(recording.grid).sum()
        standard = self._standard(rows)
        sizes = self._sizes(standard)
        within = (abs(standard @ self._flat_axes) <= slack * sizes).all(axis=1)
        fixed = rows[:, self._deviation == 0]
        mean = self._mean[self._deviation == 0]
        slack = (
            recording.grid.gap(abs(mean), 1) + math.sqrt(epsilon) * self._deviation.max() * sizes
        )
        return np.asarray(within & np.isfinite(rows).all(1) & (abs(fixed - mean) <= slack).all(1))

    def _prepare(self, grid: Grid, rows: Floats, noise: np.random.Generator) -> _Vectors:
        standard = self._as_normal(self._standard(dithered(rows, grid, noise)))
        principal = standard @ self._whitening
        filling = noise.normal(size=(len(rows), self._flat_axes.shape[1])) @ self._flat_axes.T
        white = principal @ self._axes.T + filling
        if self._varying.size < self._mean.size:
            varying = white
            white = noise.normal(size=rows.shape)
            white[:, self._varying] = varying
        return _Vectors(rows, standard, principal, white)

    def _masses(self, rows: Floats, gaps: Floats) -> Floats:
        """Bound each value's chance on a grid with these gaps. A constant has the chance 1."""
        distance = abs(rows - self._mean)
        nearer, further = ((distance + side * gaps) / self._scales for side in (-1.5, 1.5))
        return np.where(self._deviation, self._upper_tail(nearer) - self._upper_tail(further), 1)

    def _upper_tail(self, standard: Floats) -> Floats:
        return np.asarray(special.ndtr(-standard))

    def _central_masses(self, reach: Floats) -> Floats:
        """Bound the chance that each free coordinate lies in a range, given those before it."""
        return np.asarray(special.erf(reach / math.sqrt(2)))

    def _log_chances(self, recording: Recording, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Bound the log of each chosen row's chance, as a product over its free coordinates.

        Given the coordinates before it, a coordinate is normal, with a deviation that the QR
        decomposition finds. Its chance of any interval is at most that of an equally long interval
        around its mean.
        """
        triangle, order = linalg.qr(self._factor.T, mode="r", pivoting=True)
        free = self._varying[order[: len(triangle)]]
        deviations = abs(np.diag(triangle)) * self._deviation[free]
        apparent_grid = ApparentGrid(rows[:, free], recording)
        reach = apparent_grid.gaps(rows[chosen][:, free]) / deviations
        return apparent_grid.log_chances(self._central_masses(reach))

    def _name_value(self, index: int) -> str:
        return f"coordinate {index}"

    def _name_coordinate(self, index: int) -> str:
        """Name one of the standardised coordinates, which are those that vary."""
        return self._name_value(self._varying[index])

    def _pairs(self, grid: Grid, n: int) -> _Pairs:
        """List the sums and differences of all pairs, except those that rounding would blur."""
        first, second = np.tile(np.triu_indices(self._varying.size, 1), 2)
        sign = np.repeat([1.0, -1.0], first.size // 2)
        variance = 2 + 2 * sign * self._correlation[first, second]
        blur = self._gaps(grid) ** 2 / 6
        least = (blur[first] + blur[second]) * math.sqrt(n / 2) / _MOST_BLUR
        kept = variance > np.maximum(least, _LEAST_VARIANCE)
        return _Pairs(first[kept], second[kept], sign[kept], variance[kept])

    def _name_pair(self, pairs: _Pairs, index: int) -> str:
        first, second = (self._name_coordinate(side[index]) for side in (pairs.first, pairs.second))
        return (
            f"The variance of {first} {'plus' if pairs.sign[index] > 0 else 'minus'} {second}, "
            "each in its own standard deviations, as a multiple of the law's,"
        )

    def _totals(self, grid: Grid, n: int) -> Iterator[Totals]:
        each = np.arange(self._varying.size)
        axes = np.arange(self._whitening.shape[1])
        yield from pooling.moment_totals(attrgetter("standard"), each, self._name_coordinate)
        yield from pooling.moment_totals(attrgetter("principal"), axes, self._axis_name.format)
        pairs = self._pairs(grid, n)
        if pairs.sign.size:
            squares = partial(_pair_squares, pairs)
            name_pair = partial(self._name_pair, pairs)
            yield Totals("covariances", squares, "squares", np.ones(pairs.sign.size), name_pair)

    def _coordinates_alone(self) -> Iterator[Projection]:
        for i in self._varying[spread_out(self._varying.size, _MOST_COORDINATES_ALONE)]:
            law = self._marginal(self._mean[i], self._deviation[i])
            yield Projection(self._name_value(i), partial(column, i), law, raw=True, ordered=False)

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        rank = self._whitening.shape[1]
        grid = recording.grid
        alone = list(self._coordinates_alone())
        structure = partial(
            Structure,
            description=self._describe(),
            width=self._mean.size,
            noun=self.noun,
            draw_noun=self._draw_noun,
            rule="A vector must be finite, and lie where the covariance lets it.",
            possible=partial(self._possible, recording),
            log_chances=partial(self._log_chances, recording),
        )
        blur = self._gaps(grid) ** 2 @ self._whitening**2 / 6
        if np.linalg.norm(blur) * math.sqrt(n / 2) > _MOST_BLUR:
            doubt = (
                f"Rounded to {grid}, so many vectors are too coarse to judge their covariance. "
                "Pass finer values, or fewer."
            )
            alone[0] = alone[0]._replace(ordered=True)
            return [structure(projections=alone, doubt=doubt)]
        white = attrgetter("white")
        joint = [
            Projection(self._white_name, white, stats.norm(), per_row=self._mean.size),
            Projection(self._distance_name, _squared_length, stats.chi2(rank)),
        ]
        atoms = AtomSearch(recording, self._masses, self._name_value, attrgetter("values"))
        return [
            structure(
                projections=joint + alone,
                totals=list(self._totals(grid, n)),
                prepare=partial(self._prepare, grid),
                searches=[atoms.search()],
            )
        ]


class NormalMatrices(NormalVectors):
    """Normal matrices. Read row by row, one is a vector whose covariance is a Kronecker product."""

    noun = "entries"
    _draw_noun = "matrices"
    _white_name = "the whitened entries"

    def __init__(self, mean: Floats, among_rows: Floats, among_columns: Floats) -> None:
        if mean.size > _MOST_ENTRIES:
            raise ValueError(
                f"a matrix_normal law may have {_MOST_ENTRIES:,} entries, but has {mean.size:,}"
            )
        super().__init__(mean.ravel(), np.kron(among_rows, among_columns).astype(np.float64))
        self.shape = mean.shape

    def _describe(self) -> str:
        return f"matrix_normal(mean=[{listing(map(number, self._mean))}]), of shape {self.shape}"

    def _name_value(self, index: int) -> str:
        return name_entry(self.shape, index)


def read_normal_vectors(law: Any) -> NormalVectors | None:
    """Recognise a frozen `stats.multivariate_normal` or `stats.matrix_normal`."""
    if isinstance(law, _FROZEN_MATRICES):
        return NormalMatrices(np.asarray(law.mean, float), law.rowcov, law.colcov)
    if not isinstance(law, _FROZEN):
        return None
    return NormalVectors(np.asarray(law.mean, float), np.asarray(law.cov_object.covariance, float))
