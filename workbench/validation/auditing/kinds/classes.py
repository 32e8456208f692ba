"""The kinds that draw a class: from probabilities ("categorical"), or from logits.

Such a sampler goes wrong where its search for the class is off by one, where a class of probability
0 is not left out, or where its precision is too low for a vocabulary of many tiny classes. Lesson
05 derives the usual methods. The multinomial and the draws without replacement share the vectors
here.

Most probabilities are short sums of powers of two. So the dtype holds them exactly, they sum to
exactly 1, and a sampler has no reason to refuse them.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import (
    Case,
    MistakeLaws,
    Trial,
    explain_by_control,
    sized_case,
    sized_draw,
    small_call_cases,
)
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.ranges import FIRST_BATCH, Point, Range, Space
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.calling.sampler import ForcedOnlyInput, Raised, Remark, WrongAnswer
from workbench.validation.laws.tables import ClassLaw
from workbench.validation.values.grids import FloatGrid
from workbench.validation.values.sample import Floats

#: These differ and are not sorted, so that each way to mix up the classes gives another law.
FOUR_PROBS = [0.125, 0.5, 0.0625, 0.3125]
ZEROS_CAUSE = (
    "a class of probability 0 that is not left out, since the same input without zeros is sound"
)
STRIDES_CAUSE = "strides that are ignored, since a contiguous copy is sound"
UNNORMALISED_MESSAGE = "Probabilities that do not sum to 1 are neither refused nor normalised"
#: In a race among classes, the worst noise ties a possible class with the impossible ones. That
#: shows only where no other possible class is left to win.
_ALONE = (0.0, 0.0, 1.0, 0.0)
#: A call of Gumbel-max holds size × classes values at once, so we keep that product within this.
_MOST_VALUES_IN_A_CALL = 2**26
#: A sampler is noted for not normalising if its draws give the normalised law a p-value below this.
_UNNORMALISED_PVALUE = 1e-9
_CLASSES = Range("classes", 2, 20_000, ordinary=(1, 4100), whole=True, plural="numbers of classes")


class _TinyClassLaw(ClassLaw):
    """Classes so tiny that a sound 24-bit uniform cannot reach each one.

    The law denies being wide, which turns off the tests that only laws of many values get. The
    classes are then judged in runs of neighbours.
    """

    is_wide = False


def vector_of_runs(runs: list[tuple[float, int]], inputs: Inputs) -> Vector:
    """Build probabilities from runs of equal ones, each given as (probability, length).

    Powers of two are put in front, to bring the sum to exactly 1. For example, [(0.125, 3)] leaves
    5/8, and so gives [0.5, 0.125] + [0.125] * 3. The vector's text is such a sum, and so stays
    short.
    """
    rest = 1 - sum(p * length for p, length in runs)
    # There is one power of two for each binary digit of `rest` that is 1.
    head = [2.0**-bit for bit in range(1, 53) if rest * 2**bit % 2 >= 1]
    values = np.concatenate([head, *(np.full(length, p) for p, length in runs)])
    terms = [str(head)] if head else []
    terms += [f"[{p!r}] * {length}" for p, length in runs]
    return Vector(values, f"{inputs.name}({' + '.join(terms)})")


def halved_vector(classes: int, inputs: Inputs) -> Vector:
    """Build so many probabilities, which every dtype holds exactly, and which sum to exactly 1.

    Start with the largest power of two of equal classes that is not too many, and halve one class
    for each that is missing. If there are classes left whole, the first then passes half of its
    mass to the second, so that the law is never even.
    """
    whole = 2 ** (classes.bit_length() - 1)
    halved = classes - whole
    runs = [(1 / whole, whole - halved), (0.5 / whole, 2 * halved)]
    if whole - halved >= 2:
        runs[:1] = [(0.5 / whole, 1), (1.5 / whole, 1), (1 / whole, whole - halved - 2)]
    return vector_of_runs([run for run in runs if run[1]], inputs)


def count_of_classes(parameters: tuple[Any, ...]) -> Point | None:
    """Give the length of a case's vector, as its point in a space of numbers of classes."""
    return (parameters[0].values.size,) if parameters else None


