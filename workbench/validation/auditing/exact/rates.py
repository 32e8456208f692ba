"""The exact rate of each class, where a sampler is monotone in one word."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.validation.auditing.cases import Edge
from workbench.validation.auditing.exact import witness
from workbench.validation.auditing.exact.line import Line
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.wording import number, probability

#: Every sampler's law is a staircase. One that is further from its law than this fails.
MOST_GAP = 1e-6
_MOST_CLASSES, _WORTH_A_NOTE = 32, 0.01
#: Binary digits beyond this many move a step by less than `MOST_GAP`.
_FINEST_BITS = 22
#: A larger error is too likely to land on a round number by chance.
_MOST_ROUNDING = 2.0**-6
NAME = "exact rates"
FEW_BITS = "a uniform, a threshold or a CDF with too few bits"


class Rates(NamedTuple):
    edge: Edge
    law: TableLaw
    line: Line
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


def rates_of(edge: Edge, line: Line) -> Rates | None:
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
    details = {"rates": {own.edge.name: own.rates for own in measured}, "tests": [NAME]}
    row = Finding(NAME, "pass", text, None, 1.0, None, details, "distribution", CONSISTENT)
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
