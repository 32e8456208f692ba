"""Searches of shuffles: for arithmetic patterns, and for faults that last only a while.

**Patterns.** A deck that was cut has one value of item - place, modulo its length: in [3, 4, 0, 1,
2] that is always 3. A reversed deck has one value of item + place, and an affine map one value of
next item - item. If evens and odds were shuffled apart, one of these differences is always even,
and if blocks were, one is always small. We call each such difference an *offset*, and count the
places whose offset falls in some set. The sets are the remainders by any modulus, and the offsets
near zero. They are counted over all the rows, and in each row alone.

Suppose that the set leaves each place at most D of the n items. There are C(n, k) ways to pick k
places and at most D**k ways to fill them so, and each way has chance (n - k)! / n!. So the expected
number of such picks is at most D**k / k!, and the count obeys `base.log_poisson_bound` with mean D.
The same sum holds for neighbours, with k items and their successors picked instead. Rows are
independent, so their means add up. A Fourier transform of the offsets' histogram only suggests
which moduli to try: the p-value pays for all moduli, and all their remainders.

**Spells.** An *event* is that one item lands in one place, that it comes right after one other
item, or that a shuffle takes an odd number of swaps. A sampler may favour an event for a *spell* of
a few hundred rows, which hardly moves the event's total. So each event is counted in every stretch
of rows, and compared with its share in the whole.

Given which rows occur, every order of them is equally likely, so a stretch is a sample without
replacement. Chernoff's bound for a binomial count holds for such a sample too, as Hoeffding showed.
The p-value pays for every event and every stretch, and twice over, since a count may be too high or
too low. `laws/bit_relations.py` makes the same argument for the bits of words.

Both searches are our own. docs/laws.md says what each one finds.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from workbench.validation.laws.structured.base import (
    NO_SUSPECT,
    Search,
    Suspect,
    log_poisson_bound,
    pvalue_of_worst,
    worst_suspect,
)
from workbench.validation.values.sample import Counts, Floats, overlapping_spans
from workbench.validation.values.wording import amount

Items = NDArray[np.intp]
#: A function that gives the rows' items and, if each row holds all the items, their places.
_ItemsAndPlaces = Callable[[Any], tuple[Items, Items | None]]
#: A function that gives the rows' items, and each row's number of cycles.
_ItemsAndCycles = Callable[[Any], tuple[Items, NDArray[np.intp]]]

#: The most offsets, around 0, whose histogram is Fourier transformed.
_LONGEST_TRANSFORM = 2**18
#: Each modulus is tried, from 2 up, until about so many entries of a histogram have been read.
_SMALL_MODULI_WORK = 2**15
_MOST_SMALL_MODULI = 32
#: Longer shuffles have too many events to count in every stretch.
MOST_ITEMS_FOR_SPELLS = 64
#: The rows are cut into up to so many steps, and a stretch is a run of whole steps.
_MOST_STEPS = 64
_LEAST_ROWS_IN_A_STEP = 16


class _Offsets(NamedTuple):
    """For each place of each row, the difference between an item and something else."""

    values: Items
    #: What the offsets are, such as "item minus position".
    words: str
    #: Each offset is an item minus a number from 0 up to just below this one.
    subtracted: int
    #: If a set of offsets leaves each place D items, a row is due at most D times this count.
    rate: float


def _offsets(items: Items, choices: int, places: Items | None) -> Iterator[_Offsets]:
    """Yield each sort of offset, for rows of distinct items from 0 to `choices` - 1."""
    width = items.shape[1]
    each = np.arange(width)
    rate = width / choices
    yield _Offsets(items - each, "item minus position", width, rate)
    yield _Offsets(items - each[::-1], "item minus position from the end", width, rate)
    # In a row that leaves items out, each next item is one of at least choices - width + 1.
    rate = min((width - 1) / (choices - width + 1), 1)
    yield _Offsets(np.diff(items, axis=1), "next item minus item", choices, rate)
    if places is not None:
        words = "position of the next larger item minus position"
        yield _Offsets(np.diff(places, axis=1), words, choices, rate)


def _spectral_moduli(offsets: _Offsets, values: Items, counts: Floats, choices: int) -> set[int]:
    """Suggest moduli, from a histogram in which the offset `values[i]` comes `counts[i]` times.

    A favoured remainder modulo m puts a comb in the histogram, with a peak in the spectrum at the
    frequency 1 / m. So the candidates are the denominators of simple fractions near the peaks.
    """
    half = min(choices, _LONGEST_TRANSFORM // 2)
    inside = abs(values) < half
    histogram = np.bincount(values[inside] + half, counts[inside], 2 * half)
    span = np.arange(-half, half)
    # Even fair offsets have a sloping histogram, since more pairs differ by little than by much.
    ways = np.maximum(np.minimum(choices - span, offsets.subtracted) - np.maximum(-span, 0), 0)
    excess = histogram - ways * (counts.sum() / choices / offsets.subtracted)
    length = fft.next_fast_len(4 * half, real=True)
    spectrum = abs(fft.rfft(excess.astype(np.float32), length))
    moduli = set()
    # A comb has peaks at all multiples of one frequency, and the lowest gives the modulus itself.
    lowest = int((spectrum[1:] > 0.6 * spectrum[1:].max()).argmax()) + 1
    lowest += int(spectrum[lowest : lowest + 3].argmax())
    for peak in (int(spectrum.argmax()), lowest):
        frequency = Fraction(peak, length)
        for power in range(1, half.bit_length() + 1):
            near = frequency.limit_denominator(2**power)
            if abs(near - frequency) <= Fraction(1, length):
                moduli.add(near.denominator)
                break
    # The distance between the two fullest offsets serves a modulus too long for the transform.
    if values.size > 1:
        moduli.add(int(np.ptp(values[np.argpartition(counts, -2)[-2:]])))
    return moduli


def _histogram(offsets: _Offsets, choices: int) -> tuple[Items, Floats]:
    """Return the offsets that occur, and how often each one does."""
    if offsets.values.size < choices // 4:
        values, counts = np.unique(offsets.values, return_counts=True)
        return values, counts.astype(np.float64)
    counts = np.bincount(offsets.values.ravel() + choices)
    present = np.flatnonzero(counts)
    return present - choices, counts[present].astype(np.float64)


def _by_remainder(offsets: _Offsets, values: Items, counts: Floats, choices: int) -> Suspect:
    """Find the modulus and the remainder that surprisingly many offsets leave."""
    small = range(2, min(_SMALL_MODULI_WORK // values.size, _MOST_SMALL_MODULI) + 3)
    moduli = {*small, choices, *_spectral_moduli(offsets, values, counts, choices)}
    found = []
    for modulus in sorted(each for each in moduli if 1 < each <= choices):
        remainders = np.bincount(values % modulus, counts)
        due = len(offsets.values) * offsets.rate * math.ceil(choices / modulus)
        # A modulus m has the share 1 / (m (m - 1)) of alpha, which its m remainders divide.
        price = math.log(modulus**2 * (modulus - 1))
        tail = float(log_poisson_bound(remainders.max(), due)) + price
        found.append((tail, modulus, int(remainders.argmax()), remainders.max()))
    tail, modulus, remainder, count = min(found)
    text = (
        f"The {offsets.words} leaves {remainder:,} when divided by {modulus:,} in {count:,.0f} "
        f"cases of {offsets.values.size:,}, where about {amount(offsets.values.size / modulus)} "
        "should."
    )
    return Suspect(pvalue_of_worst(tail, 1), count, text)


def _distance_classes(values: Items, choices: int) -> Items:
    """Return the number of binary digits in each offset's distance from 0, around a circle."""
    distance = np.minimum(abs(values), choices - abs(values))
    return np.frexp(distance.astype(np.float32))[1].astype(np.intp)


