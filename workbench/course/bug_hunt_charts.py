"""The grid of tests against suspects in lesson 08."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from workbench import plots
from workbench.validation.reports.report import Report

_TESTS = {
    "support": "support",
    "chi-square": "chi-\nsquare",
    "kolmogorov-smirnov": "KS",
    "tails": "tails",
    "location": "location",
    "spread": "spread",
    "serial-dependence": "serial\npairs",
    "repeated-blocks": "repeated\nblocks",
}


def draw_matrix(ax: Axes, reports: Mapping[str, Report]) -> Axes:
    """A row for each report and a column for each test, with the failures marked."""
    rows = [{finding.name: finding.status for finding in r.findings} for r in reports.values()]
    failed = [[row.get(test) == "fail" for test in _TESTS] for row in rows]
    colours = ListedColormap(["#E8E8E8", plots.RED])
    ax.pcolormesh(failed, cmap=colours, vmin=0, vmax=1, edgecolor="white", linewidth=2)
    for y, row in enumerate(rows):
        for x, test in enumerate(_TESTS):
            if failed[y][x] or test not in row:
                word, colour = ("caught", "white") if failed[y][x] else ("not run", plots.GREY)
                ax.text(x + 0.5, y + 0.5, word, color=colour, ha="center", va="center")
    ax.set_xticks([x + 0.5 for x in range(len(_TESTS))], list(_TESTS.values()))
    ax.set_yticks([y + 0.5 for y in range(len(rows))], list(reports))
    ax.set(xlabel="test", ylabel="suspect", ylim=(len(rows), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
