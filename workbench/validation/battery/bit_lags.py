"""A bit of a wide law's whole numbers that follows a bit of an earlier value, at any lag.

The other tests of order see only how large each value is, so they miss what its low bits do. Here
each value's free bits, which are fair whatever came before, are compared with all bits of the
values before it. `laws/bit_relations.py` has the search, and the reason why its p-value holds.
"""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.digits import Level, has_digits
from workbench.validation.data.support import Screened
from workbench.validation.laws.bit_relations import worst_lag
from workbench.validation.laws.discrete import DiscreteLaw

_MOST_VALUES = 2**18


@dataclass(frozen=True)
class _Opening:
    """The first values of the first chunk. Later chunks add nothing to them."""

    values: NDArray[Any]

    def __add__(self, later: "_Opening") -> "_Opening":
        return self


def _tally(seen: Screened) -> Any:
    if not isinstance(law := seen.law, DiscreteLaw) or not has_digits(law):
        return 0
    exact = law.whole_numbers(seen.values.raw.ravel()[:_MOST_VALUES])
    return _Opening(
        seen.values.read.ravel()[:_MOST_VALUES].copy() if exact is None else exact.copy()
    )


def _level(evidence: Evidence) -> Level | None:
    law = evidence.law
    return Level.of(law) if isinstance(law, DiscreteLaw) and has_digits(law) else None


def bit_lags(evidence: Evidence) -> Result:
    level = _level(evidence)
    assert level is not None
    words, free = level.words(evidence.counted.values)
    found = worst_lag(words, level.width, free, level.leeway)
    unseen = ""
    if evidence.marginal.support.n > evidence.counted.values.size:
        unseen = f"the order of single bits, after the first {words.size:,} values"
    calm = "No bit follows any bit of an earlier value."
    return Result(
        found.z, found.pvalue, calm, Alarm("bits-related-at-a-lag", found.text), unseen=unseen
    )


TEST = Test(
    "bit-lags",
    "independence",
    0.1,
    bit_lags,
    applies=lambda evidence: _level(evidence) is not None,
    tally=_tally,
    telling=40,
)
