"""A sampler's outermost steps against its law."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from workbench.plots.style import BLUE, GREY, RED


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
