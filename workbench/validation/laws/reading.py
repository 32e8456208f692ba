"""Reading the user's `law` argument as the laws that a sound sampler of it may follow.

That takes two steps, because a law is rounded as the data is, and a stream's dtype is unknown until
its first chunk arrives. `read_law` does all that needs no data. `sound_laws` finishes a law of
single numbers once the data's `Recording` is known.
"""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.base import Law, StatedLaw
from workbench.validation.laws.continuous import HEAVY_FLOAT, ContinuousLaw
from workbench.validation.laws.families import (
    FAMILIES,
    ScipyObject,
    laws_of_frozen,
    laws_of_object,
    parameters_of,
    read_object,
)
from workbench.validation.laws.stated.laws import SingleLaw
from workbench.validation.laws.stated.torch_copy import is_torch_distribution
from workbench.validation.laws.stated.torch_rows import read_torch
from workbench.validation.laws.structured import read_structure
from workbench.validation.laws.tables import (
    IF_A_SAMPLE,
    ClassLaw,
    LabelLaw,
    RoundedTableLaw,
    TableLaw,
    read_probabilities,
)
from workbench.validation.values.grids import EXACT_IN_FLOATS, FLOAT64, Grid, Recording, StepGrid
from workbench.validation.values.sample import Sample
from workbench.validation.values.wording import listing, number

#: A stated law is integrated again at most so often, for the peaks that one set of data shows.
MOST_REPAIRS = 6


def _is_plain_number(label: Any) -> bool:
    """Return whether a mapping's key is a number that float64 can stand for."""
    if isinstance(label, numbers.Integral):  # float64 merges large ones with their neighbours.
        return abs(int(label)) < EXACT_IN_FLOATS
    return isinstance(label, numbers.Real) and math.isfinite(label)


def _mapping_law(law: Mapping[Any, float]) -> Law:
    """Return the law of a mapping from outcomes to probabilities: of numbers, or else of labels."""
    are_whole = all(isinstance(times, numbers.Integral) for times in law.values())
    if are_whole and sum(law.values()) > 1:
        raise ValueError(f"law's probabilities must sum to 1, but are counts. {IF_A_SAMPLE}")
    labels = list(law)
    probs = read_probabilities(list(law.values()))
    if not all(map(_is_plain_number, labels)):
        return LabelLaw(labels, probs)
    values = np.array(labels, np.float64)
    order = np.argsort(values)
    listed = listing(f"{number(values[i])}: {probs[i]:.4g}" for i in order)
    description = f"{values.size:,} values, {listed}"
    return TableLaw(values[order], probs[order], description)


def read_law(law: Any) -> Any:
    """Read as much of the `law` argument as can be read without the data.

    A mapping becomes a `TableLaw`, a law of rows becomes a `RowLaw`, and one of SciPy's newer
    objects is restated in the older terms. A torch distribution is integrated, or restated as a
    law of rows. Anything else is returned as it is, for `sound_laws`.
    """
    if is_torch_distribution(law):
        return read_torch(law)
    law = read_object(law)
    family = getattr(law, "dist", law)
    if hasattr(family, "xk"):  # This is a table made by rv_discrete(values=...).
        loc = 0 if family is law else parameters_of(law).get("loc", 0)
        law = dict(zip((x + loc for x in family.xk.tolist()), family.pk, strict=True))
    if isinstance(law, Mapping):
        return _mapping_law(law)
    return read_structure(law) or law


def too_many_peaks(law: StatedLaw) -> ValueError:
    return ValueError(f"{law.name} has more narrow peaks than can be found; give them as points=")


def repaired(law: Any, values: NDArray[Any], most: int | None = None) -> Any:
    """Return a stated law with any peak or hole that its integral missed near these values.

    Only about `most` values are looked at, if that is given. A law that needs no repair, and any
    other sort of law, is returned as the same object.
    """
    if not isinstance(law, StatedLaw) or not values.size:
        return law
    for _ in range(MOST_REPAIRS):
        better = law.reintegrated_at(law.missed(values, most))
        if better is law:
            return law
        law, most = better, None
    raise too_many_peaks(law)


def is_unfrozen(law: Any) -> bool:
    """Return whether `law` is a SciPy family without its parameters, such as `stats.expon`."""
    return isinstance(law, FAMILIES)


def is_uniform(law: Any) -> bool:
    return getattr(getattr(law, "dist", law), "name", "") == "uniform"


def is_normal_family(law: Any) -> bool:
    """Return whether `law` is the word "normal", which asks for a normal fitted to the data."""
    return isinstance(law, str) and law == "normal"


def fitted_normal(sample: Sample, grid: Grid) -> Law:
    """Return the normal law with the sample's mean and standard deviation, rounded to `grid`."""
    mean = deviation = 0.0
    if sample.n > 1:
        mean = float(np.average(sample.values, weights=sample.counts))
        # In units of the data's range, squares neither overflow nor vanish.
        unit = float(np.ptp(sample.values)) or 1.0
        variance = (((sample.values - mean) / unit) ** 2 @ sample.counts) / (sample.n - 1)
        if isinstance(grid, StepGrid):  # Rounding adds step**2 / 12 (Sheppard's correction).
            variance = max(variance - (grid.step / unit) ** 2 / 12, variance / 4)
        deviation = unit * math.sqrt(variance)
    name = f"the normal family, fitted with mean {mean:.6g} and deviation {deviation:.6g}"
    return ContinuousLaw(stats.norm(scale=deviation or 1), mean, name, grid)


def _with_grain(laws: list[Law], recording: Recording) -> list[Law]:
    """Let single values of continuous laws come more often, if the recording asks for that."""
    if recording.allows_for_last_bits and recording.grid != FLOAT64:
        for law in laws:
            if isinstance(law, ContinuousLaw):
                law.grain = max(law.grain, 3 * HEAVY_FLOAT)
    return laws


@np.errstate(all="ignore")
def sound_laws(law: Any, recording: Recording) -> list[Law]:
    """Return the laws that a sound sampler may follow. The data must fit one of them.

    `law` is a law of single numbers, as `read_law` returned it. The list has several laws only
    where sound samplers differ, as they do in how they round a uniform.
    """
    if is_unfrozen(law):
        if law.shapes:
            raise TypeError(f"law needs its parameters: write {law.name}({law.shapes})")
        law = law()
    family = getattr(law, "dist", None)
    if recording.closed and not is_uniform(law):
        raise ValueError("closed=True is for a uniform law, whose upper bound it allows")
    if isinstance(family, FAMILIES):
        return _with_grain(laws_of_frozen(law, recording), recording)
    if isinstance(law, SingleLaw):
        return _with_grain(law.rounded(recording), recording)
    if isinstance(law, ScipyObject):
        return _with_grain(laws_of_object(law, recording), recording)
    if type(law) is TableLaw and (recording.stated or not law.is_whole):
        return [RoundedTableLaw(law, recording.stated or recording.dtype_grid)]
    return [law if isinstance(law, Law) else ClassLaw(read_probabilities(law))]
