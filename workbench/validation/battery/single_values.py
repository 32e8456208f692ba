"""One value of a discrete law that comes too often or too seldom, among however many.

Each value's share of alpha is its own probability. Those sum to 1, even over endless values.

Values that cannot occur. One is proof, so this test spends none of the error budget.

Classes too rare to judge one by one, grouped by how rare they are.

Values that come again and again, although the law is continuous.

A value may have all the probability that rounds to it on the data's own grid, and the law's grain
besides. As for single values, that allowance is also its share of alpha.
"""

import numpy as np
from scipy import stats

from workbench.validation.battery.base import (
    OWN_FAULT,
    SIDE_EFFECT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.battery.exact import binomial_pvalues, combined
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.discrete import DiscreteLaw, Stretches
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.grids import FloatGrid, Grid
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount


def _likeliest_absent(values: Floats, stretches: Stretches) -> Floats:
    """The likeliest value that never came, if there is one."""
    inside, index = stretches.holding(values)
    has_gap = np.bincount(index, minlength=stretches.size.size) < stretches.size
    if not has_gap.any():
        return np.empty(0)
    best = np.where(has_gap, stretches.each, 0).argmax()
    present = values[inside][index == best]
    first = stretches.start[best] + stretches.step[best] * np.arange(present.size + 1)
    return np.setdiff1d(first, present)[:1]


def single_values(evidence: Evidence) -> Result:
    sample, law, n = evidence.singles, evidence.law, evidence.singles.n
    assert isinstance(law, DiscreteLaw)
    values = np.append(sample.values, _likeliest_absent(sample.values, law.stretches))
    counts = np.append(sample.counts, 0)[: values.size]
    # A value that came once is not too common, and is too rare only where many were due.
    doubtful = (counts != 1) | (values.size == 1)
    inside, index = law.stretches.holding(values)
    doubtful[inside] |= n * law.stretches.each[index] > 1
    values, counts = values[doubtful], counts[doubtful]
    pass_message = "No single value comes too often or too seldom."
    masses = np.maximum(law.mass(values), 1e-300)
    far = np.flatnonzero((counts - n * masses) ** 2 > 2 * n * masses * (1 - masses))
    if not far.size:
        return Result(0.0, 1.0, pass_message, Alarm("", ""))

    pvalues = binomial_pvalues(counts[far], n, masses[far]) / masses[far]
    surprise = abs(counts - n * masses)[far] / np.sqrt(masses[far])
    worst = far[np.lexsort((-surprise, pvalues))[0]]
    count, expected = int(counts[worst]), n * masses[worst]
    how = "often" if count > expected else "seldom"
    noun = {"numbers": "The value", "classes": "Class", "labels": "The outcome"}[law.outcomes]
    text = (
        f"{noun} {law.name(values[worst])} comes too {how}: {count:,} times in {n:,}, where about "
        f"{amount(expected)} are due."
    )
    if (others := int((pvalues < evidence.alpha).sum()) - 1) > 0:
        text += f" {others:,} more {'is' if others == 1 else 'are'} off too."
    is_own = law.outcomes != "numbers" or evidence.marginal.bulk_fits
    alarm = Alarm(f"value-too-{how}", text, priority=OWN_FAULT if is_own else SIDE_EFFECT)
    return Result(float(count), combined([pvalues.min()]), pass_message, alarm)


def _single_values_applies(evidence: Evidence) -> bool:
    return isinstance(evidence.law, DiscreteLaw) and bool(evidence.law.stretches.size.sum() > 2)


SINGLE_VALUES = Test("single-values", "distribution", 0.25, single_values, _single_values_applies)


NOT_FINITE, IMPOSSIBLE, AT_UPPER_BOUND = "not-finite", "impossible-value", "at-upper-bound"


def support(evidence: Evidence) -> Result:
    seen, law, problems = evidence.marginal.support, evidence.law, []
    of_all = f"of {seen.n:,} values"
    if seen.not_finite:
        problems.append(f"{seen.not_finite:,} {of_all} are NaN or infinite.")
    if seen.outside:
        such = ", ".join(seen.examples)
        problems.append(f"{seen.outside:,} {of_all} cannot occur under this law, such as {such}.")
        problems.append(law.hint(seen.n, seen.lowest, seen.highest))
    at_end = seen.at_open_end
    at_end = 0 if at_end and law.may_reach_open_end(seen.n, seen.lowest, at_end) else at_end
    if at_end and law.open_end is not None:
        problems.append(
            f"{at_end:,} {of_all} reach the upper bound {law.name(law.open_end)}, which a uniform "
            "sampler must stay below. If this one may reach it, pass closed=True."
        )
    alarm = Alarm(
        NOT_FINITE if seen.not_finite else IMPOSSIBLE if seen.outside else AT_UPPER_BOUND,
        " ".join(filter(None, problems)),
        "rounding to nearest after scaling or a cast" if at_end and not seen.outside else "",
    )
    count = seen.not_finite + seen.outside + at_end
    return Result(float(count), float(not count), "Every value can occur under the law.", alarm)


SUPPORT = Test("support", "distribution", 0, support, priority=90)


def _bands(probs: Floats) -> Counts:
    """Each class's band, from 0 for the rarest. A band spans a factor of 4 in probability.

    Classes of 1/128 and up are not rare, and share the last band.
    """
    band = np.clip(np.frexp(probs)[1] // 2, -32, -3).astype(np.int64) + 32
    return np.asarray(np.cumsum(np.bincount(band) > 0)[band] - 1)


def _rare_classes_applies(evidence: Evidence) -> bool:
    probs = evidence.law.probs if isinstance(evidence.law, TableLaw) else np.ones(1)
    return probs.size > 2 and bool(_bands(np.array([probs.min(), probs.max()])).any())


def _alarm(share: float, mass: float, counted: str, *, others_come: bool) -> Alarm:
    """Any wrong law moves the rare classes, so only a loss or a small excess has a known cause.

    A sampler that is stuck loses them too, so a loss has one only if the common classes come.
    """
    if share < 0.5 * mass:
        cause = "a CDF summed in low precision, or truncation such as top-p"
        cause = cause if share < 0.02 * mass and others_come else ""
        return Alarm("rare-classes-lost", f"Rare classes are lost: {counted}", cause)
    if share > 1.2 * mass:
        cause = "a floor or an added epsilon" if 10 * mass < share < 0.01 else ""
        return Alarm("rare-classes-too-often", f"Rare classes come too often: {counted}", cause)
    return Alarm("rare-classes-off", f"Rare classes are off: {counted}", priority=SIDE_EFFECT)


def rare_classes(evidence: Evidence) -> Result:
    sample, law = evidence.sample, evidence.law
    assert isinstance(law, TableLaw)
    n, band = sample.n, _bands(law.probs)
    counts = sample.count_at_most(law.values) - sample.count_below(law.values)
    # Every band but the commonest, together with all that are rarer.
    observed = np.cumsum(np.bincount(band, counts.astype(np.float64)))[:-1].astype(np.int64)
    masses = np.cumsum(np.bincount(band, law.probs), dtype=np.float64)[:-1]
    pvalues = binomial_pvalues(observed, n, masses)
    worst = int(pvalues.argmin())
    rare = law.values[band <= worst]
    which = (
        f"are among the {rare.size:,} rarest classes"
        if rare.size > 1
        else f"equal {law.name(rare[0])}"
    )
    due = amount(n * masses[worst])
    counted = f"{observed[worst]:,} of {n:,} values {which}, where about {due} should be."
    pass_message = f"Rare classes come as often as they should. The most unusual group: {counted}"
    others_come = bool(law.probs[counts > 0].sum() > 0.5) and sample.values.size > 1
    alarm = _alarm(observed[worst] / n, masses[worst], counted, others_come=others_come)
    return Result(float(observed[worst]), combined(pvalues), pass_message, alarm)


RARE_CLASSES = Test(
    "rare-classes", "distribution", 0.3, rare_classes, _rare_classes_applies, priority=50
)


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
    pass_message, fine = "No value comes more often than the data's grid explains.", 2 * grain
    most = 1 if sample.values.size == n else int(sample.counts.max())
    is_plain = stats.binom.sf(most - 1, n, grain) >= grain  # spares the law's CDF
    if is_plain and _chance_of_repeats(n - sample.values.size, n, fine) == 1:
        return Result(float(most), 1.0, pass_message, Alarm("", ""))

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
        alarm = Alarm("ties", text, priority=OWN_FAULT)
    else:
        text = (
            f"One value comes too often for a continuous law: {count:,} of {n:,} equal "
            f"{_name(evidence, values[worst])}, where rounding explains {amount(expected)}."
        )
        is_own = count > 3 * expected or evidence.marginal.bulk_fits
        is_end = sample.values.size > 2 and values[worst] in sample.values[[0, -1]]
        cause = "clipping" if is_own and is_end else ""
        alarm = Alarm("atom", text, cause, OWN_FAULT if is_own else SIDE_EFFECT)
    return Result(float(count), combined([pvalues[worst], in_all]), pass_message, alarm)


def _name(evidence: Evidence, x: float) -> str:
    """The values at an end of the law are merged, a little inside it."""
    seen, law = evidence.marginal.support, evidence.law
    ends = np.array([seen.lowest, seen.highest])
    return law.name(next(iter(ends[(law.recorded(ends) == x) & law.possible(ends)]), x))


ATOMS = Test("atoms", "distribution", 0.25, atoms, lambda e: isinstance(e.law, ContinuousLaw))
