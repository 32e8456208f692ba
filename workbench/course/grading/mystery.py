"""A faulty normal sampler for each student, chosen by the teacher's secret.

A student gets its recorded draws, since any code that made them could be read.
"""

import hmac
from typing import NamedTuple

import numpy as np
from scipy import signal

from workbench.backends.protocol import Array
from workbench.course.checks.answers import Answer, Hint, StillOpen, describe
from workbench.generator import Generator

DRAWS = 100_000
#: For each cause: what its size means, the range that is drawn from, and the room for an estimate.
#: The room is six standard errors or more.
CAUSES = {
    "shifted": ("the mean", (0.08, 0.6), 0.02),
    "too wide": ("the standard deviation", (1.05, 1.5), 0.02),
    "tails cut": ("the limit on the absolute value", (2.0, 3.2), 0.05),
    "correlated": ("the correlation of neighbours", (0.08, 0.6), 0.02),
    "repeats": ("the length of the cycle", (5000, 45_000), 0.5),
    "stuck position": ("the distance between the values that are always the same", (20, 400), 0.5),
}
PROSE = f"""**A sampler of your own.** `mystery(size)` should give independent standard normals, \
but it has one fault, and your classmates have others. It plays back {DRAWS:,} draws from the file \
beside this notebook, and `mystery.rewind()` starts again. Find the cause, and measure its size. \
This answer has no check that you can run.

| Cause | Its size is | To within |
|:--|:--|--:|
""" + "\n".join(
    f'| `"{cause}"` | {meaning} | {room} |' for cause, (meaning, _, room) in CAUSES.items()
)
SETUP = """from workbench.course import Mystery

mystery = Mystery("mystery.npy")
mystery(5)"""
SOURCE = """def diagnosis():
    \"\"\"The cause and its size, written out, as in ("shifted", 0.05).\"\"\"
    # BEGIN SOLUTION
    # END SOLUTION"""


class Fault(NamedTuple):
    cause: str
    size: float


def _generator(secret: bytes, student: str, purpose: str) -> Generator:
    digest = hmac.digest(secret, f"{purpose}:{student}".encode(), "sha256")
    return Generator(int.from_bytes(digest[:8]), backend="numpy")


def fault_of(secret: bytes, student: str) -> Fault:
    rng = _generator(secret, student, "fault")
    cause = list(CAUSES)[rng.integers(0, len(CAUSES))]
    low, high = CAUSES[cause][1]
    return Fault(cause, round(float(rng.uniform(low, high)), 0 if isinstance(low, int) else 3))


def draws_of(secret: bytes, student: str) -> Array:
    (cause, size), rng = fault_of(secret, student), _generator(secret, student, "draws")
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


def check(fault: Fault, diagnosis: Answer) -> None:
    try:
        cause, size = diagnosis()
        is_named, miss = cause.strip().lower() == fault.cause, abs(float(size) - fault.size)
    except NotImplementedError:
        raise StillOpen("Here") from None
    except Exception as error:
        raise Hint(f"Return a cause and a number, written out. We met {describe(error)}") from None
    if not (is_named and miss <= CAUSES[fault.cause][2]):
        raise Hint(f'Your sampler\'s fault was "{fault.cause}", of size {fault.size:g}.')
