"""fn(probs, size), which gives classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.validation.auditing.cases import Case, Edge, drawn, small_calls
from workbench.validation.auditing.causes import unlike
from workbench.validation.auditing.classes import (
    BASIC,
    STRIDES,
    UNNORMALISED,
    ZEROS,
    draws_classes,
    misplaced,
    runs,
    wide_cases,
)
from workbench.validation.auditing.endings import Raised, Remark, WrongAnswer
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.trial import Trial


def _unnormalised_classes(trial: Trial) -> None:
    try:
        data = trial.subject.sample((trial.subject.inputs.vector([0.25, 0.25]),), 513)
    except Raised:
        return
    if not np.isin(data, [0, 1]).all():
        wrong = data[~np.isin(data, [0, 1])][0]
        text = f"It returned class {wrong}, but there are only classes 0 and 1."
        cause = ""
        if trial.fits(data, [0.25, 0.25, 0.5]):  # The mass that is missing went past the end.
            cause = "probabilities that fall short of 1 let the search run off the end"
        raise WrongAnswer("impossible-value", text, cause)
    if stats.binomtest(int(data.sum()), data.size).pvalue < 1e-9:
        raise Remark("unnormalised", f"{UNNORMALISED}.")


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, vector: Vector, draws: int = 200_000, **details: Any) -> Case:
        return draws_classes(name, vector, vector.values, draws, **details)

    basic = inputs.vector(BASIC)
    suspects = misplaced(BASIC) | {"probabilities that are used as logits": special.softmax(BASIC)}
    yield case("four classes", basic, 2_000_000, level="core", suspects=suspects, weight=3)
    gaps = inputs.vector([0, 0.25, 0, 0.75, 0, 0])
    zeros = unlike(case("no zeros", inputs.vector([0.25, 0.75])), ZEROS)
    yield case("zeros at both ends", gaps, 1_000_000, level="core", explain=zeros)
    yield from small_calls((basic,), BASIC)
    yield case("two classes", inputs.vector([0.125, 0.875]))
    yield case("one class", inputs.vector([1.0]), 1000)
    yield case("one certain class", inputs.vector([0, 0, 1.0, 0]), 1000, explain=zeros)
    strides = unlike(case("contiguous", basic), STRIDES)
    yield case("a strided view", inputs.vector(BASIC, strided=True), explain=strides)
    rare = runs([(2.0**-8, 3), (2.0**-12, 3), (2.0**-15, 3)], inputs)
    yield case("rare classes", rare, 2_000_000, weight=2)
    yield case("301 classes", runs([(2.0**-9, 299)], inputs), 500_000)
    yield case("4,100 classes", runs([(2.0**-13, 4088)], inputs), 100_000)
    yield Case("probabilities that sum to 0.5", _unnormalised_classes, "extreme")
    yield from wide_cases(case, inputs, "zeros")


def _edges(inputs: Inputs) -> Iterator[Edge]:
    for name, probs in (("four classes", BASIC), ("zeros between", [0, 0.25, 0, 0.75, 0, 0])):
        yield Edge(name, drawn((inputs.vector(probs),), probs))
    # These sum to exactly 1, but a running sum in the dtype drops each one's last bit.
    short = runs([(2.0**-8 + 2.0 ** -(inputs.format.fraction_bits + 3), 64), (0.0, 1)], inputs)
    yield Edge("a sum that rounds down, and then a zero", drawn((short,), short.values))


KIND = Kind("categorical", arguments="probs, size", cases=_cases, edges=_edges)
