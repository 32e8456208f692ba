"""Continuous laws, rounded.

SciPy's continuous laws, mended where they are known to be wrong, and else checked.

The uniform law on a float grid, where sound samplers differ most.
"""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.base import Law
from workbench.validation.values.grids import FLOAT64, FloatGrid, Grid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: Some CDFs are numerical integrals, and stray this far out of [0, 1].
_STRAY = 1e-4
_LARGE_SHAPE = 1e6
_TURN = 2 * math.pi


class Cdf(Protocol):
    def support(self) -> tuple[float, float]: ...
    def cdf(self, x: Any) -> Floats: ...
    def sf(self, x: Any) -> Floats: ...
    def ppf(self, mass: Any) -> Floats: ...
    def isf(self, mass: Any) -> Floats: ...


class Checked:
    """Its probabilities are probabilities."""

    def __init__(self, law: Cdf, name: str) -> None:
        self._law, self._name = law, name

    def support(self) -> tuple[float, float]:
        low, high = self._law.support()
        return float(low), float(high)

    def _ask(self, function: str, x: Any) -> Floats:
        try:
            return np.asarray(getattr(self._law, function)(x), np.float64)
        except (ArithmeticError, RuntimeError, ValueError) as error:
            raise ValueError(f"SciPy cannot compute {function} of {self._name}: {error}") from None

    def _probabilities(self, function: str, x: Any) -> Floats:
        p = self._ask(function, x)
        if (wrong := ~(abs(p - 0.5) <= 0.5 + _STRAY) & ~np.isnan(x)).any():
            raise ValueError(
                f"SciPy cannot compute {function} of {self._name}: at "
                f"{np.asarray(x)[wrong].flat[0]:.6g} from loc it gives {p[wrong].flat[0]:.6g}"
            )
        return np.asarray(np.clip(p, 0, 1))

    def cdf(self, x: Any) -> Floats:
        return self._probabilities("cdf", x)

    def sf(self, x: Any) -> Floats:
        return self._probabilities("sf", x)

    def ppf(self, mass: Any) -> Floats:
        return self._ask("ppf", mass)

    def isf(self, mass: Any) -> Floats:
        return self._ask("isf", mass)


class _LargeGamma:
    """Wilson and Hilferty's cube root, whose error falls as 1 / shape. SciPy's loses its tail."""

    def __init__(self, shape: float, scale: float) -> None:
        self._mean, self._deviation = shape * scale, 1 / math.sqrt(9 * shape)

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _z(self, x: Any) -> Floats:
        root = np.expm1(np.log1p(np.maximum((x - self._mean) / self._mean, -1)) / 3)
        return np.asarray(root / self._deviation + self._deviation)

    def _x(self, z: Floats) -> Floats:
        return np.asarray(self._mean * (1 + (z - self._deviation) * self._deviation) ** 3)

    def cdf(self, x: Any) -> Floats:
        return np.asarray(special.ndtr(self._z(x)))

    def sf(self, x: Any) -> Floats:
        return np.asarray(special.ndtr(-self._z(x)))

    def ppf(self, mass: Any) -> Floats:
        return self._x(special.ndtri(mass))

    def isf(self, mass: Any) -> Floats:
        return self._x(-special.ndtri(mass))


class _Angles:
    """A law on one turn, wrapped around into the turn that begins at `start`."""

    def __init__(self, turn: Cdf, start: float) -> None:
        self._turn, self._first, self._start = turn, turn.support()[0], start
        self._before = self._unwound(start)

    def support(self) -> tuple[float, float]:
        return self._start, self._start + _TURN

    def _unwound(self, x: Any) -> Floats:
        turns, rest = np.divmod(x - self._first, _TURN)
        return np.asarray(turns + self._turn.cdf(self._first + rest))

    def cdf(self, x: Any) -> Floats:
        return self._unwound(np.clip(x, *self.support())) - self._before

    def sf(self, x: Any) -> Floats:
        return self._before + 1 - self._unwound(np.clip(x, *self.support()))

    def ppf(self, mass: Any) -> Floats:
        turns, rest = np.divmod(self._before + mass, 1)
        return np.asarray(np.clip(turns * _TURN + self._turn.ppf(rest), *self.support()))

    def isf(self, mass: Any) -> Floats:
        return self.ppf(1 - np.asarray(mass))


