"""Lesson 02's drawings, and the checks of its exercises on masks and dropout."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import stats

from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    Raised,
    Reply,
    ask,
    ask_for_many,
    require_given_rng,
)
from workbench.generator import Generator
from workbench.plots import BLUE, GREY, ORANGE, RED
from workbench.validation.check import check

_FLOAT32_STEP = 2.0**-24


def sliding_rulers(u: NDArray[np.float64], rate: float, ax: Axes) -> Axes:
    """Draw `u` on a ruler from 0 to 1, and that ruler as the step and floor formulas slide it."""
    rulers = {
        "u ≥ rate": (0.0, "as drawn: cut at rate"),
        "step(u − rate)": (-rate, "slid left by rate: cut at 0"),
        "floor(keep + u)": (1 - rate, "slid right by keep: cut at 1"),
    }
    kept = u >= rate
    heights = np.linspace(-0.12, 0.12, u.size)  # Otherwise close draws would hide each other.
    for row, (shift, caption) in enumerate(rulers.values()):
        cut = rate + shift
        ax.barh(row, [rate, 1 - rate], 0.36, [shift, cut], color=[ORANGE, BLUE], alpha=0.2)
        ax.vlines(cut, row - 0.42, row + 0.26, color="black")
        ax.text(cut + 0.02, row - 0.27, caption)
        for chosen, colour, marker, label in (
            (~kept, RED, "x", "dropped: mask 0"),
            (kept, BLUE, "o", "kept: mask 1"),
        ):
            places = u[chosen] + shift
            rows = row + heights[chosen]
            ax.scatter(places, rows, 45, colour, marker=marker, label=None if row else label)
    ax.set_yticks(range(len(rulers)), list(rulers))
    ax.set_xticks(sorted({-rate, 0, rate, 1 - rate, 1, 2 - rate}))
    ax.set(xlabel="the number that the formula looks at", ylabel="formula")
    ax.set(xlim=(-rate - 0.05, 2.05 - rate), ylim=(2.5, -0.6))
    ax.grid(axis="x", alpha=0.3)
    ax.legend(loc="center right", bbox_to_anchor=(1, 0.62))
    return ax


def rounded_sums(keep: np.float32, draws: Sequence[np.float32], whole: int, ax: Axes) -> Axes:
    """Draw an arrow from each exact keep + u near the number `whole` to what float32 stores."""
    for u in draws:
        exact = (float(keep) + float(u) - whole) / _FLOAT32_STEP
        stored = (float(keep + u) - whole) / _FLOAT32_STEP
        crosses = exact < 0 <= stored
        colour = RED if crosses else GREY
        arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 3 if crosses else 1.5}
        ax.annotate("", (stored, 0), (exact, 1), arrowprops=arrow | {"shrinkA": 6, "shrinkB": 6})
        ax.scatter(exact, 1, 70, colour)
        ax.scatter(stored, 0, 70, BLUE, marker="s")
    ax.axvline(0, color="black", linewidth=1, linestyle="--", zorder=0)
    ax.text(-0.1, 1.25, f"floor is {whole - 1}", ha="right")
    ax.text(0.1, 1.25, f"floor is {whole}")
    ax.set_yticks([0, 1], ["stored", "exact"])
    ax.set(xlabel=f"distance from {whole}, in steps of $2^{{-24}}$", ylabel="keep + u")
    ax.set(xlim=(-4.4, 1.8), ylim=(-0.25, 1.45))
    return ax


# All four lengths differ, so that a mask along the wrong axis cannot pass.
_IMAGES, _CHANNELS, _HEIGHT, _WIDTH = 2_000, 8, 3, 5


def rate_on_a_grid(true_rate: Answer) -> None:
    """Check the share that is really dropped when u is a multiple of 2**-bits."""
    cases = (0.01, 8), (0.3, 4), (0.25, 4), (0.0, 8), (1.0, 8), (0.001, 10), (1e-20, 16)
    for rate, bits in cases:
        size = 2**bits
        dropped = math.ceil(rate * size)
        mistakes = {
            "That is the rate asked for. Count the grid points that lie below it.": rate,
            "That is the share kept. Which share is dropped?": 1 - dropped / size,
            "That is the number of grid points dropped. What share of the grid is it?": dropped,
            "You are one point short. Did you count u = 0? Or did you round down?": (
                (dropped - 1) / size
            ),
            "The grid has 2**bits points, since it starts at 0.": dropped / (size - 1),
            "In Python a power is 2**bits, and 2 ^ bits is something else.": (
                math.ceil(rate * (2 ^ bits)) / (2 ^ bits)
            ),
            "You drop one point too many. When u equals the rate, it is kept.": (
                (dropped + 1) / size
            ),
        }
        otherwise = f"How many of 0/{size}, 1/{size}, ..., {size - 1}/{size} lie below the rate?"
        reply = ask(true_rate, rate=rate, bits=bits)
        reply.require(dropped / size, mistakes, otherwise, scale=1 / size)


def neuron_variance(variance: Answer) -> None:
    """Check the variance of w @ y, where y is x after dropout."""
    rng = Generator(0, backend="numpy")
    for rate, size in ((0.2, 5), (0.7, 12), (0.0, 3)):
        w, x = rng.normal(size=(2, size)).round(2)
        keep = 1 - rate
        squares = np.sum((w * x) ** 2)
        right = rate / keep * squares
        mistakes = {
            "That is the standard deviation. Square it.": math.sqrt(right),
            "You left out the division by 1 - rate, which is squared.": rate * keep * squares,
            "Dividing by 1 - rate divides the variance by its square.": rate * squares,
            "Each input has its own mask: square the terms, then add them.": (
                rate / keep * (w @ x) ** 2
            ),
            "A constant factor enters a variance squared, and w is one too.": (
                rate / keep * (w @ x**2)
            ),
            "A constant factor enters a variance squared, and x is one too.": (
                rate / keep * (w**2 @ x)
            ),
            "The constants w[i] and x[i] both enter the variance squared.": rate / keep * (w @ x),
            "You left out the weights. The neuron adds up w[i] * y[i].": rate / keep * (x @ x),
            "That adds up the terms' mean squares. Subtract their squared means.": squares / keep,
            "rate / (1 - rate) is already a variance, so do not square it.": right * rate / keep,
        }
        if rate:
            mistakes["You swapped rate and 1 - rate. Rate 0 must give 0."] = keep / rate * squares
        otherwise = "Find the variance of one term, w[i] * y[i]. Independent terms' variances add."
        reply = ask(variance, w=w, x=x, rate=rate)
        reply.require(right, mistakes, otherwise, scale=squares)


def backward(gradient: Answer) -> None:
    """Check dropout's gradient, also for a shared mask and at rate 1."""
    rng = Generator(0, backend="numpy")
    grad = rng.normal(size=(6, 7)).round(2)
    for rate, noise_shape in ((0.2, (6, 7)), (0.7, (1, 7)), (0.0, (6, 7)), (255 / 256, (6, 1))):
        kept = rng.bernoulli(1 - rate, noise_shape)
        keep = 1 - rate
        kept.flat[0] = True
        mistakes = {
            "The forward pass divided by 1 - rate, so its derivative must too.": grad * kept,
            "A dropped input cannot change the loss, so its gradient is 0.": grad / keep,
            "The gradient must go through the same mask and scale as x did.": grad,
            "Backward repeats the scaling; it does not undo it.": grad * kept * keep,
            "The mask is inverted: kept is True where a value survived.": grad * ~kept / keep,
            "That is the derivative of y. The chain rule multiplies it by grad.": kept / keep,
        }
        if rate:
            mistakes["Divide by 1 - rate, not by rate."] = grad * kept / rate
        otherwise = "Differentiate y = x * kept / (1 - rate) by x, and multiply by grad."
        try:
            reply = ask(gradient, grad=grad, kept=kept, rate=rate)
        except Raised as error:
            if noise_shape == grad.shape:
                raise
            shared = "A full mask works. A shared one cannot index grad, but it can be broadcast."
            raise Hint(f"{shared} {error}") from error
        if isinstance(reply.value, np.ndarray) and reply.value.shape == (kept.sum(),):
            advice = "Indexing by the mask removes the dropped places. Put zeros in them."
            raise reply.hint(advice, reply.value.shape, grad.shape, "your result's shape")
        reply.require(grad * kept / keep, mistakes, otherwise, scale=np.abs(grad))

    nothing_kept = (
        "Rates below 1 are right. At rate 1 nothing is kept: return an array of zeros, without "
        "dividing."
    )
    shared = "At rate 1 too, the gradient has the shape of grad, and a shared mask is smaller."
    for noise_shape, advice in (((6, 7), nothing_kept), ((1, 7), shared)):
        try:
            reply = ask(gradient, grad=grad, kept=np.zeros(noise_shape, bool), rate=1.0)
            reply.array(grad.shape)
        except Hint as error:
            raise Hint(f"{advice} {error}") from error
        reply.require(np.zeros(grad.shape), {}, advice, scale=np.abs(grad))


