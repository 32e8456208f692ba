"""From the `law` argument to the laws that a sound sampler of it may follow.

SciPy's newer distribution objects, such as `Normal()` and `Mixture`, in the older terms.

SciPy's frozen distributions of single numbers.
"""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.families import (
    FAMILIES,
    ScipyObject,
    laws_of_frozen,
    laws_of_object,
    parameters_of,
    read_object,
)
from workbench.validation.laws.structured import read_structure
from workbench.validation.laws.tables import (
    IF_A_SAMPLE,
    ClassLaw,
    LabelLaw,
    RoundedTableLaw,
    TableLaw,
    read_probabilities,
)
from workbench.validation.values.grids import EXACT_IN_FLOATS, Grid, Recording, StepGrid
from workbench.validation.values.sample import Sample
from workbench.validation.values.wording import listing, number


def _is_plain_number(label: Any) -> bool:
    if isinstance(label, numbers.Integral):  # float64 would merge large ones with their neighbours
        return abs(int(label)) < EXACT_IN_FLOATS
    return isinstance(label, numbers.Real) and math.isfinite(label)


def _mapping_law(law: Mapping[Any, float]) -> Law:
    if (
        law
        and all(isinstance(times, numbers.Integral) for times in law.values())
        and sum(law.values()) > 1
    ):
        raise ValueError(f"law's probabilities must sum to 1, but are counts. {IF_A_SAMPLE}")
    labels, probs = list(law), read_probabilities(list(law.values()))
    if not all(map(_is_plain_number, labels)):
        return LabelLaw(labels, probs)
    values = np.array(labels, np.float64)
    order = np.argsort(values)
    listed = listing(f"{number(values[i])}: {probs[i]:.4g}" for i in order)
    description = f"{values.size:,} values, {listed}"
    return TableLaw(values[order], probs[order], description)


def read_law(law: Any) -> Any:
    """A mapping as a table, and a law of rows as its structure. Others wait for the data's grid."""
    law = read_object(law)
    if hasattr(family := getattr(law, "dist", law), "xk"):  # made by rv_discrete(values=...)
        loc = 0 if family is law else parameters_of(law).get("loc", 0)
        law = dict(zip((x + loc for x in family.xk.tolist()), family.pk, strict=True))
    return _mapping_law(law) if isinstance(law, Mapping) else read_structure(law) or law


def is_unfrozen(law: Any) -> bool:
    return isinstance(law, FAMILIES)


def is_uniform(law: Any) -> bool:
    return getattr(getattr(law, "dist", law), "name", "") == "uniform"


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


@np.errstate(all="ignore")
def sound_laws(law: Any, recording: Recording) -> list[Law]:
    """Return one law, or several where sound samplers differ. The data must fit one of them."""
    if is_unfrozen(law):
        if law.shapes:
            raise TypeError(f"law needs its parameters: write {law.name}({law.shapes})")
        law = law()
    family = getattr(law, "dist", None)
    if recording.closed and not is_uniform(law):
        raise ValueError("closed=True is for a uniform law, whose upper bound it allows")
    if isinstance(family, FAMILIES):
        return laws_of_frozen(law, recording)
    if isinstance(law, ScipyObject):
        return laws_of_object(law, recording)
    if type(law) is TableLaw and (recording.stated or not law.is_whole):
        return [RoundedTableLaw(law, recording.stated or recording.own_floats)]
    return [law if isinstance(law, Law) else ClassLaw(read_probabilities(law))]
