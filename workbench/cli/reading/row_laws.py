"""The laws of whole rows that the command line can name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from workbench import laws
from workbench.validation.laws.pmfs import MOST_PARAMETER


class RowFamily(NamedTuple):
    make: Callable[..., Any]
    needed: list[str]
    optional: tuple[str, ...] = ()


def _multinomial(n: float, p: list[float]) -> Any:
    if np.ndim(n) or not (0 <= n <= MOST_PARAMETER and n == int(n)):
        raise ValueError(f"n must be a whole number from 0 to 1e15, but is {n}")
    if np.ndim(p) != 1:
        raise ValueError(f"{p} is not a list of probabilities")
    # SciPy would change the last probability to make them sum to 1.
    total = sum(p)
    if not (abs(total - 1) <= 1e-8 and min(p) >= 0):
        raise ValueError(f"p must be 0 or more and sum to 1, but sums to {total:.10g}")
    return stats.multinomial(int(n), [each / total for each in p])


def _multivariate_normal(mean: list[float], cov: Any = 1) -> Any:
    if np.size(mean) > 2**10:
        raise ValueError(f"mean may have {2**10:,} coordinates")
    return stats.multivariate_normal(mean, cov, allow_singular=True)


ROW_FAMILIES = {
    "multinomial": RowFamily(_multinomial, ["n", "p"]),
    "multivariate_hypergeom": RowFamily(stats.multivariate_hypergeom, ["m", "n"]),
    "multivariate_normal": RowFamily(_multivariate_normal, ["mean"], ("cov",)),
    "dirichlet": RowFamily(stats.dirichlet, ["alpha"]),
    "Permutation": RowFamily(laws.Permutation, ["n"], ("start",)),
    "WithoutReplacement": RowFamily(
        laws.WithoutReplacement, ["weights", "k"], ("in_draw_order", "start")
    ),
    "Bits": RowFamily(laws.Bits, ["width"]),
}
