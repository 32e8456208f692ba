"""SciPy's uniform_direction and vonmises_fisher: vectors of length 1.

A uniform direction in d dimensions is a normal vector over its length, and that length is an
independent chi(d). So a direction times a fresh chi(d) is a vector of independent normals. In few
dimensions the fresh length hides some of what the direction says, so two views do without it. The
part along any axis is a beta((d - 1) / 2, (d - 1) / 2), stretched to [-1, 1]. And the angles in the
planes of coordinates 0 and 1, 2 and 3, and so on, are independent uniforms.

The von Mises-Fisher law has a density proportional to exp(kappa cos(a)), where a is the angle from
the mean direction mu. The *bearing*, which is the way in which a vector leans from mu, is a uniform
direction in the d - 1 other dimensions, and is independent of a. So the bearing gives d - 1 scores,
and the angle's normal score is the last. `_AngleLaw` integrates the law of the angle.

The usual samplers draw cos(a) first, which rounds to 1 for the smallest angles. So a very small
angle is taken to say only that it is small, and to have no bearing. `scored.py` has the other
allowances for rounding.
"""

import math
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, special, stats

from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import Projection, Totals, spread_out
from workbench.validation.laws.structured.scored import (
    Precision,
    ScoredLaw,
    Views,
    blended,
    lengths,
    normal_view,
)
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_UNIFORM = type(stats.uniform_direction(2))
_VON_MISES_FISHER = type(stats.vonmises_fisher([1, 0], 1))
#: Up to so many coordinates are also judged alone.
_MOST_COORDINATES_ALONE = 3
#: A score beyond this counts as large.
_LARGE = 2.5
#: A cosine within so many rounding errors of 1 or -1 says only that it is near.
_ERRORS_FROM_A_POLE = 16
#: A cosine's error is excused up to this many of its deviations, over the draws' fourth root.
_MOST_COSINE_ERROR = 0.1
#: The angle's CDF is tabulated at so many points, over so many widths on each side of its mode.
_TABLE_POINTS = 2**16
_TABLE_REACH = 50
#: Beyond this, float64 cannot tell the vectors from mu.
_MOST_KAPPA = 1e30


def as_normals(vectors: Floats, dimension: int, noise: np.random.Generator) -> Floats:
    """Give each vector, along the last axis, the length of a fresh normal one of this dimension."""
    fresh = np.sqrt(noise.chisquare(dimension, (*vectors.shape[:-1], 1)))
    return vectors * (fresh / np.maximum(lengths(vectors), 1e-300))


def unit_gap(precision: Precision, dimension: int) -> float:
    """Bound the distance between neighbouring unit vectors on the grid."""
    if dimension == 1:  # Rounding leaves 1 and -1 as they are.
        return 0.0
    return math.sqrt(dimension) * float(precision.gap([min(2 / math.sqrt(dimension), 0.99)])[0])


def coordinate_law(dimension: int) -> Any:
    """Return the law of one coordinate of a uniform direction."""
    return stats.beta((dimension - 1) / 2, (dimension - 1) / 2, loc=-1, scale=2)


def log_uniform_density(dimension: int) -> float:
    """Return minus the log of the area of the unit sphere."""
    return math.lgamma(dimension / 2) - math.log(2) - dimension / 2 * math.log(math.pi)


def sphere_masses(log_density: float, vectors: Floats, gaps: Floats) -> Floats:
    """Bound the chance of a box around each unit vector, under a density that is at most this.

    Seen along the largest coordinate x, the sphere's patch in the box is no larger than the box's
    face, and is foreshortened by |x|. The result has a factor for each side of that face.
    """
    count, dimension = vectors.shape
    if dimension == 1:
        return np.ones((count, 1))
    is_largest = np.arange(dimension) == abs(vectors).argmax(axis=1)[:, None]
    slant = np.maximum(abs(vectors) - gaps, 1e-300)[is_largest]
    sides = 2 * gaps[~is_largest].reshape(count, dimension - 1)
    return np.asarray(sides * np.exp((log_density - np.log(slant)) / (dimension - 1))[:, None])


def _part_along(axis: Floats, views: Views) -> Floats:
    return np.asarray(np.clip(views["directions"] @ axis, -1, 1))


def _plane_angles(views: Views) -> Floats:
    scores = views["scores"]
    return np.degrees(np.arctan2(scores[:, 1::2], scores[:, :-1:2]))


def _count_large(views: Views) -> NDArray[Any]:
    return np.array([(abs(views["scores"]) > _LARGE).sum()])


class _UnitVectors(ScoredLaw):
    """A law of vectors whose length is 1."""

    noun = "coordinates"
    draw_noun = "vectors"
    #: How far from 1 the length may be, because the law's own parameters were rounded.
    _length_error = 0.0

    def _keeps_rules(self, precision: Precision, draws: Floats) -> NDArray[np.bool_]:
        [dimension] = self.shape
        slack = precision.slack(dimension) + 2 * unit_gap(precision, dimension) + self._length_error
        return np.asarray(abs(lengths(draws)[:, 0] - 1) <= slack)

    def _broken_rule(self, precision: Precision, draw: Floats) -> str:
        return f"A direction must have length 1, but this has length {math.hypot(*draw):.9g}."


