"""Lesson 03's drawings, and the checks of its exercises on dropout in a network."""

import itertools
import math
from collections.abc import Sequence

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
    ask_for_many,
    require_given_rng,
)
from workbench.generator import Generator
from workbench.plots import BLUE, ORANGE
from workbench.validation.check import check


def digit(image: NDArray[np.float64], ax: Axes) -> Axes:
    """Draw a row of 64 pixels between 0 and 1 as an 8 × 8 picture, in ink on paper."""
    ax.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
    return ax


def band(
    epochs: Sequence[int], values: NDArray[np.float64], label: str, colour: str, line: str, ax: Axes
) -> Axes:
    """Draw the mean and range of `values`, with a row for each epoch and a column for each seed."""
    ax.plot(epochs, values.mean(axis=1), color=colour, linestyle=line, label=label)
    ax.fill_between(epochs, values.min(axis=1), values.max(axis=1), color=colour, alpha=0.13, lw=0)
    ax.set_xscale("log")
    ax.set_xticks(epochs, [str(epoch) for epoch in epochs])
    ax.minorticks_off()
    return ax


def vote(probs: NDArray[np.float64], ballots: NDArray[np.intp], ax: Axes) -> Axes:
    """Draw one pass's probability for each digit, beside its share of the masks' `ballots`."""
    digits = np.arange(probs.size)
    shares = np.bincount(ballots, minlength=probs.size) / ballots.size
    ax.bar(digits - 0.2, probs, 0.4, color=ORANGE, label="probability, from one pass")
    ax.bar(digits + 0.2, shares, 0.4, color=BLUE, label=f"votes of {ballots.size} masks")
    ax.set(xticks=digits, xlabel="digit", ylabel="probability, or share of votes")
    ax.set(yticks=np.linspace(0, 1, 5), ylim=(0, 1.15))
    ax.set_title(f"{shares.max():.0%} of the masks vote for {shares.argmax()}")
    ax.legend(loc="upper center", ncols=2, borderaxespad=0, columnspacing=1)
    return ax


def _penalised_fit(x: Floats, y: Floats, penalties: Floats) -> Floats:
    """Find the w that minimises |x @ w - y|**2 + sum(penalties * w**2)."""
    return np.asarray(np.linalg.solve(x.T @ x + np.diag(penalties), x.T @ y), np.float64)


def dropout_regression(best_weights: Answer) -> None:
    """Check the weights that minimise the squared error, averaged over dropout's masks."""
    rng = Generator(0, backend="numpy")
    for rates in (np.array([0.1, 0.3, 0.6, 0.8]), np.array([0.0, 0.7, 0.2])):
        # Columns of unequal length and non-zero mean tell the sum of squares from its look-alikes.
        x = rng.normal(1.0, 1.0, (30, rates.size)) * np.arange(1, rates.size + 1)
        y = x.sum(axis=1) + rng.normal(size=len(x))
        odds = rates / (1 - rates)
        squares = np.sum(x**2, axis=0)
        penalties = {
            "That is plain least squares. Where is the penalty?": 0 * odds,
            "These columns are not of length 1. A longer column makes more noise.": odds,
            "The loss is a sum over rows, so the penalty is a sum too, not a mean.": (
                odds * squares / len(x)
            ),
            "The penalty takes each column's squared length.": odds * np.sqrt(squares),
            "Dropout's noise grows with x squared, so do not centre the columns.": (
                odds * len(x) * x.var(axis=0)
            ),
            "The variance of a scaled mask is rate / (1 - rate), not rate.": rates * squares,
            "Survivors are divided by 1 - rate, which gets squared in the variance.": (
                rates * (1 - rates) * squares
            ),
            "Each entry has its own coin, so square the entries first, and then add them.": (
                odds * x.sum(axis=0) ** 2
            ),
        }
        mistakes = {hint: _penalised_fit(x, y, penalty) for hint, penalty in penalties.items()}
        gram = x.T @ x
        matrices = {
            "Your penalties were added to every row of X.T @ X. Use np.diag.": (
                gram + odds * squares
            ),
            "Different columns have independent coins, so only the diagonal of X.T @ X grows.": (
                gram + odds * gram
            ),
        }
        mistakes |= {hint: np.linalg.solve(matrix, x.T @ y) for hint, matrix in matrices.items()}
        right = _penalised_fit(x, y, odds * squares)
        ask(best_weights, X=x, y=y, rates=rates).require(
            right,
            mistakes,
            "Write the mean loss as the squared error plus a penalty on each weight, and set its "
            "gradient to zero. The penalties land on the diagonal of X.T @ X.",
            scale=np.abs(right).max(),
            rtol=2e-4,  # A numerical minimiser is good enough.
        )


