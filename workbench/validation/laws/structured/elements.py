"""A SciPy law with array parameters, which gives each element a law of its own.

Each value becomes a normal score under its own law. The scores are independent standard normals in
the shape of the data, so all the tests of one law apply to them. Two things are lost in the noise
that scores add, and are counted apart: the rare values of discrete laws, and atoms.
"""

import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.families import (
    FAMILIES,
    ScipyObject,
    given_parameters,
    is_continuous,
    is_vector,
)
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    ALONE,
    LEAST_DRAWS_ALONE,
    BroadcastLaw,
    Projection,
    Search,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.ties import Coarseness, Ties
from workbench.validation.values.arguments import numeric_array
from workbench.validation.values.grids import FLOAT64, FloatGrid, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

_GROUPS = 4
#: Beyond these parameters SciPy's tails are wrong, and only a single law gets ours.
_MOST_SHAPE = dict.fromkeys(("poisson", "gamma", "erlang", "chi2"), 1e7)
_VALUES, _SCORES = attrgetter("values"), attrgetter("scores")
_MARKED = "away from the likeliest value"


class _ElementDraws(NamedTuple):
    values: Floats
    scores: Floats


def _differ(usual: Floats, is_rare: NDArray[np.bool_], draws: _ElementDraws) -> NDArray[np.bool_]:
    return np.asarray((draws.values != usual) & is_rare)


