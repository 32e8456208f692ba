"""What the kinds that draw classes share: vectors of probabilities, and usual causes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from workbench.validation.auditing.cases import Case, follows
from workbench.validation.auditing.inputs import Inputs, Vector

#: A call of Gumbel-max holds size times classes values at once.
_MOST_CELLS = 2**26
BASIC = [0.125, 0.5, 0.0625, 0.3125]
SEARCH = "an off-by-one or the wrong comparison in searching the CDF"
ZEROS = "a class of probability 0 that is not skipped, or that leads to 0 / 0"
FLOOR = "a floor or an epsilon added to every probability"
STRIDES = "strides that are ignored"
LONG = "a CDF summed in too few bits, or an index type that is too narrow"
UNNORMALISED = "Probabilities that do not sum to 1 are neither refused nor normalised"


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
    # Each class of the tail is under half a float32 step of the sum before it.
    tail = runs([(2.0**-24, 2**17) if inputs.name == "float16" else (3 * 2.0**-27, 2**18)], inputs)
    sparse = runs([(0.25, 2), (0.0, 2**17), (0.25, 1)], inputs)
    extreme = partial(case, level="extreme")
    yield extreme("a Zipf vocabulary", zipf, 20_000, cause=LONG, weight=3)
    yield extreme("a long tail of tiny classes", tail, 8000, cause=LONG, weight=4)
    yield extreme(f"a vocabulary of {impossible}", sparse, 10_000, cause=FLOOR, weight=2)


def draws_classes(name: str, vector: Vector, probs: Any, draws: int, **details: Any) -> Case:
    classes = vector.values.size
    return follows(
        name, (vector,), probs, draws, scale=classes, most=_MOST_CELLS // classes, **details
    )
