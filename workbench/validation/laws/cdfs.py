"""SciPy's continuous laws, mended where they are known to be wrong, and else checked."""

import math
from typing import Any, Protocol

import numpy as np
from scipy import special, stats

from workbench.validation.values.sample import Floats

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
