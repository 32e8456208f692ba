"""Which picture shows the evidence behind each finding.

A report as HTML: a table for notebooks, and a page that needs no other file.
"""

import base64
import io

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench import plots
from workbench.plots import evidence
from workbench.validation.reports.staircase import chart_of
from workbench.validation.reports.verdict import Verdict
from workbench.validation.values import wording

#: The chart of all p-values, which every report has.
OVERVIEW = "overview"


def available(report: Verdict) -> list[str]:
    """The names that `draw` accepts, the most telling first."""
    drawable = [f for f in report.findings if chart_of(f.name) and f.details]
    drawable = [f for f in drawable if [] not in f.details.values()]
    drawable.sort(
        key=lambda finding: {"fail": 0, "pass": 1}.get(finding.status, finding.pvalue or 0)
    )
    names = [finding.name for finding in drawable]
    if report.is_exact:
        return names
    if report.failures and (not drawable or drawable[0].status != "fail"):
        return [OVERVIEW, *names]
    return [*names, OVERVIEW]


def draw(report: Verdict, name: str | None, ax: Axes | None, *, detached: bool = False) -> Axes:
    """Draw on `ax` in the user's style, or on new axes in ours."""
    names = available(report)
    if not names:
        raise ValueError("this report has no figures to draw; print it to see its witnesses")
    name = names[0] if name is None else name
    if name not in names:
        raise ValueError(f"finding must be one of {names}, but is {name!r}")
    if ax is None:
        ax = plots.new_axes(detached=detached)
        if name == OVERVIEW and isinstance(ax.figure, Figure):  # room for each row's name
            ax.figure.set_figheight(max(4.2, 1.6 + 0.24 * len(report.findings)))
        with plots.styled():
            return draw(report, name, ax)
    if chart := chart_of(name):
        finding = report[name]
        title = chart.draw(finding.details, finding.code, ax)
    else:
        rows = [(f.name, f.pvalue, f.status) for f in report.rows if f.pvalue is not None]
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
    chance=wording.chance, statistic=wording.statistic, threshold=wording.threshold
)


def table(report: Verdict) -> str:
    return _templates.get_template("table.html").render(report=report)


def page(report: Verdict) -> str:
    from workbench import plots

    pass

    pictures = []
    for name in available(report):
        ax, png = draw(report, name, None, detached=True), io.BytesIO()
        plots.save(ax, png)
        pictures.append((ax.get_title(loc="left"), base64.b64encode(png.getvalue()).decode()))
    return _templates.get_template("page.html").render(report=report, pictures=pictures)
