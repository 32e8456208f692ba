"""One case under way: it draws from the subject within the budget, and has the draws judged."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from workbench.validation.auditing.budget import Budget
from workbench.validation.auditing.endings import Departure
from workbench.validation.auditing.subject import Subject
from workbench.validation.battery import TESTS, tails
from workbench.validation.battery.alpha import combined
from workbench.validation.judging.pipeline import judge_array
from workbench.validation.laws.reading import read_law
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report


def _most_telling(failures: list[Finding]) -> Finding:
    """A tail that is cut says more than the slight narrowing that comes with it."""
    first = failures[0]
    is_slight = first.name == "spread" and abs(first.statistic or 0) < 30
    return next((f for f in failures if is_slight and f.code == tails.CUT), first)


@dataclass
class Trial:
    subject: Subject
    budget: Budget
    alpha: float
    pvalue: float = 1.0
    reports: list[Report] = field(default_factory=list)

    def judge(
        self, data: NDArray[Any], law: Any, *, parts: int = 1, about: str = "", **options: Any
    ) -> None:
        """Check `data`, as one of `parts` checks that share this case's alpha."""
        report = judge_array(data, read_law(law), max(self.alpha / parts, 1e-100), **options)
        self.reports.append(report)
        self.pvalue = min(self.pvalue, combined([report.pvalue], 1 / parts))
        if failures := sorted(report.failures, key=lambda f: -TESTS[f.name].telling):
            told, tests = _most_telling(failures), [finding.name for finding in failures]
            raise Departure(told.code, about + told.message, told.cause, told.aspect, tests)

    def judge_positions(self, calls: NDArray[Any], law: Any, *, parts: int = 3) -> None:
        """`calls` has one call in each row. Judge the first and last positions, then all."""
        self.judge(calls[:, 0], law, parts=parts, about="At position 0: ")
        self.judge(calls[:, -1], law, parts=parts, about="At the last position: ")
        self.judge(calls, law, parts=parts, about="With one call in each row: ")