def _class_case(
    name: str,
    vector: Vector,
    probs: Any,
    draws: int,
    *,
    plenty: int = 0,
    tiny_classes: bool = False,
    **options: Any,
) -> Case:
    """Make the case that fn(vector, size) gives classes with these probabilities."""
    classes = vector.values.size
    demand = Demand(draws, plenty, scale=classes, largest_call=_MOST_VALUES_IN_A_CALL // classes)
    law = _TinyClassLaw(probs) if tiny_classes else probs
    return sized_case(name, (vector,), law, demand, **options)


def _vocabulary_cases(case: Callable[..., Case], inputs: Inputs, impossible: str) -> Iterator[Case]:
    """Make the cases with 100,000 classes or more, as a language model has.

    `case` builds one from a name, probabilities and a number of draws. `impossible` is the word for
    the entries of classes that cannot occur.
    """
    extreme = partial(case, level="extreme", weight=3, plenty=1_000_000)
    # This is roughly Zipf's law: each run has twice the classes of the last, at half the
    # probability.
    zipf = vector_of_runs([(2.0 ** -(run + 5), 2**run) for run in range(17)], inputs)
    yield extreme("a Zipf vocabulary", zipf, draws=20_000)
    # A float32 CDF of these is exact, and a uniform of 20 bits gives each 10 or 11 of its values.
    flat = vector_of_runs([(41 * 2.0**-22, 102_300)], inputs)
    yield extreme("a flat vocabulary", flat, draws=5000, plenty=2_000_000)
    # Each class of the tail is under half a float32 step of the sum before it, so a running sum in
    # float32 loses them all. float16 holds nothing so small, and gets its least positive number.
    tiny = (2.0**-24, 2**17) if inputs.name == "float16" else (3 * 2.0**-27, 2**18)
    tail = vector_of_runs([tiny], inputs)
    yield extreme("a long tail of tiny classes", tail, draws=8000, weight=4, tiny_classes=True)
    # A small constant that is added to each probability gives these zeros a mass that shows.
    sparse = vector_of_runs([(0.25, 2), (0.0, 2**17), (0.25, 1)], inputs)
    yield extreme(f"a vocabulary of {impossible}", sparse, draws=10_000, weight=2)


def _wrong_class_mistakes(probs: Any) -> dict[str, Any]:
    """Give the laws of a sampler that has the right probabilities, but returns the wrong class."""
    return {
        "an off-by-one that gives the next class": np.r_[0, probs[:-2], sum(probs[-2:])],
        "an off-by-one that gives the class before": np.r_[sum(probs[:2]), probs[2:], 0],
        "classes that are counted from 1": np.r_[0, probs],
        "classes that are counted from the end": np.array(probs[::-1]),
        "an index into the sorted classes": np.sort(probs)[::-1],
    }


def _unnormalised_classes(trial: Trial) -> None:
    """Give two probabilities of 0.25, which a sampler should refuse, or treat as a fair coin.

    A third class is a failure. A coin that is not fair is only noted.
    """
    probs = trial.sampler.inputs.vector([0.25, 0.25])
    try:
        data = trial.sampler.sample((probs,), 513)
    except Raised:
        return
    impossible = data[~np.isin(data, [0, 1])]
    if impossible.size:
        text = f"It returned class {impossible[0]}, but there are only classes 0 and 1."
        cause = ""
        if trial.fits(data, [0.25, 0.25, 0.5]):  # The mass that is missing went past the end.
            cause = "probabilities that fall short of 1 let the search run off the end"
        raise WrongAnswer("impossible-value", text, cause)
    if stats.binomtest(int(data.sum()), data.size).pvalue < _UNNORMALISED_PVALUE:
        raise Remark("unnormalised", f"{UNNORMALISED_MESSAGE}.")


def _categorical_cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, vector: Vector, draws: int = 200_000, **options: Any) -> Case:
        return _class_case(name, vector, vector.values, draws, **options)

    four = inputs.vector(FOUR_PROBS)
    mistakes = _wrong_class_mistakes(FOUR_PROBS)
    mistakes["probabilities that are used as logits"] = special.softmax(FOUR_PROBS)
    yield case("four classes", four, draws=2_000_000, level="core", mistakes=mistakes, weight=3)
    gaps = inputs.vector([0, 0.25, 0, 0.75, 0, 0])
    zeros = explain_by_control(case("no zeros", inputs.vector([0.25, 0.75])), ZEROS_CAUSE)
    yield case("zeros at both ends", gaps, draws=1_000_000, level="core", explain=zeros)
    yield from small_call_cases((four,), FOUR_PROBS)
    yield case("two classes", inputs.vector([0.125, 0.875]))
    yield case("one class", inputs.vector([1.0]), draws=1000)
    yield case("one certain class", inputs.vector([0, 0, 1.0, 0]), draws=1000, explain=zeros)
    strides = explain_by_control(case("contiguous", four), STRIDES_CAUSE)
    yield case("a strided view", inputs.vector(FOUR_PROBS, strided=True), explain=strides)
    rare = vector_of_runs([(2.0**-8, 3), (2.0**-12, 3), (2.0**-15, 3)], inputs)
    yield case("rare classes", rare, draws=2_000_000, weight=2)
    yield case("301 classes", vector_of_runs([(2.0**-9, 299)], inputs), draws=500_000)
    yield case("4,100 classes", vector_of_runs([(2.0**-13, 4088)], inputs), draws=100_000)
    yield Case("probabilities that sum to 0.5", _unnormalised_classes, level="extreme")
    yield from _vocabulary_cases(case, inputs, impossible="zeros")


