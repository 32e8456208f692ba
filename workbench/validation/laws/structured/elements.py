"""A SciPy law with array parameters, which gives each element a law of its own.

Under `stats.norm([0, 10])`, a draw is a pair, and its two values cannot be pooled as they are. So
each value becomes a normal score under its element's law, as `pooling.py` explains. If the sampler
is sound, the scores are independent standard normals in the shape of the data, and all the tests of
one law apply to them.

Scores add noise, which hides two things that are therefore counted apart: the rare values of a
discrete law (`pooling.py`), and a continuous law's *atoms*, or values that come too often
(`ties.py`). Rounding and the ends of the support get the allowances that `laws/continuous.py`
explains for a single law.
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
from workbench.validation.laws.continuous import END_MASS, END_MASS_IN_FLOAT64
from workbench.validation.laws.families import (
    FAMILIES,
    ScipyObject,
    given_parameters,
    is_continuous,
    is_vector,
)
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    LEAST_DRAWS_ALONE,
    MOST_JUDGED_ALONE,
    BroadcastLaw,
    Projection,
    Search,
    Structure,
    Totals,
    column,
    spread_out,
)
from workbench.validation.laws.structured.ties import ApparentGrid, AtomSearch
from workbench.validation.values.arguments import numeric_array
from workbench.validation.values.grids import FLOAT64, FloatGrid, Grid, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

_QUARTERS = 4
#: Beyond these parameters SciPy's tails are wrong. We replace those only for a single law.
_MOST_SHAPE = dict.fromkeys(("poisson", "gamma", "erlang", "chi2"), 1e7)
_VALUES = attrgetter("values")
_SCORES = attrgetter("scores")
_MARK_MEANING = "away from the likeliest value"


class _ElementDraws(NamedTuple):
    """A chunk as it is prepared: the values and their normal scores, with a row for each draw."""

    values: Floats
    scores: Floats


def _rare_marks(
    usual: Floats, is_rare: NDArray[np.bool_], draws: _ElementDraws
) -> NDArray[np.bool_]:
    """Mark the values that are not the `usual` one, in the elements where that is rare."""
    return np.asarray((draws.values != usual) & is_rare)


class _RoundedElements:
    """The elements' laws, rounded as the data is: to nearest, or else `down`.

    The methods take flat rows, and reshape them so that SciPy can broadcast the parameters.
    """

    @np.errstate(all="ignore")
    def __init__(self, law: "ElementLaws", recording: Recording, *, down: bool) -> None:
        self._law = law
        self._frozen = law.frozen
        self._shape = (-1, *law.shape)
        self._grid = recording.dtype_grid if law.is_discrete else recording.grid
        self._recording = recording
        self._are_floats = recording.dtype.kind not in "biu"
        #: The shares of the gaps below and above a grid value that round to that value.
        self._shares = (0, 1) if down else (0.5, 0.5)
        self._low, self._high = (np.broadcast_to(end, law.shape) for end in law.frozen.support())
        is_float64 = self._grid == FLOAT64
        #: Whether a value on the upper bound is impossible.
        self._is_open = (
            law.family == "uniform"
            and isinstance(self._grid, FloatGrid)
            and not (recording.closed or is_float64)
        )
        #: For a continuous law, the masses that count as one value at the lower and upper ends.
        self._end_masses: list[Floats] = []
        if not law.is_discrete:
            least_mass = END_MASS_IN_FLOAT64 if is_float64 else END_MASS
            ends = (self._low, law.frozen.cdf, 1), (self._high, law.frozen.sf, -1)
            for end, tail, inward in ends:
                mass = np.fmax(tail(end + inward * self._margin(end)), least_mass)
                self._end_masses.append(np.where(np.isfinite(end), mass, 0))

    def _margin(self, end: Floats) -> Floats:
        """Return the distance from an end within which a sampler's arithmetic decides a value."""
        if not isinstance(self._grid, FloatGrid):
            return np.zeros(end.shape)
        least = FORMATS[self._grid.dtype.name].least_normal
        scale = np.maximum(self._law.parameters.get("scale", np.ones(1)), 1)
        floats = self._law.float64_margin if self._grid == FLOAT64 else 2.5
        if self._law.family == "uniform":
            floats = 0
        return np.where(end, floats * self._grid.gap(abs(end), 1), 2 * least * scale)

    def _edges(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each value on the grid, and the offsets of the edges of its interval."""
        if self._law.is_discrete:
            if self._are_floats and (self._grid.gap(abs(x[np.isfinite(x)]), 1) > 1).any():
                raise ValueError(f"{self._grid} cannot hold such counts; pass them as integers")
            return x, np.array(-0.5), np.array(0.5)
        x = self._grid.snap(x)
        down, up = self._shares
        return x, -down * self._grid.gap(x, -1), up * self._grid.gap(x, 1)

    def _allowed(self, rows: Floats) -> NDArray[np.bool_]:
        """Mark each value that its element's law can give."""
        x = rows.reshape(self._shape)
        if self._law.is_discrete:
            inside = self._frozen.logpmf(x) > -np.inf
        else:  # The parameters may have been rounded too, so an end that is not 0 gets some slack.
            slack = self._grid.gap(np.maximum(abs(x), abs(self._law.loc)), 1)
            slack *= (2 if self._grid == FLOAT64 else 1) * np.asarray((x != 0) | (self._low > 0))
            inside = (x + slack * (self._low != 0) >= self._low) & (x - slack <= self._high)
            inside &= self._law.has_mass_near(x, self._grid)
            if self._is_open:
                inside &= x < self._high
        return np.asarray(inside & np.isfinite(x)).reshape(rows.shape)

    def possible(self, rows: Floats) -> NDArray[np.bool_]:
        return np.asarray(self._allowed(rows).all(axis=1))

    def rule(self, row: Floats) -> str:
        """Say which element of an impossible row is at fault."""
        index = int(self._allowed(row[None]).argmin())
        low, high = self._low.flat[index], self._high.flat[index]
        x = row[index]
        advice = ""
        if self._is_open and x == high:
            advice = " If a uniform may reach its upper bound, pass closed=True."
        return (
            f"There {self._law.element(index)} is {number(x)}, which its law, from {number(low)} "
            f"to {number(high)}, rules out.{advice}"
        )

    def masses(self, rows: Floats, gaps: Floats) -> Floats:
        """Bound the chance of each value of a continuous law, on a grid with these gaps.

        Rounding twice can put three values' shares on one, so the bound reaches 1.5 gaps each way.
        """
        x = rows.reshape(self._shape)
        reach = 1.5 * gaps.reshape(self._shape)
        lower, upper = self._law.cdf(x, -reach), self._law.cdf(x, reach)
        low, high = self._end_masses
        masses = upper - lower + low * (lower <= low) + high * (1 - upper <= high)
        if self._law.family == "uniform" and isinstance(self._grid, FloatGrid):
            # Many uniforms are evenly spaced, with as many bits as the dtype's fraction.
            masses += FORMATS[self._grid.dtype.name].epsilon
        return np.asarray(masses).reshape(rows.shape)

    def log_chances(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        """Bound the log of each chosen row's chance, which is a product over its elements."""
        chosen_rows = rows[chosen]
        if self._law.is_discrete:
            logs = self._frozen.logpmf(chosen_rows.reshape(self._shape))
            return np.asarray(logs.reshape(chosen_rows.shape).sum(axis=1))
        apparent_grid = ApparentGrid(rows, self._recording)
        return apparent_grid.log_chances(self.masses(chosen_rows, apparent_grid.gaps(chosen_rows)))

    def prepare(self, rows: Floats, noise: np.random.Generator) -> _ElementDraws:
        """Give each value a random point on its step of the CDF, and so a normal score."""
        law = self._frozen
        x, down, up = self._edges(rows.reshape(self._shape))
        share = noise.random(x.shape)
        if self._law.is_discrete:
            below, above = law.cdf(x + down), law.sf(x + up)
            z = pooling.step_scores(below, law.pmf(x), above, noise)
        else:
            lower, upper = self._law.tails(x, down), self._law.tails(x, up)
            head = share * upper[0] + (1 - share) * lower[0]
            tail = share * upper[1] + (1 - share) * lower[1]
            # A merged end is one wide step, over which its values are spread afresh.
            low, high = self._end_masses
            share = noise.random(x.shape)
            at_low, at_high = head < low, tail < high
            head = np.where(at_low, share * low, np.where(at_high, 1 - share * high, head))
            tail = np.where(at_low, 1 - share * low, np.where(at_high, share * high, tail))
            z = pooling.normal_scores(head, tail)
        if np.isnan(z).any():
            raise ValueError(f"SciPy cannot compute the CDF of {self._law.description}")
        return _ElementDraws(rows, z.reshape(rows.shape))


class ElementLaws(BroadcastLaw):
    """Independent elements, each with the law that `frozen` gives it.

    `parameters` holds the arrays by name. It is empty for one of SciPy's newer objects, which
    cannot be taken apart into single elements' laws.
    """

    #: In float64, so many floats at a finite end count as one value.
    float64_margin: float = 64

    def __init__(
        self, frozen: Any, family: str, parameters: dict[str, NDArray[Any]], *, is_discrete: bool
    ) -> None:
        self.frozen = frozen
        self.family = family
        self.parameters = parameters
        self.loc = parameters.get("loc", np.zeros(1))
        ends = np.broadcast_arrays(*frozen.support(), *parameters.values())[:2]
        self.shape = ends[0].shape
        self.is_discrete = is_discrete
        self.marginals = None if self.is_discrete else frozen
        self.description = f"{family}, with parameters for each element of shape {self.shape}"
        if not ends[0].size:
            raise ValueError(f"law has no elements: {self.description}")
        wrong = np.isnan(ends).any(axis=0) | ~np.isfinite(self.loc)
        if wrong.any():
            place = self.element(int(wrong.argmax()))
            raise ValueError(f"law has parameters outside their range, first for {place}")

    def cdf(self, x: Floats, offset: Floats) -> Floats:
        """Return the mass below x + `offset`."""
        return np.asarray(self.frozen.cdf(x + offset))

    def tails(self, x: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """Return the mass below x + `offset`, and the mass above it."""
        return self.frozen.cdf(x + offset), self.frozen.sf(x + offset)

    def has_mass_near(self, x: Floats, grid: Grid) -> NDArray[np.bool_]:
        """Mark the values that lie in no hole of a continuous law. SciPy's laws declare none."""
        return np.ones(x.shape, bool)

    @property
    def can_be_taken_apart(self) -> bool:
        return bool(self.parameters)

    def law_of_element(self, index: int) -> Any:
        given = self.parameters.items()
        return self.frozen.dist(**{k: np.broadcast_to(v, self.shape).flat[index] for k, v in given})

    def _projections(self, n: int) -> Iterator[Projection]:
        width = math.prod(self.shape)
        given = self.parameters.values()
        are_alike = bool(given) and all(values.min() == values.max() for values in given)
        name = "all elements' normal scores"
        yield Projection(name, _SCORES, stats.norm(), per_row=width, ordered=not are_alike)
        if are_alike:  # The values can be pooled as they are, with no noise.
            law = self.law_of_element(0)
            yield Projection("all elements", np.asarray, law, per_row=width, raw=True)
        if n >= LEAST_DRAWS_ALONE and self.can_be_taken_apart:
            for i in spread_out(width, MOST_JUDGED_ALONE):
                law = self.law_of_element(i)
                ordered = self.is_discrete and i == 0
                yield Projection(
                    self.element(i), partial(column, i), law, raw=True, ordered=ordered
                )

    @np.errstate(all="ignore")
    def _rare_values(self) -> tuple[list[Projection], list[Totals], list[Search]]:
        """Return what judges the exceptions in elements that are nearly always one value."""
        if not self.is_discrete:
            return [], [], []
        # A value that has most of an element's probability is also that element's median.
        usual = np.broadcast_to(self.frozen.ppf(0.5), self.shape)
        chances = (self.frozen.cdf(usual - 0.5) + self.frozen.sf(usual + 0.5)).ravel()
        is_rare = (chances > 0) & (chances < pooling.RARE)
        if not is_rare.any():
            return [], [], []
        marks = partial(_rare_marks, usual.ravel(), is_rare)
        chances = np.where(is_rare, chances, 0)
        return (
            list(pooling.marks_per_row(marks, chances[is_rare], _MARK_MEANING)),
            [pooling.marks_per_element(marks, chances, _MARK_MEANING, self.element)],
            pooling.mark_searches(marks, _MARK_MEANING, self.element),
        )

    def _totals(self) -> Iterator[Totals]:
        width = math.prod(self.shape)
        yield from pooling.moment_totals(_SCORES, np.arange(width), self.element)
        if width <= 2 * _QUARTERS:
            return
        # With few draws of many elements, a fault shows among those with like parameters.
        for name, values in self.parameters.items():
            if values.min() < values.max():
                order = np.argsort(np.broadcast_to(values, self.shape), axis=None, kind="stable")
                groups = np.argsort(order) * _QUARTERS // width
                yield from pooling.moment_totals(_SCORES, groups, partial(_name_quarter, name))

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        if recording.closed and self.family != "uniform":
            raise ValueError("closed=True is for a uniform law, whose upper bound it allows")
        if self.is_discrete and recording.stated:
            raise ValueError("rounding= cannot be used with a discrete law for each element")
        may_round_down = self.family == "uniform" and isinstance(recording.grid, FloatGrid)
        ways = (False, True) if may_round_down and recording.grid != FLOAT64 else (False,)
        return [self._structure(recording, n, down=down) for down in ways]

    def _structure(self, recording: Recording, n: int, *, down: bool) -> Structure:
        rounded = _RoundedElements(self, recording, down=down)
        rare_projections, rare_totals, searches = self._rare_values()
        if not self.is_discrete:
            atoms = AtomSearch(recording, rounded.masses, self.element, _VALUES, _SCORES)
            searches.append(atoms.search())
        return Structure(
            description=self.description,
            width=math.prod(self.shape),
            noun=self.noun,
            rule=rounded.rule,
            possible=rounded.possible,
            projections=[*self._projections(n), *rare_projections],
            totals=[*self._totals(), *rare_totals],
            prepare=rounded.prepare,
            searches=searches,
            log_chances=rounded.log_chances,
        )


def _name_quarter(parameter: str, index: int) -> str:
    place = ("lowest", "second", "third", "highest")[index]
    return f"the quarter of the elements with the {place} {parameter}"


def read_elements(law: Any) -> ElementLaws | None:
    """Recognise a SciPy law of single numbers whose parameters are arrays."""
    if isinstance(law, ScipyObject):
        if not np.ndim(law.support()[0]):
            return None
        return ElementLaws(law, law.name, {}, is_discrete=law.is_discrete)
    family = getattr(law, "dist", None)
    if not isinstance(family, FAMILIES):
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
    return ElementLaws(family(**arrays), family.name, arrays, is_discrete=not is_continuous(law))
