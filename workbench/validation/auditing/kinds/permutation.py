"""fn(n), which gives one shuffle of 0 to n - 1."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Case, row_by_row
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand
from workbench.validation.auditing.trial import Trial
from workbench.validation.laws.structured.permutation import Permutation
from workbench.validation.values.sample import Floats

#: An order of three items is numbered by reading it in base 3.
_PLACE_VALUES = np.array([9, 3, 1])
#: For each mistake, its steps in turn: a position, and the positions that it may be swapped with.
_WRONG_SWAPS: dict[str, list[dict[int, tuple[int, ...]]]] = {
    "a swap with any position, where only those not yet placed are right": [
        {0: (0, 1, 2), 1: (0, 1, 2), 2: (0, 1, 2)},
        {2: (0, 1, 2), 1: (0, 1, 2), 0: (0, 1, 2)},
        {2: (0, 1, 2), 1: (0, 1, 2)},
        {0: (0, 1, 2), 1: (0, 1, 2)},
    ],
    "a swap that never leaves an item where it is": [{2: (0, 1), 1: (0,)}],
}


def _law_of_swaps(steps: dict[int, tuple[int, ...]]) -> Floats:
    """The chance of each numbered order, from following every choice of partners."""
    counts = np.zeros(27)
    for partners in itertools.product(*steps.values()):
        order = np.arange(3)
        for position, partner in zip(steps, partners, strict=True):
            order[[position, partner]] = order[[partner, position]]
        counts[order @ _PLACE_VALUES] += 1
    return np.asarray(counts / counts.sum())


def _wrong_swaps(trial: Trial, rows: NDArray[Any]) -> str:
    """Name a mistake in Fisher and Yates's shuffle, if these orders of three items fit its law."""
    for cause, variants in _WRONG_SWAPS.items():
        if any(trial.fits(rows @ _PLACE_VALUES, _law_of_swaps(steps)) for steps in variants):
            return f"{cause}, whose law they fit"
    return ""


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(n: int, calls: int, plenty: int = 0, **details: Any) -> Case:
        demand = Demand(calls, plenty, scale=n, most=max(2**16 // n, 1))
        return row_by_row(f"{n:,} items", (n,), Permutation(n), demand, **details)

    yield case(3, 2000, 20_000, level="core", explain=_wrong_swaps, weight=2)
    yield case(52, 1000, 10_000, level="core", weight=2)
    yield case(1, 75)
    yield case(2, 200, 2000)
    yield case(5, 1000, 10_000)
    yield case(1000, 200, 500)
    yield case(100_000, 2)
    yield case(1_000_000, 1, level="extreme", weight=2)


KIND = Kind("permutation", arguments="n", cases=_cases)
