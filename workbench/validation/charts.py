"""Which picture shows the evidence behind each finding."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from workbench import plots
from workbench.plots import evidence
from workbench.validation.findings import Finding

if TYPE_CHECKING:
    from workbench.validation.report import Report

#: The chart of all p-values, which every report has.
OVERVIEW = "overview"


def _cells(finding: Finding, ax: Axes) -> str:
    evidence.cell_residuals(finding.details["observed"], finding.details["expected"], ax)
    if finding.status == "pass":
        return "Cell counts scatter as chance allows"
    return "Cell counts stray further than chance allows"


def _cdf(finding: Finding, ax: Axes) -> str:
    evidence.cdf_gap(finding.details["law_cdf"], finding.details["gap"], finding.details["n"], ax)
    if finding.status == "pass":
        return "The data's CDF follows the law's"
    return "The data's CDF leaves the law's"


def _tails(finding: Finding, ax: Axes) -> str:
    evidence.tail_counts(finding.details["tails"], ax)
    if finding.status == "pass":
        return "The tails hold what they should"
    lowest, highest = finding.details["lowest"], finding.details["highest"]
    fault = finding.message.rpartition(": ")[0].rpartition(": ")[2]
    return f"{fault}: values run from {lowest:.3g} to {highest:.3g}"


def _pairs(finding: Finding, ax: Axes) -> str:
    details = finding.details
    evidence.pair_table(details["observed"], details["expected"], ax)
    relation = "look independent" if finding.status == "pass" else "depend on each other"
    return f"{details['pairs']} {relation}"


_CHARTS: dict[str, Callable[[Finding, Axes], str]] = {
    "chi-square": _cells,
    "kolmogorov-smirnov": _cdf,
    "tails": _tails,
    "serial-dependence": _pairs,
    "axis-dependence": _pairs,
}


def available(report: "Report") -> list[str]:
    """The names that `draw` accepts, the most telling first."""
    charted = [f for f in report.findings if f.name in _CHARTS and f.details]
    drawable = [f for f in charted if [] not in f.details.values()]
    drawable.sort(key=lambda finding: 1 if finding.status == "pass" else finding.pvalue or 0)
    names = [finding.name for finding in drawable]
    if report.failures and (not drawable or drawable[0].status != "fail"):
        return [OVERVIEW, *names]
    return [*names, OVERVIEW]


def draw(report: "Report", name: str | None, ax: Axes | None, *, detached: bool = False) -> Axes:
    """Draw on `ax` in the user's style, or on new axes in ours."""
    names = available(report)
    name = names[0] if name is None else name
    if name not in names:
        raise ValueError(f"finding must be one of {names}, but is {name!r}")
    if ax is None:
        ax = plots.new_axes(detached=detached)
        with plots.styled():
            return draw(report, name, ax)
    if name == OVERVIEW:
        rows = [(f.name, f.pvalue, f.status) for f in report.findings if f.pvalue is not None]
        evidence.pvalues(rows, ax)
        title = report.headline.capitalize()
    else:
        title = _CHARTS[name](report[name], ax)
    ax.set_title(title, loc="left", parse_math=False)
    return ax
