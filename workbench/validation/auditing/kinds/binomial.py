"""fn(n, p, size), on both sides of each switch of method."""

from collections.abc import Iterator
from typing import Any

from scipy import stats

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.pace import Demand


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

    inversion = "a mistake in the method for small means, such as a CDF walk that stops early"
    rejection = "a mistake in the method for large means, which most samplers switch to at 10 or 30"
    precision = "arithmetic in too few bits, or a count that overflows"
    p = inputs.exact(0.3)
    suspects = {
        "p taken for 1 - p": stats.binom(10, 1 - p),
        "one trial too few": stats.binom(9, p),
        "one trial too many": stats.binom(11, p),
    }
    yield case(10, 0.3, level="core", suspects=suspects)
    yield case(100, 0.4, level="core", cause=rejection)
    yield case(40, 0.9, level="core", cause="a mistake in swapping p for 1 - p")
    yield from small_calls((12, 0.25), stats.binom(12, 0.25))
    for n, p in ((1, 0.3), (20, 0.4), (100, 0.09), (200, 0.99), (1000, 0.001)):
        yield case(n, p, cause=inversion)
    for n, p in (
        (20, 0.5),
        (40, 0.3),
        (59, 0.5),
        (61, 0.5),
        (200, 0.75),
        (1000, 0.02),
        (1000, 0.3),
    ):
        yield case(n, p, cause=rejection)
    for n, p in ((7, 0), (7, 1), (1000, 1)):
        yield case(n, p, 1000, cause="a division by zero or log 0 at the edge")
    yield case(0, 0.5, 1000, level="extreme")
    shortcut = "a Poisson or normal approximation in place of the binomial"
    yield case(100, 2.0**-7, 4_000_000, cause=shortcut, weight=4)
    yield case(4096, 2.0**-5, 2_000_000, cause=shortcut, weight=3)
    yield case(1459, 0.4, cause="(1 - p)**n underflowing to zero")
    yield case(10_000, 0.5, cause=rejection)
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
        yield case(trials, p, 50_000, level="extreme", cause=precision)


KIND = Kind("binomial", arguments="n, p, size", cases=_cases)