def relu_over_masks(mean_output: Answer) -> None:
    """Check the exact mean of one ReLU unit's output over all masks of its inputs."""
    rng = Generator(0, backend="numpy")
    for rate, size in ((0.3, 6), (0.8, 9), (0.0, 4), (0.5, 10)):
        w, x = rng.uniform(0.5, 2, (2, size)).round(2)
        x[2] *= -1
        w[1::2] *= -1
        w[0] = round(w[0] + 1, 2)
        masks = np.array(list(itertools.product((0, 1), repeat=size)))
        keep = 1 - rate
        sums = masks @ (w * x)
        chances = np.prod(np.where(masks, keep, rate), axis=1)
        outputs = np.maximum(sums / keep, 0)
        right = chances @ outputs
        mistakes = {
            "That is weight scaling. Apply the ReLU for each mask, and then average.": (
                max(w @ x, 0)
            ),
            "The masks are not equally likely, unless the rate is 0.5.": outputs.mean(),
            "The survivors are unscaled. Divide them by 1 - rate.": right * keep,
            "Rate is the chance of dropping, not of keeping.": chances[::-1] @ outputs,
            "The ReLU acts on the whole sum, not on each term.": np.maximum(w * x, 0).sum(),
            "Weight each mask by its chance, and divide its survivors by 1 - rate.": (
                outputs.mean() * keep
            ),
            "The chances already sum to 1, so add the weighted outputs; do not average them.": (
                right / len(masks)
            ),
        }
        reply = ask(mean_output, w=w, x=x, rate=rate)
        otherwise = (
            "Close, but the answer can be exact: list the masks instead of sampling them."
            if np.isclose(reply.floats(), right, rtol=0.05)
            else "List every mask. Multiply the unit's output by that mask's chance, and add up."
        )
        reply.require(right, mistakes, otherwise, scale=np.abs(w * x).max())


def _entropy(probs: Floats) -> Floats:
    """Compute the entropy of each row, in bits."""
    return np.asarray(special.entr(probs).sum(axis=-1) / math.log(2), np.float64)


def mask_disagreement(disagreement: Answer) -> None:
    """Check the entropy of the masks' mean prediction, less the mean of their entropies."""
    for probs in (
        np.array([[0.7, 0.1, 0.15, 0.05], [0.2, 0.5, 0.1, 0.2], [0.05, 0.05, 0.3, 0.6]]),
        special.softmax(Generator(0, backend="numpy").normal(0, 2, (7, 10)), axis=1),
        np.array([[0.1, 0.2, 0.7]] * 3),
    ):
        total = _entropy(probs.mean(axis=0))
        of_each_mask = _entropy(probs)
        right = total - of_each_mask.mean()
        mistakes = {
            "That is the whole doubt. Subtract the doubt that each mask has by itself.": total,
            "That is the masks' own doubt. Subtract it from that of their average.": (
                of_each_mask.mean()
            ),
            "The sign is wrong: averaging can only add doubt.": -right,
            "That is in natural units. For bits, take logarithms to base 2.": right * math.log(2),
            "Average the masks' entropies; do not add them.": total - of_each_mask.sum(),
            "Sum each mask's terms over the classes first, and only then average over the masks.": (
                total - of_each_mask.mean() / probs.shape[1]
            ),
        }
        otherwise = "Rows are masks and columns are classes. An entropy sums over the classes."
        reply = ask(disagreement, probs=probs)
        if isinstance(reply.value, np.ndarray) and reply.value.shape == (len(probs),):
            raise Hint("That is a number for each mask. Average them into a single number.")
        reply.require(right, mistakes, otherwise, scale=1)

    advice = "Two masks that are sure of different classes should give 1 bit. Take 0 log 0 as 0."
    try:
        reply = ask(disagreement, probs=np.eye(2, 3))
    except Hint as error:
        raise Hint(f"{advice} {error}") from error
    reply.require(1, {}, advice)


