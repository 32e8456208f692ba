"""The kinds that count: Bernoulli, binomial, Poisson and multinomial.

A sampler of counts usually holds several methods, and picks one by the mean. A fault in one method
shows only where that method runs, so the parameters here lie on both sides of each usual switch.
Lesson 06 derives the methods.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import (
    SMALL_CALLS,
    Case,
    MistakeLaws,
    Trial,
    explain_by_control,
    sized_case,
    sized_draw,
    small_call_cases,
)
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.classes import (
    FOUR_PROBS,
    STRIDES_CAUSE,
    UNNORMALISED_MESSAGE,
    ZEROS_CAUSE,
    halved_vector,
    vector_of_runs,
)
from workbench.validation.auditing.ranges import FIRST_BATCH, Quantity, Range, Space
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.calling.sampler import (
    ForcedOnlyInput,
    Raised,
    Remark,
    Skip,
)

#: float32 holds every whole number up to the last of these.
#: With a smaller mean most counts are 0, and say little about n or p.
_TELLING_MEANS = (1, np.inf)
_TRIALS = Range("n", 1, 10**7, ordinary=(0, 10_000), whole=True)


def _holds_huge_counts(inputs: Inputs) -> bool:
    """Say whether the dtype reaches 2**40, the largest n of any case. float16 does not."""
    return inputs.format.overflow_exponent > 40


def _bernoulli_cases(inputs: Inputs) -> Iterator[Case]:
    def case(p: float, draws: int = 2_000_000, **options: Any) -> Case:
        p = inputs.exact(p)
        return sized_case(f"p {p:.6g}", (p,), [1 - p, p], draws, **options)

    swapped = {"p taken for 1 - p": [inputs.exact(0.3), 1 - inputs.exact(0.3)]}
    yield case(0.3, draws=4_000_000, level="core", mistakes=swapped, weight=3)
    yield case(0.01, draws=4_000_000, level="core", weight=3)
    yield from small_call_cases((0.25,), [0.75, 0.25])
    nearly_one = 1 - 2.0 ** -min(inputs.format.fraction_bits, 12)
    for p in (0.5, 0.9, 0.99, nearly_one, 5 * 2.0**-16, 0, 1):
        yield case(p)


def _bernoulli_forced_inputs(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    tiny = max(1e-10, inputs.format.least_normal)
    for p in map(inputs.exact, (0.3, tiny, 0.01, 0.9)):
        yield ForcedOnlyInput(f"p {p:.6g}", sized_draw((p,), [1 - p, p]), (1, f"p = {p:.6g} fires"))


#: fn(p, size), which gives 1 with chance p, and otherwise 0.
BERNOULLI = Kind(
    "bernoulli",
    lambda p: [1 - p, p],
    ranges=[Range("p", 1e-5, 0.9999)],
    arguments="p, size",
    cases=_bernoulli_cases,
    edges=_bernoulli_forced_inputs,
)


def _binomial_approximations(n: int, p: float) -> MistakeLaws:
    """Give the laws of the two approximations that samplers put in a binomial's place."""
    bell = stats.norm(n * p, (n * p * (1 - p)) ** 0.5)
    # The normal is rounded to the nearest count from 0 to n.
    boundaries = np.r_[-np.inf, np.arange(n) + 0.5, np.inf]
    return {
        "a Poisson approximation in place of the binomial": stats.poisson(n * p),
        "a normal approximation in place of the binomial": np.diff(bell.cdf(boundaries)),
    }


