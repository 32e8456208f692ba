"""Shuffles: sort the items by random keys, and lengthen the keys that tie until none does.

Leaving ties in their first order would favour that order. Without ties, symmetry makes every
order exactly as likely.
"""

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS
from workbench.backends.numpy.philox import substream, words, words_at
from workbench.backends.protocol import Array, Stream


def permutation(stream: Stream, out: Array) -> None:
    """An item's key is its word in substream 0, then its word in substream 1, and so on."""
    order, unsettled = np.arange(out.size, dtype=np.uint64), np.arange(out.size)
    keys = words(stream, out.size).astype(np.uint64)
    for attempt in range(1, MAX_ATTEMPTS + 1):
        ranking = np.argsort(keys, kind="stable")
        order[unsettled], keys = order[unsettled[ranking]], keys[ranking]
        starts_group = np.append(True, keys[1:] != keys[:-1])
        tied = ~(starts_group & np.append(starts_group[1:], True))
        if not tied.any():
            break
        unsettled, groups = unsettled[tied], np.cumsum(starts_group, dtype=np.uint64)[tied]
        keys = groups << 32 | words_at(substream(stream, attempt), order[unsettled], long=False)
    out[...] = order
