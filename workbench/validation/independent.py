"""`independent`, which tests whether streams of values have nothing to do with each other.

This module reads the user's arguments. `independence/` explains the method, and does the work.
"""

from typing import Any

from workbench.validation.battery.exact import read_alpha
from workbench.validation.independence.conclusion import judge_streams
from workbench.validation.independence.reading import named_streams, read_streams
from workbench.validation.reports.repeating import Argument, with_call
from workbench.validation.reports.report import Report, stamped


def independent(a: Any, b: Any = None, *more: Any, alpha: float = 1e-6) -> Report:
    """Test whether streams of values are independent of each other, whatever their laws.

    A pair fails if the two are equal, if one is the other shifted by any lag, or if they were made
    from the same uniforms, as when two workers or ranks share a seed. The report names the pair.

    A stream is an array of any library, shape and dtype, a `Mask`, or a list of values, labels or
    arrays. Lengths may differ. One list of streams may be passed alone, and so may one mapping,
    whose keys then name them. Two arguments are called a and b, and more are numbered from 0.

    Independent streams fail with probability at most `alpha`, over all pairs together, provided
    that one of each pair is in random order. Where both have a trend or a pattern, that is taken
    out first; if it cannot be, and the streams agree, the verdict is inconclusive.

    >>> import numpy as np
    >>> u, v = np.random.default_rng(0).random((2, 10_000))
    >>> independent(u < 0.1, v < 0.1).verdict, independent(u < 0.1, u < 0.5).verdict
    ('pass', 'fail')
    >>> independent({"rank 0": u, "rank 1": v, "rank 2": u[500:]}).failures[0].name
    'rank 0 and rank 2'
    """
    alpha = read_alpha(alpha)
    given = [a] if b is None and not more else [a, b, *more]
    named = named_streams(given)
    report = stamped(judge_streams(read_streams(named), alpha), given=named.values())
    if len(given) == 2:
        arguments = [Argument(a, "a", "the first stream"), Argument(b, "b", "the second")]
    else:
        arguments = [Argument(given if more else a, "streams", "all of them")]
    return with_call(report, independent, arguments, {"alpha": alpha})
