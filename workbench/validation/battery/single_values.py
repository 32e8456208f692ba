"""One value of a discrete law that comes too often or too seldom, among however many.

Each value's share of alpha is its own probability. Those sum to 1, even over endless values.
"""

import numpy as np

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import OWN_FAULT, SIDE_EFFECT, Alarm, Evidence, Result, Test
from workbench.validation.battery.exact import binomial_pvalues
from workbench.validation.laws.discrete import DiscreteLaw, Stretches
from workbench.validation.values.sample import Floats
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
    calm = "No single value comes too often or too seldom."
    masses = np.maximum(law.mass(values), 1e-300)
    far = np.flatnonzero((counts - n * masses) ** 2 > 2 * n * masses * (1 - masses))
    if not far.size:
        return Result(0.0, 1.0, calm, Alarm("", ""))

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
    alarm = Alarm(f"value-too-{how}", text, telling=OWN_FAULT if is_own else SIDE_EFFECT)
    return Result(float(count), combined([pvalues.min()]), calm, alarm)


def _applies(evidence: Evidence) -> bool:
    return isinstance(evidence.law, DiscreteLaw) and bool(evidence.law.stretches.size.sum() > 2)


TEST = Test("single-values", "distribution", 0.25, single_values, _applies)
