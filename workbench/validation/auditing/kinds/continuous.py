"""fn(low, high, size), which must stay below `high`.

fn(loc, scale, size)

fn(loc, scale, low, high, size), with the bounds in the values' own units.

fn(scale, size)

fn(shape, scale, size). Most samplers switch their method at shape 1.

fn(a, b, size). Most samplers switch their method where a or b is 1.
"""

import math
from collections.abc import Iterator
from typing import Any

from scipy import stats

from workbench.validation.auditing.cases import Case, drawn, follows, small_calls
from workbench.validation.auditing.kind import Kind
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import ForcedOnlyInput


def _uniform_mistakes(low: float, high: float) -> dict[str, Any]:
    """The laws of the usual slips in low + u * (high - low). None shows if low is 0."""
    if low == 0 or high <= 0:
        return {}
    return {
        "high taken for the width": stats.uniform(low, high),
        "a low that is never added": stats.uniform(0, high - low),
    }


def _uniform_cases(inputs: Inputs) -> Iterator[Case]:
    def case(low: float, high: float, draws: int = 200_000, **details: Any) -> Case:
        name = details.pop("name", f"[{low:g}, {high:g})")
        law = stats.uniform(low, high - low)
        suspects = _uniform_mistakes(low, high)
        return follows(name, (float(low), float(high)), law, draws, suspects=suspects, **details)

    yield case(0, 1, 8_000_000, level="core", weight=8)
    yield case(-3, 5, level="core")
    yield from small_calls((0.0, 1.0), stats.uniform())
    yield case(-8, -4)
    yield case(1, 2, 2_000_000, weight=2)
    narrow = 1e6 if inputs.name == "float32" else 2.0 ** (inputs.format.fraction_bits - 4)
    yield case(
        narrow,
        narrow + 1,
        20_000,
        name="an interval of 16 floats",
    )
    power = min(inputs.format.overflow_exponent - 4, 100)
    yield case(0, 2.0**power, level="extreme")
    yield case(0, 2.0 ** (8 - power), level="extreme")


def _edges(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    for bounds in ((0, 1), (2, 3), (0.1, 0.7)):
        low, high = map(inputs.exact, bounds)
        yield ForcedOnlyInput(
            f"[{low:g}, {high:g})", drawn((low, high), stats.uniform(low, high - low))
        )


UNIFORM = Kind(
    "uniform", arguments="low, high, size", cases=_uniform_cases, edges=_edges, probe=(0.0, 1.0)
)


def _normal_mistakes(loc: float, scale: float) -> dict[str, Any]:
    """The laws of the usual slips in loc + scale * z."""
    return {
        "scale taken for the variance": stats.norm(loc, scale**0.5),
        "a scale that is squared": stats.norm(loc, scale**2),
        "a scale that is ignored": stats.norm(loc, 1),
        "a loc that is ignored": stats.norm(0, scale),
        "a loc that is added before scaling": stats.norm(loc * scale, scale),
    }


def _normal_cases(inputs: Inputs) -> Iterator[Case]:
    def case(loc: float, scale: float, draws: int = 50_000, **details: Any) -> Case:
        parameters = (float(loc), float(scale))
        name = f"loc {loc:g}, scale {scale:g}"
        suspects = _normal_mistakes(loc, scale)
        return follows(
            name, parameters, stats.norm(loc, scale), draws, suspects=suspects, **details
        )

    yield case(0, 1, 8_000_000, level="core", weight=8)
    # In 16 bits, other choices would round z twice in ways that sound samplers also show.
    yield case(0, 4, level="core")
    yield case(-32, 0.5, level="core")
    yield from small_calls((0.0, 1.0), stats.norm())
    if inputs.grid.dtype.itemsize > 2:
        yield case(3, 1.5, 500_000)
        yield case(10_000, 0.125)
    power = min(inputs.format.overflow_exponent - 6, 100)
    yield case(0, 2.0**power, level="extreme")
    yield case(0, 2.0 ** (4 - power), level="extreme")
    yield follows("scale 0", (3.0, 0.0), {3.0: 1.0}, 100, level="extreme")


NORMAL = Kind("normal", arguments="loc, scale, size", cases=_normal_cases, probe=(0.0, 1.0))


def _law(loc: float, scale: float, low: float, high: float) -> Any:
    return stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale)


TRUNCATED_NORMAL = Kind(
    "truncated-normal",
    _law,
    ordinary=[(0.0, 1.0, -2.0, 2.0), (3.0, 0.5, 2.5, 5.0), (0.0, 1.0, 2.0, 4.0)],
    # Drawing until a value fits never ends for the last, so nothing waits behind it.
    extreme=[(0.0, 1.0, 0.0, math.inf), (0.0, 1.0, -(2.0**-6), 2.0**-6), (0.0, 1.0, 6.0, 7.0)],
    arguments="loc, scale, low, high, size",
    mistakes={
        "bounds taken in standard deviations": lambda *p: stats.truncnorm(*p[2:], *p[:2]),
    },
    probe=(0.0, 1.0, -2.0, 2.0),
)


EXPONENTIAL = Kind(
    "exponential",
    lambda scale: stats.expon(scale=scale),
    ordinary=[(1.0,), (4.0,), (0.125,)],
    extreme=[(2.0**40,), (2.0**-40,)],
    arguments="scale, size",
    mistakes={"scale taken for the rate": lambda scale: stats.expon(scale=1 / scale)},
    probe=(1.0,),
)


GAMMA = Kind(
    "gamma",
    lambda shape, scale: stats.gamma(shape, scale=scale),
    ordinary=[(2.5, 1.0), (0.5, 2.0), (1.0, 1.0), (30.0, 0.25)],
    extreme=[(2.0**-6, 1.0), (4096.0, 1.0), (2.0**20, 2.0**-10)],
    arguments="shape, scale, size",
    mistakes={"scale taken for the rate": lambda a, scale: stats.gamma(a, scale=1 / scale)},
    cost=lambda shape, scale: max(shape, 1),
    probe=(1.0, 1.0),
)


BETA = Kind(
    "beta",
    stats.beta,
    ordinary=[(2.0, 5.0), (0.5, 0.5), (1.0, 1.0), (0.25, 3.0), (30.0, 70.0)],
    extreme=[(2.0**-6, 2.0**-5), (4096.0, 8192.0), (1.0, 4096.0)],
    arguments="a, b, size",
    mistakes={"a and b that are swapped": lambda a, b: stats.beta(b, a)},
    cost=lambda a, b: max(a + b, 1),
    probe=(1.0, 1.0),
)