class UniformDirections(_UnitVectors):
    """Directions that are uniform on the sphere, in this dimension."""

    scores_name = "the coordinates, once each direction is given the length of a normal vector"

    def __init__(self, dimension: int) -> None:
        super().__init__((dimension,), f"uniform_direction(dim={dimension})")

    def _blur(self, precision: Precision) -> float:
        return unit_gap(precision, self.shape[0])

    def _views(self, precision: Precision, draws: Floats, noise: np.random.Generator) -> Views:
        scores = blended(as_normals(draws, self.shape[0], noise), self._blur(precision), noise)
        return {"scores": scores, "directions": scores / lengths(scores)}

    def _projections(self) -> Iterator[Projection]:
        [dimension] = self.shape
        view = partial(Projection, ordered=False, explains=False)
        if dimension > 1:
            planes = "coordinates 0 and 1" + (", of 2 and 3, and so on" if dimension > 3 else "")
            name = f"the angle, in degrees, in the plane of {planes}"
            turn = stats.uniform(-180, 360)
            # On a circle the angle is all there is, so it shows dependence better than the scores.
            yield view(name, _plane_angles, turn, per_row=dimension // 2, ordered=dimension == 2)
        if dimension > 2:
            law = coordinate_law(dimension)
            for index in spread_out(dimension, _MOST_COORDINATES_ALONE):
                axis = (np.arange(dimension) == index).astype(np.float64)
                yield view(f"coordinate {index}", partial(_part_along, axis), law)
            diagonal = np.full(dimension, 1 / math.sqrt(dimension))
            yield view(
                "the part along the diagonal (1, 1, ...)", partial(_part_along, diagonal), law
            )

    def _totals(self) -> Iterator[Totals]:
        each = np.arange(self.shape[0])
        yield from pooling.moment_totals(itemgetter("scores"), each, "coordinate {}".format)
        # A point of a cube has too few large coordinates, and most other shapes have too many.
        chance = 2 * special.ndtr(-_LARGE)
        mean = np.array([each.size * chance])
        name = (
            f"The number of coordinates beyond ±{_LARGE}, once each direction is given the length "
            "of a normal vector,"
        ).format
        yield Totals("large-coordinates", _count_large, "trials", mean, name, mean * (1 - chance))

    def _masses(self, precision: Precision, vectors: Floats, gaps: Floats) -> Floats:
        return sphere_masses(log_uniform_density(self.shape[0]), vectors, gaps)


class _AngleLaw:
    """The law of a von Mises-Fisher vector's angle a from mu, as a table.

    The table is over y = log(tan(a / 2)), which keeps the digits of angles near 0 and near pi. Then
    sin(a) = 1 / cosh(y), and the density of y is proportional to

        exp(-kappa (1 - cos(a))) / cosh(y)**(d - 1).

    That is one smooth bump, about 1 / sqrt(d - 1) wide whatever kappa is, with its mode where
    sinh(2 y) = -2 kappa / (d - 1). So one even grid serves all parameters, and the trapezoid rule
    on it gives the CDF to within 1e-6.
    """

    def __init__(self, dimension: int, kappa: float) -> None:
        mode = -math.asinh(2 * kappa / (dimension - 1)) / 2
        reach = _TABLE_REACH / math.sqrt(dimension - 1)
        self._points = y = np.linspace(mode - reach, mode + reach, _TABLE_POINTS)
        drop = 2 * special.expit(2 * y)  # This is 1 - cos(a).
        log_density = -kappa * drop - (dimension - 1) * (np.logaddexp(y, -y) - math.log(2))
        density = np.exp(log_density - log_density.max())
        below = integrate.cumulative_trapezoid(density, y, initial=0)
        above = integrate.cumulative_trapezoid(density[::-1], -y[::-1], initial=0)[::-1]
        self._scores = pooling.normal_scores(below / below[-1], above / below[-1])
        mean_drop = np.average(drop, weights=density)
        self.cosine_deviation = math.sqrt(np.average((drop - mean_drop) ** 2, weights=density))
        #: The log of the density on the sphere at mu, where that density is highest.
        self.log_peak = log_uniform_density(dimension - 1) - log_density.max() - math.log(below[-1])

    def scores(self, from_mu: Floats, from_opposite: Floats) -> Floats:
        """Return the angles' normal scores, given 1 - cos(a) and 1 + cos(a)."""
        with np.errstate(divide="ignore"):
            y = (np.log(np.maximum(from_mu, 0)) - np.log(np.maximum(from_opposite, 0))) / 2
        return np.asarray(np.interp(y, self._points, self._scores))

    def cap_masses(self, depth: float) -> tuple[float, float]:
        """Return the chances of a cosine within `depth` of 1, and of one within `depth` of -1."""
        near, far = self.scores(np.array([depth, 2 - depth]), np.array([2 - depth, depth]))
        return float(special.ndtr(near)), float(special.ndtr(-far))


class VonMisesFisher(_UnitVectors):
    """Directions that gather around `mu`, the more tightly the larger `kappa` is."""

    scores_name = "the coordinates, once the angle and the bearing from mu are made normal"

    def __init__(self, mu: Floats, kappa: float) -> None:
        description = f"vonmises_fisher(mu=[{listing(map(number, mu))}], kappa={number(kappa)})"
        super().__init__(mu.shape, description)
        if not 0 <= kappa <= _MOST_KAPPA:
            raise ValueError(f"kappa may be from 0 to {_MOST_KAPPA:g}, but is {kappa}")
        self._mu = mu / math.hypot(*mu)
        self._length_error = 4 * abs(math.hypot(*mu) - 1)
        self._kappa = kappa
        self._angle = _AngleLaw(mu.size, kappa)

    def _smoothing(self, precision: Precision) -> float:
        """Return the deviation of a noise that hides the grid's ripples from so many draws.

        It is a multiple of the grid's widest step across mu. The ripples' height falls with the
        square of that multiple, and the height that n draws can show falls with the root of n.
        """
        deviation = 1 / math.sqrt(self._kappa + self._mu.size)
        gaps = precision.gap(np.minimum(abs(self._mu) + 2 * deviation, 0.99))
        # An error along mu changes only the length, so each gap counts by its part across mu.
        across = np.sqrt(np.clip(1 - self._mu**2 + deviation**2, 0, 1))
        return float((gaps * across).max() * (1 + precision.n**0.25 / 16))

    def _blur(self, precision: Precision) -> float:
        dimension = self._mu.size
        # The smoothing adds more to a variance than rounding does, and so counts for more.
        in_deviations = 1.5 * self._smoothing(precision) * math.sqrt(self._kappa + dimension)
        # Every coordinate's error widens the angle, which is the sharper the more there are.
        return float(in_deviations * (dimension - 1) ** 0.25)

    def _cosine_error(self, precision: Precision) -> float:
        """Return the error that a sampler may make in cos(a).

        A sampler that loses more of a narrow law than this is wrong, since the vectors' own
        coordinates could have held the angle.
        """
        most = _MOST_COSINE_ERROR * self._angle.cosine_deviation / precision.n**0.25
        return min(precision.epsilon, most)

    def _views(self, precision: Precision, draws: Floats, noise: np.random.Generator) -> Views:
        mu = self._mu
        # The angle's score magnifies the ripples near mu, so they are smoothed before it is taken.
        draws = draws + self._smoothing(precision) * noise.normal(size=draws.shape)
        directions = draws / lengths(draws)
        error = self._cosine_error(precision)
        smear = error * noise.normal(size=len(draws))
        # Half a squared chord is 1 - cos(a), without the cancellation.
        from_mu = ((directions - mu) ** 2).sum(axis=1) / 2 + smear
        from_opposite = ((directions + mu) ** 2).sum(axis=1) / 2 - smear
        angles = self._angle.scores(from_mu, from_opposite)

        depth = _ERRORS_FROM_A_POLE * error
        near_mass, far_mass = self._angle.cap_masses(depth)
        is_near, is_far = from_mu < depth, from_opposite < depth
        angles[is_near] = special.ndtri(near_mass * (1 - noise.random(is_near.sum())))
        angles[is_far] = -special.ndtri(far_mass * (1 - noise.random(is_far.sum())))
        leaning = directions - mu
        leaning[is_near | is_far] = noise.normal(size=((is_near | is_far).sum(), mu.size))
        bearings = as_normals(leaning - np.outer(leaning @ mu, mu), mu.size - 1, noise)

        scores = blended(bearings + np.outer(angles, mu), self._blur(precision), noise)
        return {"scores": scores, "angles": (scores @ mu)[:, None]}

    def _projections(self) -> Iterator[Projection]:
        name = "the angle from mu, as a normal score that rises with it"
        yield normal_view(name, "angles", ordered=True)

    def _totals(self) -> Iterator[Totals]:
        yield from pooling.moment_totals(
            itemgetter("angles"), np.zeros(1, np.intp), "the angle from mu".format
        )
        each = np.arange(self._mu.size)
        name = "coordinate {}, once the angle and the bearing from mu are made normal,".format
        yield from pooling.moment_totals(itemgetter("scores"), each, name)

    def _masses(self, precision: Precision, vectors: Floats, gaps: Floats) -> Floats:
        masses = sphere_masses(self._angle.log_peak, vectors, gaps)
        # One rounded cosine stands for a band of angles, and one that rounds to 1 has no bearing.
        error = 4 * precision.epsilon
        caps = sum(self._angle.cap_masses(error))
        masses[:, 0] += caps + error / self._angle.cosine_deviation
        is_a_pole = (abs(abs(vectors) - abs(self._mu)) <= error + gaps).all(axis=1)
        masses[is_a_pole, 1:] = 1
        return masses


def read_directions(law: Any) -> ScoredLaw | None:
    """Recognise a frozen `stats.uniform_direction` or `stats.vonmises_fisher`."""
    if isinstance(law, _UNIFORM):
        return UniformDirections(int(law.dim))
    if isinstance(law, _VON_MISES_FISHER):
        return VonMisesFisher(np.asarray(law.mu, np.float64), float(law.kappa))
    return None
