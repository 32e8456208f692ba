"""The charts of a report. Each draws plain numbers on the given axes, and returns the axes.

Most show what was observed beside a grey band in which chance should keep it. The bands only guide
the eye: a verdict comes from a test's p-value, and never from a picture.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from workbench.plots.style import BLUE, GREY, ORANGE, RED

_MOST_CELLS = 1024
_LONGEST_NAME = 36
_SMALLEST_PLOTTED_P = 1e-20
_BAND: dict[str, Any] = {"color": GREY, "alpha": 0.18, "linewidth": 0}
#: A ring and a dot both stay visible where the two tails' points coincide, as they often do.
_TAIL_MARKERS: dict[str, dict[str, Any]] = {
    "below": {"label": "lower tail", "s": 170, "color": "none", "edgecolor": BLUE, "lw": 2},
    "above": {"label": "upper tail", "s": 45, "color": RED},
}


def _shortened(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def _legend_below(ax: Axes, drop: float = 0.2) -> None:
    """Put the legend below the axes, by `drop` times their height."""
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, -drop),
        ncols=4,
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
    )


def _residuals(observed: ArrayLike, expected: ArrayLike) -> Any:
    """Each count's error in standard deviations, taking its variance to be its expected value."""
    return np.subtract(observed, expected) / np.sqrt(np.maximum(expected, 1e-300))


def cell_residuals(
    observed: Sequence[int], expected: Sequence[float], ax: Axes, names: Sequence[str] | None = None
) -> Axes:
    """Draw each cell's distance from its expected count. If there are too many, join neighbours."""
    starts = np.arange(0, len(observed), math.ceil(len(observed) / _MOST_CELLS))
    z = _residuals(np.add.reduceat(observed, starts), np.add.reduceat(expected, starts))
    ax.axhspan(-3, 3, label="where 99.7% of cells should lie", **_BAND)
    ax.axhline(0, color=GREY, linewidth=1)
    size = 70 if z.size < 40 else 14
    ax.scatter(starts + 1, z, s=size, c=np.where(abs(z) > 3, RED, BLUE).tolist(), zorder=3)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="cell, from the lowest values up", ylabel="(observed − expected) / √expected")
    drop = 0.2
    if names:
        names = [_shortened(name, 16) for name in names]
        # Names that would not fit side by side are turned upright, and push the legend down.
        upright = sum(len(name) + 2 for name in names) > 70
        ax.set_xticks(starts + 1, names, rotation=90 if upright else 0, parse_math=False)
        ax.set_xlabel("outcome")
        if upright:
            drop += 0.05 * max(map(len, names))
    _legend_below(ax, drop)
    return ax


def cdf_gap(law_cdf: Sequence[float], gap: Sequence[float], n: int, ax: Axes) -> Axes:
    """Draw the data's CDF minus the law's, with a band that holds it at least 99 times in 100."""
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, P(largest gap > band) <= 2 exp(-2 n band**2).
    band = math.sqrt(math.log(2 / 0.01) / (2 * n))
    ax.axhspan(-band, band, label="where 99% of correct samples stay", **_BAND)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(law_cdf, gap, color=BLUE, marker="o" if len(gap) < 40 else "", label="this sample")
    ax.set(xlabel="the law's CDF", ylabel="data's CDF − law's CDF", xlim=(-0.02, 1.02))
    _legend_below(ax)
    return ax


def tail_counts(tails: Sequence[Mapping[str, Any]], ax: Axes) -> Axes:
    """Draw the observed against the expected count of values beyond each threshold."""
    expected = [tail["expected"] for tail in tails]
    mean = np.geomspace(min(expected) / 2, max(expected) * 2, 200)
    ax.plot(mean, mean, color=GREY, linewidth=1, label="expected")
    leeway = 3 * np.sqrt(mean)
    ax.fill_between(mean, np.maximum(mean - leeway, 0), mean + leeway, label="chance", **_BAND)
    for side, style in _TAIL_MARKERS.items():
        points = [(tail["expected"], tail["observed"]) for tail in tails if tail["side"] == side]
        if points:
            x, y = np.transpose(points)
            ax.scatter(x, y, zorder=3, **style)
    ax.set_xlim(mean[-1], mean[0])
    ax.set_xscale("log")
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.set_ylim(bottom=-0.7)
    ax.set(xlabel="values expected beyond a threshold (further out →)", ylabel="values found")
    _legend_below(ax)
    return ax


