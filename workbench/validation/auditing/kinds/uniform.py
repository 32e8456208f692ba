"""fn(low, high, size), which must stay below `high`."""

from collections.abc import Iterator
from typing import Any

from scipy import stats

from workbench.validation.auditing.cases import Case, Edge, drawn, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind


def _mistakes(low: float, high: float) -> dict[str, Any]:
    """The laws of the usual slips in low + u * (high - low). None shows if low is 0."""
    if low == 0 or high <= 0:
        return {}
    return {
        "high taken for the width": stats.uniform(low, high),
        "a low that is never added": stats.uniform(0, high - low),
    }


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(low: float, high: float, draws: int = 200_000, **details: Any) -> Case:
        name = details.pop("name", f"[{low:g}, {high:g})")
        law = stats.uniform(low, high - low)
        suspects = _mistakes(low, high)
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


def _edges(inputs: Inputs) -> Iterator[Edge]:
    for bounds in ((0, 1), (2, 3), (0.1, 0.7)):
        low, high = map(inputs.exact, bounds)
        yield Edge(f"[{low:g}, {high:g})", drawn((low, high), stats.uniform(low, high - low)))


KIND = Kind("uniform", arguments="low, high, size", cases=_cases, edges=_edges, probe=(0.0, 1.0))
