"""Turning SciPy's distributions of single numbers into our `Law`s.

SciPy has two interfaces. In the older one, a *family* such as `stats.gamma` is given parameters and
becomes a *frozen* distribution, `stats.gamma(2, scale=3)`. The newer one has objects, such as
`stats.Normal()` and `stats.Mixture(...)`. This module has four parts:

- The newer objects are restated in the older terms.
- A frozen distribution's parameters are read.
- SciPy's continuous CDFs are replaced where they are known to be wrong, and else checked. Discrete
  CDFs are never used: `discrete.py` sums the pmf.
- `laws_of_frozen` and `laws_of_object` build the laws that a sound sampler may follow.
"""

import math
import numbers
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.validation.laws.base import Law, StatedLaw
from workbench.validation.laws.continuous import Cdf, ContinuousLaw, uniform_laws
from workbench.validation.laws.discrete import (
    even_staircase,
    most_parameter,
    staircase_of,
    user_staircase,
)
from workbench.validation.laws.lattice import lattice_laws
from workbench.validation.values.grids import FloatGrid, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

#: The types of SciPy's families.
FAMILIES = (stats.rv_continuous, stats.rv_discrete)
_LONGEST_NAME = 200
#: Some CDFs are numerical integrals, and stray this far out of [0, 1].
_CDF_TOLERANCE = 1e-4
#: Above this shape, `_LargeGamma` replaces SciPy's gamma.
_LARGE_SHAPE = 1e6
_TURN = 2 * math.pi
#: These newer objects become frozen distributions, about which we know more: how a uniform may
#: round, and which parameters each element has.
_AS_FROZEN = {
    "StandardNormal": lambda law: stats.norm(),
    "Normal": lambda law: stats.norm(law.mu, law.sigma),
    "Uniform": lambda law: stats.uniform(law.a, law.b - law.a),
    "Binomial": lambda law: stats.binom(law.n, law.p),
}


class ScipyObject:
    """One of SciPy's newer distribution objects, with the method names of a frozen one."""

    def __init__(self, law: Any) -> None:
        self._law = law
        name = " ".join(str(law).split())
        self.name = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
        self.is_discrete = any(base.__name__ == "DiscreteDistribution" for base in type(law).mro())
        self.support = law.support
        self.ppf = law.icdf
        self.isf = law.iccdf

    def _step(self, x: Any) -> Any:
        """Round x down for a discrete object, whose CDF would interpolate between whole numbers."""
        return np.floor(x) if self.is_discrete else x

    def cdf(self, x: Any) -> Floats:
        return np.asarray(self._law.cdf(self._step(x)))

    def sf(self, x: Any) -> Floats:
        return np.asarray(self._law.ccdf(self._step(x)))

    def pmf(self, x: Any) -> Floats:
        return np.asarray(self._law.pmf(x))

    def logpmf(self, x: Any) -> Floats:
        return np.asarray(self._law.logpmf(x))


def read_object(law: Any) -> Any:
    """Restate one of SciPy's newer objects in the older terms. Return any other law unchanged."""
    if not (hasattr(law, "iccdf") and hasattr(law, "support")):
        return law
    if isinstance(law, type):
        raise TypeError(f"law needs its parameters: write {law.__name__}(...)")
    name = type(law).__name__
    is_scipys = name == "StandardNormal" or type(law) is getattr(stats, name, None)
    return _AS_FROZEN[name](law) if is_scipys and name in _AS_FROZEN else ScipyObject(law)


def _python_number(value: Any) -> Any:
    value = np.asarray(value).item()
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def given_parameters(frozen: Any) -> dict[str, Any]:
    """Return the parameters that were given, by name, in the order of the family's arguments."""
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    return {name: given[name] for name in names if name in given}


def is_vector(family: Any, parameter: str) -> bool:
    """Return whether this parameter is a vector even in a law of single numbers."""
    return (family.name, parameter) == ("poisson_binom", "p")


def is_continuous(law: Any) -> bool:
    """Return whether `law` is a continuous frozen distribution, object or stated law."""
    if isinstance(law, ScipyObject | StatedLaw):
        return not law.is_discrete
    return isinstance(getattr(law, "dist", None), stats.rv_continuous)


def parameters_of(frozen: Any) -> dict[str, Any]:
    """Return the parameters as Python numbers, and refuse arrays that would make several laws."""
    parameters = {}
    for name, value in given_parameters(frozen).items():
        if np.ndim(value) != is_vector(frozen.dist, name):
            raise ValueError(
                f"law must be one distribution, but its {name} has shape {np.shape(value)}"
            )
        parameters[name] = tuple(map(float, value)) if np.ndim(value) else _python_number(value)
    return parameters


class CheckedCdf:
    """A `Cdf` that raises a clear ValueError where SciPy fails or returns no probability."""

    def __init__(self, law: Cdf, name: str) -> None:
        self._law = law
        self._name = name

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
        wrong = ~(abs(p - 0.5) <= 0.5 + _CDF_TOLERANCE) & ~np.isnan(x)
        if wrong.any():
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
    """The gamma law of a large shape, where SciPy's CDF loses its tail.

    This is Wilson and Hilferty's approximation: the cube root of x / mean is nearly normal, with
    variance v = 1 / (9 shape) and mean 1 - v. Its error falls as 1 / shape.
    """

    def __init__(self, shape: float, scale: float) -> None:
        self._mean = shape * scale
        self._deviation = 1 / math.sqrt(9 * shape)

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _z(self, x: Any) -> Floats:
        """Return the standard normal value that has the same tails as x."""
        root = np.expm1(np.log1p(np.maximum((x - self._mean) / self._mean, -1)) / 3)
        return np.asarray(root / self._deviation + self._deviation)

    def _x(self, z: Floats) -> Floats:
        """Invert `_z`."""
        return np.asarray(self._mean * (1 + (z - self._deviation) * self._deviation) ** 3)

    def cdf(self, x: Any) -> Floats:
        return np.asarray(special.ndtr(self._z(x)))

    def sf(self, x: Any) -> Floats:
        return np.asarray(special.ndtr(-self._z(x)))

    def ppf(self, mass: Any) -> Floats:
        return self._x(special.ndtri(mass))

    def isf(self, mass: Any) -> Floats:
        return self._x(-special.ndtri(mass))


