"""fn(p, size)

fn(n, p, size), on both sides of each switch of method.

fn(mean, size). Most samplers switch their method at 10 or 30, and exp(-746) is 0.

fn(n, probs, size), which gives rows of counts.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Trial, drawn, follows, small_calls, unlike
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.classes import BASIC, STRIDES, UNNORMALISED, ZEROS, runs
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.calling.sampler import ForcedOnlyInput, Raised, Remark


def _bernoulli_cases(inputs: Inputs) -> Iterator[Case]:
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


def _edges(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    for p in map(inputs.exact, (0.3, max(1e-10, inputs.format.least_normal), 0.01, 0.9)):
        yield ForcedOnlyInput(f"p {p:.6g}", drawn((p,), [1 - p, p]), (1, f"p = {p:.6g} fires"))


BERNOULLI = Kind("bernoulli", arguments="p, size", cases=_bernoulli_cases, edges=_edges)


def _shortcuts(n: int, p: float) -> dict[str, Any]:
    """The laws of the two approximations that stand in for a binomial."""
    bell = stats.norm(n * p, (n * p * (1 - p)) ** 0.5)
    edges = np.r_[-np.inf, np.arange(n) + 0.5, np.inf]
    return {
        "a Poisson approximation in place of the binomial": stats.poisson(n * p),
        "a normal approximation in place of the binomial": np.diff(bell.cdf(edges)),
    }


def _binomial_cases(inputs: Inputs) -> Iterator[Case]:
    def case(n: float, p: float, draws: int = 100_000, **details: Any) -> Case:
        n, p = int(inputs.exact(n)), inputs.exact(p)
        return follows(
            f"n {n:,}, p {p:.6g}",
            (n, p),
            stats.binom(n, p),
            Demand(draws, scale=max(n, 1)),
            **details,
        )

    p = inputs.exact(0.3)
    suspects = {
        "p taken for 1 - p": stats.binom(10, 1 - p),
        "one trial too few": stats.binom(9, p),
        "one trial too many": stats.binom(11, p),
    }
    yield case(10, 0.3, level="core", suspects=suspects)
    yield case(100, 0.4, level="core")
    swapped = {"p swapped for 1 - p, and not swapped back": stats.binom(40, 1 - inputs.exact(0.9))}
    yield case(40, 0.9, level="core", suspects=swapped)
    yield from small_calls((12, 0.25), stats.binom(12, 0.25))
    for n, p in ((1, 0.3), (20, 0.4), (100, 0.09), (200, 0.99), (1000, 0.001)):
        yield case(n, p)
    for n, p in (
        (20, 0.5),
        (40, 0.3),
        (59, 0.5),
        (61, 0.5),
        (200, 0.75),
        (1000, 0.02),
        (1000, 0.3),
    ):
        yield case(n, p)
    for n, p in ((7, 0), (7, 1), (1000, 1)):
        yield case(n, p, 1000)
    yield case(0, 0.5, 1000, level="extreme")
    yield case(100, 2.0**-7, 4_000_000, suspects=_shortcuts(100, 2.0**-7), weight=4)
    yield case(4096, 2.0**-5, 2_000_000, suspects=_shortcuts(4096, 2.0**-5), weight=3)
    yield case(1459, 0.4)
    yield case(10_000, 0.5)
    huge = [
        (1e6, 0.5),
        (1e6, 2.0**-19),
        (1e8, 0.5),
        (1e8, 2.0**-26),
        (2**33, 0.5),
        (2**40, 0.25),
        (2**40, 2.0**-38),
    ]
    for trials, p in huge if inputs.format.overflow_exponent > 40 else []:
        yield case(trials, p, 50_000, level="extreme")


BINOMIAL = Kind("binomial", arguments="n, p, size", cases=_binomial_cases)


POISSON = Kind(
    "poisson",
    stats.poisson,
    ordinary=[(3.0,), (0.125,), (9.5,), (12.0,), (40.0,), (200.0,), (2000.0,)],
    extreme=[(0.0,), (2.0**15,), (2.0**20,), (2.0**30,)],
    arguments="mean, size",
    mistakes={"a count that is one too high": lambda mean: stats.poisson(mean, loc=1)},
    cost=lambda mean: max(mean, 1),
)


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


def _multinomial_cases(inputs: Inputs) -> Iterator[Case]:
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


MULTINOMIAL = Kind("multinomial", arguments="n, probs, size", cases=_multinomial_cases)
