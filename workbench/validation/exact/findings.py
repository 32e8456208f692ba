"""An impossible value in words: what it is, its chance, and its likely cause.

The exact rate of each class, where a sampler is monotone in one word.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from workbench.plumbing.formats import FORMATS
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.battery.single_values import AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE
from workbench.validation.calling.sampler import ForcedOnlyInput
from workbench.validation.exact import witness
from workbench.validation.exact import witness as witnesses
from workbench.validation.exact.exact_law import MonotoneSampler
from workbench.validation.exact.forced_call import HANG, RAISED, ForcedCall
from workbench.validation.exact.rare_values import RareFault
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.wording import number, probability

#: A training run draws enough to meet a value of this chance.
LEAST_CHANCE_TO_FAIL = 1e-12
TELLING_NAME = "extreme words"
_RARE = 1e-5
_CAUSES = {
    NOT_FINITE: "a log, a division or an inverse CDF that meets a uniform of exactly 0 or 1",
    AT_UPPER_BOUND: "rounding to nearest after scaling or a cast",
    IMPOSSIBLE: "a uniform at an end of its range, or rounding, that carries a value past a bound",
    RAISED: "a log, a division or an index that meets a uniform at an end of its range",
    HANG: "a search whose running sum never reaches the uniform",
}


def _overflows(rig: ForcedCall, value: Any, chance: float) -> bool:
    """Whether the law itself has so much beyond the dtype's largest number."""
    own = FORMATS.get(rig.plain.values.dtype.name)
    if not (own and rig.rule.laws and value is not None and np.isinf(value)):
        return False
    law, end = rig.rule.laws[0], np.array([own.largest])
    with np.errstate(all="ignore"), contextlib.suppress(ValueError):  # SciPy may give up so far out
        return bool(2 * (law.at_least(end) if value > 0 else law.at_most(-end))[0] > chance)
    return False


def _is_an_end_of_a_uniform(chance: float) -> bool:
    """Whether this could be the chance of a uniform's last few values, and not of a wide range.

    A coarse uniform's last value is not rare, but its chance is a power of two.
    """
    return chance < _RARE or math.isclose(chance, 2 ** round(math.log2(chance)), rel_tol=0.01)


def _cause(rig: ForcedCall, code: str, value: Any, chance: float) -> str:
    if code != AT_UPPER_BOUND and not _is_an_end_of_a_uniform(chance):
        return ""
    if code == HANG and (not rig.rule.laws or rig.rule.laws[0].outcomes == "numbers"):
        return ""  # A continuous law has no running sum, so a loop that rejects is as likely.
    if code != IMPOSSIBLE or not rig.rule.laws or rig.rule.laws[0].outcomes != "classes":
        return _CAUSES.get(code, "")
    if rig.draw.rare_cause:
        return rig.draw.rare_cause
    if rig.words_a_draw > 2:
        return "noise that can be infinite or 0, so that a masked class wins"
    if rig.rule.laws[0].above(value.reshape(1).astype(float))[0]:
        return "a comparison or a search that includes the wrong end of the uniform"
    return "a CDF that ends below the largest uniform, or a uniform that reaches 1"


def of_value(
    rig: ForcedCall, name: str, code: str, value: Any, chance: float, witness: str, ending: str = ""
) -> Finding:
    """A failure, or a note if it is too rare for that. An `ending` has no value."""
    written = "" if ending else rig.rule.name(value)
    why = {AT_UPPER_BOUND: ", its upper bound,", IMPOSSIBLE: ", which cannot occur,"}.get(code, "")
    overflows, fails = _overflows(rig, value, chance), chance >= LEAST_CHANCE_TO_FAIL
    cause = _cause(rig, code, value, chance)
    if overflows:
        cause = "a law that reaches beyond what the dtype holds"
    text = f"{ending or f'gives {written}'}{why} with chance {probability(chance)}."
    if fails:
        text = f"It {text} Likely cause: {cause}." if cause else f"It {text}"
        if code == AT_UPPER_BOUND:
            text += " If it may reach it, pass closed=True."
    else:
        text = f"With {name}, it {text} That is too rare to fail."
    return Finding(
        name,
        "fail" if fails else "note",
        text,
        pvalue=0.0 if fails else None,
        details={"value": written, "overflows": overflows, "tests": [TELLING_NAME]},
        aspect="distribution",
        code=code,
        cause=cause,
        witness=witness,
        chance=chance,
    )


def of_fault(rig: ForcedCall, name: str, fault: RareFault, deadline: float) -> Finding:
    """A seed for its witness is sought until the deadline."""
    seen, (source, chance) = fault.seen, witnesses.of_fault(rig, fault, deadline)
    if seen.ending:
        return of_value(rig, name, fault.code, None, chance, source, seen.ending[1])
    return of_value(rig, name, fault.code, seen.values[seen.places(fault.code)[0]], chance, source)


def worth_telling(faults: Iterable[RareFault]) -> list[RareFault]:
    """Of each code the likeliest fault, and a second if it fails through one word too."""
    told: list[RareFault] = []
    for fault in sorted(faults, key=lambda fault: -fault.chance):
        room = 2 if len(fault.words) == 1 and fault.chance >= LEAST_CHANCE_TO_FAIL else 1
        if sum(each.code == fault.code for each in told) < room:
            told.append(fault)
    return told


