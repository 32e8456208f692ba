"""Whether the digits of a wide law's whole numbers change along the data.

`laws/digit_drift.py` has the search, and the reason why its p-value holds.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.digits import first_values, has_digits
from workbench.validation.laws.digit_drift import MOST_WORDS, WIDEST_FOR_TRIPLES, worst_stretch


def judge_digits(values: NDArray[Any], n: int) -> Result:
    """Judge the first of n whole numbers. Floats lose their lowest digits, which does no harm."""
    values = values[:MOST_WORDS]
    if values.dtype.kind not in "iu":
        values = np.fmod(values.astype(np.float64), 2.0**63)
    words = values.astype(np.int64).view(np.uint64)
    width = int(np.bitwise_or.reduce(words ^ words[:1], initial=1)).bit_length()
    found = worst_stretch(words, width)
    unseen = []
    if n > MOST_WORDS:
        unseen.append(f"digits that change, after the first {MOST_WORDS:,} values")
    if width > WIDEST_FOR_TRIPLES:
        unseen.append("three bits that are tied in only one stretch")
    calm = "No bit or small remainder changes along the data."
    return Result(found.z, found.pvalue, calm, Alarm("drift", found.text), unseen="; ".join(unseen))


def digit_drift(evidence: Evidence) -> Result:
    return judge_digits(np.concatenate(evidence.counted), evidence.marginal.support.n)


TEST = Test(
    "digit-drift",
    "independence",
    0.1,
    digit_drift,
    applies=lambda evidence: has_digits(evidence.law),
    count=partial(first_values, MOST_WORDS),
    telling=40,
)
