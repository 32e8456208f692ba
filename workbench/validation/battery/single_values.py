"""Four tests of particular values, which cells of many values would hide.

`support` counts the values that cannot occur. One such value is proof, so the p-value is 0 or 1,
and the test spends none of alpha.

`single-values` seeks one value of a discrete law that comes too often or too seldom. A value's
count is binomial, and gets a two-sided exact p-value. A law may have endless values, so they cannot
share alpha equally. Instead each value's share is its own probability, and those sum to 1. For
example, a value of probability 1e-9 that comes twice in 1,000 draws has a tail of 5e-13. Doubling
that and dividing by the share gives a p-value of 0.001.

`rare-classes` judges classes that are too rare to judge one by one. They are sorted into *bands* by
their probability. Each band is counted together with all the rarer ones, and that count is binomial
too. These nested groups share alpha equally.

`atoms` seeks values that come again and again although the law is continuous. Stored values are
rounded, so some repeats are due. A value's *allowance* is all the probability that could round to
it on the data's grid, plus the law's *grain*, which allows for the grid of the uniforms from which
a sound sampler starts. Two p-values have half of alpha each:

- One value comes too often. As for single values, this is the binomial tail over the value's share,
  with the allowance in place of its unknown probability. The ratio grows with that probability
  while the count is above its mean, so using the allowance can only raise the p-value.
- Many values repeat a little. Among the values whose allowance is at most a, draw number t equals
  an earlier one with a chance of at most t a, whatever came before. So the number of repeats obeys
  Chernoff's bound for a Poisson count with mean a n**2 / 2. Eight limits a share alpha equally.

The tests are our own. `exact.py` explains the sharing of alpha.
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

#: These are the codes with which `support` can fail.
NOT_FINITE = "not-finite"
IMPOSSIBLE = "impossible-value"
AT_UPPER_BOUND = "at-upper-bound"

#: With fewer values, the grid of rounded data cannot be recognised, so atoms are not judged.
LEAST_VALUES = 8
#: Only so many of the most repeated values get an allowance, for which the law's CDF is needed.
_MOST_ATOMS = 2**16
#: The limits on the allowance are these multiples of twice the law's grain.
_LIMIT_FACTORS = 4.0 ** np.arange(8)


# Values that cannot occur.


def support(evidence: Evidence) -> Result:
    """Fail the data if any value is not finite, is impossible, or reaches an open upper bound."""
    found = evidence.marginal.support
    law = evidence.law
    of_all = f"of {found.n:,} values"
    problems = []
    if found.not_finite:
        problems.append(f"{found.not_finite:,} {of_all} are NaN or infinite.")
    if found.outside:
        such = ", ".join(found.examples)
        problems.append(f"{found.outside:,} {of_all} cannot occur under this law, such as {such}.")
        problems.append(law.hint(found.n, found.lowest, found.highest))
    at_end = found.at_open_end
    if at_end and law.may_reach_open_end(found.n, found.lowest, at_end):
        at_end = 0
    if at_end and law.open_end is not None:
        problems.append(
            f"{at_end:,} {of_all} reach the upper bound {law.name(law.open_end)}, which a uniform "
            "sampler must stay below. If this one may reach it, pass closed=True."
        )
    if found.not_finite:
        code = NOT_FINITE
    elif found.outside:
        code = IMPOSSIBLE
    else:
        code = AT_UPPER_BOUND
    cause = "rounding to nearest after scaling or a cast" if at_end and not found.outside else ""
    count = found.not_finite + found.outside + at_end
    return Result(
        statistic=float(count),
        pvalue=0.0 if count else 1.0,
        pass_message="Every value can occur under the law.",
        alarm=Alarm(code, " ".join(filter(None, problems)), cause),
    )


SUPPORT = Test("support", "distribution", weight=0, run=support, priority=90)


# One value of a discrete law.


def _likeliest_absent(values: Floats, stretches: Stretches) -> Floats:
    """Return an array that holds the likeliest value that never came, or is empty if all came."""
    inside, index = stretches.holding(values)
    lacks_a_value = np.bincount(index, minlength=stretches.size.size) < stretches.size
    if not lacks_a_value.any():
        return np.empty(0)
    best = np.where(lacks_a_value, stretches.each, 0).argmax()
    present = values[inside][index == best]
    # If k values of the stretch came, one of its first k + 1 did not.
    first_few = stretches.start[best] + stretches.step[best] * np.arange(present.size + 1)
    return np.setdiff1d(first_few, present)[:1]


def single_values(evidence: Evidence) -> Result:
    """Judge the count of every value that came, and of the likeliest one that did not."""
    sample = evidence.singles
    n = sample.n
    law = evidence.law
    assert isinstance(law, DiscreteLaw)
    values = np.append(sample.values, _likeliest_absent(sample.values, law.stretches))
    counts = np.append(sample.counts, 0)[: values.size]

    # Two quick screens spare most of the work. Leaving a value out cannot raise a false alarm.
    # A value that came once is not too common, and is too rare only where many were due.
    doubtful = (counts != 1) | (values.size == 1)
    inside, index = law.stretches.holding(values)
    doubtful[inside] |= n * law.stretches.each[index] > 1
    values, counts = values[doubtful], counts[doubtful]
    masses = np.maximum(law.mass(values), 1e-300)
    far = np.flatnonzero((counts - n * masses) ** 2 > 2 * n * masses * (1 - masses))
    pass_message = "No single value comes too often or too seldom."
    if not far.size:
        return Result(0.0, 1.0, pass_message, Alarm("", ""))

    pvalues = binomial_pvalues(counts[far], n, masses[far]) / masses[far]
    surprise = abs(counts - n * masses)[far] / np.sqrt(masses[far])
    worst = far[np.lexsort((-surprise, pvalues))[0]]
    count = int(counts[worst])
    expected = n * masses[worst]
    how = "often" if count > expected else "seldom"
    noun = {"numbers": "The value", "classes": "Class", "labels": "The outcome"}[law.outcomes]
    text = (
        f"{noun} {law.name(values[worst])} comes too {how}: {count:,} times in {n:,}, where about "
        f"{amount(expected)} are due."
    )
    others = int((pvalues < evidence.alpha).sum()) - 1
    if others > 0:
        text += f" {others:,} more {'is' if others == 1 else 'are'} off too."
    is_the_fault = law.outcomes != "numbers" or evidence.marginal.bulk_fits
    alarm = Alarm(f"value-too-{how}", text, priority=OWN_FAULT if is_the_fault else SIDE_EFFECT)
    return Result(float(count), combined([pvalues.min()]), pass_message, alarm)


def _has_three_values(evidence: Evidence) -> bool:
    """Say whether the law is discrete with over two values. Other tests judge a single rate."""
    return isinstance(evidence.law, DiscreteLaw) and bool(evidence.law.stretches.size.sum() > 2)


SINGLE_VALUES = Test(
    "single-values", "distribution", weight=0.25, run=single_values, applies=_has_three_values
)


# Rare classes.


def _bands(probs: Floats) -> Counts:
    """Number each class's band, from 0 for the rarest. A band spans a factor of 4 in probability.

    Classes of 1/128 and up are not rare, and share the last band. Empty bands get no number.
    """
    exponents = np.frexp(probs)[1]
    band = np.clip(exponents // 2, -32, -3).astype(np.int64) + 32
    return np.asarray(np.cumsum(np.bincount(band) > 0)[band] - 1)


def _rare_classes_alarm(share: float, mass: float, counted: str, *, others_come: bool) -> Alarm:
    """Word the alarm for rare classes that make up `share` of the data, and `mass` of the law.

    Any wrong law moves the rare classes, so only a loss or a small excess has a known cause. A
    sampler that is stuck loses them too, so a loss has a cause only if the common classes come.
    """
    if share < 0.5 * mass:
        cause = ""
        if share < 0.02 * mass and others_come:
            cause = "a CDF summed in low precision, or truncation such as top-p"
        return Alarm("rare-classes-lost", f"Rare classes are lost: {counted}", cause)
    if share > 1.2 * mass:
        cause = "a floor or an added epsilon" if 10 * mass < share < 0.01 else ""
        return Alarm("rare-classes-too-often", f"Rare classes come too often: {counted}", cause)
    return Alarm("rare-classes-off", f"Rare classes are off: {counted}", priority=SIDE_EFFECT)


def rare_classes(evidence: Evidence) -> Result:
    """Judge the count of each band but the commonest, together with all the rarer bands."""
    sample = evidence.sample
    n = sample.n
    law = evidence.law
    assert isinstance(law, TableLaw)
    band = _bands(law.probs)
    counts = sample.count_at_most(law.values) - sample.count_below(law.values)
    observed = np.cumsum(np.bincount(band, counts.astype(np.float64)))[:-1].astype(np.int64)
    masses = np.cumsum(np.bincount(band, law.probs), dtype=np.float64)[:-1]
    pvalues = binomial_pvalues(observed, n, masses)
    worst = int(pvalues.argmin())

    rare = law.values[band <= worst]
    if rare.size > 1:
        which = f"are among the {rare.size:,} rarest classes"
    else:
        which = f"equal {law.name(rare[0])}"
    due = amount(n * masses[worst])
    counted = f"{observed[worst]:,} of {n:,} values {which}, where about {due} should be."
    pass_message = f"Rare classes come as often as they should. The most unusual group: {counted}"
    others_come = bool(law.probs[counts > 0].sum() > 0.5) and sample.values.size > 1
    share = observed[worst] / n
    alarm = _rare_classes_alarm(share, masses[worst], counted, others_come=others_come)
    return Result(float(observed[worst]), combined(pvalues), pass_message, alarm)


def _has_rare_classes(evidence: Evidence) -> bool:
    """Say whether the law is a table of over two classes, which fall into more than one band."""
    law = evidence.law
    if not isinstance(law, TableLaw) or law.probs.size <= 2:
        return False
    return bool(_bands(np.array([law.probs.min(), law.probs.max()])).any())


RARE_CLASSES = Test(
    "rare-classes",
    "distribution",
    weight=0.3,
    run=rare_classes,
    applies=_has_rare_classes,
    priority=50,
)


# Atoms: values of a continuous law that come again.


def _allowances(law: ContinuousLaw, x: Floats, grids: tuple[Grid, ...]) -> Floats:
    """Return the most probability that a sound sampler could put on each x, on any of the grids."""
    masses = []
    for grid in grids:
        down, up = grid.gap(x, -1), grid.gap(x, 1)
        # These say how many steps below and above x may round to it. Rounding twice can put three
        # floats' shares on one. A grid of fixed steps may round down, to nearest or up.
        reaches = [(1.5, 1.5)] if isinstance(grid, FloatGrid) else [(0, 1), (0.5, 0.5), (1, 0)]
        masses += [law.mass_around(x, below * down, above * up) for below, above in reaches]
    return np.asarray(np.minimum(np.max(masses, axis=0) + law.grain, 1))


def _chance_of_repeats(repeats: int, n: int, allowance: float) -> float:
    """Bound the chance of so many repeats in n draws, among values of at most this probability."""
    mean = allowance * n * n / 2
    if repeats <= mean:
        return 1
    return float(np.exp(repeats - mean - repeats * np.log(repeats / mean)))


def _atom_name(evidence: Evidence, x: float) -> str:
    """Name a value as it came. A law records the values at its ends a little inside them."""
    law = evidence.law
    ends = np.array([evidence.marginal.support.lowest, evidence.marginal.support.highest])
    originals = ends[(law.recorded(ends) == x) & law.possible(ends)]
    return law.name(originals[0] if originals.size else x)


def _atom_alarm(evidence: Evidence, value: float, count: int, expected: float) -> Alarm:
    sample = evidence.singles
    text = (
        f"One value comes too often for a continuous law: {count:,} of {sample.n:,} equal "
        f"{_atom_name(evidence, value)}, where rounding explains {amount(expected)}."
    )
    is_the_fault = count > 3 * expected or evidence.marginal.bulk_fits
    is_at_an_end = sample.values.size > 2 and value in sample.values[[0, -1]]
    cause = "clipping" if is_the_fault and is_at_an_end else ""
    return Alarm("atom", text, cause, priority=OWN_FAULT if is_the_fault else SIDE_EFFECT)


def atoms(evidence: Evidence) -> Result:
    """Judge the most repeated value of a continuous law, and all the repeats together."""
    sample = evidence.singles
    n = sample.n
    law = evidence.law
    assert isinstance(law, ContinuousLaw)
    if n < LEAST_VALUES:
        raise CannotRun(f"It needs {LEAST_VALUES} values, to tell rounding from an atom.")
    pass_message = "No value comes more often than the data's grid explains."
    limits = 2 * law.grain * _LIMIT_FACTORS
    # If the grain alone explains the repeats, no allowance is needed, which spares the law's CDF.
    largest_count = 1 if sample.values.size == n else int(sample.counts.max())
    grain_explains_it = stats.binom.sf(largest_count - 1, n, law.grain) >= law.grain
    if grain_explains_it and _chance_of_repeats(n - sample.values.size, n, limits[0]) == 1:
        return Result(float(largest_count), 1.0, pass_message, Alarm("", ""))

    tied = np.flatnonzero(sample.counts > 1)
    tied = tied[np.argsort(-sample.counts[tied], kind="stable")[:_MOST_ATOMS]]
    values, counts = sample.values[tied], sample.counts[tied]
    allowances = _allowances(law, values, (law.grid, *evidence.resolution))
    pvalues_alone = stats.binom.sf(counts - 1, n, allowances) / allowances
    worst = int(pvalues_alone.argmin())
    count = int(counts[worst])

    repeats = [int((counts - 1)[allowances <= limit].sum()) for limit in limits]
    chances = [
        _chance_of_repeats(total, n, limit) for total, limit in zip(repeats, limits, strict=True)
    ]
    worst_limit = int(np.argmin(chances))
    pvalue_together = combined(chances)

    due = limits[worst_limit] * n * n / 2
    is_one_of_many = repeats[worst_limit] > max(10 * count, due)
    if pvalue_together < pvalues_alone[worst] or is_one_of_many:
        text = (
            f"Values repeat, although the law is continuous: {repeats[worst_limit]:,} of {n:,} "
            f"equal an earlier one, where {amount(due)} at most should."
        )
        alarm = Alarm("ties", text, priority=OWN_FAULT)
    else:
        alarm = _atom_alarm(evidence, values[worst], count, expected=n * allowances[worst])
    pvalue = combined([pvalues_alone[worst], pvalue_together])
    return Result(float(count), pvalue, pass_message, alarm)


ATOMS = Test(
    "atoms",
    "distribution",
    weight=0.25,
    run=atoms,
    applies=lambda evidence: isinstance(evidence.law, ContinuousLaw),
)