class _WrappedAngles:
    """A law of angles on one turn, wrapped around into the turn that begins at `start`."""

    def __init__(self, turn: Cdf, start: float) -> None:
        self._turn = turn
        self._first = turn.support()[0]
        self._start = start
        self._before = self._unwound(start)

    def support(self) -> tuple[float, float]:
        return self._start, self._start + _TURN

    def _unwound(self, x: Any) -> Floats:
        """Return the CDF continued around the circle, so that it grows by 1 with each turn."""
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
    """Return the CDFs, with `loc` taken off, that a sound sampler of a SciPy family may follow.

    There is only one, except for angles: sound samplers differ in where their turn begins.
    """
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
        found = [_WrappedAngles(turn, start) for start in starts]
    return [CheckedCdf(each, name) for each in found]


def _written(value: Any) -> str:
    """Write a parameter's value for the law's name."""
    return f"[{listing(map(number, value))}]" if isinstance(value, tuple) else number(value)


def _is_valid(frozen: Any, parameters: dict[str, Any]) -> bool:
    """Return whether the parameters are in range. SciPy gives a support of NaN if they are not."""
    if frozen.dist.name == "randint":  # SciPy's test overflows at 2**64.
        low, high = parameters["low"], parameters["high"]
        return bool(low < high and low % 1 == high % 1 == 0)
    return not np.isnan(np.asarray(frozen.support(), float)).any()


def _discrete_laws(
    family: Any, shapes: list[Any], loc: float, name: str, recording: Recording
) -> list[Law]:
    """Return the laws of a discrete family. `shapes` are its parameters other than `loc`."""
    loc = int(loc) if loc % 1 == 0 else loc
    if family.name == "randint":
        low, high = map(int, shapes)
        steps = even_staircase(high - low)
        return list(lattice_laws(steps, loc + low, high - low - 1, name, recording))
    try:
        steps = staircase_of(family, shapes)
    except (ArithmeticError, RuntimeError) as error:
        raise ValueError(f"SciPy cannot compute {name}: {error}") from None
    last = int(steps.high) if math.isfinite(steps.high) else steps.high
    return list(lattice_laws(steps, loc, last, name, recording))


def laws_of_frozen(frozen: Any, recording: Recording) -> list[Law]:
    """Return the laws that a sound sampler of a frozen distribution may follow, as recorded."""
    family = frozen.dist
    parameters = parameters_of(frozen)
    grid = recording.grid
    is_discrete = isinstance(family, stats.rv_discrete)
    if not is_discrete and not family.shapes:
        parameters = {"loc": 0.0, "scale": 1.0} | parameters
    name = f"{family.name}({', '.join(f'{k}={_written(v)}' for k, v in parameters.items())})"
    loc = parameters.pop("loc", 0)
    scale = parameters.get("scale", 1)
    most = most_parameter(family.name) if is_discrete else math.inf
    if any(abs(value) > most for value in parameters.values() if not isinstance(value, tuple)):
        raise ValueError(f"this law's parameters may reach {most:g}, but it is {name}")
    if not (math.isfinite(loc) and _is_valid(frozen, parameters)):
        raise ValueError(f"law has parameters outside their range: {name}")
    if is_discrete:
        return _discrete_laws(family, list(parameters.values()), loc, name, recording)
    if family.name == "uniform" and isinstance(grid, FloatGrid):
        return uniform_laws(float(loc), float(scale), name, grid, recording.closed)
    cdfs = cdfs_of(family, parameters, loc, name)
    laws = [ContinuousLaw(cdf, float(loc), name, grid, scale=scale) for cdf in cdfs]
    if family.name == "truncnorm":
        # A sampler that inverts the normal CDF uses only a part of its uniform's range. So it has
        # fewer distinct values, and each may be that much likelier.

        used = stats.norm.cdf(parameters["b"]) - stats.norm.cdf(parameters["a"])
        laws[0].grain /= max(used, 2.0**-8)
    return list(laws)


def laws_of_object(law: ScipyObject, recording: Recording) -> list[Law]:
    """Return the laws that a sound sampler of a newer object may follow, as recorded."""
    if np.isnan(law.support()).any():
        raise ValueError(f"law has parameters outside their range: {law.name}")
    if not law.is_discrete:
        cdf = CheckedCdf(law, law.name)
        scale = float(np.ptp(cdf.ppf(np.array([0.01, 0.99]))))
        return [ContinuousLaw(cdf, 0.0, law.name, recording.grid, scale=scale)]
    try:
        steps = user_staircase(law)
    except (ArithmeticError, RuntimeError) as error:
        raise ValueError(f"SciPy cannot compute {law.name}: {error}") from None
    return list(lattice_laws(steps, 0, steps.high, law.name, recording))
