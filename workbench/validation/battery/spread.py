"""Whether the values are too spread out or too close: the mean of their squared normal scores."""

import numpy as np

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.exact import scores
from workbench.validation.battery.moments import cell_cdf, has_edges, mean_normal_score, mean_score


def spread(evidence: Evidence) -> Result:
    cdf = cell_cdf(evidence)
    probs = np.diff(cdf)
    mean = mean_score(evidence, probs, scores(cdf[:-1], probs, 1 - cdf[1:]))
    code, how = ("too-wide", "spread out") if mean.z > 0 else ("too-narrow", "close together")
    shift = mean_normal_score(evidence)
    ratio = max(1 + 2 * mean.effect - shift.effect**2, 0)
    text = f"The values are too {how}: their normal scores have a variance of about {ratio:.4g}."
    if (outcomes := evidence.law.outcomes) != "numbers":
        text = f"The first and last {outcomes} come too {'often' if mean.z > 0 else 'seldom'}."
    alarm = Alarm(code, text, telling=None if abs(shift.z) > 10 else 42)
    if abs(shift.z) > abs(mean.z) or shift.effect**2 > abs(mean.effect):
        text = "The values' distance from the law's middle is off, as their shift alone would do."
        alarm = Alarm("off-centre", text, telling=0)
    calm = "The values are neither too spread out nor too close together."
    if outcomes == "labels":
        calm = "The law's first and last labels come as often as they should."
    return Result(mean.z, mean.pvalue, calm, alarm, mean.textbook_pvalue)


TEST = Test("spread", "distribution", 0.5, spread, lambda e: has_edges(e, 2), telling=30)
