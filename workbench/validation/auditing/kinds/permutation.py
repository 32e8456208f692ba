"""fn(n), which gives one shuffle of 0 to n - 1."""

from collections.abc import Iterator
from typing import Any

from workbench.validation.auditing.cases import Case, row_by_row
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand
from workbench.validation.laws.structured.permutation import Permutation


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(n: int, calls: int, plenty: int = 0, **details: Any) -> Case:
        demand = Demand(calls, plenty, scale=n, most=max(2**16 // n, 1))
        return row_by_row(f"{n:,} items", (n,), Permutation(n), demand, **details)

    swaps = "a swap with any position, or never with its own"
    yield case(3, 2000, 20_000, level="core", cause=swaps, weight=2)
    yield case(52, 1000, 10_000, level="core", cause=swaps, weight=2)
    yield case(1, 75)
    yield case(2, 200, 2000)
    yield case(5, 1000, 10_000)
    yield case(1000, 200, 500, cause=swaps)
    ties = "a sort by keys that tie, or positions drawn from too few bits"
    yield case(100_000, 2, cause=ties)
    yield case(1_000_000, 1, level="extreme", cause=ties, weight=2)


KIND = Kind("permutation", arguments="n", cases=_cases)
