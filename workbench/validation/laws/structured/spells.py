"""A sampler of short shuffles that favours some event for a spell, and is fair before and after.

An *event* is that one item lands in one place, that it comes right after one other item, or that a
shuffle takes an odd number of swaps. A spell of a few hundred rows hardly moves the event's total
over all the rows. So each event is counted in every stretch of rows, and compared with its share in
the whole.

Given which rows occur, every order of them is equally likely, so a stretch is a sample without
replacement. Chernoff's bound for a binomial count holds for such a sample too, as Hoeffding showed.
The p-value pays for every event and every stretch, and twice over, since a count may be too high or
too low.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.laws.structured.base import NO_SUSPECT, Search, Suspect
from workbench.validation.laws.structured.bounds import paid
from workbench.validation.values.sample import Counts
from workbench.validation.values.spans import overlapping_spans
from workbench.validation.values.wording import amount

MOST_ITEMS = 64
_MOST_STEPS, _LEAST_ROWS_IN_A_STEP = 64, 16
#: It gives each row's items, counted from 0, and its number of cycles.
_Reader = Callable[[Any], tuple[NDArray[np.intp], NDArray[np.intp]]]


def _event_counts(shuffles: NDArray[np.intp], cycles: NDArray[np.intp]) -> Counts:
    """Count the rows with each item at each place, with each after each other, and that are odd."""
    n = shuffles.shape[1]
    events = np.arange(n) * n + shuffles, shuffles[:, :-1] * n + shuffles[:, 1:]
    odd = ((n - cycles) % 2).sum(keepdims=True)
    return np.concatenate([*(np.bincount(own.ravel(), minlength=n * n) for own in events), odd])


def _event_name(event: int, n: int, first_item: int) -> str:
    if event == 2 * n * n:
        return "the shuffle takes an odd number of swaps"
    is_succession, which, item = map(int, np.unravel_index(event, (2, n, n)))
    where = f"right after item {first_item + which:,}" if is_succession else f"at position {which}"
    return f"item {first_item + item:,} comes {where}"


def _worst_spell(of: _Reader, first_item: int, prepared: Any) -> Suspect:
    shuffles, cycles = of(prepared)
    rows, n = shuffles.shape
    steps = min(rows // _LEAST_ROWS_IN_A_STEP, _MOST_STEPS)
    if steps < 2:
        return NO_SUSPECT
    edges = rows * np.arange(steps + 1) // steps
    parts = (slice(start, stop) for start, stop in pairwise(edges))
    counts = np.array([_event_counts(shuffles[part], cycles[part]) for part in parts])
    sums = np.pad(counts.cumsum(axis=0, dtype=np.int32), ((1, 0), (0, 0)))
    starts, stops = overlapping_spans(steps)
    found, lengths = sums[stops] - sums[starts], edges[stops] - edges[starts]
    due = np.outer(lengths, sums[-1] / rows)
    # Only counts that are some way off are ranked, which spares most of the logarithms.
    spans, events = np.nonzero((found - due) ** 2 > 9 * due)
    if not spans.size:
        return NO_SUSPECT
    hits, hits_due, trials = found[spans, events], due[spans, events], lengths[spans]
    nats = special.rel_entr(hits, hits_due) + special.rel_entr(trials - hits, trials - hits_due)
    worst = int(nats.argmax())
    text = (
        f"The shuffles change along the data: from {{}} to {{}}, "
        f"{_event_name(int(events[worst]), n, first_item)} in {hits[worst]:,} rows, where about "
        f"{amount(hits_due[worst])} are due."
    )
    ends = int(edges[starts[spans[worst]]]), int(edges[stops[spans[worst]]]) - 1
    return Suspect(paid(-nats[worst], 2 * found.size), float(hits[worst]), text, ends)


def spells(of: _Reader, first_item: int) -> Search:
    """Messages count the items from `first_item`."""
    calm = "No item favours a position or a neighbour in any one stretch of the rows."
    search = partial(_worst_spell, of, first_item)
    return Search("spells", search, "drift", calm, "independence", needs_order=True, leads=False)
