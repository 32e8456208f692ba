"""Lesson 00's puzzle, and the checks of its exercises. Reading this file spoils the puzzle."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.course.checks.answers import Answer, Hint, ask, ask_for_many, require_given_rng
from workbench.course.puzzles import discreetly
from workbench.generator import Generator
from workbench.validation.check import check

Samples = tuple[NDArray[np.float64], NDArray[np.float64]]


def _draw(seed: int, size: int) -> Samples:
    rng = Generator(seed, backend="numpy")
    # Only the top 11 bits are kept, so these normals take 2,048 values, all within about ±3.5.
    coarse = ((rng.bits(size) >> 21) + 0.5) / 2**11
    return rng.normal(size=size), stats.norm.ppf(coarse)


def two_samples(seed: int, size: int) -> Samples:
    """Draw two samples that claim to be standard normal. One of them is not."""
    advice = "seed and size must be whole numbers from 0 to 2**64 - 1, such as 1_000 and not 1e3"
    return discreetly(lambda: _draw(seed, size), advice)


# This many rolls expose the bias of one random byte modulo 6.
_ROLLS = 1_800_000


def tail_count(expected_beyond: Answer) -> None:
    """Check the expected number of `n` standard normals that lie beyond ±`limit`."""
    for n, limit in ((1_000_000, 3.5), (2_000, 1.0), (500, 4.0)):
        chance = math.erfc(limit / math.sqrt(2))
        right = n * chance
        mistakes = {
            "That is one tail. Values can also lie beyond the limit on the other side.": right / 2,
            "That is the chance for one value. How many of n does it make?": chance,
            "That is one value's chance of one tail. Count both tails and n values.": chance / 2,
            "That counts the values inside the limits, not beyond them.": n - right,
            "The CDF is the chance of lying below the limit; you need above.": 2 * n - right,
            "sf(-limit) is the chance of lying above -limit. The two tails are the same size.": (
                n - right / 2
            ),
            "sf(limit) and sf(-limit) add up to 1. The lower tail lies below -limit.": n,
            "That uses the density's height. A chance is an area: try stats.norm.sf.": (
                2 * n * stats.norm.pdf(limit)
            ),
            "An expected count need not be whole, so do not round it.": round(right),
        }
        otherwise = "Start from stats.norm.sf(limit), the chance of one value above the limit."
        ask(expected_beyond, n=n, limit=limit).require(right, mistakes, otherwise)


def _advice_on_faces(faces: list[float]) -> str:
    """Choose a hint for a die that shows these faces, which are not 1 to 6."""
    if faces == [1, 2, 3, 4, 5]:
        return "No 6 comes up. Remember that the upper bound of a draw is never reached."
    if faces == [2, 3, 4, 5, 6]:
        return "No 1 comes up. Rounding up takes nearly every draw past the lower bound."
    if len(faces) == 6 and faces[-1] - faces[0] == 5:
        return f"There are six faces, but they start at {faces[0]:g}. Shift them to start at 1."
    if len(faces) == 7:
        return "There are seven faces. Rounding to the nearest reaches both ends of an interval."
    return "Give each of the six faces a stretch of the same length."


def fair_die(roll: Answer) -> None:
    """Check that `roll(rng, size)` gives independent rolls of a fair die."""
    reply, size = ask_for_many(roll, _ROLLS, size=lambda size: size)
    rolls = reply.floats((size,))
    reply.forbid(rolls % 1 != 0, "Some rolls are not whole numbers.", "from 1 to 6, and whole")
    faces = np.unique(rolls)
    if faces.tolist() != [1, 2, 3, 4, 5, 6]:
        advice = _advice_on_faces(faces.tolist())
        raise reply.hint(advice, faces, [1, 2, 3, 4, 5, 6], "the list of faces")

    report = check(rolls, stats.randint(1, 7))
    if {finding.aspect for finding in report.failures} == {"independence"}:
        raise Hint("The faces are equally common, but one roll tells you something about the next.")
    if not report.passed:
        shares = np.bincount(rolls.astype(np.int64))[1:] / size
        advice = (
            "1 and 6 come up half as often as the rest. Which stretch of [1, 6) rounds to each?"
            if np.allclose(shares[[0, -1]], 0.1, atol=0.02)
            else "Some faces come up more often than others."
        )
        raise reply.hint(advice, shares.round(4), "0.1667 each", "the faces' share")
    require_given_rng(roll, (600,), size=600)


CHECKS = {"tail-count": tail_count, "fair-die": fair_die}
