"""fn(n, p, size), on both sides of each switch of method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand


def _shortcuts(n: int, p: float) -> dict[str, Any]:
    """The laws of the two approximations that stand in for a binomial."""
    bell = stats.norm(n * p, (n * p * (1 - p)) ** 0.5)
    edges = np.r_[-np.inf, np.arange(n) + 0.5, np.inf]
    return {
        "a Poisson approximation in place of the binomial": stats.poisson(n * p),
        "a normal approximation in place of the binomial": np.diff(bell.cdf(edges)),
    }


def _cases(inputs: Inputs) -> Iterator[Case]:
    def case(n: float, p: float, draws: int = 100_000, **details: Any) -> Case:
        n, p = int(inputs.exact(n)), inputs.exact(p)
        return follows(
            f"n {n:,}, p {p:.6g}",
            (n, p),
            stats.binom(n, p),
            Demand(draws, scale=max(n, 1)),
            **details,
        )

    p = inputs.exact(0.3)
    suspects = {
        "p taken for 1 - p": stats.binom(10, 1 - p),
        "one trial too few": stats.binom(9, p),
        "one trial too many": stats.binom(11, p),
    }
    yield case(10, 0.3, level="core", suspects=suspects)
    yield case(100, 0.4, level="core")
    swapped = {"p swapped for 1 - p, and not swapped back": stats.binom(40, 1 - inputs.exact(0.9))}
    yield case(40, 0.9, level="core", suspects=swapped)
    yield from small_calls((12, 0.25), stats.binom(12, 0.25))
    for n, p in ((1, 0.3), (20, 0.4), (100, 0.09), (200, 0.99), (1000, 0.001)):
        yield case(n, p)
    for n, p in (
        (20, 0.5),
        (40, 0.3),
        (59, 0.5),
        (61, 0.5),
        (200, 0.75),
        (1000, 0.02),
        (1000, 0.3),
    ):
        yield case(n, p)
    for n, p in ((7, 0), (7, 1), (1000, 1)):
        yield case(n, p, 1000)
    yield case(0, 0.5, 1000, level="extreme")
    yield case(100, 2.0**-7, 4_000_000, suspects=_shortcuts(100, 2.0**-7), weight=4)
    yield case(4096, 2.0**-5, 2_000_000, suspects=_shortcuts(4096, 2.0**-5), weight=3)
    yield case(1459, 0.4)
    yield case(10_000, 0.5)
    huge = [
        (1e6, 0.5),
        (1e6, 2.0**-19),
        (1e8, 0.5),
        (1e8, 2.0**-26),
        (2**33, 0.5),
        (2**40, 0.25),
        (2**40, 2.0**-38),
    ]
    for trials, p in huge if inputs.format.overflow_exponent > 40 else []:
        yield case(trials, p, 50_000, level="extreme")


KIND = Kind("binomial", arguments="n, p, size", cases=_cases)
