"""Reads a student's answer to a mystery, which is one of six causes and a number for its size."""

import math
from typing import NamedTuple

from workbench.course.checks.answers import Answer, Hint, StillOpen, describe

#: The name under which a mystery is checked and marked.
MYSTERY = "mystery-sampler"


class Cause(NamedTuple):
    """One of the faults that a mystery sampler can have.

    `size_means` says what the fault's size measures, and each student's size is drawn from the
    range `sizes`. An answer may be off by `tolerance`, which is at least six standard errors of an
    estimate from the student's draws.
    """

    size_means: str
    sizes: tuple[float, float]
    tolerance: float


CAUSES = {
    "shifted": Cause("the mean", (0.08, 0.6), 0.02),
    "too wide": Cause("the standard deviation", (1.05, 1.5), 0.02),
    "tails cut": Cause("the limit on the absolute value", (2.0, 3.2), 0.05),
    "correlated": Cause("the correlation of neighbours", (0.08, 0.6), 0.02),
    "repeats": Cause(
        "the length of the cycle, within which two draws may be equal by chance",
        (5000, 45_000),
        0.5,
    ),
    "stuck position": Cause(
        "the distance between the values that are always the same", (20, 400), 0.5
    ),
}
_FORM = 'Return a cause and a number, as in ("shifted", 0.05).'


class Diagnosis(NamedTuple):
    """A fault of a mystery sampler: the name of one of `CAUSES`, and the fault's size."""

    cause: str
    size: float


def read_diagnosis(diagnosis: Answer) -> Diagnosis:
    """Call a student's `diagnosis` once, and return the fault that it names."""
    try:
        result = diagnosis()
    except NotImplementedError:
        raise StillOpen("Here") from None
    except Exception as error:
        raise Hint(f"Your function raised {describe(error)}") from None
    if result is None or result is Ellipsis:
        raise StillOpen("Here")
    try:
        cause, size = result
        fault = Diagnosis(cause.strip().lower(), float(size))
    except (AttributeError, OverflowError, TypeError, ValueError):
        raise Hint(_FORM) from None
    if fault.cause not in CAUSES:
        choices = ", ".join(f'"{cause}"' for cause in CAUSES)
        raise Hint(f'The cause must be one of {choices}, but is "{fault.cause[:60]}".')
    if not math.isfinite(fault.size):
        raise Hint(f"The size must be a finite number, but is {fault.size}.")
    return fault