def _nearness(offsets: _Offsets, within: NDArray[Any], rows: int) -> Suspect:
    """Find the distance from 0 within which surprisingly many offsets lie.

    `within[c]` counts the offsets, in so many `rows`, whose distance has at most c binary digits.
    """
    reach = 2 ** np.arange(within.size) - 1
    due = rows * offsets.rate * (2 * reach + 1)
    tails = log_poisson_bound(within, due)
    worst = int(tails.argmin())
    size = f"within {reach[worst]:,} of 0" if worst else "0"
    text = (
        f"{offsets.words} is {size} in {within[worst]:,.0f} cases of "
        f"{rows * offsets.values.shape[1]:,}, where at most about {amount(due[worst])} should be."
    )
    return Suspect(pvalue_of_worst(tails[worst], within.size), float(within[worst]), text)


def _in_all_rows(offsets: _Offsets, choices: int) -> Iterator[Suspect]:
    """Yield the worst remainder and the worst distance, over all the rows together."""
    values, counts = _histogram(offsets, choices)
    yield _by_remainder(offsets, values, counts, choices)
    classes = np.bincount(_distance_classes(values, choices), counts, choices.bit_length())
    near = _nearness(offsets, classes.cumsum(), len(offsets.values))
    yield near._replace(text=f"The {near.text}")