def _kept_channels(reply: Reply, images: Floats, rate: float) -> NDArray[np.bool_]:
    """Read the mask back from the result, checking its shape and the survivors' scale."""
    kept: NDArray[np.bool_] = ~(np.abs(reply.floats(images.shape)) < 1e-6)
    if kept.all() or not kept.any():
        advice = f"{'Nothing' if kept.all() else 'Everything'} was dropped."
        raise reply.hint(advice, 1 - kept.mean(), f"about {rate}", "the share dropped")
    pixels_kept = kept.sum(axis=(2, 3))
    partly_kept = ~np.isin(pixels_kept, (0, _HEIGHT * _WIDTH))
    if partly_kept.any():
        image, channel = np.argwhere(partly_kept)[0]
        raise reply.hint(
            "Some channels are only partly dropped. Height and width share one decision.",
            pixels_kept[image, channel],
            f"0 or {_HEIGHT * _WIDTH}",
            f"the number of pixels kept in result[{image}, {channel}]",
        )
    survivors = images * kept
    mistakes = {
        "The survivors are unscaled. Divide them by 1 - rate.": survivors,
        "The survivors are divided by rate, not by 1 - rate.": survivors / rate,
        "The survivors are multiplied by 1 - rate. Divide instead.": survivors * (1 - rate),
        "The survivors are scaled twice. rng.dropout already divides by 1 - rate.": (
            survivors / (1 - rate) ** 2
        ),
    }
    otherwise = "A surviving value should be its input divided by 1 - rate."
    reply.require(survivors / (1 - rate), mistakes, otherwise, scale=1)
    return kept[:, :, 0, 0]


