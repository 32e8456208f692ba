"""How far a staircase lies from its law."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.exact.rates import MOST_GAP
from workbench.validation.laws.base import Law
from workbench.validation.sweeping.steps import Steps

_PART, _TIMED_VALUES, _SECONDS, _THREADS = 2**17, 2**12, 12.0, 2


class Gap(NamedTuple):
    """The chance of a value that passes `test`, such as "<", against `cut`: found, and due."""

    size: float
    test: str
    cut: float
    found: float
    due: float


class Fit(NamedTuple):
    law: Law
    gap: Gap
    #: Above 1 where the law's CDF is too slow to compute at every step.
    stride: int


def recorded(law: Law, values: NDArray[np.generic]) -> NDArray[np.float64]:
    return law.recorded(law.read(values))


@np.errstate(all="ignore")
def _largest(steps: Steps, law: Law, part: slice) -> Gap:
    """A staircase is furthest above its law at the top of a step, and below it at the foot."""
    x, gaps = recorded(law, steps.values[part]), []
    for test, ranks, due, sign in (
        ("<=", steps.stops, law.at_most(x), 1),
        ("<", steps.starts, law.below(x), -1),
    ):
        found = ranks[part] / float(steps.total)
        if np.isnan(due).any():
            raise ValueError(f"SciPy gives no CDF at {x[np.isnan(due)][0]} for {law.description}")
        i = int((sign * (found - due)).argmax())
        cut = float(steps.values[part][i])
        gaps.append(Gap(max(float(sign * (found[i] - due[i])), 0), test, cut, found[i], due[i]))
    return max(gaps)


def _fit(steps: Steps, law: Law) -> Fit:
    count, start = steps.values.size, time.monotonic()
    rough = _largest(steps, law, slice(None, None, max(count // _TIMED_VALUES, 1)))
    each = (time.monotonic() - start) / min(count, _TIMED_VALUES)
    start = time.monotonic()  # a small part overstates the cost of a quick CDF
    if each * _PART < 1:
        _largest(steps, law, slice(None, None, max(count // _PART, 1)))
        each = (time.monotonic() - start) / min(count, _PART)
    stride = math.ceil(each * count / _SECONDS) or 1
    parts = [slice(i, i + _PART * stride, stride) for i in range(0, count, _PART * stride)]
    with ThreadPoolExecutor(_THREADS) as pool:  # SciPy's CDFs let go of the interpreter
        return Fit(law, max(rough, *pool.map(partial(_largest, steps, law), parts)), stride)


def best_fit(steps: Steps, laws: list[Law]) -> Fit:
    """Sound samplers follow one of these laws."""
    fits = []
    for law in laws:
        fits.append(_fit(steps, law))
        if fits[-1].gap.size <= MOST_GAP:
            break
    return min(fits, key=lambda fit: fit.gap.size)
