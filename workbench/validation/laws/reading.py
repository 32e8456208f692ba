"""From the `law` argument to the laws that a sound sampler of it may follow."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from workbench.formats import FORMATS
from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.lattice import LatticeLaw
from workbench.validation.laws.structured import read_structure
from workbench.validation.laws.tables import ClassLaw, LabelLaw, TableLaw, TabulatedLaw
from workbench.validation.values.grids import FloatGrid, Grid, StepGrid
from workbench.validation.values.sample import Floats, Sample
from workbench.validation.values.sources import numeric_array
from workbench.validation.values.wording import listing, number

_FAMILIES = (stats.rv_continuous, stats.rv_discrete)
_EXPECTED = (
    "law must be a frozen scipy.stats distribution, a vector of class probabilities, a mapping "
    "from labels to probabilities, or 'normal'"
)
MAX_CLASSES = 2**24
MAX_DISCRETE_PARAMETER = 1e15  # SciPy stalls beyond


def _probabilities(law: Any) -> Floats:
    try:
        given = numeric_array("law", law)
    except TypeError:
        raise TypeError(f"{_EXPECTED}, but is {reprlib.repr(law)}") from None
    if given.ndim != 1 or not given.size:
        raise ValueError(f"{_EXPECTED}, but has shape {given.shape}")
    if given.size > MAX_CLASSES:
        raise ValueError(f"law may have {MAX_CLASSES:,} classes, but has {given.size:,}")
    probs = given.astype(np.float64)
    if not (probs >= 0).all():
        first = np.argmin(probs >= 0)
        raise ValueError(
            f"law's probabilities must be 0 or more, but law[{first}] is {probs[first]}"
        )
    epsilon = FORMATS.get(given.dtype.name, FORMATS["float64"]).epsilon
    if not abs(probs.sum() - 1) <= math.sqrt(epsilon):
        raise ValueError(
            f"law's probabilities must sum to 1, but sum to {probs.sum():.10g}; "
            "divide them by their sum"
        )
    return probs


def _mapping_law(law: Mapping[Any, float]) -> Law:
    labels, probs = list(law), _probabilities(list(law.values()))
    if not all(isinstance(label, numbers.Real) and math.isfinite(label) for label in labels):
        return LabelLaw(labels, probs)
    values = np.array(labels, np.float64)
    order = np.argsort(values)
    listed = listing(f"{number(values[i])}: {probs[i]:.4g}" for i in order)
    description = f"{values.size:,} values, {listed}"
    return TableLaw(values[order], probs[order], description)


def read_law(law: Any) -> Any:
    """A mapping as a table, and a law of rows as its structure. Others wait for the data's grid."""
    return _mapping_law(law) if isinstance(law, Mapping) else read_structure(law) or law


def is_continuous(law: Any) -> bool:
    return isinstance(getattr(law, "dist", None), stats.rv_continuous)


def is_normal_family(law: Any) -> bool:
    return isinstance(law, str) and law == "normal"


def fitted_normal(sample: Sample, grid: Grid) -> Law:
    """The normal law with the data's own mean and standard deviation."""
    mean, deviation = 0.0, 0.0
    if sample.n > 1:
        mean = float(np.average(sample.values, weights=sample.counts))
        unit = float(np.ptp(sample.values)) or 1.0  # so that squares neither overflow nor vanish
        variance = (((sample.values - mean) / unit) ** 2 @ sample.counts) / (sample.n - 1)
        if isinstance(grid, StepGrid):  # Sheppard's correction for what rounding adds
            variance = max(variance - (grid.step / unit) ** 2 / 12, variance / 4)
        deviation = unit * math.sqrt(variance)
    name = f"the normal family, fitted with mean {mean:.6g} and deviation {deviation:.6g}"
    return ContinuousLaw(stats.norm(scale=deviation or 1), mean, name, grid)


def _discrete_law(centred: Any, loc: float, name: str, grid: Grid) -> Law:
    # SciPy has no public way to ask whether a family brings its own CDF.
    if type(centred.dist)._cdf is stats.rv_discrete._cdf and np.isfinite(centred.support()[0]):
        return TabulatedLaw(centred, loc, name)
    if isinstance(grid, FloatGrid) and grid.dtype != np.float64:
        exact_up_to = FORMATS[grid.dtype.name].whole_numbers
        if abs(centred.mean() + loc) + 10 * centred.std() > exact_up_to:
            return LatticeLaw(centred, loc, name, grid)
    return LatticeLaw(centred, loc, name, None)


def _parameters(frozen: Any) -> dict[str, Any]:
    """A frozen law's parameters by name."""
    shapes = (frozen.dist.shapes or "").replace(",", " ").split()
    parameters = dict(zip([*shapes, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
    for name, value in parameters.items():
        if np.ndim(value):
            raise ValueError(
                f"law must be one distribution, but its {name} has shape {np.shape(value)}"
            )
    return {
        name: value if isinstance(value, int) else float(value)
        for name, value in parameters.items()
    }


def _uniform_laws(low: float, width: float, name: str, grid: FloatGrid) -> list[Law]:
    """Sound uniform samplers differ: in rounding their bounds, and in rounding down or not."""
    start, end = grid.snap(np.array([low, low + width]))
    intervals = dict.fromkeys([(start, end - start), (low, width)])
    laws = (
        ContinuousLaw(stats.uniform(scale=scale), loc, name, grid, down=down)
        for loc, scale in intervals
        for down in (True, False)
        if scale > 0
    )
    return list(laws)


def read_laws(law: Any, grid: Grid) -> list[Law]:
    """Return one law, or for a uniform several, of which the data must fit one."""
    if isinstance(law, Law):
        return [law]
    if isinstance(law, _FAMILIES):
        if law.shapes:
            raise TypeError(f"law needs its parameters: write {law.name}({law.shapes})")
        law = law()
    family = getattr(law, "dist", None)
    if not isinstance(family, _FAMILIES):
        return [ClassLaw(_probabilities(law))]

    parameters = _parameters(law)
    if isinstance(family, stats.rv_continuous) and not family.shapes:
        parameters = {"loc": 0.0, "scale": 1.0} | parameters
    name = f"{family.name}({', '.join(f'{k}={number(v)}' for k, v in parameters.items())})"
    if np.isnan(law.support()).any() or not np.isfinite(parameters.get("loc", 0)):
        raise ValueError(f"law has parameters outside their range: {name}")
    loc = parameters.pop("loc", 0.0)
    if hasattr(family, "xk"):  # made by rv_discrete(values=...)
        values = family.xk.astype(np.float64) + loc
        return [TableLaw(values, family.pk, f"a table of {values.size} values")]
    if isinstance(family, stats.rv_discrete):
        if any(abs(value) > MAX_DISCRETE_PARAMETER for value in parameters.values()):
            raise ValueError(
                f"a discrete law's parameters may reach {MAX_DISCRETE_PARAMETER:g}, but it is "
                f"{name}"
            )
        return [_discrete_law(family(**parameters), loc, name, grid)]
    if family.name == "uniform" and isinstance(grid, FloatGrid):
        return _uniform_laws(loc, parameters["scale"], name, grid)
    return [ContinuousLaw(family(**parameters), loc, name, grid)]
