"""Plots of a run. Each takes and returns an Axes, and says so where there is no run to plot."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from workbench import plots
from workbench.timing.results import Measurement, Results
from workbench.timing.works import EXPERIMENT, WORKS

_MARKERS = {"ours": "o", "peer": "s", "copy": "", "transfer": ""}
_PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.10g}")


def _axes(ax: Axes | None, height: float = 4.6) -> Axes:
    if ax is None:
        ax = plots.new_axes()
        ax.figure.set_size_inches(9.5, height)  # type: ignore[union-attr]
    return ax


def _literal(text: str) -> str:
    """Escape text from a run's file, so that Matplotlib does not read it as a formula."""
    return text.replace("$", r"\$")


def _say(ax: Axes, message: str) -> Axes:
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes, size=13)
    ax.set_axis_off()
    return ax


def _absence(results: Results | None, device: str | None, work: str | None) -> str | None:
    """Say why there is nothing to plot, or return None if there is something."""
    if work is not None and work not in WORKS:
        raise ValueError(f"work must be one of {', '.join(WORKS)}, but is {work!r}")
    if device not in (None, "cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', but is {device!r}")
    if results is None or (device and device not in results.devices):
        where = "a CPU" if device == "cpu" else "a GPU"
        return f"No run on {where} has been recorded.\n`workbench bench` makes one."
    if not results.select(work=work, device=device or results.devices[0]):
        return f"This run did not time {work}."
    return None


def _finish(ax: Axes, results: Results, device: str | None, label: str) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=11)
    ax.set_xlabel(_literal(f"{label}\n({results.machine(device)}, {results.date})"))


def _lines(results: Results, work: str, device: str) -> dict[str, list[Measurement]]:
    """Return the points of each line, by its label.

    A library's line takes its fastest way at each size. A yardstick has a line for each way.
    """
    lines: dict[str, dict[int, Measurement]] = {}
    # The slowest come first, so that the fastest overwrite them.
    for m in sorted(results.select(work=work, device=device), key=lambda m: -m.median):
        name = m.library if m.role in ("ours", "peer") else f"{m.library} {m.way}"
        lines.setdefault(name, {})[m.size] = m
    rows = {name: sorted(line.values(), key=lambda m: m.size) for name, line in lines.items()}
    return dict(
        sorted(rows.items(), key=lambda row: (list(_MARKERS).index(row[1][0].role), row[0]))
    )


def _against_size(
    ax: Axes, results: Results, work: str, device: str, y: Callable[[int, float], float]
) -> None:
    """Draw each line at the heights y(size, seconds), in a band between its quartiles."""
    for name, line in _lines(results, work, device).items():
        sizes = [m.size for m in line]
        first = line[0]
        colour = plots.colour_of(first.library)
        dashes = ":" if first.way in ("to a used array", "to the host") else "--"
        ax.plot(
            sizes,
            [y(m.size, m.median) for m in line],
            label=_literal(name),
            color=colour,
            marker=_MARKERS[first.role],
            markersize=5,
            linestyle="-" if first.role in ("ours", "peer") else dashes,
            linewidth=3 if first.role == "ours" else 1.6,
        )
        band = np.array([[y(m.size, seconds) for seconds in m.quartiles] for m in line])
        ax.fill_between(sizes, band[:, 0], band[:, 1], color=colour, alpha=0.2, linewidth=0)
    ax.set(xscale="log", yscale="log")
    ax.yaxis.set_major_formatter(_PLAIN_NUMBERS)
    ax.yaxis.set_minor_formatter(NullFormatter())
    _finish(ax, results, device, "values in one call; bands span the middle half of the rounds")


def _lead(ratio: float | None, peer: Measurement | None) -> str:
    return f"{ratio:.1f}× {_literal(peer.library)}" if ratio and peer else ""


def plot_times(
    results: Results | None, work: str, ax: Axes | None = None, *, device: str | None = None
) -> Axes:
    """Plot the time of a call against its size, in each library's fastest way at that size.

    Here and in the other plots, `device` defaults to the run's first, and `results` may be None.
    """
    absence = _absence(results, device, work)
    ax = _axes(ax)
    if absence or results is None:
        return _say(ax, absence or "")
    device = device or results.devices[0]
    _against_size(ax, results, work, device, lambda size, seconds: seconds * 1e3)
    size = results.sizes(work, device)[-1]
    title = WORKS[work].title
    if lead := _lead(results.speedup(work, size, device), results.best(work, size, "peer", device)):
        title += f": {lead}'s speed at {size:,}"
    ax.set(ylabel="milliseconds a call", title=title)
    return ax


