"""What the kinds that draw classes share: vectors of probabilities, and usual mistakes.

fn(probs, size), which gives classes.

fn(logits, size), which gives classes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Trial, drawn, follows, small_calls, unlike
from workbench.validation.auditing.kind import Kind
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.calling.sampler import ForcedOnlyInput, Raised, Remark, WrongAnswer
from workbench.validation.laws.tables import ClassLaw
from workbench.validation.values.grids import FloatGrid
from workbench.validation.values.sample import Floats

#: A call of Gumbel-max holds size times classes values at once.
_MOST_CELLS = 2**26
BASIC = [0.125, 0.5, 0.0625, 0.3125]
ZEROS = "a class of probability 0 that is not left out, since the same input without zeros is sound"
STRIDES = "strides that are ignored, since a contiguous copy is sound"
UNNORMALISED = "Probabilities that do not sum to 1 are neither refused nor normalised"


class _Together(ClassLaw):
    """Classes so tiny that a sound 24-bit uniform cannot reach each, so they are judged in runs."""

    is_wide = False


def runs(groups: list[tuple[float, int]], inputs: Inputs) -> Vector:
    """Runs of equal probabilities, after as many powers of two as bring the sum to exactly 1."""
    rest = 1 - sum(p * count for p, count in groups)
    head = [2.0**-bit for bit in range(1, 53) if rest * 2**bit % 2 >= 1]
    values = np.concatenate([head, *(np.full(count, p) for p, count in groups)])
    text = " + ".join([str(head)] * bool(head) + [f"[{p!r}] * {count}" for p, count in groups])
    return Vector(values, f"{inputs.name}({text})")


def wide_cases(case: Callable[..., Case], inputs: Inputs, impossible: str) -> Iterator[Case]:
    # Zipf's law, roughly: each run has twice the classes of the last, at half the probability.
    zipf = runs([(2.0 ** -(j + 5), 2**j) for j in range(17)], inputs)
    # A float32 CDF of these is exact, and a uniform of 20 bits gives each 10 or 11 of its values.
    flat = runs([(41 * 2.0**-22, 102_300)], inputs)
    # Each class of the tail is under half a float32 step of the sum before it.
    tail = runs([(2.0**-24, 2**17) if inputs.name == "float16" else (3 * 2.0**-27, 2**18)], inputs)
    sparse = runs([(0.25, 2), (0.0, 2**17), (0.25, 1)], inputs)
    extreme = partial(case, level="extreme", weight=3)
    yield extreme("a Zipf vocabulary", zipf, 20_000, plenty=1_000_000)
    yield extreme("a flat vocabulary", flat, 5000, plenty=2_000_000)
    yield extreme(
        "a long tail of tiny classes", tail, 8000, plenty=1_000_000, weight=4, together=True
    )
    yield extreme(f"a vocabulary of {impossible}", sparse, 10_000, plenty=1_000_000, weight=2)


def misplaced(probs: Any) -> dict[str, Any]:
    """The laws of a sampler that finds the wrong class."""
    return {
        "an off-by-one that gives the next class": np.r_[0, probs[:-2], sum(probs[-2:])],
        "an off-by-one that gives the class before": np.r_[sum(probs[:2]), probs[2:], 0],
        "classes that are counted from 1": np.r_[0, probs],
        "classes that are counted from the end": np.array(probs[::-1]),
        "an index into the sorted classes": np.sort(probs)[::-1],
    }


def draws_classes(
    name: str,
    vector: Vector,
    probs: Any,
    draws: int,
    plenty: int = 0,
    *,
    together: bool = False,
    **details: Any,
) -> Case:
    classes = vector.values.size
    demand = Demand(draws, plenty, classes, _MOST_CELLS // classes)
    return follows(name, (vector,), _Together(probs) if together else probs, demand, **details)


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


def _categorical_cases(inputs: Inputs) -> Iterator[Case]:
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


def _categorical_edges(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    for name, probs in (("four classes", BASIC), ("zeros between", [0, 0.25, 0, 0.75, 0, 0])):
        yield ForcedOnlyInput(name, drawn((inputs.vector(probs),), probs))
    # These sum to exactly 1, but a running sum in the dtype drops each one's last bit.
    short = runs([(2.0**-8 + 2.0 ** -(inputs.format.fraction_bits + 3), 64), (0.0, 1)], inputs)
    yield ForcedOnlyInput("a sum that rounds down, and then a zero", drawn((short,), short.values))


CATEGORICAL = Kind(
    "categorical", arguments="probs, size", cases=_categorical_cases, edges=_categorical_edges
)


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


def _logits_cases(inputs: Inputs) -> Iterator[Case]:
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


def _logits_edges(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    """Whether a softmax sums to less than 1 is a matter of luck, so there are several."""
    for step in range(1, 9):
        logits = inputs.vector([-np.inf, *np.sin(step * np.arange(1, 7)), -np.inf])
        name = f"-inf around six logits (set {step})"
        yield ForcedOnlyInput(name, drawn((logits,), special.softmax(logits.values)))


LOGITS = Kind("logits", arguments="logits, size", cases=_logits_cases, edges=_logits_edges)
