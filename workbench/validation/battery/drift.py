"""The test of drift: does the law of the values change along the data?

Cut the data into 48 equal *parts*, and count each part's values by their quartile groups. Adding up
some of the parts gives a table with a row for each span of the data, and a column for each group.
If the values are independent draws from one law, every order of them is equally likely. So given
the table's totals, `exact.independence_pvalue` bounds the chance that its rows differ so much. The
law itself is not used, and a wrong distribution cannot fail this test.

A finer search looks for a *patch*: a band of values that is too common or too rare in one stretch.
A stretch is a sample without replacement from all the values, so a patch's count is exactly
hypergeometric. Its smaller tail is doubled, and multiplied by the number of patches on offer.

The test's alpha is shared like this:

    0.4  the first third against the last third, for a trend
    0.1  the first part against the rest, for a bad start
    0.1  the last part against the rest, for a bad end
    0.2  the twelfths against each other, for anything slow
    0.2  the patches

The choice of spans and patches is our own. `exact.py` derives the bound.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from workbench.validation.battery.base import (
    CONSISTENT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.battery.exact import combined, hypergeometric, independence_pvalue
from workbench.validation.data.arrangement import Arrangement, counts_of
from workbench.validation.data.summaries import Chunk
from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Counts, overlapping_spans
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = 48
#: Each comparison lists the spans of parts that make its table's rows.
_COMPARISONS = [
    [(0, 16), (32, 48)],
    [(0, 1), (1, 48)],
    [(0, 47), (47, 48)],
    list(pairwise(range(0, _PARTS + 1, 4))),
]
_SHARES_OF_COMPARISONS = [0.4, 0.1, 0.1, 0.2]
_SHARE_OF_PATCHES = 0.2
#: For the patches, the data is cut into equal steps, and a stretch is a run of those.
_MOST_STEPS = 64
_LEAST_IN_A_STEP = 32


def _count_in_parts(chunk: Chunk) -> Counts:
    """Count the chunk's values by their part of the whole data (the row) and by their group."""
    groups = chunk.groups.ravel()
    size = chunk.grouping.shares.size
    cuts = [max(chunk.grouping.n * part // _PARTS - chunk.start, 0) for part in range(_PARTS + 1)]
    return np.array([np.bincount(groups[a:b], minlength=size) for a, b in pairwise(cuts)])


def _table(in_parts: Counts, spans: list[tuple[int, int]]) -> Counts:
    return np.array([in_parts[start:stop].sum(axis=0) for start, stop in spans])


def _worst_patch(data: Arrangement, law: Law) -> tuple[float, str]:
    """Return the most unusual patch's p-value, which pays for all patches, and words for it."""
    n = data.n
    grades = data.grades.ravel()
    kinds_of_grade = data.grade_counts.size
    steps = min(n // _LEAST_IN_A_STEP, _MOST_STEPS)
    if steps < 2 or kinds_of_grade < 2:
        return 1.0, ""
    edges = n * np.arange(steps + 1) // steps
    table = np.array([counts_of(grades[a:b], kinds_of_grade) for a, b in pairwise(edges)])
    # sums[i, j] counts the values before step i and below grade j, so a patch takes four look-ups.
    sums = np.pad(table.cumsum(axis=0).cumsum(axis=1), (1, 0))
    starts, stops = overlapping_spans(steps)
    lows, highs = overlapping_spans(kinds_of_grade)
    in_bands = sums[:, highs] - sums[:, lows]
    found = in_bands[stops] - in_bands[starts]
    lengths = edges[stops] - edges[starts]
    due = np.outer(lengths, in_bands[-1] / n)
    # Only patches that are 3 standard deviations off are ranked, which spares most logarithms.
    far = np.flatnonzero((found - due) ** 2 > 9 * due)
    if not far.size:
        return 1.0, ""
    worst = far[special.kl_div(found.flat[far], due.flat[far]).argmax()]
    stretch, band = divmod(int(worst), lows.size)
    count = int(found.flat[worst])
    in_band = int(in_bands[-1, band])
    below, at, above = hypergeometric(
        count, marked=in_band, others=n - in_band, drawn=int(lengths[stretch])
    )

    cuts = data.grouping.grade_cuts
    ends = []
    if lows[band]:
        ends.append(f"above {law.name(cuts[lows[band] - 1])}")
    if highs[band] <= cuts.size:
        ends.append(f"up to {law.name(cuts[highs[band] - 1])}")
    where = data.describe_stretch(int(edges[starts[stretch]]), int(edges[stops[stretch]]))
    text = (
        f"The values change along the data: {count:,} of those{where} lie {' and '.join(ends)}, "
        f"where about {amount(due.flat[worst])} should."
    )
    return min(2 * (min(below, above) + at) * found.size, 1), text


def drift(evidence: Evidence) -> Result:
    """Judge the four comparisons and the patches, and describe the one that is most unusual."""
    in_parts: Counts = evidence.counted
    grouping = evidence.grouping
    if not grouping or len(grouping.names) < 2:
        raise CannotRun("All values are equal, so they have no order to judge.")
    pvalues = [independence_pvalue(_table(in_parts, spans)) for spans in _COMPARISONS]
    pvalue = combined(pvalues, _SHARES_OF_COMPARISONS)

    # The words name the group that varies most in the worst comparison, at its two extremes.
    spans = _COMPARISONS[int(np.argmin(np.divide(pvalues, _SHARES_OF_COMPARISONS)))]
    table = _table(in_parts, spans)
    sizes = np.maximum(table.sum(axis=1), 1)
    expected = np.outer(sizes, table.sum(axis=0)) / sizes.sum()
    terms = (table - expected) ** 2 / np.maximum(expected, 1e-9)
    group = int(terms.sum(axis=0).argmax())
    name = grouping.names[group]
    rates = table[:, group] / sizes
    places = [
        f"{100 * rates[i]:.3g}% at positions {grouping.n * spans[i][0] // _PARTS:,} to "
        f"{grouping.n * spans[i][1] // _PARTS - 1:,}"
        for i in sorted([rates.argmin(), rates.argmax()])
    ]
    text = f"The values drift: those {name} make up {places[0]}, but {places[1]}."

    patch_pvalue, patch_text = _worst_patch(evidence.varied(2), evidence.law)
    if patch_pvalue / _SHARE_OF_PATCHES < pvalue:
        pvalue = patch_pvalue / _SHARE_OF_PATCHES
        text = patch_text
    pearson = float(terms.sum())
    return Result(
        statistic=pearson,
        pvalue=pvalue,
        pass_message="Early, middle and late values are alike.",
        alarm=Alarm("drift", text),
        details={
            "group": name,
            "hits": in_parts[:, group].tolist(),
            "sizes": in_parts.sum(axis=1).tolist(),
        },
        strength=pearson / 2,
    )


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.share_along(details["hits"], details["sizes"], details["group"], ax)
    return f"The values {'keep steady' if code == CONSISTENT else 'drift'} along the data"


DRIFT = Test(
    "drift", "independence", weight=0.4, run=drift, count=_count_in_parts, chart=_draw, priority=70
)
