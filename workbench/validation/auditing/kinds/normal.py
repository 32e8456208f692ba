"""fn(loc, scale, size)"""

from collections.abc import Iterator
from typing import Any

from scipy import stats

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind


def _mistakes(loc: float, scale: float) -> dict[str, Any]:
    """The laws of the usual slips in loc + scale * z."""
    return {
        "scale taken for the variance": stats.norm(loc, scale**0.5),
        "a scale that is squared": stats.norm(loc, scale**2),
        "a scale that is ignored": stats.norm(loc, 1),
        "a loc that is ignored": stats.norm(0, scale),
        "a loc that is added before scaling": stats.norm(loc * scale, scale),
    }


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(loc: float, scale: float, draws: int = 50_000, **details: Any) -> Case:
        parameters = (float(loc), float(scale))
        name = f"loc {loc:g}, scale {scale:g}"
        suspects = _mistakes(loc, scale)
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


KIND = Kind("normal", arguments="loc, scale, size", cases=_cases, probe=(0.0, 1.0))
