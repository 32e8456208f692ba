"""SciPy's distributions of single numbers: the frozen ones, and the newer objects."""

import math
import numbers
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import Checked, ContinuousLaw, cdfs_of, uniform_laws
from workbench.validation.laws.discrete import (
    even_staircase,
    most_parameter,
    own_staircase,
    staircase_of,
)
from workbench.validation.laws.lattice import lattice_laws
from workbench.validation.values.grids import FloatGrid, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

_LONGEST_NAME = 200


#: Those that we know more about: how a uniform may round, and each element's parameters.
_AS_FROZEN = {
    "StandardNormal": lambda law: stats.norm(),
    "Normal": lambda law: stats.norm(law.mu, law.sigma),
    "Uniform": lambda law: stats.uniform(law.a, law.b - law.a),
    "Binomial": lambda law: stats.binom(law.n, law.p),
}


class ScipyObject:
    def __init__(self, law: Any) -> None:
        self._law, name = law, " ".join(str(law).split())
        self.name = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
        self.is_discrete = any(base.__name__ == "DiscreteDistribution" for base in type(law).mro())
        self.support, self.ppf, self.isf = law.support, law.icdf, law.iccdf

    def _step(self, x: Any) -> Any:
        """A discrete one interpolates between whole numbers."""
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
    """Anything else comes back as it is."""
    if not (hasattr(law, "iccdf") and hasattr(law, "support")):
        return law
    if isinstance(law, type):
        raise TypeError(f"law needs its parameters: write {law.__name__}(...)")
    name = type(law).__name__
    is_scipys = name == "StandardNormal" or type(law) is getattr(stats, name, None)
    return _AS_FROZEN[name](law) if is_scipys and name in _AS_FROZEN else ScipyObject(law)


FAMILIES = (stats.rv_continuous, stats.rv_discrete)


def _plain(value: Any) -> Any:
    value = np.asarray(value).item()
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def given_parameters(frozen: Any) -> dict[str, Any]:
    """By name, in the order of the family's arguments."""
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    return {name: given[name] for name in names if name in given}


def is_vector(family: Any, parameter: str) -> bool:
    return (family.name, parameter) == ("poisson_binom", "p")


def is_continuous(law: Any) -> bool:
    if isinstance(law, ScipyObject):
        return not law.is_discrete
    return isinstance(getattr(law, "dist", None), stats.rv_continuous)


def parameters_of(frozen: Any) -> dict[str, Any]:
    parameters = {}
    for name, value in given_parameters(frozen).items():
        if np.ndim(value) != is_vector(frozen.dist, name):
            raise ValueError(
                f"law must be one distribution, but its {name} has shape {np.shape(value)}"
            )
        parameters[name] = tuple(map(float, value)) if np.ndim(value) else _plain(value)
    return parameters


def _written(value: Any) -> str:
    return f"[{listing(map(number, value))}]" if isinstance(value, tuple) else number(value)


def _is_valid(frozen: Any, parameters: dict[str, Any]) -> bool:
    if frozen.dist.name == "randint":  # SciPy's own test overflows at 2**64
        low, high = parameters["low"], parameters["high"]
        return bool(low < high and low % 1 == high % 1 == 0)
    return not np.isnan(np.asarray(frozen.support(), float)).any()


def _discrete_laws(
    family: Any, shapes: list[Any], loc: float, name: str, recording: Recording
) -> list[Law]:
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
    family, parameters, grid = frozen.dist, parameters_of(frozen), recording.grid
    is_discrete = isinstance(family, stats.rv_discrete)
    if not is_discrete and not family.shapes:
        parameters = {"loc": 0.0, "scale": 1.0} | parameters
    name = f"{family.name}({', '.join(f'{k}={_written(v)}' for k, v in parameters.items())})"
    loc, scale = parameters.pop("loc", 0), parameters.get("scale", 1)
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
    if family.name == "truncnorm":  # inverting the CDF uses only a part of the uniform's range
        used = stats.norm.cdf(parameters["b"]) - stats.norm.cdf(parameters["a"])
        laws[0].grain /= max(used, 2.0**-8)
    return list(laws)


def laws_of_object(law: ScipyObject, recording: Recording) -> list[Law]:
    if np.isnan(law.support()).any():
        raise ValueError(f"law has parameters outside their range: {law.name}")
    if not law.is_discrete:
        cdf = Checked(law, law.name)
        scale = float(np.ptp(cdf.ppf(np.array([0.01, 0.99]))))
        return [ContinuousLaw(cdf, 0.0, law.name, recording.grid, scale=scale)]
    try:
        steps = own_staircase(law)
    except (ArithmeticError, RuntimeError) as error:
        raise ValueError(f"SciPy cannot compute {law.name}: {error}") from None
    return list(lattice_laws(steps, 0, steps.high, law.name, recording))