class _Steps:
    """Each value's step of its own law's CDF, for rows of a law's elements."""

    @np.errstate(all="ignore")
    def __init__(self, law: "ElementLaws", recording: Recording, *, down: bool) -> None:
        self._law, self._frozen, self._shape = law, law.frozen, (-1, *law.shape)
        self._grid = recording.own_floats if law.is_discrete else recording.grid
        self._recording = recording
        self._are_floats = recording.dtype.kind not in "biu"
        self._shares = (0, 1) if down else (0.5, 0.5)
        self._low, self._high = (np.broadcast_to(end, law.shape) for end in law.frozen.support())
        is_wide = self._grid == FLOAT64
        self._is_open = law.family == "uniform" and not (recording.closed or is_wide)
        self._is_open &= isinstance(self._grid, FloatGrid)
        merged = 2.0**-49 if is_wide else 2.0**-20
        self._merged = [
            np.where(np.isfinite(end), np.fmax(tail(end + sign * self._margin(end)), merged), 0)
            for end, tail, sign in ((self._low, law.frozen.cdf, 1), (self._high, law.frozen.sf, -1))
            if not law.is_discrete
        ]

    def _margin(self, end: Floats) -> Floats:
        """Near an end, underflow and the sampler's own grid decide a value, as for a single law."""
        if not isinstance(self._grid, FloatGrid):
            return np.zeros(end.shape)
        least = FORMATS[self._grid.dtype.name].least_normal
        scale = np.maximum(self._law.parameters.get("scale", np.ones(1)), 1)
        floats = (64 if self._grid == FLOAT64 else 2.5) * (self._law.family != "uniform")
        return np.where(end, floats * self._grid.gap(abs(end), 1), 2 * least * scale)

    def _edges(self, x: Floats) -> tuple[Floats, Floats]:
        if self._law.is_discrete:
            if self._are_floats and (self._grid.gap(abs(x[np.isfinite(x)]), 1) > 1).any():
                raise ValueError(f"{self._grid} cannot hold such counts; pass them as integers")
            return x - 0.5, x + 0.5
        x, (down, up) = self._grid.snap(x), self._shares
        return x - down * self._grid.gap(x, -1), x + up * self._grid.gap(x, 1)

    def _allowed(self, rows: Floats) -> NDArray[np.bool_]:
        x = rows.reshape(self._shape)
        if self._law.is_discrete:
            inside = self._frozen.logpmf(x) > -np.inf
        else:  # the parameters may have been rounded too
            slack = self._grid.gap(np.maximum(abs(x), abs(self._law.loc)), 1)
            slack *= (2 if self._grid == FLOAT64 else 1) * np.asarray((x != 0) | (self._low > 0))
            inside = (x + slack * (self._low != 0) >= self._low) & (x - slack <= self._high)
            inside &= x < self._high if self._is_open else True
        return np.asarray(inside & np.isfinite(x)).reshape(rows.shape)

    def possible(self, rows: Floats) -> NDArray[np.bool_]:
        return np.asarray(self._allowed(rows).all(axis=1))

    def rule(self, row: Floats) -> str:
        index = int(self._allowed(row[None]).argmin())
        low, high, x = self._low.flat[index], self._high.flat[index], row[index]
        advice = ""
        if self._is_open and x == high:
            advice = " If a uniform may reach its upper bound, pass closed=True."
        return (
            f"There {self._law.element(index)} is {number(x)}, which its law, from {number(low)} "
            f"to {number(high)}, rules out.{advice}"
        )

    def masses(self, rows: Floats, gaps: Floats) -> Floats:
        """Bound the chance of each value of a continuous law, on a grid with these gaps.

        Rounding twice can put three values' shares on one.
        """
        x, reach = rows.reshape(self._shape), 1.5 * gaps.reshape(self._shape)
        lower, upper = self._frozen.cdf(x - reach), self._frozen.cdf(x + reach)
        low, high = self._merged
        masses = upper - lower + low * (lower <= low) + high * (1 - upper <= high)
        if self._law.family == "uniform" and isinstance(self._grid, FloatGrid):
            # Many uniforms are evenly spaced, with as many bits as the dtype's fraction.
            masses += FORMATS[self._grid.dtype.name].epsilon
        return np.asarray(masses).reshape(rows.shape)

    def log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        own = rows[chosen]
        if self._law.is_discrete:
            logs = self._frozen.logpmf(own.reshape(self._shape))
            return np.asarray(logs.reshape(own.shape).sum(axis=1))
        coarseness = Coarseness(rows, self._recording)
        return coarseness.log_chances(self.masses(own, coarseness.gaps(own)))

    def prepare(self, rows: Floats, noise: np.random.Generator) -> _ElementDraws:
        x, law = rows.reshape(self._shape), self._frozen
        (lower, upper), share = self._edges(x), noise.random(x.shape)
        if self._law.is_discrete:
            below, above = law.cdf(lower), law.sf(upper)
            z = pooling.step_scores(below, law.pmf(x), above, noise)
        else:
            head = share * law.cdf(upper) + (1 - share) * law.cdf(lower)
            tail = share * law.sf(upper) + (1 - share) * law.sf(lower)
            (low, high), share = self._merged, noise.random(x.shape)
            at_low, at_high = head < low, tail < high
            head = np.where(at_low, share * low, np.where(at_high, 1 - share * high, head))
            tail = np.where(at_low, 1 - share * low, np.where(at_high, share * high, tail))
            z = pooling.normal_scores(head, tail)
        if np.isnan(z).any():
            raise ValueError(f"SciPy cannot compute the CDF of {self._law.description}")
        return _ElementDraws(rows, z.reshape(rows.shape))


