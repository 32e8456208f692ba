"""The search for a stretch of one stream that comes again, value for value, in the other.

The problem. If two ranks share their masks in one step of a thousand, no lag shows a correlation.
The copy may start anywhere in either stream.

The search. Every *window* of a few neighbouring values is hashed, and a hash that both streams hold
names a lag. A window must be wide enough that chance seldom repeats it. A mask that keeps 99% of
its elements has long windows of nothing but ones, so windows are counted in *runs* of equal values.
A run's length is hashed with its value, and each run then says about as much as a toss or two.

The p-value. The chance that an urn gives m named values in turn is the product of each value's part
of what is left. That is the bet of a gambler who stakes everything on a copy at every turn, so it
may stop where the copy ends. It pays for its lag and for its start.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.battery.betting import Winnings
from workbench.validation.independence.lags import share_of_lag
from workbench.validation.independence.stream import Lead, Stream, overlap
from workbench.validation.values.sample import Counts

_MOST_SUSPECTS = 3
#: A window should be so unlikely that two independent streams seldom have any in common.
_SPARE_NATS = 2
_WIDEST_WINDOW = 32


class _Windows(NamedTuple):
    """The hashes of a stream's windows in sorted order, and the position where each begins."""

    hashes: NDArray[np.uint64]
    starts: NDArray[np.int32]


def mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash each word, so that every bit of it bears on every bit of the result."""
    words = (words ^ (words >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(words ^ (words >> 32), np.uint64)


def _nats_of_a_run(stream: Stream) -> float:
    """Estimate how much one run says: the negative log of the chance that two runs are equal."""
    chance_of_a_tie = float(((stream.rank_counts / stream.n) ** 2).sum())
    mean_length = 1 / max(1 - chance_of_a_tie, 1 / stream.n)
    # In a mask of rare events every second run is a single value, which says nothing.
    return max(-math.log(chance_of_a_tie), 1, math.log(4 * mean_length) / 2)


def _windows(stream: Stream, width: int, thinning: int) -> _Windows:
    """Hash every `width` neighbouring runs, where `width` is a power of two.

    About one window in `thinning` is kept. Its hash decides, so both streams keep the same ones.
    """
    bits = stream.bits
    starts = np.flatnonzero(np.append(True, bits[1:] != bits[:-1]))
    lengths = np.diff(starts, append=stream.n).astype(np.uint64)
    hashes = mixed(mixed(bits[starts]) + lengths)
    for doubling in range(width.bit_length() - 1):
        half = 1 << doubling
        hashes = mixed(hashes[:-half] + np.uint64(half)) + hashes[half:]
    kept = np.flatnonzero(hashes % np.uint64(thinning) == 0)
    kept = kept[np.argsort(hashes[kept])]
    return _Windows(hashes[kept], starts[kept].astype(np.int32))


def suspect_lags(a: Stream, b: Stream, thinning: int) -> set[int]:
    """Return the few lags at which the streams have most windows in common."""
    nats = min(each.kept("nats of a run", None, partial(_nats_of_a_run, each)) for each in (a, b))
    least_width = (math.log(a.n * b.n) + _SPARE_NATS) / nats
    width = min(1 << math.ceil(math.log2(least_width)), _WIDEST_WINDOW)
    of_a = a.kept(("windows", width), thinning, lambda: _windows(a, width, thinning))
    of_b = b.kept(("windows", width), thinning, lambda: _windows(b, width, thinning))
    if not of_a.hashes.size:
        return set()
    places = np.searchsorted(of_a.hashes, of_b.hashes).clip(max=of_a.hashes.size - 1)
    is_common = of_a.hashes[places] == of_b.hashes
    lags, votes = np.unique(
        of_a.starts[places[is_common]] - of_b.starts[is_common], return_counts=True
    )
    return set(lags[np.argsort(-votes, kind="stable")[:_MOST_SUSPECTS]].tolist())


def _log_falling(total: Counts | int, taken: Counts | int) -> float:
    """Return the sum of the logs of total * (total - 1) * ..., with `taken` factors each."""
    return float(np.sum(special.gammaln(total + 1) - special.gammaln(total - taken + 1)))


def nats_of_stretch(stream: Stream, start: int, stop: int) -> float:
    """Return the negative log of the chance that a shuffle of the stream leaves a stretch as it is.

    >>> round(math.exp(nats_of_stretch(Stream(np.array([0, 1, 1, 0])), 0, 4)))
    6
    """
    ranks, taken = np.unique(stream.ranks[start:stop], return_counts=True)
    counts = stream.rank_counts[ranks].astype(np.int64)
    return _log_falling(stream.n, stop - start) - _log_falling(counts, taken)


def bet_on_a_copy(a: Stream, b: Stream, lag: int, share: float) -> Lead:
    """Find the least likely stretch in which b[i] equals a[i + lag], and return its p-value."""
    first, last = overlap(a, b, lag)
    is_same = a.bits[first + lag : last + lag] == b.bits[first:last]
    if not is_same.any():
        return Lead(Winnings(), "copy")
    ends = first + np.flatnonzero(np.diff(is_same, prepend=False, append=False))
    starts, stops = ends[::2], ends[1::2]
    nats_so_far = np.append(0, np.cumsum(np.log(b.n / b.rank_counts)[b.ranks[first:last]]))
    best = (nats_so_far[stops - first] - nats_so_far[starts - first]).argmax()
    start, stop = int(starts[best]), int(stops[best])

    share_of_start = 0.5 if start == first else 0.5 / (last - first)
    share *= float(share_of_lag(lag, a.n, b.n)) * share_of_start
    nats = min(nats_of_stretch(a, start + lag, stop + lag), nats_of_stretch(b, start, stop))
    wealth = nats + math.log(share)
    return Lead(Winnings.of_wealth(wealth, strength=wealth), "copy", lag, start, stop)


def pvalue_of_equal_streams(stream: Stream, share: float) -> float:
    """Return the p-value that `bet_on_a_copy` gives to a stream and its twin, at lag 0."""
    share *= float(share_of_lag(0, stream.n, stream.n)) * 0.5
    return Winnings.of_wealth(nats_of_stretch(stream, 0, stream.n) + math.log(share), 0).pvalue
