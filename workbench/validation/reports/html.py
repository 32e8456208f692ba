"""A report as HTML: a table for notebooks, and a page that needs no other file."""

import base64
import io

import jinja2

from workbench.validation.reports.verdict import Verdict
from workbench.validation.values import wording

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
    from workbench.validation.reports import charts

    pictures = []
    for name in charts.available(report):
        ax, png = charts.draw(report, name, None, detached=True), io.BytesIO()
        plots.save(ax, png)
        pictures.append((ax.get_title(loc="left"), base64.b64encode(png.getvalue()).decode()))
    return _templates.get_template("page.html").render(report=report, pictures=pictures)
