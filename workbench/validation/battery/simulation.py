"""P-values by simulation, which are sharper than bounds but cannot reach far into a tail."""

import numpy as np

from workbench.validation.values.sample import Floats

RUNS = 40_000
WORTH_IT_FROM_ALPHA = 1e-3
_LEAST_HITS = 20


def generator() -> np.random.Generator:
    """Seeded, so that the same data always gets the same report."""
    return np.random.default_rng(0)


def pvalue(statistic: float, simulated: Floats, bound: float) -> float:
    """The share of runs at least as extreme, or `bound` where too few are to tell.

    Counting the data as one more run makes it a true p-value: Barnard's Monte Carlo test.
    """
    hits = int((simulated >= statistic * (1 - 1e-9)).sum())
    share = (max(hits, _LEAST_HITS) + 1) / (simulated.size + 1)
    return share if hits >= _LEAST_HITS else min(share, bound)
