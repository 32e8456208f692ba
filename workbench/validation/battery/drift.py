"""Whether the law changes along the data. Like the tests of pairs, it takes the totals as given.

All the values are counted by their quartiles in 48 parts of the data, which shows a trend, a bad
start or end, and anything slow. A finer search looks for a *patch*: a band of values that is too
common or too rare in one stretch. Given the totals, a patch's count is hypergeometric.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from workbench.validation.battery.base import (
    CONSISTENT,
    Alarm,
    CannotRun,
    Chart,
    Evidence,
    Result,
    Test,
)
from workbench.validation.battery.exact import combined, hypergeometric, independence_pvalue
from workbench.validation.data.arrangement import Arrangement, counts_of
from workbench.validation.data.summaries import Chunk
from workbench.validation.laws.base import Law
from workbench.validation.values import fields
from workbench.validation.values.sample import Counts, overlapping_spans
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = 48
#: The spans of parts to compare: for a trend, for a bad start or end, and for anything slow.
_TWELFTHS = list(pairwise(range(0, _PARTS + 1, 4)))
_COMPARISONS = [[(0, 16), (32, 48)], [(0, 1), (1, 48)], [(0, 47), (47, 48)], _TWELFTHS]
_SHARES = [0.4, 0.1, 0.1, 0.2]
_SHARE_OF_PATCHES, _MOST_STEPS, _LEAST_IN_A_STEP = 0.2, 64, 32


def _count(chunk: Chunk) -> Counts:
    groups, size = chunk.groups.ravel(), chunk.grouping.shares.size
    cuts = [max(chunk.grouping.n * part // _PARTS - chunk.start, 0) for part in range(_PARTS + 1)]
    return np.array([np.bincount(groups[a:b], minlength=size) for a, b in pairwise(cuts)])


def _table(counted: Counts, spans: list[tuple[int, int]]) -> Counts:
    return np.array([counted[a:b].sum(axis=0) for a, b in spans])


def _worst_patch(data: Arrangement, law: Law) -> tuple[float, str]:
    """The p-value of the most unusual patch, which allows for all the others, and words for it."""
    n, grades, kinds = data.n, data.grades.ravel(), data.grade_counts.size
    steps = min(n // _LEAST_IN_A_STEP, _MOST_STEPS)
    if steps < 2 or kinds < 2:
        return 1.0, ""
    edges = n * np.arange(steps + 1) // steps
    table = np.array([counts_of(grades[start:stop], kinds) for start, stop in pairwise(edges)])
    sums = np.pad(table.cumsum(axis=0).cumsum(axis=1), (1, 0))
    (starts, stops), (lows, highs) = overlapping_spans(steps), overlapping_spans(kinds)
    in_bands = sums[:, highs] - sums[:, lows]
    found, lengths = in_bands[stops] - in_bands[starts], edges[stops] - edges[starts]
    due = np.outer(lengths, in_bands[-1] / n)
    # Only patches that are some way off are ranked, which spares most of the logarithms.
    far = np.flatnonzero((found - due) ** 2 > 9 * due)
    if not far.size:
        return 1.0, ""
    worst = far[special.kl_div(found.flat[far], due.flat[far]).argmax()]
    stretch, band = divmod(int(worst), lows.size)
    count, in_band = int(found.flat[worst]), int(in_bands[-1, band])
    below, at, above = hypergeometric(count, in_band, n - in_band, int(lengths[stretch]))
    cuts = data.grouping.grade_cuts
    ends = [f"above {law.name(cuts[lows[band] - 1])}"] if lows[band] else []
    ends += [f"up to {law.name(cuts[highs[band] - 1])}"] if highs[band] <= cuts.size else []
    where = data.stretch(int(edges[starts[stretch]]), int(edges[stops[stretch]]))
    text = (
        f"The values change along the data: {count:,} of those{where} lie {' and '.join(ends)}, "
        f"where about {amount(due.flat[worst])} should."
    )
    return min(2 * (min(below, above) + at) * found.size, 1), text


def drift(evidence: Evidence) -> Result:
    counted, grouping = evidence.counted, evidence.grouping
    if not grouping or len(grouping.names) < 2:
        raise CannotRun("All values are equal, so they have no order to judge.")
    pvalues = [independence_pvalue(_table(counted, spans)) for spans in _COMPARISONS]
    spans = _COMPARISONS[int(np.argmin(np.divide(pvalues, _SHARES)))]
    table = _table(counted, spans)
    sizes = np.maximum(table.sum(axis=1), 1)
    expected = np.outer(sizes, table.sum(axis=0)) / sizes.sum()
    terms = (table - expected) ** 2 / np.maximum(expected, 1e-9)
    group = int(terms.sum(axis=0).argmax())
    shares, name = table[:, group] / sizes, grouping.names[group]
    places = [
        f"{100 * shares[i]:.3g}% at positions {grouping.n * spans[i][0] // _PARTS:,} to "
        f"{grouping.n * spans[i][1] // _PARTS - 1:,}"
        for i in sorted([shares.argmin(), shares.argmax()])
    ]
    text = f"The values drift: those {name} make up {places[0]}, but {places[1]}."
    details = {"group": name, "hits": counted[:, group].tolist(), "sizes": counted.sum(1).tolist()}
    pass_message = "Early, middle and late values are alike."
    pvalue = combined(pvalues, _SHARES)
    of_patch, patch = _worst_patch(evidence.varied(2), evidence.law)
    if of_patch / _SHARE_OF_PATCHES < pvalue:
        pvalue, text = of_patch / _SHARE_OF_PATCHES, patch
    pearson = float(terms.sum())
    return Result(pearson, pvalue, pass_message, Alarm("drift", text), None, details, pearson / 2)


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.share_along(details["hits"], details["sizes"], details["group"], ax)
    return f"The values {'keep steady' if code == CONSISTENT else 'drift'} along the data"


_CHART = Chart(_draw, {"group": fields.text, "hits": fields.COUNTS, "sizes": fields.COUNTS})
DRIFT = Test("drift", "independence", 0.4, drift, count=_count, chart=_CHART, priority=70)
