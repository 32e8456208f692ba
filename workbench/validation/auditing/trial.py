"""One case under way: it draws from the subject within the budget, and has the draws judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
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
#: Gives the cause that the failed draws single out, or "". See `causes.py`.
Explain = Callable[["Trial", NDArray[Any]], str]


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

    def fits(self, data: NDArray[Any], law: Any) -> bool:
        """Whether the draws, in any order, could be from `law`. It never bears on the verdict."""
        return self._check(data, law, CLEARS, ordered=False).passed

    def judge(
        self,
        data: NDArray[Any],
        law: Any,
        *,
        parts: int = 1,
        about: str = "",
        ordered: bool = True,
        suspects: Mapping[str, Any] | None = None,
        explain: Explain | None = None,
    ) -> None:
        """Check `data`, as one of `parts` checks that share this case's alpha.

        `suspects` gives the laws that known mistakes lead to. One that alone fits is the cause.
        Failing that, `explain` may find one.
        """
        report = self._check(data, law, max(self.alpha / parts, 1e-100), ordered=ordered)
        self.record(combined([report.pvalue], 1 / parts), report.n, report.reach)
        self.remarks += [own for own in report.notes if own.code in ("resolution", "upper-bound")]
        if not report.failures:
            return
        told, tests = report.failures[0], [finding.name for finding in report.failures]
        text, cause = about + told.message, told.cause
        if not cause and told.aspect == "distribution":
            fitting = [name for name, wrong in (suspects or {}).items() if self.fits(data, wrong)]
            if len(fitting) == 1:
                cause = fitting[0]
                text += f" Likely cause: {cause}, whose law they fit."
        if not cause and explain and (cause := explain(self, data)):
            text += f" Likely cause: {cause}."
        raise Departure(told.code, text, cause, tests)

    def judge_positions(self, calls: NDArray[Any], law: Any, *, parts: int = 3) -> None:
        """`calls` has one call in each row. Judge the first and last positions, then all."""
        for position, name, where in (
            (0, "first", "position 0"),
            (-1, "last", "the last position"),
        ):
            explain = partial(_cause_at_an_end, calls, law, name)
            about = f"At {where}: "
            self.judge(calls[:, position], law, parts=parts, about=about, explain=explain)
        self.judge(calls, law, parts=parts, about="With one call in each row: ")


def _cause_at_an_end(
    calls: NDArray[Any], law: Any, end: str, trial: Trial, failed: NDArray[Any]
) -> str:
    """The cause of a failure at the first or last position of a call, judging by the others."""
    inner = calls[:, 1:-1]
    if not inner.size:
        return ""
    if (calls == calls[0]).all():
        has_variety = (inner != inner[0, 0]).any()
        return "the same random numbers in every call" if has_variety else ""
    middle = inner[:, inner.shape[1] // 2]
    if trial.fits(middle, law) and trial.fits(inner.ravel(), law):
        return f"special treatment of a call's {end} position, since its inner ones are sound"
    return ""
