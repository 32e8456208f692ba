"""The report that `check`, `compare`, `audit` and `sweep` return, and how they all build one.

A report is a list of findings, one for each test that ran, and the verdict that follows from them.
`build_report` makes a report from its findings, and `stamped` says where a finished one came from.
Where a sound sampler may follow any of several laws, `best_of_laws` chooses the law to report on.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from workbench.plumbing.printing import printable
from workbench.plumbing.saving import write_whole
from workbench.validation.battery.exact import combined
from workbench.validation.reports import markdown, stored, verdict
from workbench.validation.reports.findings import INCONCLUSIVE, Finding
from workbench.validation.reports.verdict import Verdict
from workbench.validation.reports.versions import versions_behind
from workbench.validation.values.wording import function_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import RenderableType

Attempt = TypeVar("Attempt")


def report_path(path: str | os.PathLike[str]) -> Path:
    """Return the path as a `Path`, or raise an error if no report can be saved there."""
    result = Path(path)
    if result.suffix.lower() not in (".md", ".json", ".html"):
        raise ValueError(
            f"a report's file name must end in .md, .json or .html, but is {str(path)!r}"
        )
    if not result.parent.is_dir():
        raise FileNotFoundError(f"the folder {str(result.parent)!r} does not exist")
    if result.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder")
    return result


@dataclass(frozen=True, repr=False)
class Unfolded:
    """A report with every row in view, to print or to show in a notebook."""

    report: Verdict

    def __rich__(self) -> "RenderableType":
        return verdict.renderable(self.report, fold=False)

    def __repr__(self) -> str:
        return printable(verdict.plain_text(self.report, fold=False))

    def _repr_html_(self) -> str:
        from workbench.validation.reports import charts

        return charts.table(self.report, fold=False)


class Report(Verdict):
    """What the validator found. `bool(report)` is true only for a pass.

    `pvalue` is for the whole report, which fails when it is at most `alpha`. `findings` are the
    tests that ran, the most telling failure first; `report["tails"]` gets one by name.
    """

    def assert_passed(self) -> None:
        """Raise AssertionError, with the main finding and the table, unless the report passes."""
        __tracebackhide__ = True
        if not self.passed:
            # pytest's summary shows only the first line, so the main finding must fit on it.
            main = " ".join(str(self.main_finding or self.headline).split())
            error = AssertionError(f"{self.verdict.upper()}: {main}\n\n{self}")
            # The pytest plug-in looks for this attribute, and saves the report that it holds.
            vars(error)["workbench_report"] = self
            raise error

    def plot(self, ax: "Axes | None" = None, *, finding: str | None = None) -> "Axes":
        """Draw the evidence behind one finding: by default, the most telling one."""
        from workbench.validation.reports import charts

        return charts.draw(self, finding, ax)

    def unfolded(self) -> Unfolded:
        """Show every row. A report that is long, or does not pass, folds those that pass."""
        return Unfolded(self)

    def to_markdown(self) -> str:
        """Write the report for a bug tracker, with its witness and the libraries' versions."""
        return markdown.document(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, Markdown or one self-contained HTML page, as the name's ending says."""
        from workbench.validation.reports import charts

        target = report_path(path)
        renderers = {".json": stored.to_json, ".md": markdown.document, ".html": charts.page}
        write_whole(target, renderers[target.suffix.lower()](self) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a report that any release saved as JSON. One that contradicts itself is refused."""
        return stored.read(cls, path)

    def __rich__(self) -> "RenderableType":
        return verdict.renderable(self)

    def __repr__(self) -> str:
        return printable(verdict.plain_text(self))

    def _repr_html_(self) -> str:
        from workbench.validation.reports import charts

        return charts.table(self)


def pvalue_of_findings(findings: Sequence[Finding], alpha: float) -> float:
    """Combine the findings' p-values into one, which is at most `alpha` if any finding fails.

    A finding's `threshold` is its share of `alpha`, and the result is the least p-value over its
    share. A finding with no share fails only on proof, and its p-value of 0 or 1 counts as it is.

    >>> tails = Finding("tails", "pass", "", pvalue=0.02, threshold=0.0125)
    >>> pvalue_of_findings([tails], alpha=0.05)
    0.08
    """
    shares = [(finding.threshold or alpha) / alpha for finding in findings]
    return combined([finding.pvalue or 0 for finding in findings], shares)


def build_report(
    findings: Iterable[Finding],
    *,
    subject: str,
    against: str,
    n: int,
    alpha: float,
    notes: Iterable[Finding] = (),
    skipped: Iterable[Finding] = (),
    pvalue: float | None = None,
    conclusive: bool | None = None,
    function: str = "",
    seed: int | None = None,
) -> Report:
    """Make a report of findings that are already in the order in which to show them.

    `subject` describes the data, `against` the law, and `n` counts the draws.

    Unless `pvalue` is given, it follows from the findings' thresholds. An `alpha` of 0 marks a
    report that rests on no statistics, whose p-value is 0 if a finding fails, and else 1. Unless
    `conclusive` is given, the report is conclusive if none of its notes says otherwise.
    """
    findings = list(findings)
    notes = list(notes)
    if pvalue is None and alpha:
        pvalue = pvalue_of_findings(findings, alpha)
    elif pvalue is None:
        pvalue = 0.0 if any(finding.status == "fail" for finding in findings) else 1.0
    if conclusive is None:
        conclusive = not any(note.code in INCONCLUSIVE for note in notes)
    return Report(
        subject=subject,
        against=against,
        n=n,
        alpha=alpha,
        pvalue=pvalue,
        conclusive=conclusive,
        findings=findings,
        notes=notes,
        skipped=list(skipped),
        function=function,
        seed=seed,
    )


def stamped(
    report: Report,
    function: Callable[..., Any] | None = None,
    *,
    given: Iterable[Any] = (),
    libraries: Iterable[str | None] = (),
) -> Report:
    """Record on a finished report the name of the function that it judges, and the versions.

    The versions are of the libraries behind the function and whatever else was `given`, such as
    arrays and laws, and of the `libraries` that options named. Those already recorded are kept.
    Only the report that a user gets is stamped, and not the many from which an audit builds it.
    """
    versions = versions_behind([function, *given], filter(None, libraries)) | report.versions
    name = report.function if function is None else function_name(function)
    return replace(report, function=name, versions=versions)


def best_of_laws(
    attempts: Iterable[Attempt],
    *,
    misfit: Callable[[Attempt], float | tuple[float, ...]],
    is_good_enough: Callable[[Attempt], bool] = lambda _: False,
) -> Attempt:
    """Choose among the results of judging the same data against each of several laws.

    Sound samplers differ in small ways: one rounds a uniform down, and another to nearest. So
    there can be several right laws, and a sampler should fail only if it fits none. That adds no
    false alarms, since a sound sampler then fails only if it also fails against its true law.

    The attempt with the least `misfit` is chosen, and the earliest one in a tie. `attempts` is read
    no further than the first that `is_good_enough`, so a generator saves judging the other laws.

    >>> best_of_laws([0.3, 0.02, 0.01], misfit=abs, is_good_enough=lambda gap: gap < 0.05)
    0.02
    """
    tried = []
    for attempt in attempts:
        tried.append(attempt)
        if is_good_enough(attempt):
            break
    return min(tried, key=misfit)


def misfit_of_report(report: Report) -> tuple[float, float]:
    """Rank reports for `best_of_laws`: by the fewest failures, and then by the highest p-value."""
    return len(report.failures), -report.pvalue
