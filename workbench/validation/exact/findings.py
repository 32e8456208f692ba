"""Turn rare faults and exact rates into a report's rows, for audits and sweeps alike.

No verdict here rests on statistics. A fault fails if its chance is `LEAST_CHANCE_TO_FAIL` or more,
and is only a note if it is rarer. Rates fail if their CDF lies over `MOST_GAP` from the law's. A
failure carries the p-value 0 and a pass 1, so that the rows can stand among an audit's others.

The chance that a row shows may be an estimate from real draws, if those met the fault far more
often than was measured (see `witness.py`). This happens only to a fault that already fails.

A likely cause is named only where the evidence points to it (see `causes.py`). For the example,
`2 + rng.random(size, np.float32)`, the row says: "It gives 3, its upper bound, with chance 1.19e-7
(2^-23). Likely cause: rounding to nearest after scaling or a cast."
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from workbench.plumbing.formats import FORMATS
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.battery.single_values import AT_UPPER_BOUND, IMPOSSIBLE
from workbench.validation.exact import witness
from workbench.validation.exact.bisection import ClassRates
from workbench.validation.exact.causes import Clues, likely_cause
from workbench.validation.exact.forced_call import Breakdown, ForcedCall
from workbench.validation.exact.rare_values import RareFault
from workbench.validation.exact.staircase import MOST_GAP
from workbench.validation.programs.source import Comparison
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.wording import number, probability

#: The names of the two rows. An audit's `case` takes the first, to run only its forced words.
EXTREME_WORDS = "extreme words"
EXACT_RATES = "exact rates"
#: A training run draws enough to meet a value of this chance.
LEAST_CHANCE_TO_FAIL = 1e-12
#: A rate that passes still gets a note if it is off by more than this share of its due.
_RELATIVE_ERROR_TO_NOTE = 0.01
#: Binary digits beyond this many move a step of a CDF by less than `MOST_GAP`.
_FINEST_DIGIT = 22
#: A larger error is too likely to land on a round number by chance to be blamed on rounding.
_MOST_ROUNDING_ERROR = 2.0**-6
_WHAT_IS_WRONG = {AT_UPPER_BOUND: ", its upper bound,", IMPOSSIBLE: ", which cannot occur,"}


def passing_row(name: str, text: str, **fields: Any) -> Finding:
    return Finding(name, "pass", text, aspect="distribution", code=CONSISTENT, **fields)


def worth_reporting(faults: Iterable[RareFault]) -> list[RareFault]:
    """Choose the likeliest fault of each code, and a second one if it fails through one word."""
    chosen: list[RareFault] = []
    for fault in sorted(faults, key=lambda fault: -fault.chance):
        fails_through_one_word = len(fault.words) == 1 and fault.chance >= LEAST_CHANCE_TO_FAIL
        most_of_its_code = 2 if fails_through_one_word else 1
        if sum(other.code == fault.code for other in chosen) < most_of_its_code:
            chosen.append(fault)
    return chosen


def fault_row(
    call: ForcedCall, name: str, fault: RareFault, clues: Clues, deadline: float
) -> Finding:
    """Make the row for a fault that extreme words found, seeking a real seed until `deadline`."""
    source, chance = witness.for_fault(call, fault, deadline)
    result = fault.result
    value = None if result.breakdown else result.values[result.draws_with(fault.code)[0]]
    return value_row(
        call,
        name,
        fault.code,
        value,
        chance=chance,
        source=source,
        clues=clues,
        breakdown=result.breakdown,
    )


def value_row(
    call: ForcedCall,
    name: str,
    code: str,
    value: Any,
    *,
    chance: float,
    source: str,
    clues: Clues,
    breakdown: Breakdown | None = None,
) -> Finding:
    """Make the row for an impossible value, or for a breakdown if `value` is None.

    `source` is the fault's witness.
    """
    written = "" if breakdown else call.support.written(value)
    behaviour = breakdown.text if breakdown else f"gives {written}"
    claim = f"{behaviour}{_WHAT_IS_WRONG.get(code, '')} with chance {probability(chance)}."
    overflows = _is_overflow(call, value, chance)
    cause = likely_cause(call, code, value, clues)
    if overflows:
        cause = "a law that reaches beyond what the dtype holds"

    details = {"value": written, "overflows": overflows, "tests": [EXTREME_WORDS]}
    if breakdown and breakdown.errors:
        details["stderr"] = breakdown.errors

    fails = chance >= LEAST_CHANCE_TO_FAIL
    if fails:
        text = f"It {claim}"
        if cause:
            text += f" Likely cause: {cause}."
        if code == AT_UPPER_BOUND:
            text += " If it may reach it, pass closed=True."
    else:
        text = f"With {name}, it {claim} That is too rare to fail."
    return Finding(
        name,
        "fail" if fails else "note",
        text,
        pvalue=0.0 if fails else None,
        details=details,
        aspect="distribution",
        code=code,
        cause=cause,
        witness=source,
        chance=chance,
    )


def _is_overflow(call: ForcedCall, value: Any, chance: float) -> bool:
    """Whether the value is infinite, and the law's mass beyond the dtype explains half of that."""
    float_format = FORMATS.get(call.unforced.values.dtype.name)
    if not (float_format and call.support.laws and value is not None and np.isinf(value)):
        return False
    law = call.support.laws[0]
    largest = np.array([float_format.largest])
    # SciPy may give up on a CDF so far out.
    with np.errstate(all="ignore"), contextlib.suppress(ValueError):
        mass_beyond = law.at_least(largest) if value > 0 else law.at_most(-largest)
        return bool(2 * mass_beyond[0] > chance)
    return False