def _require_independent_coins(reply: Reply, kept: NDArray[np.bool_], rate: float) -> None:
    """Require each image's channels to be dropped independently, each with chance `rate`."""
    if (kept == kept[:1]).all():
        raise Hint("Every image loses the same channels. Each needs its own decisions.")
    if (kept == kept[:, :1]).all():
        raise Hint("Whole images are dropped. Each channel needs its own decision.")
    if not check(kept, stats.bernoulli(1 - rate), ordered=False, alpha=1e-7):
        swapped = check(kept, stats.bernoulli(rate), ordered=False)
        advice = (
            "Rate is the chance of dropping, not of keeping."
            if swapped
            else "Each channel should be dropped with a chance equal to the rate."
        )
        raise reply.hint(advice, f"{1 - kept.mean():.3f}", f"about {rate}", "the share dropped")
    coins = check(kept, stats.bernoulli(1 - rate), alpha=1e-7)
    if not (coins and check(kept.sum(axis=1), stats.binom(_CHANNELS, 1 - rate), alpha=1e-7)):
        raise Hint("The rate is right, but the decisions are not independent of each other.")


def _require_coins_that_fit(drop_channels: Answer, images: Floats) -> None:
    """Name the mistake of an answer that runs only when all four axes have the same length."""
    ask(drop_channels, rng=Generator(0, backend="numpy"), images=images[:3, :3, :3, :3], rate=0.25)
    try:
        ask(drop_channels, rng=Generator(0, backend="numpy"), images=images[:20], rate=0.25)
    except Raised as error:
        raise Hint(
            "Your coins fit only if the axes have equal lengths. NumPy lines shapes up from the "
            f"right, so the coins need an axis of length 1 for height, and one for width. {error}"
        ) from error


def channel_dropout(drop_channels: Answer) -> None:
    """Check a dropout that makes one decision for each channel of each image."""
    images = Generator(1, backend="numpy").uniform(1, 2, (_IMAGES, _CHANNELS, _HEIGHT, _WIDTH))
    images[..., ::2] *= -1
    _require_coins_that_fit(drop_channels, images)
    for rate in (0.25, 0.6):
        reply, count = ask_for_many(
            drop_channels, _IMAGES, images=lambda count: images[:count], rate=rate
        )
        _require_independent_coins(reply, _kept_channels(reply, images[:count], rate), rate)

    few = images[:20, :7, :2, :4]
    require_given_rng(drop_channels, few.shape, images=few, rate=0.5)
    reply = ask(drop_channels, rng=Generator(0, backend="numpy"), images=few, rate=0.0)
    reply.require(few, {}, "Rate 0 should change nothing.")


CHECKS = {
    "rate-on-a-grid": rate_on_a_grid,
    "neuron-variance": neuron_variance,
    "dropout-backward": backward,
    "channel-dropout": channel_dropout,
}