def cdfs_of(family: Any, parameters: dict[str, Any], loc: float, name: str) -> list[Cdf]:
    """The law less `loc`. Sound samplers of angles differ in where their turn begins."""
    scale = parameters.get("scale", 1)
    found: list[Cdf] = [family(**parameters)]
    if family.name in ("gamma", "erlang") and parameters["a"] > _LARGE_SHAPE:
        found = [_LargeGamma(parameters["a"], scale)]
    elif family.name == "chi2" and parameters["df"] > 2 * _LARGE_SHAPE:
        found = [_LargeGamma(parameters["df"] / 2, 2 * scale)]
    elif family.name in ("vonmises", "wrapcauchy"):
        if scale != 1:
            raise ValueError(f"a law of angles must have scale 1, but it is {name}")
        turn = (stats.vonmises_line if family.name == "vonmises" else family)(**parameters)
        starts = dict.fromkeys([turn.support()[0] - loc, turn.support()[0], -math.pi - loc, -loc])
        found = [_Angles(turn, start) for start in starts]
    return [Checked(each, name) for each in found]


class ContinuousLaw(Law):
    """`loc` plus `centred`, rounded to a grid. A sampler multiplies by `scale` last.

    `loc` is kept apart so that the edges between neighbouring float64 values can be expressed.
    """

    #: Sound samplers start from uniforms of 23 bits or more, so any value may have this chance.
    grain = 2.0**-22
    #: How many floats at a finite end count as one, since some samplers keep off the end itself.
    _floats_at_an_end = 2

    def __init__(
        self,
        centred: Cdf,
        loc: float,
        name: str,
        grid: Grid,
        *,
        scale: float = 1,
        down: bool = False,
    ) -> None:
        self._centred, self._loc, self.grid = centred, loc, grid
        self._support = centred.support()
        quartiles = centred.ppf([0.25, 0.75])
        self._rounded = grid != FLOAT64 or (
            np.spacing(abs(loc) + abs(quartiles).max()) > 1e-11 * np.ptp(quartiles)
        )
        #: The shares of the gaps below and above a grid value that round to it.
        self._shares = (0.0, 1.0) if down else (0.5, 0.5)
        self._ends = self._merged_ends(2.0**-49 if grid == FLOAT64 else 2.0**-20, scale)

        low, high = (end + loc for end in self._support)
        left = "[" if np.isfinite(low) else "("
        right = "]" if np.isfinite(high) and self.open_end is None else ")"
        self.description = f"{name}, on {left}{number(low)}, {number(high)}{right}"
        if self._rounded:
            self.description += f", rounded {'down ' if down else ''}to {grid}"

    def _margin(self, end: float, inward: int, scale: float) -> float:
        """How near to a finite end arithmetic, and not the law, decides a value."""
        if not isinstance(self.grid, FloatGrid):
            return 0.0
        if not end:  # values underflow, are flushed to 0, or are held at the least normal float
            least = FORMATS[self.grid.dtype.name].least_normal * max(scale, 1)
            return 2 * least if least < 1e-3 * scale else 0.0
        floats = self._floats_at_an_end if self._rounded else 64
        margin = floats * float(self.grid.gap(self.grid.snap(np.array([end])), inward)[0])
        return margin if margin < scale / 32 else 0.0

    def _merged_ends(self, mass: float, scale: float) -> tuple[float, float]:
        """The grid values beyond which data counts as one value, at finite ends of the support.

        Sound samplers start from uniforms on a grid of 2**-24 or 2**-53, so they return an end
        itself far more often than rounding explains. Sixteen such steps are merged.
        """
        low, high = (end + self._loc for end in self._support)
        if np.isfinite(low):
            inner = self._centred.ppf(mass) + self._loc
            low = self._snap(np.fmax(inner, low + self._margin(low, 1, scale)))
        if np.isfinite(high):
            inner = self._centred.isf(mass) + self._loc
            high = self._snap(np.fmin(inner, high - self._margin(high, -1, scale)))
            if self.open_end is not None and high >= self.open_end:
                high -= self.grid.gap(np.array([high]), -1)[0]
        return min(low, high), high

    def _snap(self, x: float | Floats) -> float:
        return float(self.grid.snap(np.array([x]))[0])

    def _edge(self, x: Floats, direction: int) -> Floats:
        """The end, less loc, of the interval that rounds to x: upper (1) or lower (-1)."""
        if not self._rounded:
            return x - self._loc
        share = self._shares[direction > 0]
        return (x - self._loc) + (direction * share * self.grid.gap(x, direction) if share else 0)

    def _lower(self, x: Floats) -> Floats:
        return np.where(x <= self._ends[0], -np.inf, self._edge(x, -1))

    def _upper(self, x: Floats) -> Floats:
        return np.where(x >= self._ends[1], np.inf, self._edge(x, 1))

    def below(self, x: Floats) -> Floats:
        return self._centred.cdf(self._lower(x))

    def at_most(self, x: Floats) -> Floats:
        return self._centred.cdf(self._upper(x))

    def above(self, x: Floats) -> Floats:
        return self._centred.sf(self._upper(x))

    def at_least(self, x: Floats) -> Floats:
        return self._centred.sf(self._lower(x))

    def mass_around(self, x: Floats, down: Floats, up: Floats) -> Floats:
        """The probability from x - down to x + up, with a merged end that this reaches."""
        lower = np.where(x - down <= self._ends[0], -np.inf, (x - self._loc) - down)
        upper = np.where(x + up >= self._ends[1], np.inf, (x - self._loc) + up)
        return self._centred.cdf(upper) - self._centred.cdf(lower)

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.ppf(mass) + self._loc)

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.isf(mass) + self._loc)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        ends = np.array(self._support)
        # An end that is a sum, such as loc + scale, is known only to the sum's rounding.
        is_sum = np.isfinite(ends) & (ends != 0) & bool(self._loc) & (not self._rounded)
        slack = np.where(is_sum, 2 * np.spacing(np.maximum(abs(ends), abs(self._loc))), 0)
        inside = (x >= ends[0] + self._loc - slack[0]) & (x <= ends[1] + self._loc + slack[1])
        if self._rounded:
            rest = self.grid.snap(x[~inside])
            inside[~inside] = (self._edge(rest, 1) > ends[0]) & (self._edge(rest, -1) <= ends[1])
        return np.asarray(inside)

    def recorded(self, x: Floats) -> Floats:
        x = self.grid.snap(x) if self._rounded else x
        return np.clip(x, *self._ends) if np.isfinite(self._ends).any() else x

    def may_be_fitted_bound(self, x: float) -> bool:
        low, high = (end + self._loc for end in self._support)
        return bool((low and x <= self._ends[0]) or (high and x >= self._ends[1]))

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        low, high = (end + self._loc for end in self._support)
        on_bound = np.array([x for x, end in ((lowest, low), (highest, high)) if end and x == end])
        gap = self.grid.gap(on_bound, 1)
        if not (n * self.mass_around(on_bound, gap, gap) < 1e-3).any():
            return {}
        text = (
            "A value lies exactly on the law's bound, as when the law was fitted to these values. "
            "A fit makes a pass easier, so check fresh values if you can."
        )
        return {"on-the-bound": text}

    def blur(self, edges: Floats) -> float:
        merged = edges if self._rounded else edges[np.isin(edges, self._ends)]
        return float((self.at_most(merged) - self.below(merged)).max(initial=0))

    def collision_chance(self, n: int) -> float:
        return super().collision_chance(10**9)  # the finest cells


