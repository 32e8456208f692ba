"""Values that come again and again, although the law is continuous.

A value may have all the probability that rounds to it on the data's own grid, and the law's grain
besides. As for single values, that allowance is also its share of alpha.
"""

import numpy as np
from scipy import stats

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import (
    OWN_FAULT,
    SIDE_EFFECT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.values.grids import FloatGrid, Grid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

#: With fewer, the grid of rounded data cannot be recognised.
LEAST_VALUES = 8
_MOST_CANDIDATES, _LIMITS = 2**16, 8


def _allowance(law: ContinuousLaw, x: Floats, grids: tuple[Grid, ...], grain: float) -> Floats:
    masses = []
    for grid in grids:
        down, up = grid.gap(x, -1), grid.gap(x, 1)
        # Rounding twice can put three floats' shares on one. A step may round down, up or nearest.
        shares = [(1.5, 1.5)] if isinstance(grid, FloatGrid) else [(0, 1), (0.5, 0.5), (1, 0)]
        masses += [law.mass_around(x, below * down, above * up) for below, above in shares]
    return np.asarray(np.minimum(np.max(masses, axis=0) + grain, 1))


def _chance_of_repeats(repeats: int, n: int, allowance: float) -> float:
    """A draw equals one of t earlier ones with chance t * allowance at most: Chernoff's bound."""
    mean = allowance * n * n / 2
    return float(np.exp(repeats - mean - repeats * np.log(repeats / mean))) if repeats > mean else 1


def atoms(evidence: Evidence) -> Result:
    sample, law, n = evidence.singles, evidence.law, evidence.singles.n
    assert isinstance(law, ContinuousLaw)
    if n < LEAST_VALUES:
        raise CannotRun(f"It needs {LEAST_VALUES} values, to tell rounding from an atom.")
    grain = law.grain
    calm, fine = "No value comes more often than the data's grid explains.", 2 * grain
    most = 1 if sample.values.size == n else int(sample.counts.max())
    is_plain = stats.binom.sf(most - 1, n, grain) >= grain  # spares the law's CDF
    if is_plain and _chance_of_repeats(n - sample.values.size, n, fine) == 1:
        return Result(float(most), 1.0, calm, Alarm("", ""))

    tied = np.flatnonzero(sample.counts > 1)
    tied = tied[np.argsort(-sample.counts[tied], kind="stable")[:_MOST_CANDIDATES]]
    values, counts = sample.values[tied], sample.counts[tied]
    allowed = _allowance(law, values, (law.grid, *evidence.resolution), grain)
    pvalues = stats.binom.sf(counts - 1, n, allowed) / allowed
    # Repeats are also counted together, over the values whose allowance is within each limit.
    limits = fine * 4.0 ** np.arange(_LIMITS)
    totals = [int((counts - 1)[allowed <= limit].sum()) for limit in limits]
    chances = [_chance_of_repeats(total, n, at) for total, at in zip(totals, limits, strict=True)]
    repeats, limit = totals[int(np.argmin(chances))], limits[np.argmin(chances)]
    in_all, worst = combined(chances), int(pvalues.argmin())
    count, expected = int(counts[worst]), n * allowed[worst]
    if in_all < pvalues[worst] or count < 0.1 * repeats:
        text = (
            f"Values repeat, although the law is continuous: {repeats:,} of {n:,} equal an earlier "
            f"one, where {amount(limit * n * n / 2)} at most should."
        )
        alarm = Alarm("ties", text, telling=OWN_FAULT)
    else:
        text = (
            f"One value comes too often for a continuous law: {count:,} of {n:,} equal "
            f"{_name(evidence, values[worst])}, where rounding explains {amount(expected)}."
        )
        is_own = count > 3 * expected or evidence.marginal.bulk_fits
        is_end = sample.values.size > 2 and values[worst] in sample.values[[0, -1]]
        cause = "clipping" if is_own and is_end else ""
        alarm = Alarm("atom", text, cause, OWN_FAULT if is_own else SIDE_EFFECT)
    return Result(float(count), combined([pvalues[worst], in_all]), calm, alarm)


def _name(evidence: Evidence, x: float) -> str:
    """The values at an end of the law are merged, a little inside it."""
    seen, law = evidence.marginal.support, evidence.law
    ends = np.array([seen.lowest, seen.highest])
    return law.name(next(iter(ends[(law.recorded(ends) == x) & law.possible(ends)]), x))


TEST = Test("atoms", "distribution", 0.25, atoms, lambda e: isinstance(e.law, ContinuousLaw))
