"""SciPy's newer distribution objects, such as `Normal()` and `Mixture`, in the older terms."""

from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.values.sample import Floats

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