def pair_table(observed: ArrayLike, expected: ArrayLike, ax: Axes) -> Axes:
    """Draw how far each kind of pair is from the count that independence would give it."""
    z = _residuals(observed, expected).T
    limit = max(6, abs(z).max())
    image = ax.imshow(z, cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(z):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        ax.text(column, row, f"{value:+.1f}", ha="center", va="center", color=colour)
    names = ["lowest", *["middle"] * (len(z) - 2), "highest"]
    ax.set_xticks(range(len(z)), names)
    ax.set_yticks(range(len(z)), names)
    ax.set(xlabel="group of the first value", ylabel="group of the second value")
    ax.figure.colorbar(image, ax=ax, label="(observed − expected) / √expected")
    return ax


def share_along(hits: Sequence[int], sizes: Sequence[int], group: str, ax: Axes) -> Axes:
    """Draw one group's share of the values along the data. Parts are joined four at a time."""
    starts = np.arange(0, len(sizes), 4)
    found = np.add.reduceat(hits, starts)
    n = np.add.reduceat(sizes, starts)
    found, n = found[n > 0], n[n > 0]
    share = found.sum() / max(n.sum(), 1)
    ends = np.append(0, np.cumsum(n))
    leeway = 3 * np.sqrt(share * (1 - share) / n)
    ax.bar(ends[:-1], 2 * leeway, n, share - leeway, align="edge", label="chance", **_BAND)
    ax.use_sticky_edges = False
    ax.axhline(share, color=GREY, linewidth=1)
    ax.plot(ends[:-1] + n / 2, found / n, color=BLUE, marker="o", label="this sample")
    ax.set_xlabel("position in the data")
    ax.set_ylabel(f"share of values\n{_shortened(group, 30)}", parse_math=False)
    _legend_below(ax)
    return ax


def pvalues(rows: Sequence[tuple[str, float, str]], ax: Axes) -> Axes:
    """Draw the p-values of a report's rows, which are given as (name, p-value, status)."""
    for status, colour, marker in (
        ("pass", BLUE, "o"),
        ("suspicious", ORANGE, "s"),
        ("fail", RED, "X"),
    ):
        points = [
            (max(p, _SMALLEST_PLOTTED_P), place)
            for place, (_, p, row_status) in enumerate(rows, start=1)
            if row_status == status
        ]
        if points:
            ax.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=status)
    ax.set_xscale("log")
    ax.set_xlim(min(ax.get_xlim()[0], 1e-4), 2)
    ax.invert_yaxis()
    ax.set(xlabel=f"p-value (drawn no lower than {_SMALLEST_PLOTTED_P:g})", ylabel="test or case")
    names = [_shortened(row[0], _LONGEST_NAME) for row in rows]
    ax.set_yticks(range(1, len(rows) + 1), names, parse_math=False)
    ax.grid(axis="y", color=GREY, alpha=0.18)
    _legend_below(ax, 0.2 * min(12 / max(len(rows), 1), 1))
    return ax


def _tail_steps(tail: Mapping[str, Any], ax: Axes, *, upper: bool) -> None:
    """Draw the chance of lying at or beyond x: the sampler's as steps, and the law's as a curve."""
    values = np.array(tail["values"])
    chances = np.array(tail["chances"])
    law_chances = np.array(tail["law_chances"])
    # Past its last value the sampler's chance is 0, which a logarithmic axis cannot show. The
    # steps drop to the bottom of the axes there, and the law's curve is left out where it is 0.
    floor = max(chances[0], 1e-300) / 30
    law_curve = np.where(law_chances > 0, law_chances, np.nan)
    ax.plot(tail["law_values"], law_curve, color=GREY, label="the law")
    steps = np.append(values[0], values), np.append(floor, chances)
    ax.step(*steps, where="post", color=BLUE, label="the sampler")
    ax.plot(values[0], chances[0], "o", color=RED, label="its last value")
    ax.set(yscale="log", ylim=(floor, max(chances[-1], floor) * 3))
    sizes = abs(np.array(tail["law_values"]))
    if sizes.min() > 1 and sizes.max() > 100 * sizes.min():  # The tail is heavy.
        ax.set_xscale("symlog")
        ax.set_xlim(tail["law_values"][0], tail["law_values"][-1])
        ax.xaxis.get_major_locator().set_params(numticks=4)  # type: ignore[call-arg]
    else:
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.16g}".replace("-", "−")))
    ax.set_xlabel(f"x, in the {'upper' if upper else 'lower'} tail")
    ax.set_ylabel(f"P(value {'≥' if upper else '≤'} x)")


def both_tails(lower: Mapping[str, Any], upper: Mapping[str, Any], ax: Axes) -> Axes:
    """Draw a sampler's outermost steps against its law, with the two tails side by side.

    Each tail holds the sampler's `values` from the outermost inwards, and the `chances` of lying
    at or beyond them. `law_values` and `law_chances` give the same for the law.
    """
    ax.set_axis_off()
    left = ax.inset_axes((0, 0, 0.42, 1))
    right = ax.inset_axes((0.58, 0, 0.42, 1))
    _tail_steps(lower, left, upper=False)
    _tail_steps(upper, right, upper=True)
    handles = left.get_legend_handles_labels()
    ax.legend(*handles, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False)
    return ax