def plot_throughput(
    results: Results | None, work: str, ax: Axes | None = None, *, device: str | None = None
) -> Axes:
    """Plot values a second against size, beside plain copies of as many bytes."""
    absence = _absence(results, device, work)
    ax = _axes(ax)
    if absence or results is None:
        return _say(ax, absence or "")
    device = device or results.devices[0]
    _against_size(ax, results, work, device, lambda size, seconds: size / seconds / 1e6)
    size = results.sizes(work, device)[-1]
    title = WORKS[work].title
    ours, copy = (results.best(work, size, role, device) for role in ("ours", "copy"))
    if ours and copy:
        title += f": {copy.median / ours.median:.0%} of the best copy's speed at {size:,}"
    ax.set(ylabel="million values a second", title=title)
    return ax


def plot_speedups(
    results: Results | None, ax: Axes | None = None, *, device: str | None = None
) -> Axes:
    """Plot how many times as fast as the best peer we are, at each work's `Results.standing`."""
    absence = _absence(results, device, None)
    standings = [results.standing(w, device) for w in WORKS if results and w != EXPERIMENT]
    rows = [standing for standing in standings if standing and standing.peer]
    ax = _axes(ax, 1.6 + 0.36 * max(len(rows), 5))
    if not rows or results is None:
        return _say(ax, absence or "This run has no peer to compare with.")
    places = -np.arange(len(rows))
    ratios = [row.speedup for row in rows if row.speedup]
    ax.barh(places, ratios, color=[plots.colour_of(row.ours.library) for row in rows], height=0.7)
    for place, ratio, row in zip(places, ratios, rows, strict=True):
        label = _lead(ratio, row.peer)
        ax.annotate(label, (max(ratio, 1), place), (7, -4), textcoords="offset points")
    ax.axvline(1, color="black", linewidth=1, label="the best peer")
    ax.set_yticks(places, [f"{WORKS[row.ours.work].title}, {row.ours.size:,}" for row in rows])
    ax.set(xscale="log", xlim=(min(0.8, 0.8 * min(ratios)), 3.6 * max(*ratios, 8)))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(_PLAIN_NUMBERS)
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_title(f"At these sizes we lead in {sum(r > 1 for r in ratios)} of {len(rows)} works")
    _finish(ax, results, device, "times as fast as the best peer")
    return ax


def plot_scaling(
    results: Results | None, ax: Axes | None = None, *, device: str | None = None
) -> Axes:
    """Plot dropouts that scale their mask by multiplying and by dividing, beside our fused one."""
    absence = _absence(results, device, EXPERIMENT)
    ax = _axes(ax)
    if absence or results is None:
        return _say(ax, absence or "")
    device = device or results.devices[0]
    rows = [m for m in results.select(work=EXPERIMENT, device=device) if m.role in ("ours", "peer")]
    names = list(dict.fromkeys(m.contender for m in sorted(rows, key=lambda m: m.role == "ours")))
    sizes = results.sizes(EXPERIMENT, device)
    labelled = set()
    for m in rows:
        median = m.median * 1e3
        low, high = np.multiply(m.quartiles, 1e3)
        bar = ax.bar(
            sizes.index(m.size) * (len(names) + 1) + names.index(m.contender),
            median,
            yerr=[[median - low], [high - median]],
            color=plots.colour_of(m.library),
            hatch="//" if m.way == "divide" else None,
            edgecolor="white",
            label=None if m.contender in labelled else _literal(m.contender),
        )
        labelled.add(m.contender)
        ax.bar_label(bar, [f"{median:.3g}"], padding=2, size=11)
    middles = np.arange(len(sizes)) * (len(names) + 1) + (len(names) - 1) / 2
    ax.set_xticks(middles, [f"{size:,}" for size in sizes])
    ax.margins(y=0.1)
    ratio = results.speedup(EXPERIMENT, sizes[-1], device)
    title = f": fused is {ratio:.1f}× as fast as the best" if ratio else ""
    ax.set(ylabel="milliseconds for dropout", title=f"Multiply or divide{title}")
    _finish(ax, results, device, "float32 elements")
    return ax


def save_all(results: Results, folder: Path) -> None:
    """Write every plot of a run as a PNG."""

    def write(device: str, name: str, plot: Callable[..., Axes], *work: str) -> None:
        ax = plots.new_axes(detached=True)
        ax.figure.set_size_inches(10.5, 6 if plot is plot_speedups else 4.6)  # type: ignore[union-attr]
        with plots.styled():
            plots.save(plot(results, *work, ax, device=device), folder / f"{device}-{name}.png")

    for device in results.devices:
        write(device, "speedups", plot_speedups)
        for work in results.works:
            if work == EXPERIMENT:
                write(device, work, plot_scaling)
            elif work in WORKS:
                write(device, f"{work}-times", plot_times, work)
                write(device, f"{work}-throughput", plot_throughput, work)