def _binomial_cases(inputs: Inputs) -> Iterator[Case]:
    def case(n: float, p: float, draws: int = 100_000, **options: Any) -> Case:
        n, p = int(inputs.exact(n)), inputs.exact(p)
        demand = Demand(draws, scale=max(n, 1))
        return sized_case(f"n {n:,}, p {p:.6g}", (n, p), stats.binom(n, p), demand, **options)

    p = inputs.exact(0.3)
    slips = {
        "p taken for 1 - p": stats.binom(10, 1 - p),
        "one trial too few": stats.binom(9, p),
        "one trial too many": stats.binom(11, p),
    }
    yield case(10, 0.3, level="core", mistakes=slips)
    yield case(100, 0.4, level="core")
    swapped = {"p swapped for 1 - p, and not swapped back": stats.binom(40, 1 - inputs.exact(0.9))}
    yield case(40, 0.9, level="core", mistakes=swapped)
    yield from small_call_cases((12, 0.25), stats.binom(12, 0.25))

    # Samplers usually switch their method where the rarer outcome has a mean of 10 or of 30. That
    # mean is below 10 in the first group, and runs from 10 to 300 in the second.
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
    # These have only one possible result.
    for n, p in ((7, 0), (7, 1), (1000, 1)):
        yield case(n, p, draws=1000)
    yield case(0, 0.5, draws=1000, level="extreme")
    # An approximation is tempting here, and so close that only millions of draws show it.
    for n, p, draws, weight in ((100, 2.0**-7, 4_000_000, 4), (4096, 2.0**-5, 2_000_000, 3)):
        yield case(n, p, draws, mistakes=_binomial_approximations(n, p), weight=weight)
    # From about this n, the chance of no successes, 0.6**n, underflows to 0 in float64.
    yield case(1459, 0.4)
    yield case(10_000, 0.5)
    if _holds_huge_counts(inputs):
        for trials, p in (
            (1e6, 0.5),
            (1e6, 2.0**-19),
            (1e8, 0.5),
            (1e8, 2.0**-26),
            (2**33, 0.5),
            (2**40, 0.25),
            (2**40, 2.0**-38),
        ):
            yield case(trials, p, draws=50_000, level="extreme")


#: fn(n, p, size), which gives the number of successes in n trials.
BINOMIAL = Kind(
    "binomial",
    stats.binom,
    ranges=[_TRIALS, Range("p", 1e-6, 0.9999)],
    # A sampler counts the rarer outcome, and chooses its method by that outcome's mean.
    quantities=[
        Quantity(
            Range("mean", 0.05, 1e6, plural="means", telling=_TELLING_MEANS),
            lambda n, p: np.where(p <= 0.5, n * p, np.nan),
        ),
        Quantity(
            Range("n (1 - p)", 0.5, 1000.0, telling=_TELLING_MEANS),
            lambda n, p: np.where(p > 0.5, n * (1 - p), np.nan),
        ),
    ],
    arguments="n, p, size",
    cost=lambda n, p: max(n, 1),
    cases=_binomial_cases,
)

#: fn(mean, size). Most samplers switch their method at a mean of 10 or 30. From a mean of 746, the
#: chance of a count of 0, exp(-mean), underflows to 0 in float64.
POISSON = Kind(
    "poisson",
    stats.poisson,
    ordinary=[(3.0,), (0.125,), (9.5,), (12.0,), (40.0,), (200.0,), (2000.0,)],
    extreme=[(0.0,), (2.0**15,), (2.0**20,), (2.0**30,)],
    ranges=[Range("mean", 0.001, 1e7, ordinary=(0.125, 2000), plural="means")],
    arguments="mean, size",
    mistakes={"a count that is one too high": lambda mean: stats.poisson(mean, loc=1)},
    cost=lambda mean: max(mean, 1),
)


def _unnormalised_counts(trial: Trial) -> None:
    """Give probabilities that sum to 0.75, and note a sampler that takes them as they are."""
    probs = trial.sampler.inputs.vector([0.25, 0.25, 0.25])
    n = 100
    rows = 65
    try:
        counts = trial.sampler.sample((n, probs), rows, (3,))
    except Raised:
        return  # To refuse them is sound.
    # If they were normalised, the last class has a third of all trials, give or take 38.
    trials = n * rows
    last = counts[:, -1].astype(float).sum()
    if not abs(last - trials / 3) < 300:  # This is about eight standard deviations.
        text = f"{UNNORMALISED_MESSAGE}: the last class got {last / trials:.0%} of the trials."
        raise Remark("unnormalised", text)


def _small_multinomial_calls(trial: Trial) -> None:
    """Make many calls of three rows each, and judge the count of class 1, which is binomial."""
    probs = trial.sampler.inputs.vector(FOUR_PROBS)
    call = partial(trial.sampler.sample, (12, probs), 3, (4,))
    counts = trial.budget.repeat(call, SMALL_CALLS)
    trial.judge_positions(counts[..., 1], stats.binom(12, FOUR_PROBS[1]))


def _undivided_conditionals(n: int, probs: list[float]) -> MistakeLaws:
    """Give the law of a slip in drawing a binomial for each class in turn.

    Class i should get each remaining trial with chance probs[i] / (the mass that is left). Without
    the division it gets too few, and the last class takes the rest.
    """
    reaching = np.cumprod(np.r_[1, 1 - np.array(probs[:-1])])
    cause = "conditional probabilities that are not divided by the mass that is left"
    return {cause: stats.multinomial(n, reaching * np.r_[probs[:-1], 1])}