def _in_one_row(offsets: _Offsets, choices: int) -> Iterator[Suspect]:
    """Find the row with the most equal offsets, and the row with the most small ones."""
    rows, width = offsets.values.shape
    wrapped = offsets.values.astype(np.int32)
    wrapped += (wrapped < 0) * np.int32(choices)
    wrapped.sort(axis=1)
    starts = np.ones(wrapped.shape, bool)
    starts[:, 1:] = wrapped[:, 1:] != wrapped[:, :-1]
    places = np.flatnonzero(starts)
    lengths = np.diff(places, append=wrapped.size)
    longest = int(lengths.argmax())
    count = int(lengths[longest])
    offset = int(wrapped.flat[places[longest]])
    text = (
        f"In {{}}, the {offsets.words} is {offset - choices if 2 * offset > choices else offset:,} "
        f"(counting round from the last item to the first) in {count:,} cases of {width:,}."
    )
    pvalue = pvalue_of_worst(float(log_poisson_bound(count, offsets.rate)), rows * choices)
    yield Suspect(pvalue, count, text, (int(places[longest]) // width,))

    # `within[r, c]` counts the offsets of row r whose distance from 0 has at most c digits.
    classes = choices.bit_length()
    cells = _distance_classes(offsets.values, choices) + classes * np.arange(rows)[:, None]
    within = np.bincount(cells.ravel(), minlength=rows * classes).reshape(rows, -1).cumsum(axis=1)
    due = offsets.rate * (2.0 ** np.arange(1, classes + 1) - 1)
    row = int(within[:, log_poisson_bound(within.max(axis=0), due).argmin()].argmax())
    near = _nearness(offsets, within[row], 1)
    yield Suspect(min(near.pvalue * rows, 1), near.statistic, f"In {{}}, the {near.text}", (row,))


def _log_few_ascents(count: int, n: int) -> float:
    """Bound the log of the chance that a shuffle of n items has at most `count` ascents.

    Such a shuffle is made of at most count + 1 falling runs, and is known once each item is given
    its run. Also, the ascents are a sum of independent trials with variance (n + 1) / 12, so
    Bennett's inequality applies.
    """
    variance = (n + 1) / 12
    bennett = -special.kl_div(variance + max((n - 1) / 2 - count, 0), variance)
    return float(min(n * math.log(count + 1) - special.gammaln(n + 1), bennett))


def _in_few_runs(order: Items, words: str) -> Suspect:
    """Find the row with the fewest or the most ascents. `words` says what an ascent means here.

    A deck that was riffled r times is made of at most 2**r interleaved rising runs. So nearly every
    item comes before the next larger one, which is an ascent of the places.
    """
    rows, n = order.shape
    ascents = (order[:, 1:] > order[:, :-1]).sum(axis=1)
    fewer = np.minimum(ascents, n - 1 - ascents)
    row = int(fewer.argmin())
    text = f"In {{}}, {ascents[row]:,} items {words}, where about {amount((n - 1) / 2)} should."
    pvalue = pvalue_of_worst(_log_few_ascents(int(fewer[row]), n), 2 * rows)
    return Suspect(pvalue, float(ascents[row]), text, (row,))


def _worst_row(choices: int, items_of: _ItemsAndPlaces, prepared: Any) -> Suspect:
    """Find the one row that is furthest from shuffled, by its offsets or by its ascents."""
    items, places = items_of(prepared)
    found = [
        suspect
        for offsets in _offsets(items, choices, None)
        for suspect in _in_one_row(offsets, choices)
    ]
    found.append(_in_few_runs(items, "are followed by a larger one"))
    if places is not None:
        found.append(_in_few_runs(places, "come before the next larger one"))
    worst = worst_suspect(found)
    return worst._replace(text=f"One row is far from shuffled. {worst.text}")


def _worst_pattern(choices: int, items_of: _ItemsAndPlaces, prepared: Any) -> Suspect:
    """Find the strongest pattern that the offsets of all the rows share."""
    items, places = items_of(prepared)
    if not items.size:
        return NO_SUSPECT
    each = _offsets(items, choices, places)
    return worst_suspect([found for offsets in each for found in _in_all_rows(offsets, choices)])


def offset_searches(choices: int, items_of: _ItemsAndPlaces) -> list[Search]:
    """Make the searches for rows of two or more distinct items, of `choices` equally likely ones.

    `items_of(prepared)` gives the items, counted from 0, and their places or else None.
    """
    pattern = "No remainder, and no small distance, ties items to their positions or neighbours."
    row = "No single row is close to being in order, reversed, cut or riffled."
    return [
        Search("patterns", partial(_worst_pattern, choices, items_of), "shuffle-pattern", pattern),
        Search("unshuffled-rows", partial(_worst_row, choices, items_of), "unshuffled-row", row),
    ]


def _event_counts(shuffles: NDArray[np.intp], cycles: NDArray[np.intp]) -> Counts:
    """Count the rows that show each event: placements, then neighbours, then odd parity."""
    n = shuffles.shape[1]
    events = np.arange(n) * n + shuffles, shuffles[:, :-1] * n + shuffles[:, 1:]
    odd = ((n - cycles) % 2).sum(keepdims=True)
    return np.concatenate([*(np.bincount(codes.ravel(), minlength=n * n) for codes in events), odd])


def _event_name(event: int, n: int, first_item: int) -> str:
    """Put into words the event at this index of `_event_counts`."""
    if event == 2 * n * n:
        return "the shuffle takes an odd number of swaps"
    is_succession, which, item = map(int, np.unravel_index(event, (2, n, n)))
    where = f"right after item {first_item + which:,}" if is_succession else f"at position {which}"
    return f"item {first_item + item:,} comes {where}"


def _worst_spell(items_of: _ItemsAndCycles, first_item: int, prepared: Any) -> Suspect:
    """Find the event and the stretch of rows in which a count is furthest from its share."""
    shuffles, cycles = items_of(prepared)
    rows, n = shuffles.shape
    steps = min(rows // _LEAST_ROWS_IN_A_STEP, _MOST_STEPS)
    if steps < 2:
        return NO_SUSPECT
    edges = rows * np.arange(steps + 1) // steps
    parts = (slice(start, stop) for start, stop in pairwise(edges))
    counts = np.array([_event_counts(shuffles[part], cycles[part]) for part in parts])
    sums = np.pad(counts.cumsum(axis=0, dtype=np.int32), ((1, 0), (0, 0)))
    starts, stops = overlapping_spans(steps)
    found = sums[stops] - sums[starts]
    lengths = edges[stops] - edges[starts]
    due = np.outer(lengths, sums[-1] / rows)
    # Only counts that are some way off are ranked, which spares most of the logarithms.
    spans, events = np.nonzero((found - due) ** 2 > 9 * due)
    if not spans.size:
        return NO_SUSPECT
    hits = found[spans, events]
    hits_due = due[spans, events]
    trials = lengths[spans]
    # Chernoff's bound on a count's tail is exp(-nats).
    nats = special.rel_entr(hits, hits_due) + special.rel_entr(trials - hits, trials - hits_due)
    worst = int(nats.argmax())
    text = (
        f"The shuffles change along the data: from {{}} to {{}}, "
        f"{_event_name(int(events[worst]), n, first_item)} in {hits[worst]:,} rows, where about "
        f"{amount(hits_due[worst])} are due."
    )
    ends = int(edges[starts[spans[worst]]]), int(edges[stops[spans[worst]]]) - 1
    return Suspect(pvalue_of_worst(-nats[worst], 2 * found.size), float(hits[worst]), text, ends)


def spells(items_of: _ItemsAndCycles, first_item: int) -> Search:
    """Make the search for spells. Its messages count the items from `first_item`."""
    pass_message = "No item favours a position or a neighbour in any one stretch of the rows."
    search = partial(_worst_spell, items_of, first_item)
    return Search(
        "spells",
        search,
        "drift",
        pass_message,
        aspect="independence",
        needs_order=True,
        leads=False,
    )
