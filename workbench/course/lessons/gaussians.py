"""Lesson 04's drawings, and the checks of its exercises on normal samplers."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import special, stats

from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    Reply,
    ask,
    ask_elementwise,
    close,
    require_one_by_one,
)
from workbench.generator import Generator
from workbench.plots import BLUE, GREEN, GREY, ORANGE, RED, SKY

_EDGE = 3.0


def _normal_cdf(ax: Axes) -> None:
    z = np.linspace(-_EDGE, _EDGE, 200)
    ax.plot(z, special.ndtr(z), color="black", label="the normal CDF")


def across_and_down(heights: Floats, landings: Floats, ax: Axes) -> Axes:
    """Draw a path from each height across to the normal CDF, and down to the axis."""
    ax.hlines(heights, -_EDGE, landings, color=ORANGE, linewidth=1)
    ax.vlines(landings, 0, heights, color=BLUE, linewidth=1)
    _normal_cdf(ax)
    ax.plot(np.full_like(heights, -_EDGE), heights, ">", color=ORANGE, clip_on=False)
    ax.plot(landings, np.zeros_like(heights), "o", color=BLUE, clip_on=False)
    ax.set(xlabel="normal value z", ylabel="uniform value u", xlim=(-_EDGE, _EDGE), ylim=(0, 1.02))
    return ax


def staircase(sample: Floats, widest: int, ax: Axes) -> Axes:
    """Draw the sample's CDF against the normal's, and the gap at step number `widest`."""
    z = np.sort(sample)
    steps = np.arange(sample.size + 1) / sample.size
    edges = [min(z[0], -_EDGE), *z, max(z[-1], _EDGE)]
    _normal_cdf(ax)
    ax.stairs(steps, edges, baseline=None, color=BLUE, linewidth=2, label="the sample's CDF")
    level = special.ndtr(z[widest])
    foot = steps[widest]
    top = steps[widest + 1]
    far_end = top if top - level > level - foot else foot
    ax.vlines(z[widest], level, far_end, color=RED, linewidth=5, zorder=3, label="the widest gap")
    ax.set(xlabel="z", ylabel="share at or below z")
    ax.legend(loc="upper left")
    return ax


def warped_grid(transform: Callable[[Floats, Floats], tuple[Floats, Floats]], ax: Axes) -> Axes:
    """Draw where `transform` takes a grid of equal cells on the unit square, and colour three."""
    cells = 12
    along = np.linspace(1e-2, 1, 200)  # The transform may be infinite at u = 0.
    around = np.linspace(0, 1, 200)
    for position in np.arange(cells + 1) / cells:
        level = np.full_like(along, position)
        ax.plot(*transform(along, level), color=GREY, linewidth=0.8)
        if position:
            ax.plot(*transform(level, around), color=GREY, linewidth=0.8)
    for column, row, colour in ((1, 1, ORANGE), (5, 4, GREEN), (10, 8, BLUE)):
        u = np.repeat([column, column + 1], 20) / cells
        side = np.linspace(row, row + 1, 20) / cells
        ax.fill(*transform(u, np.concatenate([side, side[::-1]])), color=colour)
    ax.set_aspect("equal")
    return ax


def darts(x: Floats, y: Floats, kept: NDArray[np.bool_], ax: Axes) -> Axes:
    """Draw darts in a box around exp(-x**2 / 2), marked as kept or thrown away."""
    ax.plot(x[~kept], y[~kept], "x", color=ORANGE, markersize=4, label="thrown away")
    ax.plot(x[kept], y[kept], "o", color=BLUE, markersize=3, label="kept")
    along = np.linspace(x.min(), x.max(), 300)
    ax.plot(along, np.exp(-(along**2) / 2), color="black", label="the curve f")
    ax.set(xlabel="x", ylabel="height", xlim=(x.min(), x.max()), ylim=(0, 1.02))
    ax.legend(loc="upper right", frameon=True, framealpha=1, markerscale=2)
    return ax


def four_layers() -> tuple[Floats, Floats]:
    """Return the widths and floors of a small ziggurat, to show before the lesson derives them."""
    widths = np.array([2.3501, 1.9149, 1.4372, 0.982, 0.0])
    floors = np.array([0.0, 0.1599, 0.356, 0.6174, 1.0])
    return widths, floors


def layers(widths: Floats, floors: Floats, ax: Axes) -> Axes:
    """Draw a ziggurat. Box i spans floors[i] to floors[i + 1], and widths[1] starts the tail."""
    x = np.linspace(0, 4.2, 200)
    tail = np.linspace(widths[1], 4.2, 50)
    outer = np.append(widths[1], widths[1:-1])
    for ends, colour, label in (
        (outer, ORANGE, "compare with the curve"),
        (widths[1:], SKY, "keep at once"),
    ):
        ax.stairs(ends, floors, orientation="horizontal", fill=True, color=colour, label=label)
    ax.hlines(floors[1:], 0, outer, color="white", linewidth=min(1.5, 24 / outer.size))
    ax.fill_between(tail, np.exp(-(tail**2) / 2), color=GREEN, label="the tail")
    ax.plot(x, np.exp(-(x**2) / 2), color="black", linewidth=1.5, label="the curve f")
    ax.set(xlabel="x", ylabel="height", xlim=(0, 4.2), ylim=(0, 1.03))
    ax.legend(loc="upper right")
    return ax


def cdf_error(sample: Floats, ax: Axes, alpha: float = 1e-6) -> Axes:
    """Draw the sample's CDF minus the normal's, and the band within which the KS test passes it."""
    z, counts = np.unique(sample, return_counts=True)
    tops = np.cumsum(counts) / sample.size - special.ndtr(z)
    shown = slice(None, None, 1 + z.size // 5000)  # More steps would only slow the slider.
    errors = np.column_stack([tops - counts / sample.size, tops])[shown].ravel()
    limit = special.kolmogi(alpha) / np.sqrt(sample.size)
    ax.axhspan(-limit, limit, color=GREY, alpha=0.15, label="KS allows this much")
    ax.plot(np.repeat(z[shown], 2), errors, color=BLUE, linewidth=1)
    height = 1.4 * max(limit, np.abs(errors).max())
    ax.set(xlabel="z", ylabel="sample's CDF − normal CDF", xlim=(-5, 5), ylim=(-height, height))
    ax.legend(loc="upper left")
    return ax


_DRAWS = 50_000
_ALPHA = 2e-7  # A check makes at most five tests, so its false alarms stay within 1e-6.
_Z_TOLERANCE = 1e-4  # This leaves room for float32 at a limit of 30, or for a root finder.


def _uniforms(*shape: int) -> Floats:
    """Draw the same uniforms every time, strictly between 0 and 1."""
    words = Generator(0, backend="numpy").bits(shape)
    return np.asarray((words + 0.5) / 2**32)


def _is_uniform(values: Floats) -> bool:
    return bool(stats.kstest(values, "uniform", method="asymp").pvalue > _ALPHA)


def _tail_advice(z: Floats, u: Floats, limit: float) -> str:
    if not np.isfinite(z).all():
        if limit < 10:
            return "Some values are not finite. Is ppf given 0 to 1?"
        return (
            "The CDF rounds to 1 and your values are not finite. "
            "Floats are crowded near 0, so work with the small probability beyond the limit."
        )
    if (z <= -limit).all():
        return "Those values are in the left tail. Reflect them."
    if limit >= 1 and ((z >= 0) & (z <= 1)).all():
        return "Those are still probabilities. Turn each into a value with the inverse CDF."
    if any(close(z, stats.norm.isf(side * stats.norm.cdf(limit)), scale=1) for side in (u, 1 - u)):
        return "cdf(limit) is the chance of a value below the limit. The tail holds the rest."
    if (z < limit - _Z_TOLERANCE).any():
        return (
            "Some values lie below the limit. Squeeze u into the range of probabilities that "
            "belongs to the tail, and then invert."
        )
    if np.mean(z == limit) > 0.02:
        return "Many values equal the limit. Clipping piles them up there."
    half_bells = stats.norm.ppf(np.array([u, u / 2, (1 - u) / 2]))
    if any(close(z, limit + np.abs(half_bell), scale=1) for half_bell in half_bells):
        return (
            "That is half a bell, moved along to the limit. The real tail is already falling "
            "there. Squeeze u into the tail's range of probabilities, and then invert."
        )
    return (
        "The values exceed the limit, but are not the tail's inverse CDF at u. Given Z > limit, "
        "the chance that Z > z is sf(z) / sf(limit): set that equal to u, or to 1 - u."
    )


def normal_beyond(sample: Answer) -> None:
    """Check an inverse CDF that turns uniforms into normals beyond `limit`, however far out."""
    # These are multiples of 2**-20, so that float32 holds both u and 1 - u.
    u = np.append(np.ceil(_uniforms(198) * (2**20 - 1)), [1, 2**20 - 1]) / 2**20
    for limit in (1.0, -0.5, 0.0, 4.0, 10.0, 30.0):
        reply, again = (ask_elementwise(sample, u=u, limit=limit) for _ in range(2))
        if isinstance(reply.value, np.ndarray) and reply.value.ndim and reply.value.size < u.size:
            advice = "Throw nothing away: every u must give a value beyond the limit."
            raise reply.hint(advice, reply.value.size, u.size, "the number of values")
        z = reply.floats(u.shape)
        if not np.array_equal(z, again.floats(u.shape), equal_nan=True):
            raise Hint(
                "The same u gave different values in two calls. Draw nothing, and throw nothing "
                "away: turn each u into its own value with an inverse CDF."
            )
        # An inverse CDF may rise with u or fall with it.
        rising, falling = stats.norm.isf(np.array([1 - u, u]) * stats.norm.sf(limit))
        right = min(rising, falling, key=lambda right: np.nansum(np.minimum(abs(z - right), 1)))
        reply.forbid(~(abs(z - right) <= _Z_TOLERANCE), _tail_advice(z, u, limit), right)


def _normal_pairs(polar: Answer, a: Floats, b: Floats) -> tuple[Reply, Floats]:
    """Call the answer on the darts (a, b), and require one pair for each dart inside the circle."""
    reply = ask_elementwise(polar, a=a, b=b)
    inside = int(np.sum(a**2 + b**2 < 1))
    if isinstance(reply.value, np.ndarray) and reply.value.shape == (inside, 2):
        raise Hint("You return a row for each dart. Return all the x and then all the y: use .T.")
    if not isinstance(reply.value, np.ndarray) or reply.value.shape[:-1] != (2,):
        raise Hint("Return two arrays of real numbers, x and y, of the same length.")
    pairs = reply.value.shape[1]
    if pairs != inside:
        advice = "Return a pair for each dart inside the circle, and none for those outside."
        raise reply.hint(advice, pairs, inside, "the number of pairs")
    return reply, reply.floats((2, inside))


def _radius_advice(squares: Floats, a: Floats, b: Floats) -> str:
    """Name the slip that would give these values of x² + y² for the darts (a, b)."""
    s = a**2 + b**2
    s = s[s < 1]
    right = -2 * np.log(s)
    mistakes = {
        "The values are too small. cos θ is a over the dart's distance, not a.": right * s,
        "You divide by s, which is the squared distance. cos θ is a / sqrt(s).": right / s,
        "The variance is 1/2. The radius is sqrt(-2 log s), with s the squared distance.": (
            right / 2
        ),
        "Take the natural logarithm, np.log.": right / np.log(10),
        "-2 log s is the square of the radius. Take its root.": right**2,
        "-2 log(s) / s is the square of the factor that stretches a dart. Take its root.": (
            right**2 / s
        ),
    }
    for advice, made in mistakes.items():
        # The pairs may come in any order, and from float32 arithmetic.
        if close(np.sort(squares), np.sort(made), scale=1, rtol=1e-3):
            return advice
    return "The radius is wrong. Use s where Box-Muller uses u, and a / sqrt(s) as the cosine."


def polar_method(polar: Answer) -> None:
    """Check the polar method, which turns each dart inside the unit circle into two normals."""
    a, b = 2 * _uniforms(2, _DRAWS) - 1
    reply, pairs = _normal_pairs(polar, a, b)
    advice = "Some values are not finite. The logarithm of s is negative: mind the sign."
    reply.forbid(~np.isfinite(pairs), advice, "finite")
    require_one_by_one(lambda part: _normal_pairs(polar, a[part], b[part])[1], pairs, "darts")
    x, y = pairs
    if close(np.abs(x), np.abs(y)):
        raise Hint("x and y are copies of each other. One takes the cosine, the other the sine.")

    # For two independent normals, exp(-r**2 / 2) and the angle are independent and uniform.
    squares = x**2 + y**2
    if not _is_uniform(np.exp(-squares / 2)):
        moments = np.round([squares.mean(), squares.var()], 2)
        advice = _radius_advice(squares, a, b)
        raise reply.hint(advice, moments, [2, 4], "[mean, variance] of x² + y²")
    turns = np.arctan2(y, x) / (2 * np.pi) % 1
    cells, _, _ = np.histogram2d(np.exp(-squares / 2), turns, 12, [(0, 1), (0, 1)])
    if stats.chisquare(cells.ravel()).pvalue < _ALPHA:
        raise Hint("The radius is right, but the cloud is not round. Keep each dart's direction.")


def _share_if_touching(x: float, width: float) -> float:
    """Compute 1 / M for the Laplace cover that is raised until it meets the bell at `x`."""
    return float(stats.laplace.pdf(x, scale=width) / stats.norm.pdf(x))


def laplace_cover(share_kept: Answer) -> None:
    """Check the share of proposals that is kept when a Laplace density covers the normal's."""
    # Most mistakes show at the first width, so it is one at which no two of them agree.
    for width in (1.6, 2.0, 1.0, 0.5, 0.8, 3.5):
        share = _share_if_touching(1 / width, width)
        mistakes = {
            "That is M, the area under the cover. The area under the bell is 1.": 1 / share,
            "That is the share that is thrown away.": 1 - share,
            "That is a percentage. Return a share, from 0 to 1.": 100 * share,
            "That cover meets the bell at 0, and dips below it nearby. Maximise the ratio.": (
                _share_if_touching(0, width)
            ),
            "The ratio does not peak at x = width. Differentiate -x²/2 + x/width again.": (
                _share_if_touching(width, width)
            ),
            "The ratio peaks at x = 1 only if the width is 1. Let the peak move with the width.": (
                _share_if_touching(1, width)
            ),
            "You are out by a factor of two. g spreads its area over both signs.": 2 * share,
            "The normal density has a factor 1 / sqrt(2π), and you have left it out.": (
                share / math.sqrt(2 * math.pi)
            ),
            "Mind the sign of the exponent at the peak: -x²/2 + x/width is positive there.": (
                share * math.exp(1 / width**2)
            ),
            "The exponent at the peak is wrong. Put x = 1/width into -x²/2 + x/width.": (
                _share_if_touching(0, width) * math.exp(-(width**2) / 2)
            ),
            "That is the share for 1 / width. In g, |x| is divided by the width.": (
                _share_if_touching(width, 1 / width)
            ),
            "That is the share at the best width. Return the share at the width given.": (
                _share_if_touching(1, 1)
            ),
        }
        otherwise = (
            "M is the largest value of the normal density divided by g: take the logarithm of "
            "that ratio, and differentiate."
        )
        # A maximum found on a grid is good enough.
        ask(share_kept, width=width).require(share, mistakes, otherwise, rtol=1e-3)


CHECKS = {
    "normal-beyond": normal_beyond,
    "polar-method": polar_method,
    "laplace-cover": laplace_cover,
}
