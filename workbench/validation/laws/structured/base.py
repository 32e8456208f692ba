"""A law of rows, judged through single numbers whose laws are known exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.sample import Floats


class Projection(NamedTuple):
    """`of(rows)` gives a number for each row, and those are independent draws from `law`.

    With `pooled`, each row holds that many draws of classes, and `of(rows)` counts each class.
    `law` is a frozen SciPy law, or the classes' probabilities. `of` must pickle, to reach workers.
    """

    name: str
    of: Callable[[Floats], Floats]
    law: Any
    pooled: int | None = None


@dataclass(frozen=True)
class Structure:
    """Rows of `width` numbers. `possible(rows)` marks those that keep the `rule`."""

    description: str
    width: int
    #: What a row holds, in the plural, as in "rows of 4 counts".
    noun: str
    rule: str
    possible: Callable[[Floats], NDArray[np.bool_]]
    projections: list[Projection]
