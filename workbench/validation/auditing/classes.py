"""What the kinds that draw classes share: vectors of probabilities, and usual mistakes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from workbench.validation.auditing.cases import Case, follows
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.auditing.pace import Demand
from workbench.validation.laws.tables import ClassLaw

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
