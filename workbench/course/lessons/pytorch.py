"""Lesson 14's drawings and dataset, and the checks of its exercises.

None of them needs PyTorch. Only a student's answer to `checkpoint-by-hand` does.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    Raised,
    Reply,
    ask,
    close,
    require_given_rng,
)
from workbench.course.checks.showing import show
from workbench.generator import Generator
from workbench.plots import BLUE, GREY, ORANGE, RED, SKY
from workbench.validation.check import check

_EXAMPLES = 3000
#: Each layer of the drawn block, what it saves, and what it does to the gradient G.
_LAYERS = (
    ("Linear", "its input x", "G Wᵀ; for W, xᵀG"),
    ("ReLU", "its output h", "G where h > 0"),
    ("Dropout", "its mask m", "G m / (1 − p)"),
)


# A worker that is spawned, as on macOS and Windows, cannot import a class from a notebook.
class Jittered:
    """Labelled images that get new noise, from `normal(64)`, whenever they are read."""

    def __init__(self, images: Any, labels: Any, normal: Callable[[int], Any]) -> None:
        self.images = images
        self.labels = labels
        self.normal = normal

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        noise = np.asarray(self.normal(64), np.float32)
        return self.images[index] + 0.2 * noise, self.labels[index]


def _box(ax: Axes, column: float, row: float, text: str, colour: str) -> None:
    ax.bar(column, 0.5, 0.8, row - 0.25, color=colour, alpha=0.3)
    ax.text(column, row, text, ha="center", va="center", fontsize=13)


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": GREY, "linewidth": 2})


def _pass(ax: Axes, row: int, texts: list[str], colour: str, *, is_forward: bool) -> None:
    """Draw a row of boxes, with arrows from each to the next in the direction of the pass."""
    for column, text in enumerate(texts):
        _box(ax, column, row, text, colour)
    for left, right in itertools.pairwise(range(len(texts))):
        start, end = (left + 0.4, row), (right - 0.4, row)
        if is_forward:
            _arrow(ax, start, end)
        else:
            _arrow(ax, end, start)


def passes(ax: Axes, *, checkpointed: bool = False) -> Axes:
    """Draw what three layers save for the backward pass, and when. Time runs down the picture."""
    names, saved, gradients = (list(texts) for texts in zip(*_LAYERS, strict=True))
    rows = ["forward", "saved until\nit is needed", "backward"]
    if checkpointed:
        rows = [
            "forward",
            "saved until\nit is needed",
            "forward again",
            "saved briefly",
            "backward",
        ]
        _pass(ax, 0, [*names[:-1], "Dropout draws m"], SKY, is_forward=True)
        _box(ax, 0, 1, "the block's input x", ORANGE)
        ax.text(1.5, 1, "h and m are thrown away", ha="center", va="center", style="italic")
        for row in (0, 1):
            _arrow(ax, (0, row + 0.25), (0, row + 0.75))
        names[-1] = "Dropout draws m′"
        saved[-1] = "its mask m′"
        gradients[-1] = "G m′ / (1 − p)"
    first = len(rows) - 3
    _pass(ax, first, names, SKY, is_forward=True)
    for column, text in enumerate(saved):
        _box(ax, column, first + 1, text, ORANGE)
        for row in (first, first + 1):
            _arrow(ax, (column, row + 0.25), (column, row + 0.75))
    _pass(ax, first + 2, gradients, GREY, is_forward=False)

    # The forward pass leaves at the top right, and the gradient comes back at the bottom right.
    last = len(rows) - 1
    ax.plot([2.4, 2.75, 2.75], [0, 0, last], color=GREY)
    _arrow(ax, (2.76, last), (2.4, last))
    label = "later layers,\nthe loss, and\nits gradient G"
    ax.text(2.8, last / 2, label, va="center")
    ax.set(xlim=(-0.45, 3.35), ylim=(last + 0.4, -0.4), xticks=[])
    ax.set_yticks(range(len(rows)), rows)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def rounding_ruler(rate: float, left: Axes, right: Axes) -> None:
    """Draw which fine uniforms fall below `rate` once they are rounded to bfloat16.

    `left` shows the ruler near the rate, which must lie well inside (0.5, 1), and `right` near 1.
    """
    gap = 2.0**-8
    rounded = round(rate / gap) * gap
    for ax, last in ((left, rounded + gap), (right, 1.0)):
        marks = last - gap * np.arange(4)
        ax.axhline(0, color="black", linewidth=1)
        ax.plot(marks, 0 * marks, "o", color="black", clip_on=False)
        ax.vlines(marks - gap / 2, -0.3, 0.3, color=GREY, linestyle=":")
        ax.set(xlim=(last - 3.5 * gap, last + gap / 2), ylim=(-0.4, 1.25), yticks=[])
        ax.set_xticks(marks, [f"{mark:.4f}" for mark in marks])
        ax.set_xlabel("the fine uniform (dots are bfloat16 values)")
        ax.spines["left"].set_visible(False)

    cut = rounded - gap / 2
    left.fill_between([cut - 2 * gap, cut], -0.3, 0.3, color=RED, alpha=0.35, linewidth=0)
    left.text(cut - gap, 0.4, "dropped", ha="center", color=RED)
    left.vlines(rate, -0.3, 0.85, color=BLUE, linestyle="--")
    left.text(rate, 0.95, f"p = {rate:g}, stored as {rounded:.4f}", ha="center", color=BLUE)
    right.fill_between([1 - gap / 2, 1], -0.3, 0.3, color=RED, alpha=0.35, linewidth=0)
    right.text(1, 0.4, "rounded to 1, turned into 0,\nand so dropped", ha="right", color=RED)


def _require_byte_count(reply: Reply, decisions: int) -> None:
    """Name the usual reasons for a result that has too many bytes, or too few."""
    due = math.ceil(decisions / 8)
    if not isinstance(reply.value, np.ndarray) or reply.value.size == due:
        return
    mistakes = {
        decisions // 8: "The decisions that are left over need a last byte of their own.",
        decisions // 8 + 1: "When the decisions fill their bytes exactly, add no further byte.",
        decisions: "That is a number for each decision. Add up each eight into one byte.",
    }
    if advice := mistakes.get(reply.value.size):
        raise reply.hint(advice, reply.value.size, due, "the number of bytes")


def pack_mask(pack: Answer) -> None:
    """Check a function that packs a mask into bytes, with the first decision in the lowest bit."""

    def as_numbers(kept: Any) -> Any:
        packed = pack(kept)
        return list(packed) if isinstance(packed, bytes) else packed

    def lowest_first(bits: Any) -> ArrayLike:
        return np.packbits(bits, bitorder="little")

    for count in (16, 13, 1, 100):
        kept = np.arange(count) ** 2 % 7 < 2
        spare = np.zeros(-count % 8, bool)
        mistakes = {
            "The first decision goes in the lowest bit.": np.packbits(kept),
            "A decision that is true gives a 1.": lowest_first(~kept),
            "The spare zeros go after the last decision.": lowest_first(np.append(spare, kept)),
            "Fill up the last byte with zeros, not ones.": lowest_first(np.append(kept, ~spare)),
        }
        try:
            reply = ask(as_numbers, kept=kept)
        except Raised as error:
            if not spare.size:
                raise
            raise Hint(f"These decisions do not fill their last byte: pad them. {error}") from None
        _require_byte_count(reply, count)
        reply.require(lowest_first(kept), mistakes, "Decision i adds 2 ** (i % 8) to byte i // 8.")


def variance_in_inference(variance_of: Answer) -> None:
    """Check the variance without dropout, given the mean and the variance with it."""
    for mean, before, p in ((2.0, 3.0, 0.2), (0.0, 1.0, 0.5), (-1.5, 0.25, 0.1), (3.0, 2.0, 0.0)):
        odds = p / (1 - p)
        variance = before + odds * (before + mean**2)
        mistakes = {
            "Dropout also turns some of the mean into variance.": (1 - p) * variance,
            "That goes from inference to training. Solve for the other one.": (
                variance + odds * (variance + mean**2)
            ),
            "Switching dropout off takes noise away, so the variance must fall.": (
                variance / (1 - p)
            ),
            "That is the variance in training. Take dropout's noise out of it.": variance,
            "Only a share 1 - p survives to be scaled, which cancels one factor of 1 - p.": (
                (1 - p) ** 2 * variance
            ),
            "That is the mean square. Subtract the squared mean.": before + mean**2,
            "Dropout's noise grows with the unknown variance, not with the one that was learnt.": (
                variance - odds * (variance + mean**2)
            ),
            "The part that comes from the mean grows with its square.": (
                (1 - p) * variance - p * mean
            ),
            "Dropout added the part that comes from the mean, so subtract that part.": (
                (1 - p) * variance + p * mean**2
            ),
            "Collect the terms in the unknown variance, and divide all the rest by their factor.": (
                (1 - p) * variance - odds * mean**2
            ),
        }
        otherwise = "Dropout divides the mean square by 1 - p, and leaves the mean alone."
        reply = ask(variance_of, mean=mean, variance=variance, p=p)
        reply.require(before, mistakes, otherwise, scale=variance)


def _advice_on_scale(result: Floats, x: Floats, branch: Floats, p: float) -> str:
    """Say why a residual step gave values that are neither x nor x + branch / (1 - p)."""
    mistakes: dict[str, tuple[Any, Any]] = {
        "A branch that is kept must be scaled, or the mean would fall.": (x, x + branch),
        "Divide a kept branch by the chance of keeping it, which is not p.": (x, x + branch / p),
        "A kept branch must grow, to make up for the lost ones. Divide; do not multiply.": (
            x,
            x + branch * (1 - p),
        ),
        "That is only the branch. Add x to it.": (0, branch / (1 - p)),
    }
    for advice, (if_dropped, if_kept) in mistakes.items():
        if (np.isclose(result, if_dropped) | np.isclose(result, if_kept)).all():
            return advice
    return "Leave x as it is. Drop only the branch, or else divide it by 1 - p."


def _require_the_batch_axis(residual: Answer) -> None:
    """Notice decisions that lie along the wrong axis. Only a cube lets those run at all."""
    cube = np.ones((20, 20, 20))
    reply = ask(residual, rng=Generator(0, backend="numpy"), x=cube, branch=cube, p=0.5)
    result = reply.floats(cube.shape)
    if (result == result[0]).all() and np.ptp(result) > 0:
        raise Hint(
            "Your decisions lie along the wrong axis, so all the examples share them. NumPy lines "
            "shapes up from the right: give the decisions as many axes as the branch has."
        )


def stochastic_depth(residual: Answer) -> None:
    """Check a residual step that drops each example's whole branch with chance `p`."""
    _require_the_batch_axis(residual)
    x, branch = Generator(3, backend="numpy").uniform(1, 2, (2, _EXAMPLES, 2, 3))
    for p in (0.2, 0.7):
        reply = ask(residual, rng=Generator(0, backend="numpy"), x=x, branch=branch, p=p)
        factors = (reply.floats(x.shape) - x) / branch
        is_dropped, is_kept = (abs(factors - due) < 1e-4 for due in (0, 1 / (1 - p)))
        is_neither = ~(is_dropped | is_kept)
        if is_neither.any():
            advice = _advice_on_scale(reply.floats(x.shape), x, branch, p)
            if_dropped = x[is_neither][0]
            if_kept = if_dropped + branch[is_neither][0] / (1 - p)
            reply.forbid(is_neither, advice, f"{show(if_dropped)} or {show(if_kept)}")
        if (is_kept != is_kept[:, :1, :1]).any():
            raise Hint("An example loses part of its branch. It needs one decision for all of it.")
        if is_kept.all() or is_dropped.all():
            raise Hint("The whole batch shares one fate. Each example needs its own decision.")
        if not check(is_kept[:, 0, 0], [p, 1 - p], alpha=1e-7):
            advice = "Each example must lose its branch with chance p, whatever the others do."
            if close(is_kept.mean(), p, scale=1, rtol=0.05):
                advice = "p is the chance of losing the branch, not of keeping it."
            raise reply.hint(
                advice, f"{is_dropped.mean():.1%}", f"about {p:.0%}", "the share dropped"
            )
    require_given_rng(residual, x[:200].shape, x=x[:200], branch=branch[:200], p=0.5)


