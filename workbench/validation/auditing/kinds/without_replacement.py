"""fn(weights, k), which gives k distinct items in the order drawn. The weights sum to 1."""

from collections.abc import Iterator
from typing import Any

from workbench.validation.auditing.cases import Case, row_by_row
from workbench.validation.auditing.classes import BASIC, LONG, STRIDES, ZEROS, runs
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand
from workbench.validation.laws.structured.without_replacement import WithoutReplacement


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, weights: Vector, k: int, calls: int = 500, **details: Any) -> Case:
        law, size = WithoutReplacement(weights.values, k), weights.values.size
        demand = Demand(calls, 10 * calls, scale=size, most=max(2**20 // size, 1))
        return row_by_row(f"{k} of {name}", (weights, k), law, demand, **details)

    basic, keys = inputs.vector(BASIC), "keys other than log(weight) plus Gumbel noise"
    yield case("four weights", basic, 2, 2000, level="core", cause=keys, weight=3)
    yield case("eight equal weights", inputs.vector([0.125] * 8), 3, 1000, level="core", weight=2)
    yield case("four weights", basic, 4, cause=keys)
    yield case("four weights", basic, 1)
    yield case("weights with zeros", inputs.vector([0, 0.25, 0, 0.625, 0.125, 0]), 3, cause=ZEROS)
    yield case("a strided view", inputs.vector(BASIC, strided=True), 2, cause=STRIDES)
    yield case("301 weights", runs([(2.0**-9, 299)], inputs), 20, cause=keys)
    tiny = inputs.vector([2.0**-14, 0.5, 3 * 2.0**-14, 0.5 - 2.0**-12])
    if tiny.values.sum() == 1:
        cause = "keys such as u ** (1 / weight), which underflow and tie"
        yield case("weights of which two are tiny", tiny, 3, level="extreme", cause=cause)
    zipf = runs([(2.0 ** -(j + 4), 2**j) for j in range(15)], inputs)
    yield case("a Zipf vocabulary", zipf, 16, 100, level="extreme", cause=LONG, weight=2)


KIND = Kind("without-replacement", arguments="weights, k", cases=_cases)
