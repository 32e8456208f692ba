"""Whether the values sit too high or too low: the mean of their normal scores."""

import numpy as np

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.moments import cell_cdf, has_edges, mean_normal_score


def location(evidence: Evidence) -> Result:
    edges, cdf = evidence.marginal.cells.coarse_edges, cell_cdf(evidence)
    probs, mean = np.diff(cdf), mean_normal_score(evidence)
    side = "high" if mean.z > 0 else "low"
    text = f"The values sit too {side}, by about {abs(mean.effect):.2g} standard deviations."
    if (outcomes := evidence.law.outcomes) != "numbers":
        text = f"The law's {'later' if mean.z > 0 else 'earlier'} {outcomes} come too often."
    if edges.size == 1:
        share = 1 - evidence.sample.count_at_most(edges)[0] / evidence.sample.n
        text = (
            f"A rate is too {side}: {100 * share:.5g}% of the values lie above "
            f"{evidence.law.name(edges[0])}, where {100 * probs[1]:.5g}% should."
        )
    calm = "The values sit neither too high nor too low."
    if outcomes == "labels":
        calm = "Neither the law's earlier labels nor its later ones come too often."
        if edges.size == 1:
            text = (
                f"A rate is off: {100 * (1 - share):.5g}% of the values are "
                f"{evidence.law.name(edges[0])}, where {100 * probs[0]:.5g}% should be."
            )
    return Result(mean.z, mean.pvalue, calm, Alarm(f"too-{side}", text), mean.textbook_pvalue)


TEST = Test("location", "distribution", 1, location, lambda e: has_edges(e, 1), telling=40)
