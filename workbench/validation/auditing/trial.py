"""One case under way: it draws from the subject within the budget, and has the draws judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from workbench.validation.auditing.budget import Budget
from workbench.validation.auditing.endings import Departure
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.subject import Subject
from workbench.validation.battery.alpha import combined
from workbench.validation.judging.pipeline import judge_array
from workbench.validation.laws.families import is_continuous
from workbench.validation.laws.reading import is_uniform, read_law
from workbench.validation.reports.findings import Finding, Reach
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording

#: A suspect is cleared by a p-value below this.
CLEARS = 1e-4


def recording_of(inputs: Inputs, law: Any, data: NDArray[Any]) -> Recording:
    rounding = inputs.rounding_of(data) if is_continuous(law) else None
    return Recording.read(rounding, inputs.closed and is_uniform(law))


@dataclass
class Trial:
    subject: Subject
    budget: Budget
    alpha: float
    pvalue: float = 1.0
    #: For each check so far: its draws, and what it would have seen.
    checks: list[tuple[int, Reach | None]] = field(default_factory=list)
    #: For the report's notes, where one of each code stands.
    remarks: list[Finding] = field(default_factory=list)

    def record(self, pvalue: float, draws: int, reach: Reach | None = None) -> None:
        """Take in a check's result. `pvalue` allows for the case's other checks."""
        self.pvalue = min(self.pvalue, pvalue)
        self.checks.append((draws, reach))

    def _check(self, data: NDArray[Any], law: Any, alpha: float, *, ordered: bool) -> Report:
        recording = recording_of(self.subject.inputs, law := read_law(law), data)
        return judge_array(data, law, alpha, recording=recording, ordered=ordered)

    def judge(
        self,
        data: NDArray[Any],
        law: Any,
        *,
        parts: int = 1,
        about: str = "",
        ordered: bool = True,
        suspects: Mapping[str, Any] | None = None,
    ) -> None:
        """Check `data`, as one of `parts` checks that share this case's alpha.

        `suspects` gives the laws that known mistakes lead to. One that alone fits is the cause.
        """
        report = self._check(data, law, max(self.alpha / parts, 1e-100), ordered=ordered)
        self.record(combined([report.pvalue], 1 / parts), report.n, report.reach)
        self.remarks += [own for own in report.notes if own.code in ("resolution", "upper-bound")]
        if not report.failures:
            return
        told, tests = report.failures[0], [finding.name for finding in report.failures]
        text, cause = about + told.message, told.cause
        fitting = [
            mistake
            for mistake, wrong in (suspects or {}).items()
            if told.aspect == "distribution" and self._check(data, wrong, CLEARS, ordered=False)
        ]
        if len(fitting) == 1 and not cause:
            text, cause = f"{text} Likely cause: {fitting[0]}, whose law they fit.", fitting[0]
        raise Departure(told.code, text, cause, told.aspect, tests)

    def judge_positions(self, calls: NDArray[Any], law: Any, *, parts: int = 3) -> None:
        """`calls` has one call in each row. Judge the first and last positions, then all."""
        self.judge(calls[:, 0], law, parts=parts, about="At position 0: ")
        self.judge(calls[:, -1], law, parts=parts, about="At the last position: ")
        self.judge(calls, law, parts=parts, about="With one call in each row: ")
