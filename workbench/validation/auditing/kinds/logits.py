"""fn(logits, size), which gives classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.formats import FORMATS
from workbench.validation.auditing.cases import Case, Edge, drawn, small_calls
from workbench.validation.auditing.causes import unlike
from workbench.validation.auditing.classes import (
    STRIDES,
    ZEROS,
    draws_classes,
    misplaced,
    runs,
    wide_cases,
)
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.auditing.kind import Kind
from workbench.validation.values.grids import FloatGrid
from workbench.validation.values.sample import Floats


def _suspects(logits: Floats) -> dict[str, Any]:
    # With its noise subtracted, class i wins where all others lie below it.
    at = np.linspace(-30, 30, 6001)[:, None]
    noise = stats.gumbel_l(logits)
    wins = np.exp(noise.logpdf(at) + noise.logcdf(at).sum(axis=1, keepdims=True) - noise.logcdf(at))
    return misplaced(special.softmax(logits)) | {
        "Gumbel noise with the wrong sign": wins.sum(axis=0) / wins.sum(),
        "logits with the wrong sign": special.softmax(-logits),
        "a softmax that is applied twice": special.softmax(special.softmax(logits)),
        "a power of 2 in place of exp": special.softmax(logits * np.log(2)),
    }


def _cast(logits: Vector, dtype: str) -> dict[str, Any]:
    """The law of a sampler that first rounds these logits to a narrower dtype."""
    rounded = FloatGrid(FORMATS[dtype].dtype).snap(logits.values)
    return {f"logits that are cast to fewer bits, as in {dtype}": special.softmax(rounded)}


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, vector: Vector, draws: int = 200_000, **details: Any) -> Case:
        return draws_classes(name, vector, special.softmax(vector.values), draws, **details)

    def of_logs(name: str, vector: Vector, draws: int, **details: Any) -> Case:
        live = vector.values > 0
        values = np.where(live, inputs.grid.snap(np.log(np.where(live, vector.values, 1))), -np.inf)
        return case(name, Vector(values, f"log({vector.text})"), draws, **details)

    # Differences of these are exact in every dtype, also after the shifts.
    basic, wide = inputs.vector([0, 2, -1, 0.5]), np.array([0, 4, 4, 0, -4.0])
    near_zero = case("logits 8 apart", inputs.vector(wide), level="core")
    overflow = unlike(
        near_zero,
        "logits that meet exp() or a clip before the largest is subtracted, since the same "
        "differences near 0 are sound",
    )
    yield case(
        "four logits", basic, 2_000_000, level="core", suspects=_suspects(basic.values), weight=3
    )
    yield near_zero
    yield case("logits near 1000", inputs.vector(wide + 1000), level="core", explain=overflow)
    yield from small_calls((basic,), special.softmax(basic.values))
    yield case("logits near -1000", inputs.vector(wide - 1000), explain=overflow)
    yield case("logits near 100", inputs.vector(wide + 100), explain=overflow)
    fine = inputs.vector([20.06, 20.19, 19.94])
    yield case("logits that need every bit", fine, suspects=_cast(fine, "bfloat16"))
    large = inputs.vector([1000.2, 1001.3])
    yield case("large logits that need every bit", large, suspects=_cast(large, "float16"))
    masked = inputs.vector([-np.inf, 0, -np.inf, 1, -np.inf])
    zeros = unlike(case("no -inf", inputs.vector([0.0, 1.0])), ZEROS)
    yield case("-inf at both ends", masked, 1_000_000, explain=zeros)
    yield case("one logit", inputs.vector([5.0]), 1000)
    strides = unlike(case("contiguous", basic), STRIDES)
    yield case("a strided view", inputs.vector(basic.values, strided=True), explain=strides)
    yield case(
        "rare classes",
        inputs.vector([-5, 0, -8, -10]),
        2_000_000,
        weight=2,
    )
    yield of_logs("301 classes", runs([(2.0**-9, 299)], inputs), 500_000)
    yield of_logs("4,100 classes", runs([(2.0**-13, 4088)], inputs), 100_000)
    yield from wide_cases(of_logs, inputs, "-inf")


def _edges(inputs: Inputs) -> Iterator[Edge]:
    """Whether a softmax sums to less than 1 is a matter of luck, so there are several."""
    for step in range(1, 9):
        logits = inputs.vector([-np.inf, *np.sin(step * np.arange(1, 7)), -np.inf])
        name = f"-inf around six logits (set {step})"
        yield Edge(name, drawn((logits,), special.softmax(logits.values)))


KIND = Kind("logits", arguments="logits, size", cases=_cases, edges=_edges)
