"""A bit of a wide law's whole numbers that follows a bit of an earlier value, at any lag.

The other tests of order see only how large each value is, so they miss what its low bits do. Here
each value's free bits, which are fair whatever came before, are compared with all bits of the
values before it. `laws/bit_relations.py` has the search, and the reason why its p-value holds.
"""

from functools import partial

import numpy as np

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.digits import Level, first_values, has_digits
from workbench.validation.laws.bit_relations import worst_lag
from workbench.validation.laws.discrete import DiscreteLaw

_MOST_VALUES = 2**18
#: The tests of order are given floats, which hold no more bits than this.
_MOST_BITS = 53


def _level(evidence: Evidence) -> Level | None:
    law = evidence.law
    level = Level.of(law) if isinstance(law, DiscreteLaw) and has_digits(law) else None
    return level if level and level.width <= _MOST_BITS else None


def bit_lags(evidence: Evidence) -> Result:
    level = _level(evidence)
    assert level is not None
    words, free = level.words(np.concatenate(evidence.counted))
    found = worst_lag(words, level.width, free, level.leeway)
    unseen = ""
    if evidence.marginal.support.n > _MOST_VALUES:
        unseen = f"the order of single bits, after the first {_MOST_VALUES:,} values"
    calm = "No bit follows any bit of an earlier value."
    alarm = Alarm("bits-related-at-a-lag", found.text)
    return Result(found.z, found.pvalue, calm, alarm, unseen=unseen)


TEST = Test(
    "bit-lags",
    "independence",
    0.1,
    bit_lags,
    applies=lambda evidence: _level(evidence) is not None,
    count=partial(first_values, _MOST_VALUES),
    telling=40,
)