def _torch_uniforms(seed: int, shape: tuple[int, ...]) -> Floats:
    """Compute what `torch.rand(shape)` gives on a CPU, just after `torch.manual_seed(seed)`.

    PyTorch seeds a Mersenne Twister as NumPy's `RandomState` does, and keeps each word's low 24
    bits. The tests' answers, which use PyTorch itself, would fail if that ever changed.
    """
    words = np.random.RandomState(seed).randint(2**32, size=shape, dtype=np.uint32)
    return np.asarray(words % 2**24 / 2**24, np.float64)


def _advice_on_gradient(result: Floats, w: Floats, kept: NDArray[np.bool_]) -> str:
    """Say whether a wrong gradient went astray in its mask, or in its calculus.

    The last step backward multiplies by `w.T`. Undoing it leaves a 0 for each dropped value, so the
    student's mask can be read from the result.
    """
    for last_step, advice in (
        (w.T, "The mask is right. Go back through it, then through tanh at x @ w, and then w."),
        (w, "The mask is right, but going back through x @ w multiplies by w.T, and not by w."),
    ):
        undone = np.abs(result @ np.linalg.inv(last_step))
        if np.array_equal(undone > 1e-5 * undone.max(), kept):
            return advice
    return (
        "To get the same mask, seed once, and repeat each earlier call of torch.rand with the "
        "same shape and its default dtype. Then run the block, and go backward from grad."
    )


