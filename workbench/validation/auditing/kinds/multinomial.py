"""fn(n, probs, size), which gives rows of counts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.auditing.cases import Case, follows
from workbench.validation.auditing.causes import unlike
from workbench.validation.auditing.classes import (
    BASIC,
    STRIDES,
    UNNORMALISED,
    ZEROS,
    runs,
)
from workbench.validation.auditing.endings import Raised, Remark
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand
from workbench.validation.auditing.trial import Trial


def _unnormalised_counts(trial: Trial) -> None:
    probs = trial.subject.inputs.vector([0.25, 0.25, 0.25])
    try:
        counts = trial.subject.sample((100, probs), 65, (3,))
    except Raised:
        return
    last = counts[:, -1].astype(float).sum()
    if not abs(last - 6500 / 3) < 300:  # eight standard deviations
        text = f"{UNNORMALISED}: the last class got {last / 6500:.0%} of the trials."
        raise Remark("unnormalised", text)


def _small_calls(trial: Trial) -> None:
    call = partial(trial.subject.sample, (12, trial.subject.inputs.vector(BASIC)), 3, (4,))
    trial.judge_positions(trial.budget.repeat(call, 400)[..., 1], stats.binom(12, BASIC[1]))


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, n: float, vector: Vector, draws: int = 50_000, **details: Any) -> Case:
        trials = int(inputs.exact(n))
        law = stats.multinomial(trials, vector.values / vector.values.sum())
        name, scale = f"n {trials:,}, {name}", max(trials, vector.values.size)
        return follows(name, (trials, vector), law, Demand(draws, scale=scale), **details)

    basic = inputs.vector(BASIC)
    chain = "conditional probabilities that are not divided by the mass that is left"
    left = np.cumprod(np.r_[1, 1 - np.array(BASIC[:-1])])
    suspects = {chain: stats.multinomial(5, left * np.r_[BASIC[:-1], 1])}
    yield case("four classes", 5, basic, 200_000, level="core", suspects=suspects, weight=2)
    yield case("four classes", 100, basic, level="core")
    yield Case("many calls of size 3", _small_calls, "core")
    yield case("four classes", 1, basic)
    yield case("four classes", 0, basic, 200, level="extreme")
    yield case("two classes", 20, inputs.vector([0.5, 0.5]))
    two = inputs.vector([0.25, 0.75])
    zeros = unlike(case("no zeros", 50, two), ZEROS)
    yield case("trailing zeros", 5, inputs.vector([1.0, 0, 0]), 200, explain=zeros)
    yield case("zeros between", 50, inputs.vector([0, 0.25, 0, 0.75, 0, 0]), explain=zeros)
    yield case("one class", 9, inputs.vector([1.0]), 200)
    strides = unlike(case("contiguous", 30, basic), STRIDES)
    yield case("a strided view", 30, inputs.vector(BASIC, strided=True), 5000, explain=strides)
    many = runs([(2.0**-7, 66), (2.0**-14, 32)], inputs)
    yield case("100 classes", 1000, many, 5000)
    yield case("four classes", 10_000, basic)
    yield Case("probabilities that sum to 0.75", _unnormalised_counts, "extreme")
    if inputs.name == "float32":
        rounded = inputs.vector([0.5, 0.5, *[5e-10] * 8])
        yield case("a normalised float32 vector", 100, rounded, 2000, level="extreme")
    for n in (1e6, 1e8, 2**33, 2**40) if inputs.format.overflow_exponent > 40 else ():
        yield case("two classes", n, two, 20_000, level="extreme")


KIND = Kind("multinomial", arguments="n, probs, size", cases=_cases)
