"""SciPy's ortho_group and special_ortho_group: uniform orthogonal matrices, and uniform rotations.

Take a square matrix of independent normals, and write it as Q R, where Q is orthogonal and R is
upper triangular with a positive diagonal. Then Q is uniform, and R is independent of it: R[i, i] is
a chi(d - i), and the entries above the diagonal are normals. So a uniform Q times a fresh R is a
matrix of independent normals again, and those are the scores. A uniform rotation becomes a uniform
orthogonal matrix once its last column is given a random sign.

The fresh R mixes each column of Q with those before it, which dilutes a fault in a late column. So
there are more views. Every row and every column is a uniform direction (see `directions.py`), which
judges each entry's mean and variance. The determinant is a fair sign, unless it must be 1. And the
angle t of a rotation is uniform in the plane, and has the CDF (t - sin(t)) / pi in space.
"""

import math
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import Projection, Totals, name_entry
from workbench.validation.laws.structured.directions import (
    as_normals,
    coordinate_law,
    log_uniform_density,
    sphere_masses,
    unit_gap,
)
from workbench.validation.laws.structured.scored import (
    Precision,
    ScoredLaw,
    Views,
    blended,
    lengths,
    normal_view,
)
from workbench.validation.values.sample import Floats

_ORTHOGONAL = type(stats.ortho_group(2))
_ROTATIONS = type(stats.special_ortho_group(2))
#: The views of single rows and columns, with each one's place in a stack of matrices.
_EDGES = {
    "first column": np.s_[:, :, 0],
    "last column": np.s_[:, :, -1],
    "first row": np.s_[:, 0],
    "last row": np.s_[:, -1],
}


def _fresh_triangles(count: int, dimension: int, noise: np.random.Generator) -> Floats:
    """Draw the factors R of so many normal matrices."""
    triangles = np.triu(noise.normal(size=(count, dimension, dimension)))
    each = np.arange(dimension)
    triangles[:, each, each] = np.sqrt(noise.chisquare(dimension - each, (count, dimension)))
    return triangles


def _angles_in_space(rotations: Floats) -> Floats:
    """Return the angle t by which each matrix turns space around its axis a."""
    transposes = rotations.swapaxes(1, 2)
    twice_cosine = np.trace(rotations, axis1=1, axis2=2) - 1
    twist = (rotations - transposes)[:, [2, 0, 1], [1, 2, 0]]  # This is 2 sin(t) a.
    # Near a half turn the twist is mostly rounding error, so only its part along the axis counts.
    # Each row of this matrix is a multiple of the axis.
    multiples = rotations + transposes - twice_cosine[:, None, None] * np.eye(3)
    longest = multiples[np.arange(len(rotations)), lengths(multiples)[:, :, 0].argmax(axis=1)]
    axes = np.where(twice_cosine[:, None] < 0, longest, twist)
    twice_sine = abs((twist * axes).sum(axis=1)) / np.maximum(lengths(axes)[:, 0], 1e-300)
    return np.asarray(np.arctan2(twice_sine, twice_cosine))


def _angle_scores(rotations: Floats) -> Floats:
    """Return the normal score of the angle of each rotation of space."""
    angle = _angles_in_space(rotations)
    below = (angle - np.sin(angle)) / math.pi
    # The CDF is known only to within float64's error, so no tail is taken to be smaller.
    below = np.clip(below, 1e-15, 1 - 1e-15)
    return pooling.normal_scores(below, 1 - below)


def _angles_in_the_plane(views: Views) -> Floats:
    x, y = views["first column"].T
    return np.asarray(np.degrees(np.arctan2(y, x)))


def _entry(row: int, column: int, views: Views) -> Floats:
    normals = views["columns"][:, :, column]
    return np.asarray(normals[:, row] / lengths(normals)[:, 0])


def _count_rotations(views: Views) -> NDArray[Any]:
    return np.array([(views["signs"] > 0).sum()])


def _errors_in_products(matrices: Floats) -> Floats:
    """Return how far each inner product of two columns is from 1 or 0."""
    return np.asarray(abs(matrices.swapaxes(-1, -2) @ matrices - np.eye(matrices.shape[-1])))