def checkpoint_by_hand(gradient: Answer) -> None:
    """Check the gradient through block k of a network, whose mask must be drawn again."""
    rng = Generator(0, backend="numpy")
    for seed, k, p in ((7, 2, 0.3), (11, 0, 0.6), (7, 5, 0.1)):
        x, grad = rng.normal(size=(2, 6, 5))
        w = rng.normal(0, 0.5, (5, 5))
        uniforms = _torch_uniforms(seed, (k + 2, *x.shape))
        factors = (uniforms >= p) / (1 - p)
        slopes = 1 - np.tanh(x @ w) ** 2
        arriving = {
            "That is block 0's mask. The earlier blocks moved the generator on.": grad * factors[0],
            "That is the mask of the block before. Blocks are counted from 0.": (
                grad * factors[k - 1]
            ),
            "That is the mask of the block after. Blocks are counted from 0.": (
                grad * factors[k + 1]
            ),
            "The mask is right, but the survivors must be divided by 1 - p.": (
                grad * factors[k] * (1 - p)
            ),
            "That keeps just the values that were dropped.": grad * (uniforms[k] < p) / (1 - p),
            "That is the gradient of the output's sum. Go backward from grad.": factors[k],
            "That leaves the mask out. The gradient must pass through it too.": grad,
        }
        reply = ask(gradient, seed=seed, k=k, x=x, w=w, p=p, grad=grad)
        reply.require(
            (grad * factors[k] * slopes) @ w.T,
            {advice: (wrong * slopes) @ w.T for advice, wrong in arriving.items()},
            _advice_on_gradient(reply.floats(x.shape), w, uniforms[k] >= p),
            scale=1,
        )


CHECKS = {
    "pack-mask": pack_mask,
    "variance-in-inference": variance_in_inference,
    "stochastic-depth": stochastic_depth,
    "checkpoint-by-hand": checkpoint_by_hand,
}