def if_unmeasured(unmeasured: bool) -> list[Finding]:
    text = "Many extreme words at once give an impossible value. Its chance was not measured."
    return [note("unmeasured", text)] * unmeasured


#: Every sampler's law is a staircase. One that is further from its law than this fails.
MOST_GAP = 1e-6
_MOST_CLASSES, _WORTH_A_NOTE = 32, 0.01
#: Binary digits beyond this many move a step by less than `MOST_GAP`.
_FINEST_BITS = 22
#: A larger error is too likely to land on a round number by chance.
_MOST_ROUNDING = 2.0**-6
RATES_NAME = "exact rates"
FEW_BITS = "a uniform, a threshold or a CDF with too few bits"


class Rates(NamedTuple):
    edge: ForcedOnlyInput
    law: TableLaw
    line: MonotoneSampler
    #: The points of the line at which each class after the first begins.
    starts: list[int]

    @property
    def rates(self) -> list[float]:
        length = self.line.length
        return [(b - a) / length for a, b in pairwise([0, *self.starts, length])]

    @property
    def gap(self) -> float:
        return float(abs(np.cumsum(self.rates - self.law.probs)).max())

    @property
    def is_rounded(self) -> bool:
        """Whether each wrong step of the CDF is its right value, rounded to a few binary digits.

        Such a step is a whole multiple of a power of two that is about as large as its error. A
        wrong formula gives a step with many more digits than its error would explain.
        """
        for start, due in zip(self.starts, np.cumsum(self.law.probs)[:-1], strict=True):
            step = start / self.line.length
            if abs(step - due) <= MOST_GAP:
                continue
            digits = round(step * 2**_FINEST_BITS)
            last_digit = (digits & -digits) / 2**_FINEST_BITS
            if not abs(step - due) <= min(2 * last_digit, _MOST_ROUNDING):
                return False
        return True

    def furthest(self, *, relative: bool = False) -> int:
        """The class that is furthest off, or a coin's event."""
        errors = abs(self.rates - self.law.probs) / (self.law.probs if relative else 1)
        return self.edge.event[0] if self.edge.event else int(errors.argmax())

    def subject(self, index: int) -> str:
        if self.edge.event:
            return self.edge.event[1]
        value, due = self.law.name(self.law.values[index]), number(self.law.probs[index])
        return f"for {self.edge.name}, {value} has probability {due}, and is drawn"

    def forced_steps(self) -> dict[int, int]:
        """Both sides of each step, where a class of probability 0 could hide."""
        points = [max(min(x - i, self.line.length - 1), 0) for x in self.starts for i in (0, 1)]
        return self.line.lanes.forced(self.line.words(points[: self.line.lanes.size]))


def has_few_classes(laws: list[Law]) -> bool:
    return any(isinstance(law, TableLaw) and 1 < law.values.size <= _MOST_CLASSES for law in laws)


def rates_of(edge: ForcedOnlyInput, line: MonotoneSampler) -> Rates | None:
    law = line.lanes.rig.rule.laws[0]
    assert isinstance(law, TableLaw)
    if (starts := line.counts_up_to((law.values[:-1] + law.values[1:]) / 2)) is None:
        return None
    own = Rates(edge, law, line, starts)
    # What gave one value for all our words need not be monotone.
    return None if 1 in own.rates and own.gap > MOST_GAP else own


def resolution_note(subject: str, rate: float, due: float) -> Finding | None:
    if abs(rate - due) <= _WORTH_A_NOTE * due:
        return None
    times = f"{rate / due:,.0f}" if rate > 100 * due else f"{rate / due:.3g}"
    text = f"Exactly, {subject} with probability {probability(rate)}"
    text += f", or {times} times its due." if rate else "."
    return note("rate-resolution", text, chance=rate, details={"due": due})


def _remarks(measured: list[Rates]) -> Iterator[Finding]:
    for own in measured:
        index = own.furthest(relative=True)
        if found := resolution_note(
            own.subject(index), own.rates[index], own.law.probs[index].item()
        ):
            yield found


def findings(measured: list[Rates], repeat: str) -> list[Finding]:
    """`repeat` is the call to give as a witness, where real draws would take too long."""
    worst = max(measured, key=lambda own: own.gap)
    shown = measured[0] if worst.gap <= MOST_GAP else worst
    rate = shown.rates[index := shown.furthest()]
    example = f"{shown.subject(index)} with probability {rate:.9g}"
    text = f"By bisection, no CDF is off by more than {worst.gap:.2g}: {example}."
    details = {"rates": {own.edge.name: own.rates for own in measured}, "tests": [RATES_NAME]}
    row = Finding(RATES_NAME, "pass", text, None, 1.0, None, details, "distribution", CONSISTENT)
    if worst.gap <= MOST_GAP:
        return [row, *list(_remarks(measured))[:1]]
    text = f"By bisection, a CDF is off by {worst.gap:.2g}, where {MOST_GAP:g} is allowed: "
    text += f"{example}."
    cause = FEW_BITS if all(own.is_rounded for own in measured) else ""
    if cause:
        text += f" Likely cause: {cause}."
    value = worst.law.values[index].item()
    test = "!= 0" if worst.edge.event and value else f"== {number(value)}"
    source = witness.of_share(worst.line.lanes.rig, test, rate, worst.law.probs[index]) or repeat
    row = replace(row, status="fail", message=text, pvalue=0.0, code="rate-off", cause=cause)
    return [replace(row, witness=source, chance=rate)]
