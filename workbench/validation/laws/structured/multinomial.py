"""SciPy's multinomial. The count in any set of classes is binomial."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.laws.structured.base import Projection, Structure
from workbench.validation.laws.structured.counts import are_counts, projections
from workbench.validation.values.wording import listing

_FROZEN = type(stats.multinomial(1, [1.0]))


def read(law: Any) -> Structure | None:
    if not isinstance(law, _FROZEN):
        return None
    probs = np.asarray(law.p, np.float64)
    if np.ndim(law.n) or probs.ndim != 1 or not (probs >= 0).all() or not law.n >= 0:
        raise ValueError(f"law must be one valid multinomial, but has n={law.n} and p={probs}")
    trials, probs = int(law.n), probs / probs.sum()
    views = projections(
        trials,
        probs,
        lambda mass: stats.binom(trials, min(mass, 1)),
        lambda counts, live: stats.multinomial.pmf(counts, trials, live),
    )
    totals = Projection("class totals", partial(np.sum, axis=0), probs, pooled=trials)
    return Structure(
        description=f"multinomial(n={trials}, p=[{listing(f'{p:.4g}' for p in probs)}])",
        width=probs.size,
        noun="counts",
        rule=f"Counts must be whole, sum to {trials:,}, and be 0 where the probability is.",
        possible=partial(are_counts, trials, np.where(probs > 0, trials, 0)),
        projections=[*views, totals],
    )
