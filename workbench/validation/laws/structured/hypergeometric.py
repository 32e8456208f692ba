"""SciPy's multivariate_hypergeom. The count in any set of classes is hypergeometric."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.laws.structured.base import Structure, Totals
from workbench.validation.laws.structured.counts import are_counts, projections
from workbench.validation.values.wording import listing

_FROZEN = type(stats.multivariate_hypergeom([1], 1))


def read(law: Any) -> Structure | None:
    if not isinstance(law, _FROZEN):
        return None
    sizes = np.asarray(law.m)
    if np.ndim(law.n) or sizes.ndim != 1 or sizes.min() < 0 or not 0 < law.n <= sizes.sum():
        raise ValueError(
            f"law must be one valid multivariate_hypergeom, but has m={sizes} and n={law.n}"
        )
    drawn, urn = int(law.n), int(sizes.sum())
    views = projections(
        drawn,
        sizes,
        lambda marked: stats.hypergeom(urn, marked, drawn),
        lambda counts, live: stats.multivariate_hypergeom.pmf(counts, live, drawn),
    )
    # A hypergeometric count is a sum of independent trials (Vatutin and Mikhailov).
    mean = drawn * (sizes / urn)
    variance = mean * (1 - sizes / urn) * (urn - drawn) / max(urn - 1, 1)
    subject = "The total of class {}".format
    return Structure(
        description=f"multivariate_hypergeom(m=[{listing(map(str, sizes))}], n={drawn})",
        width=sizes.size,
        noun="counts",
        rule=f"Counts must be whole, sum to {drawn:,}, and not exceed their classes' sizes.",
        possible=partial(are_counts, drawn, sizes),
        projections=list(views),
        totals=[Totals("class-totals", partial(np.sum, axis=0), "trials", mean, subject, variance)],
    )
