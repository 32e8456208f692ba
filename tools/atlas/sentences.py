"""Put a fault in one plain sentence, in which every number is true as it is written.

A count, a cut and a value are written in full. A chance and an expected count are rounded, and say
"about".
"""

import math

from .bands import Band
from .entry import Entry, Tally
from .faults import Constant, Fault, ImpossibleValue, WrongCount, WrongReference, WrongTally
from .source import short_call

#: From this size on, a whole number is easier to read with an exponent.
_LONGEST_WHOLE = 1e20


def exact(number: float) -> str:
    """Write a number with all its digits."""
    if number % 1 == 0 and abs(number) < _LONGEST_WHOLE:
        return f"{int(number):,}"
    return repr(number)


def _to_two_digits(number: float) -> str:
    return exact(float(f"{number:.2g}"))


def _expected(count: float) -> str:
    return "not even one" if count < 1 else f"about {count:,.0f}"


def _how_often(chance: float) -> str:
    if chance >= 0.99:
        return "in nearly every draw"
    if chance >= 0.1:
        return f"in about {chance:.0%} of its draws"
    return f"about once in {_to_two_digits(1 / chance)} draws"


def in_band(band: Band) -> str:
    """Say where a band lies, in words that can follow "a value" or "lie"."""
    if math.isinf(band.low):
        return f"at or below {exact(band.high)}"
    if math.isinf(band.high):
        return f"above {exact(band.low)}"
    return f"above {exact(band.low)} and at or below {exact(band.high)}"


def _subject(entry: Entry, fault: Fault) -> str:
    """Quote the call, with its dtype if the library offers a choice."""
    call = f"`{short_call(entry.library, fault.setting.call)}`"
    has_choice = entry.library in ("torch", "jax") or "dtype" in entry.call
    gives_floats = "randint" not in call
    return f"{call} in {entry.dtype}" if has_choice and gives_floats else call


def _of_impossible_value(subject: str, fault: ImpossibleValue) -> str:
    if not math.isfinite(fault.value):
        what = str(fault.value)
    elif fault.is_upper_bound:
        what = f"{exact(fault.value)}, the upper bound that it should stay below,"
    else:
        what = f"{exact(fault.value)}, which its distribution does not allow,"
    return f"{subject} gives {what} {_how_often(fault.chance)}"


def _counted(subject: str, fault: WrongCount) -> str:
    count = {0: "none", fault.draws: "all"}.get(fault.count, f"{fault.count:,}")
    if fault.only_value is None:
        where = f"{'lies' if fault.count == 1 else 'lie'} {in_band(fault.band)}"
    else:
        where = f"{'equals' if fault.count == 1 else 'equal'} {exact(fault.only_value)}"
    return f"Of {fault.draws:,} draws from {subject}, {count} {where}"


def _claim(subject: str, fault: Fault) -> str:
    if isinstance(fault, ImpossibleValue):
        return _of_impossible_value(subject, fault)
    if isinstance(fault, Constant):
        return f"All of {fault.draws:,} draws from {subject} equal {exact(fault.value)}"
    assert isinstance(fault, WrongCount)
    if isinstance(fault, WrongReference):
        return (
            f"{_counted(subject, fault)}, which fits the {fault.expected_by_density:,} or so that "
            f"its `pdf` expects, but its `cdf` expects {_expected(fault.expected)}"
        )
    if fault.is_never_reached:
        return (
            f"{subject} never gives a value {in_band(fault.band)}, where "
            f"{_expected(fault.expected)} of {fault.draws:,} draws should lie"
        )
    return f"{_counted(subject, fault)}, where {_expected(fault.expected)} should"


def _of_tally(tally: Tally, fault: WrongTally) -> str:
    claim = tally.claim.format(count=f"{fault.count:,}", trials=f"{tally.trials:,}")
    return f"{claim}, where {_expected(tally.trials * tally.due)} should"


def sentence(entry: Entry, fault: Fault) -> str:
    if isinstance(fault, WrongTally):
        return f"{_of_tally(entry.tally, fault)}."
    return f"{_claim(_subject(entry, fault), fault)}."
