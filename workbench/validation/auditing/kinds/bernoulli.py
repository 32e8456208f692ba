"""fn(p, size)"""

from collections.abc import Iterator
from typing import Any

from workbench.validation.auditing.cases import Case, Edge, drawn, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(p: float, draws: int, **details: Any) -> Case:
        p = inputs.exact(p)
        return follows(f"p {p:.6g}", (p,), [1 - p, p], draws, **details)

    swapped = {"p taken for 1 - p": [inputs.exact(0.3), 1 - inputs.exact(0.3)]}
    yield case(0.3, 4_000_000, level="core", suspects=swapped, weight=3)
    yield case(0.01, 4_000_000, level="core", weight=3)
    yield from small_calls((0.25,), [0.75, 0.25])
    for p in (0.5, 0.9, 0.99, 1 - 2.0 ** -min(inputs.format.fraction_bits, 12), 5 * 2.0**-16):
        yield case(p, 2_000_000)
    for p in (0, 1):
        yield case(p, 2_000_000)


def _edges(inputs: Inputs) -> Iterator[Edge]:
    for p in map(inputs.exact, (0.3, max(1e-10, inputs.format.least_normal), 0.01, 0.9)):
        yield Edge(f"p {p:.6g}", drawn((p,), [1 - p, p]), (1, f"p = {p:.6g} fires"))


KIND = Kind("bernoulli", arguments="p, size", cases=_cases, edges=_edges)
