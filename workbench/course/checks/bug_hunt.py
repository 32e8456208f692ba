"""Checks for lesson 08."""

import math
from collections.abc import Iterator

import numpy as np

from workbench.course.checks.answers import Answer, Floats, Hint, Reply, ask
from workbench.course.checks.draws import ask_for_many, require_given_rng, share_hint
from workbench.gallery import FAULTS
from workbench.gallery.catalogue import Sampler
from workbench.gallery.sound import Array, inverse_cdf
from workbench.generator import Generator
from workbench.validation.check import check

_DRAWS = 20_000


def innocent_repeats(expected_repeats: Answer) -> None:
    for n, m in ((23, 365), (20, 6), (1_000_000, 2**24), (1, 10)):
        different = -m * math.expm1(n * math.log1p(-1 / m))
        mistakes = {
            "That is the number of different values. How many draws are left over?": different,
            "That is the number of values that are never drawn. How many are?": m - different,
            "That counts equal pairs. Three equal draws make three pairs, but two repeats.": (
                n * (n - 1) / (2 * m)
            ),
            "That counts the first of some equal draws too. Only the later ones repeat.": (
                n * (1 - (1 - 1 / m) ** (n - 1))
            ),
            "The exponential is only close for a large m. Use the exact chance of a miss.": (
                n + m * math.expm1(-n / m)
            ),
        }
        otherwise = (
            "One draw misses a given value with chance 1 - 1/m. What is the chance that all n do?"
        )
        ask(expected_repeats, n=n, m=m).require(n - different, mistakes, otherwise, scale=n)


def _require_smallest_type(reply: Reply, size: int, count: int) -> None:
    dtype, smallest = reply.array((size,)).dtype, np.min_scalar_type(count - 1)
    if dtype == smallest:
        return
    if dtype.kind != "u":
        advice = "Return an array of unsigned integers."
    elif dtype.itemsize < smallest.itemsize:
        advice = f"With {count:,} classes, class {count - 1:,} does not fit in {dtype}."
    else:
        advice = f"With {count:,} classes the last is number {count - 1:,}, so less will do."
    raise reply.hint(advice, dtype, smallest, "the dtype")


def _require_classes(draw: Answer, probs: Floats) -> None:
    reply, size = ask_for_many(draw, _DRAWS, probs=probs, size=lambda size: size)
    _require_smallest_type(reply, size, probs.size)
    classes = reply.floats((size,))
    reply.forbid(classes >= probs.size, "There is no such class.", f"below {probs.size}")
    starts = np.unique([0, 1, probs.size // 2, probs.size - 1])
    groups, chances = np.searchsorted(starts, classes, "right") - 1, np.add.reduceat(probs, starts)
    if not check(groups, chances, ordered=False, alpha=1e-7):
        advice = (
            "The type is right, but the draws do not fit probs. Take the classes in groups "
            f"that start at {starts.tolist()}, numbered from 0."
        )
        raise share_hint(reply, advice, groups, chances.take, "group")
    if not check(groups, chances, alpha=1e-7):
        raise Hint("The classes are as common as they should be, but one tells you about the next.")


def compact_classes(draw: Answer) -> None:
    for count in (3, 256, 257, 65_536, 65_537):
        probs = np.full(count, 0.25 / (count - 2))
        probs[[0, -1]] = 0.25, 0.5
        _require_classes(draw, probs)

    # The type must hold the classes that were not drawn, too.
    probs = np.append([0.5, 0.5], np.full(298, 1e-20))
    reply = ask(draw, rng=Generator(0, backend="numpy"), probs=probs, size=100)
    _require_smallest_type(reply, 100, probs.size)
    require_given_rng(draw, (100,), probs=probs, size=100)


def _line_up() -> Iterator[tuple[Sampler, str]]:
    """Samplers, each with the hint for missing its fault. A sound one has none."""
    rng = np.random.default_rng(0)

    def sound(probs: Array, size: int) -> Array:
        return inverse_cdf(probs, rng.random(size))

    def backward(probs: Array, size: int) -> Array:
        return (len(probs) - 1 - sound(probs[::-1], size)).astype(np.int32)

    def reseeding(probs: Array, size: int) -> Array:
        return inverse_cdf(probs, np.random.default_rng(1).random(size))

    def copied(probs: Array, size: int) -> Array:
        return np.tile(sound(probs, (size + 1) // 2), 2)[:size]

    yield sound, ""
    yield FAULTS["index-cut-by-dtype"].make(rng), "a small integer type. Try many more classes."
    yield FAULTS["first-draw-always-zero"].make(rng), "a stuck position. Try many small calls."
    yield backward, ""
    yield reseeding, "the same seed at every call. Compare one call with the next."
    yield copied, "two workers with copied state. Look at the order within a call."
    yield (
        FAULTS["float32-cdf-loses-tail"].make(rng),
        "a float32 running sum. End with many tiny probabilities, and count them as a group.",
    )


def judge_the_test(is_sound: Answer) -> None:
    for sampler, fault in _line_up():
        reply = ask(is_sound, sample=sampler)
        verdict = reply.value
        if not isinstance(verdict, np.ndarray) or verdict.dtype != bool or verdict.ndim:
            raise reply.wrong_type("True or False")
        if verdict and fault:
            raise Hint(f"You passed a sampler with {fault}")
        if not verdict and not fault:
            raise Hint("You failed a sound sampler. Is your law right, and your threshold tiny?")


CHECKS = {
    "innocent-repeats": innocent_repeats,
    "compact-classes": compact_classes,
    "test-the-sampler": judge_the_test,
}
