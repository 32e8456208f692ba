"""Judges a student's own test of a categorical sampler, by the samplers that it passes and fails.

The roles are reversed here: the answer is a test, and the check hands it samplers whose soundness
we know. Each is hidden, so that the test can learn about it only by calling it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from workbench.course.checks.answers import Answer, Hint, ask
from workbench.course.puzzles import HiddenSampler
from workbench.gallery import FAULTS
from workbench.gallery.catalogue import Sampler
from workbench.gallery.sound import Array, inverse_cdf


def _samplers_to_judge() -> Iterator[tuple[Sampler, str]]:
    """Yield samplers, each with the hint for missing its fault. A sound one's hint is empty."""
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


def _itself(sampler: Sampler) -> Sampler:
    return sampler


def _passes(is_sound: Answer, sampler: Sampler) -> bool:
    hidden = HiddenSampler("sample(probs, size)", partial(_itself, sampler))
    reply = ask(is_sound, sample=hidden)
    verdict = reply.value
    if not isinstance(verdict, np.ndarray) or verdict.dtype != bool or verdict.ndim:
        raise reply.wrong_type("True or False, such as a report's .passed")
    return bool(verdict)


def _always_class_zero(probs: Array, size: int) -> Array:
    return np.zeros(size, np.int64)


def judge_the_test(is_sound: Answer) -> None:
    """Check a student's own test, which must pass two sound samplers and fail five faulty ones."""
    for sampler, fault in _samplers_to_judge():
        passed = _passes(is_sound, sampler)
        if passed and fault:
            raise Hint(f"You passed a sampler with {fault}")
        if not passed and not fault:
            if _passes(is_sound, _always_class_zero):
                raise Hint(
                    "You failed a sound sampler, and passed one that only ever gives class 0. "
                    "Are True and False the wrong way round?"
                )
            raise Hint(
                "You failed a sound sampler. Is your law right, and your threshold tiny? "
                "Even sound draws repeat a class, and may miss a rare one."
            )
