"""fn(loc, scale, size)"""

from collections.abc import Iterator
from typing import Any

from scipy import stats

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(loc: float, scale: float, draws: int = 50_000, **details: Any) -> Case:
        parameters = (float(loc), float(scale))
        return follows(
            f"loc {loc:g}, scale {scale:g}", parameters, stats.norm(loc, scale), draws, **details
        )

    yield case(0, 1, 8_000_000, level="core", weight=8)
    # In 16 bits, other choices would round z twice in ways that sound samplers also show.
    scaling = "a mistake in loc + scale * z, such as taking scale for the variance"
    yield case(0, 4, level="core", cause=scaling)
    yield case(-32, 0.5, level="core", cause=scaling)
    yield from small_calls((0.0, 1.0), stats.norm())
    if inputs.grid.dtype.itemsize > 2:
        yield case(3, 1.5, 500_000, cause=scaling)
        yield case(10_000, 0.125, cause=scaling)
    power = min(inputs.format.overflow_exponent - 6, 100)
    yield case(0, 2.0**power, level="extreme", cause="a square that overflows")
    yield case(0, 2.0 ** (4 - power), level="extreme", cause="a square that underflows")
    yield follows("scale 0", (3.0, 0.0), {3.0: 1.0}, 100, level="extreme")


KIND = Kind("normal", arguments="loc, scale, size", cases=_cases, probe=(0.0, 1.0))
