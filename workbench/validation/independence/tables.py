"""The search for a link of any form, between streams that began at the same point of one generator.

The problem. Two samplers may use the same word in unrelated ways. One takes a normal's angle from
it, and the other a class from a table. Their values then have no correlation, and yet one all but
fixes the other. A sampler may also take two or three words for each value where the other takes
one, so that b[i] goes with a[2 i + 1], which is no lag at all.

The test. An *alignment* says which value of a goes with each value of b. For each alignment we sort
both values into a few classes by rank, and count the pairs in a table. If either stream is in
random order, then given the table's totals every pairing is equally likely, which is what
`exact.independence_pvalue` needs. That bound is slow, so Pearson's statistic first picks the one
table that is worth it, and the p-value pays for all the tables.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.betting import Winnings
from workbench.validation.battery.exact import combined, independence_pvalue
from workbench.validation.data.arrangement import Codes
from workbench.validation.independence.stream import Lead, Stream
from workbench.validation.values.sample import Counts, Floats

_MOST_CLASSES = 32
#: Each table is also tried with its classes joined in fours, which needs fewer values.
_JOINED = 4
#: A sampler is supposed to take at most this many words for a value.
MOST_STEP = 4


class Alignment(NamedTuple):
    """Pairs a[a_start + i * a_step] with b[b_start + i * b_step]."""

    a_start: int = 0
    a_step: int = 1
    b_start: int = 0
    b_step: int = 1


def _alignments() -> list[Alignment]:
    """List lag 0, its neighbours, and then each value out of every two, three or four."""
    strides = [(start, step) for step in range(2, MOST_STEP + 1) for start in range(step)]
    return [
        Alignment(),
        Alignment(a_start=1),
        Alignment(b_start=1),
        *(Alignment(a_start=start, a_step=step) for start, step in strides),
        *(Alignment(b_start=start, b_step=step) for start, step in strides),
    ]


_ALIGNMENTS = _alignments()
#: Lag 0 has half of the share, and each alignment splits its part between two sizes of table.
_SHARES = np.array([0.5] + [0.5 / (len(_ALIGNMENTS) - 1)] * (len(_ALIGNMENTS) - 1)) / 2


def _classes(stream: Stream) -> Codes:
    """Sort the values by rank into 32 classes. Of only a few values, each has its own class."""
    ranks = stream.rank_counts.size
    class_of_rank: NDArray[Any]
    if ranks <= _MOST_CLASSES:
        class_of_rank = np.arange(ranks) * _MOST_CLASSES // ranks
    else:
        class_of_rank = stream.middles() * _MOST_CLASSES
    return np.asarray(class_of_rank.astype(np.uint8)[stream.ranks])


def _tables(a: Stream, b: Stream, most_pairs: int) -> Counts:
    """Count the first pairs of each alignment, in one table each."""
    of_a = a.kept("classes", None, lambda: _classes(a)).astype(np.uint16) * _MOST_CLASSES
    of_b = b.kept("classes", None, lambda: _classes(b))
    tables = []
    for a_start, a_step, b_start, b_step in _ALIGNMENTS:
        rows, columns = of_a[a_start::a_step], of_b[b_start::b_step]
        length = min(rows.size, columns.size, most_pairs)
        tables.append(np.bincount(rows[:length] + columns[:length], minlength=_MOST_CLASSES**2))
    return np.reshape(tables, (-1, _MOST_CLASSES, _MOST_CLASSES))


def _rough_nats(tables: Counts) -> Floats:
    """Estimate how surprising each table is, from Pearson's statistic."""
    rows, columns = tables.sum(axis=2), tables.sum(axis=1)
    weighted = (1 / rows.clip(1)[:, None] @ tables**2 @ (1 / columns.clip(1)[..., None])).ravel()
    freedom = (((rows > 0).sum(axis=1) - 1) * ((columns > 0).sum(axis=1) - 1)).clip(1)
    pearson = (rows.sum(axis=1) * (weighted - 1)).clip(freedom)
    # This is Chernoff's exponent for a chi-square, which unlike its tail never underflows.
    return np.asarray((pearson - freedom - special.xlogy(freedom, pearson / freedom)) / 2)


def leads(a: Stream, b: Stream, most_pairs: int, share: float, least_nats: float) -> Iterator[Lead]:
    """Test the most surprising fine table and coarse table, if they promise `least_nats`."""
    fine = _tables(a, b, most_pairs)
    size = _MOST_CLASSES // _JOINED
    coarse = fine.reshape(-1, size, _JOINED, size, _JOINED).sum(axis=(2, 4))
    for tables in (coarse, fine):
        excess = _rough_nats(tables) + np.log(_SHARES * share)
        worst = int(excess.argmax())
        table = tables[worst]
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        if excess[worst] > least_nats - 2 and min(table.shape) > 1:
            pvalue = combined([independence_pvalue(table)], _SHARES[worst] * share)
            # Pearson's statistic overstates a strong link, which a bet on a lag describes better.
            strength = -math.log(pvalue) if pvalue else 0.0
            alignment = _ALIGNMENTS[worst]
            lag = alignment.a_start - alignment.b_start
            stop = alignment.b_start + (int(table.sum()) - 1) * alignment.b_step + 1
            more = {"alignment": list(alignment)}
            yield Lead(Winnings(pvalue, strength), "table", lag, alignment.b_start, stop, more)
