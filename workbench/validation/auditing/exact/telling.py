"""An impossible value in words: what it is, its chance, and its likely cause."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from workbench.formats import FORMATS
from workbench.validation.auditing.exact import witness as witnesses
from workbench.validation.auditing.exact.chance import RareFault
from workbench.validation.auditing.exact.rig import HANG, RAISED, Rig
from workbench.validation.battery.support import AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.wording import probability

#: A training run draws enough to meet a value of this chance.
LEAST_CHANCE_TO_FAIL = 1e-12
NAME = "extreme words"
_RARE = 1e-5
_CAUSES = {
    NOT_FINITE: "a log, a division or an inverse CDF that meets a uniform of exactly 0 or 1",
    AT_UPPER_BOUND: "rounding to nearest after scaling or a cast",
    IMPOSSIBLE: "a uniform at an end of its range, or rounding, that carries a value past a bound",
    RAISED: "a log, a division or an index that meets a uniform at an end of its range",
    HANG: "a search whose running sum never reaches the uniform",
}


def _overflows(rig: Rig, value: Any, chance: float) -> bool:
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


def _cause(rig: Rig, code: str, value: Any, chance: float) -> str:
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
    rig: Rig, name: str, code: str, value: Any, chance: float, witness: str, ending: str = ""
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
        details={"value": written, "overflows": overflows, "tests": [NAME]},
        aspect="distribution",
        code=code,
        cause=cause,
        witness=witness,
        chance=chance,
    )


def of_fault(rig: Rig, name: str, fault: RareFault, deadline: float) -> Finding:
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
