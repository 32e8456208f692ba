"""One error budget for many p-values."""

import numbers
from collections.abc import Iterable
from typing import Any

#: The part of alpha for the tests of independence. The tests of distribution keep to the rest
#: even where those do not run, so that values and their counts get the same verdict.
ORDER_SHARE = 0.18


def read_alpha(alpha: Any) -> float:
    if not isinstance(alpha, numbers.Real) or isinstance(alpha, bool):
        raise TypeError(f"alpha must be a number, but is {alpha!r}")
    if not 1e-100 <= float(alpha) < 1:
        raise ValueError(f"alpha must be at least 1e-100 and below 1, but is {alpha}")
    return float(alpha)


def combined(pvalues: Iterable[float], shares: Iterable[float] | float | None = None) -> float:
    """One p-value for several tests, whose shares of alpha sum to at most 1; by default, equal.

    It is the least p-value over its share, which holds however the tests depend on each other,
    by Boole's inequality (the weighted Bonferroni bound). What is no probability counts as 0.
    """
    pvalues = list(pvalues)
    shares = 1 / max(len(pvalues), 1) if shares is None else shares
    each = shares if isinstance(shares, Iterable) else [shares] * len(pvalues)
    pairs = zip(pvalues, each, strict=True)
    return float(min([1, *(p / s if 0 < p < s else p > 0 for p, s in pairs)]))
