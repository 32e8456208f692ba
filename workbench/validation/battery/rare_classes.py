"""Classes too rare to judge one by one, grouped by how rare they are."""

import numpy as np

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import SIDE_EFFECT, Alarm, Evidence, Result, Test
from workbench.validation.battery.exact import binomial_pvalues
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount


def _bands(probs: Floats) -> Counts:
    """Each class's band, from 0 for the rarest. A band spans a factor of 4 in probability.

    Classes of 1/128 and up are not rare, and share the last band.
    """
    band = np.clip(np.frexp(probs)[1] // 2, -32, -3).astype(np.int64) + 32
    return np.asarray(np.cumsum(np.bincount(band) > 0)[band] - 1)


def _applies(evidence: Evidence) -> bool:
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
    return Alarm("rare-classes-off", f"Rare classes are off: {counted}", telling=SIDE_EFFECT)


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
    calm = f"Rare classes come as often as they should. The most unusual group: {counted}"
    others_come = bool(law.probs[counts > 0].sum() > 0.5) and sample.values.size > 1
    alarm = _alarm(observed[worst] / n, masses[worst], counted, others_come=others_come)
    return Result(float(observed[worst]), combined(pvalues), calm, alarm)


TEST = Test("rare-classes", "distribution", 0.3, rare_classes, _applies, telling=50)
