"""fn(weights, k), which gives k distinct items in the order drawn. The weights sum to 1."""

from collections.abc import Iterator
from typing import Any

from workbench.validation.auditing.cases import Case, row_by_row
from workbench.validation.auditing.causes import unlike
from workbench.validation.auditing.classes import BASIC, STRIDES, ZEROS, runs
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand
from workbench.validation.laws.structured.without_replacement import WithoutReplacement


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, weights: Vector, k: int, calls: int = 500, **details: Any) -> Case:
        law, size = WithoutReplacement(weights.values, k), weights.values.size
        demand = Demand(calls, 10 * calls, scale=size, most=max(2**20 // size, 1))
        return row_by_row(f"{k} of {name}", (weights, k), law, demand, **details)

    basic = inputs.vector(BASIC)
    yield case("four weights", basic, 2, 2000, level="core", weight=3)
    yield case("eight equal weights", inputs.vector([0.125] * 8), 3, 1000, level="core", weight=2)
    yield case("four weights", basic, 4)
    yield case("four weights", basic, 1)
    zeros = unlike(case("no zeros", inputs.vector([0.25, 0.625, 0.125]), 3), ZEROS)
    yield case("weights with zeros", inputs.vector([0, 0.25, 0, 0.625, 0.125, 0]), 3, explain=zeros)
    strides = unlike(case("contiguous", basic, 2), STRIDES)
    yield case("a strided view", inputs.vector(BASIC, strided=True), 2, explain=strides)
    yield case("301 weights", runs([(2.0**-9, 299)], inputs), 20)
    tiny = inputs.vector([2.0**-14, 0.5, 3 * 2.0**-14, 0.5 - 2.0**-12])
    if tiny.values.sum() == 1:
        mild = case("no tiny weights", inputs.vector([2.0**-4, 0.5, 3 * 2.0**-4, 0.25]), 3)
        cause = "tiny weights that underflow or are floored, since larger ones are sound"
        explain = unlike(mild, cause)
        yield case("weights of which two are tiny", tiny, 3, level="extreme", explain=explain)
    zipf = runs([(2.0 ** -(j + 4), 2**j) for j in range(15)], inputs)
    yield case("a Zipf vocabulary", zipf, 16, 100, level="extreme", weight=2)


KIND = Kind("without-replacement", arguments="weights, k", cases=_cases)
