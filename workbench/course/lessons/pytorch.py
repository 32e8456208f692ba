"""The checks of lesson 14's exercises. They need no PyTorch, so a teacher can mark without it."""

import numpy as np

from workbench.course.checks.answers import Answer, Hint, ask, close, require_given_rng
from workbench.generator import Generator
from workbench.validation.check import check

_EXAMPLES = 3000


def pack_mask(pack: Answer) -> None:
    """Check a function that packs a mask into bytes, with the first decision in the lowest bit."""
    for count in (16, 13, 1, 100):
        kept = np.arange(count) ** 2 % 7 < 2
        mistakes = {"The first decision goes in the lowest bit.": np.packbits(kept)}
        otherwise = "Decision i adds 2 ** (i % 8) to byte i // 8."
        ask(pack, kept=kept).require(np.packbits(kept, bitorder="little"), mistakes, otherwise)


def variance_in_inference(mend: Answer) -> None:
    """Check the variance without dropout, given the mean and the variance with it."""
    for mean, before, p in ((2.0, 3.0, 0.2), (0.0, 1.0, 0.5), (-1.5, 0.25, 0.1), (3.0, 2.0, 0.0)):
        variance = before + p / (1 - p) * (before + mean**2)
        mistakes = {
            "Dropout also turns some of the mean into variance.": (1 - p) * variance,
            "That goes from inference to training. Solve for the other one.": (
                variance + p / (1 - p) * (variance + mean**2)
            ),
        }
        otherwise = "The mean square is divided by 1 - p, and the mean stays."
        reply = ask(mend, mean=mean, variance=variance, p=p)
        reply.require(before, mistakes, otherwise, scale=variance)


def stochastic_depth(residual: Answer) -> None:
    """Check a residual step that drops each example's whole branch with chance `p`."""
    x, branch = Generator(3, backend="numpy").uniform(1, 2, (2, _EXAMPLES, 2, 3))
    for p in (0.2, 0.7):
        reply = ask(residual, rng=Generator(0, backend="numpy"), x=x, branch=branch, p=p)
        factors = (reply.floats(x.shape) - x) / branch
        is_dropped, is_kept = (abs(factors - due) < 1e-4 for due in (0, 1 / (1 - p)))
        advice = "Leave x as it is. Drop only the branch, or else divide it by 1 - p."
        if close(factors[~is_dropped], 1, rtol=1e-4):
            advice = "A branch that is kept must be scaled, or the mean would fall."
        reply.forbid(~(is_dropped | is_kept), advice, "x, or x + branch / (1 - p)")
        if (is_kept != is_kept[:, :1, :1]).any():
            raise Hint("An example loses part of its branch. It needs one decision for all of it.")
        if is_kept.all() or is_dropped.all():
            raise Hint("The whole batch shares one fate. Each example needs its own decision.")
        if not check(is_kept[:, 0, 0], [p, 1 - p], alpha=1e-7):
            advice = "Each example must lose its branch with chance p, whatever the others do."
            raise reply.hint(advice, is_dropped.mean(), f"about {p}", "the share dropped")
    require_given_rng(residual, x[:200].shape, x=x[:200], branch=branch[:200], p=0.5)


CHECKS = {
    "pack-mask": pack_mask,
    "variance-in-inference": variance_in_inference,
    "stochastic-depth": stochastic_depth,
}
