"""Widening the tests, where the law is known only to within the error of an integral.

The problem. A test's p-value is valid if the draws follow our table. A sound sampler follows the
true law, which differs slightly, and enough draws would show any difference.

The idea. Suppose that the two densities differ by a relative error e. For one draw, their Renyi
divergence of order a is then at most a e**2 / 2, and for n independent draws it is n times that. By
Hoelder's inequality with the best order, an event that has the chance p under the table has a
chance of at most q under the true law, where

    sqrt(-log q) = sqrt(-log p) - slack,   slack = e sqrt(n / 2).

"The test gives p or less" is such an event, so q is a valid p-value. That holds for every test at
once, and for any n. With e = 1e-10 and a million draws, p = 1e-6 becomes 1.0000005e-6.

The limit. The bound is strict if e bounds the error everywhere. We use the root of the error's mean
square, which gives the same divergence to second order, and the error itself is an estimate.
"""

import math

from workbench.validation.reports.findings import Finding, note

#: With more slack than this, only gross faults can fail, so nothing passes.
_MOST_SLACK = 4.0
#: Less slack than this changes a p-value of 1e-6 by under a tenth, so it gets no note.
_SLACK_WORTH_A_NOTE = 0.01
_LEAST_PVALUE = 1e-308


def slack_of(error: float, n: int) -> float:
    """Return the slack for n draws, whose density has this relative error."""
    return error * math.sqrt(n / 2)


def widened(pvalue: float, slack: float) -> float:
    """Return a p-value that allows for the slack.

    >>> f"{widened(1e-12, slack=1):.1e}"
    '1.4e-08'
    """
    if not slack or not pvalue < 1 or (not pvalue and slack < _SLACK_WORTH_A_NOTE):
        return pvalue
    depth = math.sqrt(-math.log(max(pvalue, _LEAST_PVALUE)))
    return math.exp(-(max(depth - slack, 0) ** 2))


def narrowed(alpha: float, slack: float) -> float:
    """Return the p-value that `widened` turns into `alpha`, from which a check's reach follows."""
    if not slack:
        return alpha
    return max(math.exp(-((math.sqrt(-math.log(alpha)) + min(slack, _MOST_SLACK)) ** 2)), 1e-300)


def notes_on(error: float, slack: float) -> list[Finding]:
    """Say that the tests were widened, if that matters, or that they were widened too far."""
    known = f"The law could be integrated only to a relative error of {error:.1g}"
    if slack > _MOST_SLACK:
        text = f"{known}, which hides too much at this number of draws. Check fewer draws."
        return [note("too-coarse", text)]
    if slack > _SLACK_WORTH_A_NOTE:
        return [note("widened", f"{known}, and the tests allow for that.")]
    return []