def _categorical_forced_inputs(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    for name, probs in (("four classes", FOUR_PROBS), ("zeros between", [0, 0.25, 0, 0.75, 0, 0])):
        yield ForcedOnlyInput(name, sized_draw((inputs.vector(probs),), probs))
    # These sum to exactly 1, but a running sum in the dtype drops each one's last bit. The largest
    # uniforms then lie beyond that sum, and may fall to the last class, whose probability is 0.
    last_bit = 2.0 ** -(inputs.format.fraction_bits + 3)
    short = vector_of_runs([(2.0**-8 + last_bit, 64), (0.0, 1)], inputs)
    yield ForcedOnlyInput(
        "a sum that rounds down, and then a zero", sized_draw((short,), short.values)
    )
    yield ForcedOnlyInput("one possible class", sized_draw((inputs.vector(_ALONE),), _ALONE))


def _categorical_spaces(inputs: Inputs) -> Iterator[Space]:
    def with_classes(name: str, classes: int) -> Case:
        probs = halved_vector(classes, inputs)
        return _class_case(name, probs, probs.values, FIRST_BATCH)

    def with_chance(name: str, p: float) -> Case:
        # With so few bits in p, the other classes can be powers of two that make the sum exact.
        fraction, exponent = math.frexp(p)
        exact = math.ldexp(round(fraction * 2**6), exponent - 6)
        probs = vector_of_runs([(exact, 1)], inputs)
        return _class_case(name, probs, probs.values, FIRST_BATCH)

    yield Space([_CLASSES], with_classes, point_of=count_of_classes)
    yield Space([Range("last probability", 1e-4, 0.5)], with_chance)


#: fn(probs, size), which gives classes from 0 to len(probs) - 1.
CATEGORICAL = Kind(
    "categorical",
    arguments="probs, size",
    cases=_categorical_cases,
    spaces=_categorical_spaces,
    edges=_categorical_forced_inputs,
)


def _law_of_subtracted_gumbel(logits: Floats) -> Any:
    """Give the chance that each class has the largest logit - noise, where logit + noise is right.

    Class i wins with a score of t if all other scores lie below t. So its chance is the integral
    over t of its density times the other classes' CDFs, which we take as a sum over a fine grid.
    """
    grid = np.linspace(-30, 30, 6001)[:, None]
    score = stats.gumbel_l(logits)
    log_cdfs = score.logcdf(grid)
    wins = np.exp(score.logpdf(grid) + log_cdfs.sum(axis=1, keepdims=True) - log_cdfs)
    return wins.sum(axis=0) / wins.sum()


def _logits_mistakes(logits: Floats) -> MistakeLaws:
    return _wrong_class_mistakes(special.softmax(logits)) | {
        "Gumbel noise with the wrong sign": _law_of_subtracted_gumbel(logits),
        "logits with the wrong sign": special.softmax(-logits),
        "a softmax that is applied twice": special.softmax(special.softmax(logits)),
        "a power of 2 in place of exp": special.softmax(logits * np.log(2)),
    }


def _narrowing_mistake(logits: Vector, dtype: str) -> MistakeLaws:
    """Give the law of a sampler that first rounds these logits to a narrower dtype."""
    rounded = FloatGrid(FORMATS[dtype].dtype).snap(logits.values)
    return {f"logits that are cast to fewer bits, as in {dtype}": special.softmax(rounded)}


def _logits_cases(inputs: Inputs) -> Iterator[Case]:
    def case(name: str, logits: Vector, draws: int = 200_000, **options: Any) -> Case:
        return _class_case(name, logits, special.softmax(logits.values), draws, **options)

    def case_of_probs(name: str, probs: Vector, draws: int, **options: Any) -> Case:
        possible = probs.values > 0
        logs = inputs.grid.snap(np.log(np.where(possible, probs.values, 1)))
        logits = Vector(np.where(possible, logs, -np.inf), f"log({probs.text})")
        return case(name, logits, draws, **options)

    four = inputs.vector([0, 2, -1, 0.5])
    mistakes = _logits_mistakes(four.values)
    yield case("four logits", four, draws=2_000_000, level="core", mistakes=mistakes, weight=3)

    # Adding a constant to all logits changes no probability, so the unshifted ones are a control.
    # Their differences are exact in every dtype, also after the shifts.
    spread = np.array([0, 4, 4, 0, -4.0])
    near_zero = case("logits 8 apart", inputs.vector(spread), level="core")
    overflow = explain_by_control(
        near_zero,
        "logits that meet exp() or a clip before the largest is subtracted, since the same "
        "differences near 0 are sound",
    )
    yield near_zero
    yield case("logits near 1000", inputs.vector(spread + 1000), level="core", explain=overflow)
    yield from small_call_cases((four,), special.softmax(four.values))
    yield case("logits near -1000", inputs.vector(spread - 1000), explain=overflow)
    yield case("logits near 100", inputs.vector(spread + 100), explain=overflow)

    fine = inputs.vector([20.06, 20.19, 19.94])
    yield case("logits that need every bit", fine, mistakes=_narrowing_mistake(fine, "bfloat16"))
    large = inputs.vector([1000.2, 1001.3])
    narrowed = _narrowing_mistake(large, "float16")
    yield case("large logits that need every bit", large, mistakes=narrowed)
    masked = inputs.vector([-np.inf, 0, -np.inf, 1, -np.inf])
    zeros = explain_by_control(case("no -inf", inputs.vector([0.0, 1.0])), ZEROS_CAUSE)
    yield case("-inf at both ends", masked, draws=1_000_000, explain=zeros)
    yield case("one logit", inputs.vector([5.0]), draws=1000)
    strides = explain_by_control(case("contiguous", four), STRIDES_CAUSE)
    yield case("a strided view", inputs.vector(four.values, strided=True), explain=strides)
    yield case("rare classes", inputs.vector([-5, 0, -8, -10]), draws=2_000_000, weight=2)
    yield case_of_probs("301 classes", vector_of_runs([(2.0**-9, 299)], inputs), draws=500_000)
    yield case_of_probs("4,100 classes", vector_of_runs([(2.0**-13, 4088)], inputs), draws=100_000)
    yield from _vocabulary_cases(case_of_probs, inputs, impossible="-inf")


def _logits_forced_inputs(inputs: Inputs) -> Iterator[ForcedOnlyInput]:
    """Put masked classes at both ends, where an extreme uniform may fall.

    Whether a rounded softmax sums to less than 1 is a matter of luck, so there are several inputs.
    """
    for step in range(1, 9):
        logits = inputs.vector([-np.inf, *np.sin(step * np.arange(1, 7)), -np.inf])
        name = f"-inf around six logits (set {step})"
        yield ForcedOnlyInput(name, sized_draw((logits,), special.softmax(logits.values)))
    alone = inputs.vector(np.where(_ALONE, 0, -np.inf))
    yield ForcedOnlyInput("one possible class", sized_draw((alone,), _ALONE))


def _logits_spaces(inputs: Inputs) -> Iterator[Space]:
    def case(name: str, logits: Vector) -> Case:
        return _class_case(name, logits, special.softmax(logits.values), FIRST_BATCH)

    def with_classes(name: str, classes: int) -> Case:
        logits = np.arange(classes, dtype=np.float64) % 3 - 1
        return case(name, Vector(logits, f"{inputs.name}(arange({classes}) % 3 - 1)"))

    def with_values(name: str, largest: float, spread: float) -> Case:
        return case(name, inputs.vector(largest - spread * np.array([0.25, 0, 1, 0.0625])))

    yield Space([_CLASSES], with_classes, point_of=count_of_classes)
    values = [Range("largest logit", 0.5, 500.0), Range("spread", 0.01, 50.0, plural="spreads")]
    yield Space(values, with_values)


#: fn(logits, size), which gives classes with the probabilities softmax(logits).
LOGITS = Kind(
    "logits",
    arguments="logits, size",
    cases=_logits_cases,
    spaces=_logits_spaces,
    edges=_logits_forced_inputs,
)
