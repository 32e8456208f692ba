"""Whether the law changes along the data. Like the tests of pairs, it takes the totals as given."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import (
    CONSISTENT,
    Alarm,
    CannotRun,
    Chart,
    Evidence,
    Result,
    Test,
)
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.data.groups import Chunk
from workbench.validation.values import fields
from workbench.validation.values.sample import Counts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = 48
#: The spans of parts to compare: for a trend, for a bad start or end, and for anything slow.
_TWELFTHS = list(pairwise(range(0, _PARTS + 1, 4)))
_COMPARISONS = [[(0, 16), (32, 48)], [(0, 1), (1, 48)], [(0, 47), (47, 48)], _TWELFTHS]
_SHARES = [0.5, 0.125, 0.125, 0.25]


def _count(chunk: Chunk) -> Counts:
    groups, size = chunk.groups.ravel(), chunk.grouping.shares.size
    cuts = [max(chunk.grouping.n * part // _PARTS - chunk.start, 0) for part in range(_PARTS + 1)]
    return np.array([np.bincount(groups[a:b], minlength=size) for a, b in pairwise(cuts)])


def _table(counted: Counts, spans: list[tuple[int, int]]) -> Counts:
    return np.array([counted[a:b].sum(axis=0) for a, b in spans])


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
    calm = "Early, middle and late values are alike."
    pvalue = combined(pvalues, _SHARES)
    pearson = float(terms.sum())
    return Result(pearson, pvalue, calm, Alarm("drift", text), None, details, pearson / 2)


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.share_along(details["hits"], details["sizes"], details["group"], ax)
    return f"The values {'keep steady' if code == CONSISTENT else 'drift'} along the data"


_CHART = Chart(_draw, {"group": fields.text, "hits": fields.COUNTS, "sizes": fields.COUNTS})
TEST = Test("drift", "independence", 0.4, drift, count=_count, chart=_CHART, telling=70)
