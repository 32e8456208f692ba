"""A faulty normal sampler for each student, chosen by the teacher's secret.

A student gets its recorded draws, since any code that made them could be read.
"""

import hmac
import io
from typing import NamedTuple

import numpy as np
from scipy import signal

from workbench.backends.protocol import Array
from workbench.course.checks.answers import Answer, Hint
from workbench.course.checks.diagnosis import CAUSES, MYSTERY, Diagnosis, read_diagnosis
from workbench.course.exercises import Outcome, outcome_of
from workbench.generator import Generator

DRAWS = 100_000
FILE = "mystery.npy"
PROSE = f"""**A sampler of your own.** `mystery(size)` should give independent standard normals, \
but it has one fault, and your classmates have others. It plays back {DRAWS:,} draws from the file \
beside this notebook, and `mystery.rewind()` goes back to the first. Find the cause, and measure \
its size. The check tells you only whether your answer has the right form.

| Cause | Its size is | To within |
|:--|:--|--:|
""" + "\n".join(
    f'| `"{name}"` | {cause.size_means} | {cause.tolerance} |' for name, cause in CAUSES.items()
)
SETUP = f"""from workbench.course import Mystery

mystery = Mystery("{FILE}")
print(mystery(5))
mystery.rewind()"""
SOURCE = f"""def diagnosis():
    \"\"\"The cause and its size, as in ("shifted", 0.05).\"\"\"
    # BEGIN SOLUTION
    # END SOLUTION


check_exercise("{MYSTERY}", diagnosis)"""


class Puzzle(NamedTuple):
    """One student's mystery, as a judge needs it."""

    fault: Diagnosis
    draws: bytes  # the content of the student's file
    may_reveal: bool  # whether we are sure enough of the student to give the answer in feedback


def _generator(secret: bytes, student: str, purpose: str) -> Generator:
    digest = hmac.digest(secret, f"{purpose}:{student}".encode(), "sha256")
    return Generator(int.from_bytes(digest[:8]), backend="numpy")


def fault_of(secret: bytes, student: str) -> Diagnosis:
    rng = _generator(secret, student, "fault")
    cause = list(CAUSES)[rng.integers(0, len(CAUSES))]
    low, high = CAUSES[cause].sizes
    return Diagnosis(cause, round(float(rng.uniform(low, high)), 0 if isinstance(low, int) else 3))


def draws_of(secret: bytes, student: str) -> Array:
    cause, size = fault_of(secret, student)
    rng = _generator(secret, student, "draws")
    z: Array = rng.normal(size=DRAWS)
    match cause:
        case "shifted":
            z += size
        case "too wide":
            z *= size
        case "tails cut":
            z = rng.truncated_normal(0, 1, -size, size, DRAWS)
        case "correlated":
            z = signal.lfilter([np.sqrt(1 - size**2)], [1, -size], z)
        case "repeats":
            z = np.resize(z[: int(size)], DRAWS)
        case "stuck position":
            z[rng.integers(0, int(size)) :: int(size)] = rng.uniform(-1, 1)
    return z.astype(np.float32)


def file_of(secret: bytes, student: str) -> bytes:
    np.save(file := io.BytesIO(), draws_of(secret, student))
    return file.getvalue()


def judge(puzzle: Puzzle, diagnosis: Answer) -> Outcome:
    def check(answer: Answer) -> None:
        given = read_diagnosis(answer)
        true = puzzle.fault
        if given.cause != true.cause or abs(given.size - true.size) > CAUSES[true.cause].tolerance:
            if puzzle.may_reveal:
                raise Hint(f'Your sampler\'s fault was "{true.cause}", of size {true.size:g}.')
            raise Hint("The cause or its size is not right.")

    return outcome_of(MYSTERY, check, diagnosis)
