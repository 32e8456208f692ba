"""Pictures of the counts behind statistical tests.

A sampler's outermost steps against its law.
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
_TAIL_MARKERS: dict[str, dict[str, Any]] = {  # a ring and a dot, since the two often coincide
    "below": {"label": "lower tail", "s": 170, "color": "none", "edgecolor": BLUE, "lw": 2},
    "above": {"label": "upper tail", "s": 45, "color": RED},
}


def _shortened(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def _legend_below(ax: Axes, drop: float = 0.2) -> None:
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, -drop),
        ncols=4,
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
    )


def _residuals(observed: ArrayLike, expected: ArrayLike) -> Any:
    return np.subtract(observed, expected) / np.sqrt(np.maximum(expected, 1e-300))


def cell_residuals(
    observed: Sequence[int], expected: Sequence[float], ax: Axes, names: Sequence[str] | None = None
) -> Axes:
    """Each cell's distance from its expected count. Neighbours are joined if there are too many."""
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
        upright = sum(len(name) + 2 for name in names) > 70
        ax.set_xticks(starts + 1, names, rotation=90 * upright, parse_math=False)
        ax.set_xlabel("outcome")
        drop += 0.05 * max(map(len, names)) * upright
    _legend_below(ax, drop)
    return ax


def cdf_gap(law_cdf: Sequence[float], gap: Sequence[float], n: int, ax: Axes) -> Axes:
    """The data's CDF minus the law's, in the band that holds it 99 times in 100."""
    band = math.sqrt(math.log(2 / 0.01) / (2 * n))
    ax.axhspan(-band, band, label="where 99% of correct samples stay", **_BAND)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(law_cdf, gap, color=BLUE, marker="o" if len(gap) < 40 else "", label="this sample")
    ax.set(xlabel="the law's CDF", ylabel="data's CDF − law's CDF", xlim=(-0.02, 1.02))
    _legend_below(ax)
    return ax


def tail_counts(tails: Sequence[Mapping[str, Any]], ax: Axes) -> Axes:
    """Observed against expected counts beyond each threshold."""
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
    """How far each kind of pair is from its count under independence."""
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
    """One group's share in each part of the data. Parts are joined four at a time."""
    starts = np.arange(0, len(sizes), 4)
    found, n = np.add.reduceat(hits, starts), np.add.reduceat(sizes, starts)
    found, n = found[n > 0], n[n > 0]
    share, ends = found.sum() / max(n.sum(), 1), np.append(0, np.cumsum(n))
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
    """The p-value of each (name, p-value, status)."""
    for status, colour, marker in (
        ("pass", BLUE, "o"),
        ("suspicious", ORANGE, "s"),
        ("fail", RED, "X"),
    ):
        points = [
            (max(p, _SMALLEST_PLOTTED_P), place)
            for place, (_, p, own) in enumerate(rows, start=1)
            if own == status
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


def _tail(tail: Mapping[str, Any], ax: Axes, *, upper: bool) -> None:
    values, chances = np.array(tail["values"]), np.array(tail["chances"])
    due = np.array(tail["law_chances"])
    floor = max(chances[0], 1e-300) / 30
    ax.plot(tail["law_values"], np.where(due > 0, due, np.nan), color=GREY, label="the law")
    steps = np.append(values[0], values), np.append(floor, chances)
    ax.step(*steps, where="post", color=BLUE, label="the sampler")
    ax.plot(values[0], chances[0], "o", color=RED, label="its last value")
    ax.set(yscale="log", ylim=(floor, max(chances[-1], floor) * 3))
    sizes = abs(np.array(tail["law_values"]))
    if sizes.min() > 1 and sizes.max() > 100 * sizes.min():  # a heavy tail
        ax.set_xscale("symlog")
        ax.set_xlim(tail["law_values"][0], tail["law_values"][-1])
        ax.xaxis.get_major_locator().set_params(numticks=4)  # type: ignore[call-arg]
    else:
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.16g}".replace("-", "−")))
    ax.set_xlabel(f"x, in the {'upper' if upper else 'lower'} tail")
    ax.set_ylabel(f"P(value {'≥' if upper else '≤'} x)")


def both_tails(lower: Mapping[str, Any], upper: Mapping[str, Any], ax: Axes) -> Axes:
    """Each holds `values` from the outermost inwards, their `chances`, and the same for the law."""
    ax.set_axis_off()
    left, right = ax.inset_axes((0, 0, 0.42, 1)), ax.inset_axes((0.58, 0, 0.42, 1))
    _tail(lower, left, upper=False)
    _tail(upper, right, upper=True)
    handles = left.get_legend_handles_labels()
    ax.legend(*handles, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False)
    return ax