class UniformLaw(ContinuousLaw):
    _floats_at_an_end = 0

    def __init__(
        self, low: float, width: float, name: str, grid: FloatGrid, *, down: bool, closed: bool
    ) -> None:
        self._width, self.open_end = width, None if closed else low + width
        super().__init__(stats.uniform(scale=width), low, name, grid, scale=width, down=down)
        # Many are evenly spaced, with as many bits as the dtype's fraction.
        self.grain = max(self.grain, FORMATS[grid.dtype.name].epsilon)

    def may_reach_open_end(self, n: int, lowest: float, times: int) -> bool:
        """float64 on a very narrow interval does so in most libraries, and so does a fit."""
        if self.grid == FLOAT64 and self._rounded:
            return True
        gap = self.grid.gap(np.array([abs(self._loc) + self._width]), 1)[0]
        return bool(times == 1 and lowest == self._loc != 0 and n * gap < 1e-3 * self._width)

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        if highest != self.open_end or not (self.grid == FLOAT64 and self._rounded):
            return super().remarks(n, lowest, highest)
        text = "Some values equal the upper bound, as float64 rounding allows on so narrow a range."
        return {"upper-bound": text}


def uniform_laws(low: float, width: float, name: str, grid: FloatGrid, closed: bool) -> list[Law]:
    """Sound samplers differ: in rounding their bounds, and in rounding down or not."""
    start, end = grid.snap(np.array([low, low + width]))
    return [
        UniformLaw(loc, scale, name, grid, down=down, closed=closed)
        for loc, scale in dict.fromkeys([(start, end - start), (low, width)])
        for down in ((False, True) if closed else (True, False))
        if scale > 0
    ]
