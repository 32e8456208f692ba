"""fn(low, high, size), without `high` itself."""

from collections.abc import Iterator
from typing import Any

from scipy import stats

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(low: int, high: int, draws: int = 200_000, **details: Any) -> Case:
        return follows(
            f"[{low:,}, {high:,})", (low, high), stats.randint(low, high), draws, **details
        )

    suspects = {
        "a range that includes high": stats.randint(0, 7),
        "a range that stops one short": stats.randint(0, 5),
        "rounding to nearest, which halves both ends": [0.1, 0.2, 0.2, 0.2, 0.2, 0.1],
    }
    yield case(0, 6, 1_000_000, level="core", suspects=suspects)
    yield case(-5, 8, level="core", cause="a mistake in adding low, or a cast that rounds to 0")
    yield from small_calls((0, 6), stats.randint(0, 6))
    yield case(0, 2)
    yield case(7, 8, 1000)
    bias = "a remainder or a scaling of too few random bits, with no rejection"
    yield case(0, 100, 1_000_000, cause=bias)
    yield case(0, 10_000, 1_000_000, cause=bias, weight=2)
    # No power of two is near a multiple of these, so that a remainder is at its most uneven.
    yield case(0, 12_000_000, 1_000_000, cause=bias, weight=2)
    yield case(0, 200_000_000, 2_000_000, cause=bias, weight=3)
    yield case(0, 3 * 2**29, cause=bias)
    for high in (3 * 2**30, 3 * 2**40, 3 * 2**61):
        yield case(0, high, level="extreme", cause=bias)
    yield case(2**60, 2**60 + 6, 20_000, level="extreme", cause="arithmetic in floats")
    yield case(-3 * 2**61, 3 * 2**61, 20_000, level="extreme", cause="a range that overflows")


KIND = Kind("integers", arguments="low, high, size", cases=_cases)
