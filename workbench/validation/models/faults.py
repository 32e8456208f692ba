"""What a check of a model returns, and how that becomes a row of the report."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.validation.battery.base import CONSISTENT
from workbench.validation.models.draws import is_within
from workbench.validation.reports.findings import ACCEPTED, Finding, status_of

#: A row describes this many of its faults. Its details name the modules of all of them.
_MOST_DESCRIBED = 3


class Fault(NamedTuple):
    """Something that is wrong, or may be, with one module or with a pair."""

    code: str
    modules: tuple[str, ...]
    #: A sentence that names the modules.
    text: str
    #: This is already multiplied by the number of things that the check examined, so it can be
    #: compared with the check's threshold. It is 0 where the fault is proved.
    pvalue: float = 0.0


@dataclass
class Outcome:
    """The result of one check. Its faults fail only if their p-values reach `threshold`."""

    name: str
    #: What to say after a pass, and what to advise after a failure.
    passed: str
    advice: str
    faults: list[Fault] = field(default_factory=list)
    #: The check's share of alpha, or None if it rests on no statistics.
    threshold: float | None = None
    #: Notes, and rows for what could not be judged.
    remarks: list[Finding] = field(default_factory=list)

    @property
    def failures(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.pvalue <= (self.threshold or 0)]


def module_list(names: list[str]) -> str:
    """Name the first few modules for a sentence, and count the rest."""
    rest = len(names) - _MOST_DESCRIBED
    return ", ".join(names[:_MOST_DESCRIBED]) + (f" and {rest} more" if rest > 0 else "")


def _describe(faults: list[Fault]) -> str:
    sentences = [fault.text for fault in faults[:_MOST_DESCRIBED]]
    if len(faults) > _MOST_DESCRIBED:
        sentences.append(f"There are {len(faults) - _MOST_DESCRIBED} more like these.")
    return " ".join(sentences)


def _modules_of(faults: list[Fault]) -> list[str]:
    return list(dict.fromkeys(name for fault in faults for name in fault.modules))


def _waivers(check: str, fault: Fault, accepted: Collection[str]) -> list[str]:
    """Return the entries of `accept` that cover a fault: its code, its row, or one of its modules.

    An entry such as "eval: head" covers a module in one row only.
    """

    def covers(entry: str) -> bool:
        module = entry.removeprefix(f"{check}: ")
        return entry in (fault.code, check) or any(is_within(m, module) for m in fault.modules)

    return list(filter(covers, accepted))


def rows_of(outcome: Outcome, accepted: Collection[str]) -> list[Finding]:
    """Return the check's row, and then a note if any of its failures are waived."""
    waivers = {fault: _waivers(outcome.name, fault, accepted) for fault in outcome.failures}
    waived = [fault for fault, entries in waivers.items() if entries]
    failures = [fault for fault, entries in waivers.items() if not entries]
    pvalue = min((fault.pvalue for fault in outcome.faults if fault not in waived), default=1.0)
    status = status_of(pvalue, outcome.threshold or 0)
    if failures:
        message = f"{_describe(failures)} {outcome.advice}"
    elif status == "suspicious":
        nearest = next(fault for fault in outcome.faults if fault.pvalue == pvalue)
        message = f"This may be chance, which more steps= would settle: {nearest.text}"
    else:
        message = "Nothing else was found, apart from what is waived." if waived else outcome.passed
    rows = [
        Finding(
            outcome.name,
            status,
            message,
            pvalue=pvalue,
            threshold=outcome.threshold,
            code=failures[0].code if failures else CONSISTENT,
            details={"modules": _modules_of(failures)},
        )
    ]
    if waived:
        entries = sorted({entry for fault in waived for entry in waivers[fault]})
        message = f"A failure of {outcome.name!r} is waived by accept={entries[0]!r}. "
        details = {"code": waived[0].code, "entries": entries, "modules": _modules_of(waived)}
        name = f"{outcome.name}, waived"
        rows.append(
            Finding(name, "note", message + _describe(waived), code=ACCEPTED, details=details)
        )
    return rows
