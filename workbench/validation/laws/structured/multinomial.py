"""SciPy's multinomial. The count in any set of classes is binomial."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.structured.base import Projection, Structure
from workbench.validation.laws.structured.counts import CountLaw, class_totals
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import listing

_FROZEN = type(stats.multinomial(1, [1.0]))


class _Multinomial(CountLaw):
    def law_of_weight(self, weight: Any) -> Any:
        return stats.binom(self.trials, min(weight, 1))

    def log_pmf(self, counts: NDArray[Any], weights: NDArray[Any]) -> Floats:
        each = counts * np.log(weights) - special.gammaln(counts + 1.0)
        return np.asarray(special.gammaln(self.trials + 1.0) + each.sum(axis=1))

    def steps(self, classes: Counts, left: Counts, counts: Counts) -> tuple[Floats, Floats, Floats]:
        own = self.weights[classes]
        law = stats.binom(left, own / np.maximum(own + self.later[classes], 1e-300))
        return law.cdf(counts - 1), np.maximum(law.pmf(counts), 1e-300), law.sf(counts)


def read(law: Any) -> Structure | None:
    if not isinstance(law, _FROZEN):
        return None
    probs = np.asarray(law.p, np.float64)
    if np.ndim(law.n) or probs.ndim != 1 or not (probs >= 0).all() or not law.n >= 0:
        raise ValueError(f"law must be one valid multinomial, but has n={law.n} and p={probs}")
    trials, probs = int(law.n), probs / probs.sum()
    return _Multinomial(trials, probs).structure(
        f"multinomial(n={trials}, p=[{listing(f'{p:.4g}' for p in probs)}])",
        f"Counts must be whole, sum to {trials:,}, and be 0 where the probability is.",
        np.where(probs > 0, trials, 0),
        projections=[Projection("class totals", class_totals, probs, pooled=trials)],
    )