def _multinomial_cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, n: float, vector: Vector, draws: int = 50_000, **options: Any) -> Case:
        trials = int(inputs.exact(n))
        law = stats.multinomial(trials, vector.values / vector.values.sum())
        demand = Demand(draws, scale=max(trials, vector.values.size))
        return sized_case(f"n {trials:,}, {name}", (trials, vector), law, demand, **options)

    four = inputs.vector(FOUR_PROBS)
    undivided = _undivided_conditionals(5, FOUR_PROBS)
    yield case("four classes", 5, four, draws=200_000, level="core", mistakes=undivided, weight=2)
    yield case("four classes", 100, four, level="core")
    yield Case("many calls of size 3", _small_multinomial_calls, level="core")
    yield case("four classes", 1, four)
    yield case("four classes", 0, four, draws=200, level="extreme")
    yield case("two classes", 20, inputs.vector([0.5, 0.5]))
    two = inputs.vector([0.25, 0.75])
    zeros = explain_by_control(case("no zeros", 50, two), ZEROS_CAUSE)
    yield case("trailing zeros", 5, inputs.vector([1.0, 0, 0]), draws=200, explain=zeros)
    yield case("zeros between", 50, inputs.vector([0, 0.25, 0, 0.75, 0, 0]), explain=zeros)
    yield case("one class", 9, inputs.vector([1.0]), draws=200)
    strides = explain_by_control(case("contiguous", 30, four), STRIDES_CAUSE)
    strided = inputs.vector(FOUR_PROBS, strided=True)
    yield case("a strided view", 30, strided, draws=5000, explain=strides)
    hundred = vector_of_runs([(2.0**-7, 66), (2.0**-14, 32)], inputs)
    yield case("100 classes", 1000, hundred, draws=5000)
    yield case("four classes", 10_000, four)
    yield Case("probabilities that sum to 0.75", _unnormalised_counts, level="extreme")
    if inputs.name == "float32":
        # These sum to 1 in float32, but to a little more in float64.
        rounded = inputs.vector([0.5, 0.5, *[5e-10] * 8])
        yield case("a normalised float32 vector", 100, rounded, draws=2000, level="extreme")
    if _holds_huge_counts(inputs):
        for n in (1e6, 1e8, 2**33, 2**40):
            yield case("two classes", n, two, draws=20_000, level="extreme")


def _searched_counts(name: str, n: int, probs: Vector, draws: int) -> Case:
    """Make a searched case, whose rows are screened through a few totals of their classes.

    Any set of classes together gets a binomial count. Such single numbers are judged twenty times
    as fast as whole rows are.
    """
    classes = probs.values.size
    odd = np.arange(classes) % 2 == 1
    first = np.arange(classes) == 0

    def views(counts: NDArray[Any]) -> Iterator[tuple[NDArray[Any], Any]]:
        counts = counts.astype(np.float64)
        yield counts @ np.ones(classes), {n: 1.0}
        for chosen in (odd, first, first[::-1]):
            yield counts @ chosen, stats.binom(n, probs.values[chosen].sum())

    demand = Demand(draws, scale=max(n, classes))
    case = sized_case(name, (n, probs), stats.multinomial(n, probs.values), demand)
    return case._replace(views=views)


def _multinomial_spaces(inputs: Inputs) -> Iterator[Space]:
    def with_trials(name: str, n: int) -> Case:
        if n > inputs.format.largest:
            raise Skip("out-of-range", f"{inputs.name} cannot hold {n:,}.")
        three = inputs.vector([0.25, 0.625, 0.125])
        return _searched_counts(name, int(inputs.exact(n)), three, FIRST_BATCH)

    def with_classes(name: str, classes: int) -> Case:
        # A row costs as much as a binomial for each class.
        return _searched_counts(name, 200, halved_vector(classes, inputs), FIRST_BATCH // classes)

    yield Space(
        [replace(_TRIALS, high=10**6)], with_trials, point_of=lambda given: given[:1] or None
    )
    yield Space([Range("classes", 2, 1000, ordinary=(1, 100), whole=True)], with_classes)


#: fn(n, probs, size), which gives `size` rows of counts that each sum to n.
MULTINOMIAL = Kind(
    "multinomial", arguments="n, probs, size", cases=_multinomial_cases, spaces=_multinomial_spaces
)