class ElementLaws(BroadcastLaw):
    def __init__(self, frozen: Any, family: str, parameters: dict[str, NDArray[Any]]) -> None:
        self.frozen, self.family, self.parameters = frozen, family, parameters
        self.loc = parameters.get("loc", np.zeros(1))
        ends = np.broadcast_arrays(*frozen.support(), *parameters.values())[:2]
        self.shape = ends[0].shape
        self.is_discrete = not is_continuous(frozen)
        self.marginals = None if self.is_discrete else frozen
        self.description = f"{family}, with parameters for each element of shape {self.shape}"
        if not ends[0].size:
            raise ValueError(f"law has no elements: {self.description}")
        if (wrong := np.isnan(ends).any(axis=0) | ~np.isfinite(self.loc)).any():
            place = self.element(int(wrong.argmax()))
            raise ValueError(f"law has parameters outside their range, first for {place}")

    def _alone(self, index: int) -> Any:
        given = self.parameters.items()
        return self.frozen.dist(**{k: np.broadcast_to(v, self.shape).flat[index] for k, v in given})

    def _projections(self, n: int) -> Iterator[Projection]:
        width = math.prod(self.shape)
        given = self.parameters.values()
        are_alike = bool(given) and all(values.min() == values.max() for values in given)
        name = "all elements' normal scores"
        yield Projection(name, _SCORES, stats.norm(), per_row=width, ordered=not are_alike)
        if are_alike:
            yield Projection("all elements", np.asarray, self._alone(0), per_row=width, raw=True)
        for i in spread_out(width, ALONE) if n >= LEAST_DRAWS_ALONE and self.parameters else ():
            own = partial(column, i)
            ordered = self.is_discrete and i == 0
            yield Projection(self.element(i), own, self._alone(i), raw=True, ordered=ordered)

    @np.errstate(all="ignore")
    def _rare_values(self) -> tuple[list[Projection], list[Totals], list[Search]]:
        """A value that has most of an element's probability is also its median."""
        if not self.is_discrete:
            return [], [], []
        usual = np.broadcast_to(self.frozen.ppf(0.5), self.shape)
        chances = (self.frozen.cdf(usual - 0.5) + self.frozen.sf(usual + 0.5)).ravel()
        is_rare = (chances > 0) & (chances < pooling.RARE)
        if not is_rare.any():
            return [], [], []
        marks = partial(_differ, usual.ravel(), is_rare)
        chances = np.where(is_rare, chances, 0)
        return (
            list(pooling.row_counts(marks, chances[is_rare], _MARKED)),
            [pooling.element_counts(marks, chances, _MARKED, self.element)],
            pooling.searches(marks, _MARKED, self.element),
        )

    def _totals(self) -> Iterator[Totals]:
        width = math.prod(self.shape)
        yield from pooling.moments(_SCORES, np.arange(width), self.element)
        # With few draws of many elements, a fault shows among those with like parameters.
        for name, values in self.parameters.items() if width > 2 * _GROUPS else ():
            if values.min() < values.max():
                order = np.argsort(np.broadcast_to(values, self.shape), axis=None, kind="stable")
                groups = np.argsort(order) * _GROUPS // width
                yield from pooling.moments(_SCORES, groups, partial(_quarter, name))

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        if recording.closed and self.family != "uniform":
            raise ValueError("closed=True is for a uniform law, whose upper bound it allows")
        if self.is_discrete and recording.stated:
            raise ValueError("rounding= cannot be used with a discrete law for each element")
        may_round_down = self.family == "uniform" and isinstance(recording.grid, FloatGrid)
        ways = (False, True) if may_round_down and recording.grid != FLOAT64 else (False,)
        return [self._structure(recording, n, down=down) for down in ways]

    def _structure(self, recording: Recording, n: int, *, down: bool) -> Structure:
        steps = _Steps(self, recording, down=down)
        views, totals, searches = self._rare_values()
        if not self.is_discrete:
            searches.append(Ties(recording, steps.masses, self.element, _VALUES, _SCORES).search())
        return Structure(
            self.description,
            math.prod(self.shape),
            self.noun,
            steps.rule,
            steps.possible,
            [*self._projections(n), *views],
            [*self._totals(), *totals],
            prepare=steps.prepare,
            searches=searches,
            log_chances=steps.log_chances,
        )


def _quarter(parameter: str, index: int) -> str:
    place = ("lowest", "second", "third", "highest")[index]
    return f"the quarter of the elements with the {place} {parameter}"


def read_elements(law: Any) -> ElementLaws | None:
    if isinstance(law, ScipyObject):
        return ElementLaws(law, law.name, {}) if np.ndim(law.support()[0]) else None
    if not isinstance(family := getattr(law, "dist", None), FAMILIES):
        return None
    given = given_parameters(law)
    if not any(np.ndim(value) and not is_vector(family, key) for key, value in given.items()):
        return None
    if family.name in ("poisson_binom", "vonmises", "wrapcauchy"):
        raise ValueError(f"{family.name} cannot have a law for each element; check each alone")
    arrays = {key: numeric_array(key, value).astype(np.float64) for key, value in given.items()}
    if family.name in _MOST_SHAPE and (arrays[family.shapes] > _MOST_SHAPE[family.name]).any():
        raise ValueError(
            f"with a law for each element, {family.name}'s {family.shapes} may reach "
            f"{_MOST_SHAPE[family.name]:g}; check larger ones alone"
        )
    return ElementLaws(family(**arrays), family.name, arrays)