class NamedRates(NamedTuple):
    """The rates that were measured for one set of parameters, with the text that describes them."""

    measured: ClassRates
    #: The parameters as a message names them, such as "p 0.3".
    name: str
    #: For a coin, the class to speak of and a phrase for it, as in (1, "p = 0.3 fires").
    event: tuple[int, str] | None

    def class_to_show(self, *, relative: bool = False) -> int:
        """Return the index of a coin's event, or else of the class whose rate is furthest off."""
        if self.event:
            return self.event[0]
        errors = abs(self.measured.errors)
        return int((errors / self.measured.law.probs if relative else errors).argmax())

    def describe(self, index: int) -> str:
        """Say that this class is drawn, in a phrase that "with probability ..." can follow."""
        if self.event:
            return self.event[1]
        law = self.measured.law
        value = law.name(law.values[index])
        return f"for {self.name}, {value} has probability {number(law.probs[index])}, and is drawn"


def rate_rows(all_rates: list[NamedRates], repeat: str) -> list[Finding]:
    """Judge the rates in one row. A pass may be followed by one note, on a rare class.

    `repeat` is the call of the validator that serves as the witness if real draws would take too
    long to show the error.
    """
    worst = max(all_rates, key=lambda rates: rates.measured.gap)
    gap = worst.measured.gap
    shown = all_rates[0] if gap <= MOST_GAP else worst
    index = shown.class_to_show()
    rate = shown.measured.rates[index]
    example = f"{shown.describe(index)} with probability {rate:.9g}"
    rates_by_name = {rates.name: rates.measured.rates for rates in all_rates}
    row = passing_row(
        EXACT_RATES,
        f"By bisection, no CDF is off by more than {gap:.2g}: {example}.",
        pvalue=1.0,
        details={"rates": rates_by_name, "tests": [EXACT_RATES]},
    )
    if gap <= MOST_GAP:
        notes = list(filter(None, map(_note_on_rates, all_rates)))
        return [row, *notes[:1]]

    text = f"By bisection, a CDF is off by {gap:.2g}, where {MOST_GAP:g} is allowed: {example}."
    cause = ""
    if all(_looks_rounded(rates.measured) for rates in all_rates):
        cause = "a uniform, a threshold or a CDF with too few bits"
        text += f" Likely cause: {cause}."
    failure = replace(
        row,
        status="fail",
        message=text,
        pvalue=0.0,
        code="rate-off",
        cause=cause,
        witness=_witness_of_rate(worst, index) or repeat,
        chance=rate,
    )
    return [failure]


def _witness_of_rate(rates: NamedRates, index: int) -> str:
    law, monotone, _ = rates.measured
    value = law.values[index].item()
    # A coin's class 1 may be recorded as any number but 0, such as a dropout's scaled value.
    test = Comparison("==", int(value) if value % 1 == 0 else value)
    if rates.event and value:
        test = Comparison("!=", 0)
    share = rates.measured.rates[index]
    return witness.for_wrong_share(monotone.sampler.call, test, share=share, due=law.probs[index])


def _looks_rounded(measured: ClassRates) -> bool:
    """Whether each wrong step of the CDF is its right value, rounded to a few binary digits.

    Such a step is a whole multiple of a power of two that is about as large as its error. For
    example, 77 / 256 in place of 0.3 is off by less than its last digit, 1 / 256. A wrong formula
    gives a step with many more digits than its error would explain.
    """
    for start, due in zip(measured.starts, np.cumsum(measured.law.probs)[:-1], strict=True):
        step = start / measured.monotone.point_count
        error = abs(step - due)
        if error <= MOST_GAP:
            continue
        digits = round(step * 2**_FINEST_DIGIT)
        lowest_set_bit = digits & -digits
        last_digit = lowest_set_bit / 2**_FINEST_DIGIT
        if error > min(2 * last_digit, _MOST_ROUNDING_ERROR):
            return False
    return True


def _note_on_rates(rates: NamedRates) -> Finding | None:
    index = rates.class_to_show(relative=True)
    due = rates.measured.law.probs[index].item()
    return resolution_note(rates.describe(index), rate=rates.measured.rates[index], due=due)


def resolution_note(event: str, *, rate: float, due: float) -> Finding | None:
    """Note a rate that is far off in proportion to its due, or return None if it is close.

    A float32 coin `u < 1e-10` fires at the rate 2**-24. That gap is too small to fail, but the rate
    is 596 times its due.
    """
    if abs(rate - due) <= _RELATIVE_ERROR_TO_NOTE * due:
        return None
    times = f"{rate / due:,.0f}" if rate > 100 * due else f"{rate / due:.3g}"
    text = f"Exactly, {event} with probability {probability(rate)}"
    text += f", or {times} times its due." if rate else "."
    return note("rate-resolution", text, chance=rate, details={"due": due})
