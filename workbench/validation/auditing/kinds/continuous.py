"""The kinds with continuous laws: uniform, normal, truncated normal, exponential, gamma and beta.

The uniform and the normal build their cases by hand, since the inputs that strain them depend on
the audit's dtype. Each of the others only lists its law and some parameters, as a user's `Kind`
would.

Every kind also has the ranges that the search goes through. A sampler may refuse what lies outside
a range's `ordinary` part.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.auditing.cases import (
    Case,
    MistakeLaws,
    sized_case,
    sized_draw,
    small_call_cases,
)
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.ranges import Quantity, Range
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import ForcedOnlyInput

#: Huge and tiny scales stay within 2 to this power, either way, even where the dtype holds more.
_LARGEST_EXPONENT = 100
#: An interval that begins fewer deviations than this from `loc` does not count as lying apart.
_LEAST_DISTANCE = 0.1


def _shift(name: str, reach: float) -> Range:
    """Make the range of a parameter that is added to the values, with either sign."""
    return Range(name, -reach, reach)


def _scale(reach: float) -> Range:
    """Make the range of a parameter by which the values are multiplied."""
    return Range("scale", 1 / reach, reach, plural="scales")


def _uniform_mistakes(low: float, high: float) -> MistakeLaws:
    """Give the laws of the usual slips in low + u * (high - low)."""
    # Neither slip shows if low is 0, and high can be taken for a width only if it is positive.
    if low == 0 or high <= 0:
        return {}
    return {
        "high taken for the width": stats.uniform(low, high),
        "a low that is never added": stats.uniform(0, high - low),
    }


def _uniform_cases(inputs: Inputs) -> Iterator[Case]:
    def case(low: float, high: float, draws: int = 200_000, name: str = "", **options: Any) -> Case:
        name = name or f"[{low:g}, {high:g})"
        parameters = (float(low), float(high))
        law = stats.uniform(low, high - low)
        mistakes = _uniform_mistakes(low, high)
        return sized_case(name, parameters, law, draws, mistakes=mistakes, **options)

    yield case(0, 1, draws=8_000_000, level="core", weight=8)
    yield case(-3, 5, level="core")
    yield from small_call_cases((0.0, 1.0), stats.uniform())
    yield case(-8, -4)
    yield case(1, 2, draws=2_000_000, weight=2)
    # Floats lie 1/16 apart here, so rounding to the nearest one would often give high itself.
    coarse = 1e6 if inputs.name == "float32" else 2.0 ** (inputs.format.fraction_bits - 4)
    yield case(coarse, coarse + 1, draws=20_000, name="an interval of 16 floats")
    power = min(inputs.format.overflow_exponent - 4, _LARGEST_EXPONENT)
    yield case(0, 2.0**power, level="extreme")
    yield case(0, 2.0 ** (8 - power), level="extreme")


def _uniform_forced_inputs(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    for bounds in ((0, 1), (2, 3), (0.1, 0.7)):
        low, high = map(inputs.exact, bounds)
        law = stats.uniform(low, high - low)
        yield ForcedOnlyInput(f"[{low:g}, {high:g})", sized_draw((low, high), law))


#: fn(low, high, size), whose values must stay below `high`.
UNIFORM = Kind(
    "uniform",
    lambda low, high: stats.uniform(low, high - low),
    ranges=[_shift("low", 1000.0), _shift("high", 1000.0)],
    quantities=[
        Quantity(Range("width", 0.1, 2000.0, plural="widths"), lambda low, high: high - low)
    ],
    arguments="low, high, size",
    cases=_uniform_cases,
    edges=_uniform_forced_inputs,
    probe=(0.0, 1.0),
)


def _normal_mistakes(loc: float, scale: float) -> MistakeLaws:
    """Give the laws of the usual slips in loc + scale * z."""
    return {
        "scale taken for the variance": stats.norm(loc, scale**0.5),
        "a scale that is squared": stats.norm(loc, scale**2),
        "a scale that is ignored": stats.norm(loc, 1),
        "a loc that is ignored": stats.norm(0, scale),
        "a loc that is added before scaling": stats.norm(loc * scale, scale),
    }


def _normal_cases(inputs: Inputs) -> Iterator[Case]:
    def case(loc: float, scale: float, draws: int = 50_000, **options: Any) -> Case:
        name = f"loc {loc:g}, scale {scale:g}"
        parameters = (float(loc), float(scale))
        law = stats.norm(loc, scale)
        mistakes = _normal_mistakes(loc, scale)
        return sized_case(name, parameters, law, draws, mistakes=mistakes, **options)

    yield case(0, 1, draws=8_000_000, level="core", weight=8)
    # A sound 16-bit sampler may round z, and then round loc + scale * z again. With other
    # parameters than these two, that double rounding would show in the draws.
    yield case(0, 4, level="core")
    yield case(-32, 0.5, level="core")
    yield from small_call_cases((0.0, 1.0), stats.norm())
    if inputs.grid.dtype.itemsize > 2:
        yield case(3, 1.5, draws=500_000)
        yield case(10_000, 0.125)
    power = min(inputs.format.overflow_exponent - 6, _LARGEST_EXPONENT)
    yield case(0, 2.0**power, level="extreme")
    yield case(0, 2.0 ** (4 - power), level="extreme")
    yield sized_case("scale 0", (3.0, 0.0), law={3.0: 1.0}, draws=100, level="extreme")


#: fn(loc, scale, size), where `scale` is the standard deviation.
NORMAL = Kind(
    "normal",
    stats.norm,
    ranges=[_shift("loc", 1000.0), _scale(1000.0)],
    arguments="loc, scale, size",
    cases=_normal_cases,
    probe=(0.0, 1.0),
)


def _truncated_normal(loc: float, scale: float, low: float, high: float) -> Any:
    """Build the law in SciPy, which takes the bounds in standard deviations from `loc`."""
    return stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale)


def _distance_to_interval(loc: Any, scale: Any, low: Any, high: Any) -> Any:
    """Count the deviations from `loc` to the interval, or give NaN if `loc` is in or near it."""
    distance = np.maximum(low - loc, loc - high) / scale
    return np.where(distance < _LEAST_DISTANCE, np.nan, distance)


#: fn(loc, scale, low, high, size), with the bounds in the same units as the values.
TRUNCATED_NORMAL = Kind(
    "truncated-normal",
    _truncated_normal,
    ordinary=[(0.0, 1.0, -2.0, 2.0), (3.0, 0.5, 2.5, 5.0), (0.0, 1.0, 2.0, 4.0)],
    # A sampler that draws until a value fits will hang on [6, 7], so that interval comes last.
    extreme=[(0.0, 1.0, 0.0, math.inf), (0.0, 1.0, -(2.0**-6), 2.0**-6), (0.0, 1.0, 6.0, 7.0)],
    ranges=[
        _shift("loc", 10.0),
        _scale(10.0),
        Range("low", -10.0, 10.0),
        Range("high", -10.0, 10.0),
    ],
    # Samplers choose their method by how far out the interval lies, and by how wide it is.
    quantities=[
        Quantity(
            Range("deviations from loc to the interval", _LEAST_DISTANCE, 4.5, ordinary=(0, 2)),
            _distance_to_interval,
            is_strict=True,  # Further out, a sampler that draws until a value fits would hang.
        ),
        Quantity(
            Range("deviations from low to high", 0.02, 100.0, ordinary=(1, math.inf)),
            lambda loc, scale, low, high: (high - low) / scale,
        ),
    ],
    arguments="loc, scale, low, high, size",
    mistakes={
        "bounds taken in standard deviations": (
            lambda loc, scale, low, high: stats.truncnorm(low, high, loc, scale)
        ),
    },
    probe=(0.0, 1.0, -2.0, 2.0),
)

#: fn(scale, size), where `scale` is the mean.
EXPONENTIAL = Kind(
    "exponential",
    lambda scale: stats.expon(scale=scale),
    ordinary=[(1.0,), (4.0,), (0.125,)],
    extreme=[(2.0**40,), (2.0**-40,)],
    ranges=[_scale(10_000.0)],
    arguments="scale, size",
    mistakes={"scale taken for the rate": lambda scale: stats.expon(scale=1 / scale)},
    probe=(1.0,),
)

#: A smaller shape spreads the draws over so many powers of ten that other faults hardly show.
_TELLING_SHAPES = (0.5, math.inf)

#: fn(shape, scale, size). Most samplers switch their method at shape 1.
GAMMA = Kind(
    "gamma",
    lambda shape, scale: stats.gamma(shape, scale=scale),
    ordinary=[(2.5, 1.0), (0.5, 2.0), (1.0, 1.0), (30.0, 0.25)],
    extreme=[(2.0**-6, 1.0), (4096.0, 1.0), (2.0**20, 2.0**-10)],
    ranges=[
        Range("shape", 0.001, 100_000.0, (0.5, 30), plural="shapes", telling=_TELLING_SHAPES),
        _scale(1000.0),
    ],
    arguments="shape, scale, size",
    mistakes={"scale taken for the rate": lambda shape, scale: stats.gamma(shape, scale=1 / scale)},
    cost=lambda shape, scale: max(shape, 1),
    probe=(1.0, 1.0),
)

#: fn(a, b, size). Most samplers switch their method where a or b is 1.
BETA = Kind(
    "beta",
    stats.beta,
    ordinary=[(2.0, 5.0), (0.5, 0.5), (1.0, 1.0), (0.25, 3.0), (30.0, 70.0)],
    extreme=[(2.0**-6, 2.0**-5), (4096.0, 8192.0), (1.0, 4096.0)],
    ranges=[Range(name, 0.001, 10_000.0, (0.25, 70), telling=_TELLING_SHAPES) for name in "ab"],
    arguments="a, b, size",
    mistakes={"a and b that are swapped": lambda a, b: stats.beta(b, a)},
    cost=lambda a, b: max(a + b, 1),
    probe=(1.0, 1.0),
)