def _require_matching_noise(reply: Reply, x: Floats, rate: float) -> None:
    """Require y / x to be independent normals with the mean and variance of a scaled mask.

    Those are 1 and rate / (1 - rate). Each of the `mistakes` is standardised in the way that would
    make it standard normal if the student had made that mistake.
    """

    def is_standard(z: Floats) -> bool:
        # Rounding to float32 lets an answer that is computed in either precision pass.
        return bool(check(z.astype(np.float32), stats.norm(), ordered=False, alpha=1e-7))

    y = reply.floats(x.shape)
    reply.forbid(~np.isfinite(y), "Your result holds NaN or infinity.", "finite")
    if np.mean(y == 0) > 0.01:
        raise Hint("Nothing should be set to zero: the factor is Gaussian, not a mask.")
    factors = y / x
    odds = rate / (1 - rate)
    if (np.isclose(factors, factors[:1]).all()) or np.isclose(factors, factors[:, :1]).all():
        raise Hint("Each element needs a random factor of its own.")
    z = (factors - 1) / math.sqrt(odds)
    if is_standard(z):
        octiles = np.searchsorted(stats.norm.ppf(np.arange(1, 8) / 8), z)
        if not check(octiles, stats.randint(0, 8), alpha=1e-7):
            raise Hint("The factors have the right law, but are not independent of each other.")
        return
    mistakes = {
        "The second argument of normal is a standard deviation, not a variance.": (
            (factors - 1) / odds
        ),
        "That is the variance of a bare mask. Dividing by 1 - rate makes it larger.": (
            (factors - 1) / math.sqrt(rate * (1 - rate))
        ),
        "The factor has mean 0, but dropout leaves the mean alone.": factors / math.sqrt(odds),
        "Your noise is added. Dropout's noise grows with the signal.": (y - x) / math.sqrt(odds),
        "The rate is not the spread. Work out the variance of mask / (1 - rate).": (
            (factors - 1) / rate
        ),
        "The variance is more than the rate, since the survivors are scaled up.": (
            (factors - 1) / math.sqrt(rate)
        ),
        "That matches a mask that is not scaled. Dropout divides it by 1 - rate.": (
            (factors - (1 - rate)) / math.sqrt(rate * (1 - rate))
        ),
        "Rate is the chance of dropping, not of keeping.": (factors - 1) * math.sqrt(odds),
        "Your variance is the factor's mean square. Subtract its squared mean.": (
            (factors - 1) * math.sqrt(1 - rate)
        ),
    }
    otherwise = "The factor should be Gaussian, with the mean and variance of mask / (1 - rate)."
    advice = next((advice for advice, z in mistakes.items() if is_standard(z)), otherwise)
    moments, due = np.round([[factors.mean(), factors.var()], [1, odds]], 2)
    raise reply.hint(advice, moments, due, "the factor's [mean, variance]")


def gaussian_dropout(noisy: Answer) -> None:
    """Check a layer that multiplies by Gaussian noise in place of a mask."""
    x = Generator(1, backend="numpy").uniform(1, 4, (800, 25))
    x[:, ::2] *= -1
    for rate in (0.2, 0.7):
        reply, rows = ask_for_many(noisy, len(x), x=lambda rows: x[:rows], rate=rate)
        _require_matching_noise(reply, x[:rows], rate)

    few = x[:3, :4]
    require_given_rng(noisy, few.shape, x=few, rate=0.5)
    reply = ask(noisy, rng=Generator(0, backend="numpy"), x=few, rate=0.0)
    reply.require(few, {}, "Rate 0 should change nothing.")


CHECKS = {
    "dropout-regression": dropout_regression,
    "relu-over-masks": relu_over_masks,
    "mask-disagreement": mask_disagreement,
    "gaussian-dropout": gaussian_dropout,
}
