"""Whether the values are too spread out or too close: the mean of their squared normal scores."""

import numpy as np

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.exact import scores
from workbench.validation.battery.moments import cell_cdf, has_edges, mean_score


def spread(evidence: Evidence) -> Result:
    cdf = cell_cdf(evidence)
    probs = np.diff(cdf)
    mean = mean_score(evidence, probs, scores(cdf[:-1], probs, 1 - cdf[1:]))
    code, how = ("too-wide", "spread out") if mean.z > 0 else ("too-narrow", "close together")
    ratio = max(1 + 2 * mean.effect, 0)
    text = f"The values are too {how}: their variance is about {ratio:.4g} times the law's."
    calm = "The values are neither too spread out nor too close together."
    return Result(mean.z, mean.pvalue, calm, Alarm(code, text), mean.textbook_pvalue)


TEST = Test("spread", "distribution", 0.5, spread, lambda e: has_edges(e, 2), telling=30)