class OrthogonalMatrices(ScoredLaw):
    """Uniform orthogonal matrices. With `special`, they are the ones whose determinant is 1."""

    noun = "entries"
    draw_noun = "matrices"
    scores_name = "the entries, once each matrix is made normal by a random triangular factor"

    def __init__(self, dimension: int, *, special: bool) -> None:
        family = "special_ortho_group" if special else "ortho_group"
        super().__init__((dimension, dimension), f"{family}(dim={dimension})")
        self._dimension = dimension
        self._special = special

    def _slack(self, precision: Precision) -> float:
        return 4 * precision.slack(self._dimension) + 4 * unit_gap(precision, self._dimension)

    def _keeps_rules(self, precision: Precision, draws: Floats) -> NDArray[np.bool_]:
        is_orthogonal = (_errors_in_products(draws) <= self._slack(precision)).all(axis=(1, 2))
        # Rounding that moves a column so far could change the determinant's sign.
        if self._special and unit_gap(precision, self._dimension) < 0.5:
            return np.asarray(is_orthogonal & (np.linalg.slogdet(draws).sign > 0))
        return np.asarray(is_orthogonal)

    def _broken_rule(self, precision: Precision, draw: Floats) -> str:
        errors = _errors_in_products(draw)
        if errors.max() <= self._slack(precision):
            return "A rotation must have determinant 1, but this is a reflection, with -1."
        first, second = divmod(int(errors.argmax()), self._dimension)
        product = draw[:, first] @ draw[:, second]
        fault = f"columns {first} and {second} have the inner product {product:.3g}"
        if first == second:
            fault = f"column {first} has length {math.sqrt(product):.9g}"
        return f"The matrix must be orthogonal, but {fault}."

    def _blur(self, precision: Precision) -> float:
        return unit_gap(precision, self._dimension)

    def _views(self, precision: Precision, draws: Floats, noise: np.random.Generator) -> Views:
        count, dimension = len(draws), self._dimension
        signs = np.linalg.slogdet(draws).sign
        triangles = _fresh_triangles(count, dimension, noise)
        if self._special:
            triangles[:, -1, -1] *= noise.choice([-1, 1], count)
        normals = {
            name: as_normals(draws[place], dimension, noise) for name, place in _EDGES.items()
        }
        normals["scores"] = draws @ triangles
        normals["columns"] = as_normals(draws.swapaxes(1, 2), dimension, noise).swapaxes(1, 2)
        if dimension == 3:
            rotations = draws.copy()
            rotations[:, :, -1] *= signs[:, None]
            normals["angles"] = _angle_scores(rotations)
        views = {key: blended(each, self._blur(precision), noise) for key, each in normals.items()}
        return views | {"signs": signs, "diagonal": np.diagonal(views["scores"], 0, 1, 2)}

    def _projections(self) -> Iterator[Projection]:
        dimension = self._dimension
        if dimension == 2:
            name = "the angle of the first column, in degrees"
            yield Projection(name, _angles_in_the_plane, stats.uniform(-180, 360), explains=False)
        if dimension == 3:
            name = "the angle of rotation, as a normal score that rises with it"
            if not self._special:
                name += ", once a reflection's last column is negated"
            yield normal_view(name, "angles")
        if dimension > 3:
            for key in _EDGES:
                yield normal_view(f"the {key}, given the length of a normal vector", key, dimension)
        if dimension > 2:
            last = dimension - 1
            law = coordinate_law(dimension)
            for row, column in [(0, 0), (0, last), (last, 0), (last, last)]:
                name, entry = f"entry [{row}, {column}]", partial(_entry, row, column)
                yield Projection(name, entry, law, ordered=False, explains=False)

    def _totals(self) -> Iterator[Totals]:
        if not self._special:
            name = "The number of matrices whose determinant is 1, and not -1,".format
            yield Totals("determinants", _count_rotations, "binomial", np.array([0.5]), name)
        if self._dimension > 1:
            each = np.arange(self._dimension**2).reshape(self.shape)
            yield from pooling.moment_totals(
                itemgetter("columns"), each, partial(name_entry, self.shape)
            )
            together = np.zeros(self._dimension, np.intp)
            yield from pooling.moment_totals(
                itemgetter("diagonal"), together, "the diagonal".format
            )

    def _masses(self, precision: Precision, vectors: Floats, gaps: Floats) -> Floats:
        # A formula such as 1 - 2 (y y + z z) leaves a small entry with the error of a large one.
        gaps = np.maximum(gaps, precision.epsilon)
        return sphere_masses(log_uniform_density(self._dimension), vectors, gaps)


def read_orthogonal(law: Any) -> OrthogonalMatrices | None:
    """Recognise a frozen `stats.ortho_group` or `stats.special_ortho_group`."""
    if not isinstance(law, (_ORTHOGONAL, _ROTATIONS)):
        return None
    return OrthogonalMatrices(int(law.dim), special=isinstance(law, _ROTATIONS))
