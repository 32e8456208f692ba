"""A report in pictures, and as HTML.

A test that has a chart keeps the numbers for it in its finding's `details`, so a report that was
loaded from a file can be drawn too. The HTML is a table for notebooks, or a page with all charts.
"""

import base64
import io
from collections.abc import Callable
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench import plots
from workbench.plots import evidence
from workbench.plumbing.printing import counted
from workbench.validation import battery
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.reports.findings import STAIRCASE, Finding
from workbench.validation.reports.verdict import Verdict
from workbench.validation.values import wording

#: The chart of all p-values, which every report has unless it is exact.
OVERVIEW = "overview"


def _draw_staircase(details: dict[str, Any], code: str, ax: Axes) -> str:
    """Draw the chart of a sweep, which belongs to no statistical test, and return its title."""
    lower, upper = details["tails"]
    evidence.both_tails(lower, upper, ax)
    heading = "The sampler's steps end" if code == CONSISTENT else "A tail is cut: the steps end"
    return f"{heading} at {lower['values'][0]:.4g} and {upper['values'][0]:.4g}"


def _drawing_function(name: str) -> Callable[[dict[str, Any], str, Axes], str] | None:
    """The function that draws the finding of this name, if that finding has a chart."""
    if name == STAIRCASE:
        return _draw_staircase
    return battery.chart_of(name)


def _can_be_drawn(finding: Finding) -> bool:
    """Whether a finding has a chart, and details for the chart in which no list is empty."""
    if _drawing_function(finding.name) is None or not finding.details:
        return False
    return all(detail for detail in finding.details.values() if isinstance(detail, list))


def _failures_first(finding: Finding) -> float:
    """A key that sorts failures first, then suspicious findings by p-value, and passes last."""
    return {"fail": 0, "pass": 1}.get(finding.status, finding.pvalue or 0)


def available(report: Verdict) -> list[str]:
    """The names of the charts that `draw` accepts, starting with the one that says most."""
    drawable = sorted(filter(_can_be_drawn, report.findings), key=_failures_first)
    names = [finding.name for finding in drawable]
    if report.is_exact:
        return names
    if report.failures and (not drawable or drawable[0].status != "fail"):
        return [OVERVIEW, *names]  # No other chart shows a failure.
    return [*names, OVERVIEW]


def draw(report: Verdict, name: str | None, ax: Axes | None, *, detached: bool = False) -> Axes:
    """Draw the chart called `name`, or else the first that is available.

    The chart goes on `ax` in the user's style, or on new axes in ours. pyplot never shows new
    axes that are `detached`.
    """
    names = available(report)
    if not names:
        raise ValueError("this report has no figures to draw; print it to see its witnesses")
    name = names[0] if name is None else name
    if name not in names:
        raise ValueError(f"finding must be one of {names}, but is {name!r}")
    if ax is None:
        ax = plots.new_axes(detached=detached)
        if name == OVERVIEW and isinstance(ax.figure, Figure):
            # The figure grows with the rows, in inches, so that each row's name has room.
            ax.figure.set_figheight(max(4.2, 1.6 + 0.24 * len(report.findings)))
        with plots.styled():
            return draw(report, name, ax)
    if draw_finding := _drawing_function(name):
        finding = report[name]
        title = draw_finding(finding.details, finding.code, ax)
    else:
        rows = [(row.name, row.pvalue, row.status) for row in report.rows if row.pvalue is not None]
        evidence.pvalues(rows, ax)
        title = report.headline.capitalize()
    ax.set_title(title, loc="left", parse_math=False)
    return ax


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.validation.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    chance=wording.chance, statistic=wording.statistic, threshold=wording.threshold, counted=counted
)


def table(report: Verdict, *, fold: bool = True) -> str:
    """The report as a piece of HTML with no charts, which a notebook shows."""
    return _templates.get_template("table.html").render(report=report, fold=fold)


def page(report: Verdict) -> str:
    """The report as a whole page. Its charts are embedded, so the page needs no other file."""
    pictures = []
    for name in available(report):
        ax = draw(report, name, None, detached=True)
        png = io.BytesIO()
        plots.save(ax, png)
        pictures.append((ax.get_title(loc="left"), base64.b64encode(png.getvalue()).decode()))
    template = _templates.get_template("page.html")
    return template.render(report=report, fold=True, pictures=pictures)
