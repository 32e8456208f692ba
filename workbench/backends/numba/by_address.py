"""Dropout of contiguous memory, given by its address, on the calling thread.

For a small tensor, making arrays of it and choosing a kernel would take longer than the work.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.backends.numba.dropout import decide, pack, select, unpack
from workbench.backends.numba.intrinsics import array_at, scratch
from workbench.backends.numba.jit import entry_point, specialised
from workbench.backends.numba.operands import for_kernel
from workbench.backends.numba.parts import next_words
from workbench.backends.numba.prefetch import NOTHING
from workbench.backends.numba.tiles import CALL, IS_FORCED, SEED, TILE
from workbench.formats import FORMATS

_DTYPE: Any = None  # each format's copy of a kernel has its own


def _dropout(
    seed: int, threshold: int, divisor: float, x: int, out: int, mask: int, n: int
) -> None:
    source, target = array_at(x, n, _DTYPE), array_at(out, n, _DTYPE)
    stream, words, kept = scratch(np.uint64), scratch(np.uint32), scratch(np.uint8)
    stream[SEED], stream[CALL], stream[IS_FORCED] = seed, 0, False
    for start in range(0, n, TILE):
        part = target[start : start + TILE]
        next_words(words, stream, start, part.size, NOTHING)
        decide(words, threshold, part.size, kept)
        if x == out:
            select(kept, None, divisor, part)
        else:
            select(kept, source[start:], divisor, part)
        pack(kept, part.size, array_at(mask + (start >> 3), TILE >> 3, np.uint8))


def _apply_mask(divisor: float, x: int, out: int, mask: int, n: int) -> None:
    source, target, kept = array_at(x, n, _DTYPE), array_at(out, n, _DTYPE), scratch(np.uint8)
    for start in range(0, n, TILE):
        part = target[start : start + TILE]
        unpack(array_at(mask + (start >> 3), TILE >> 3, np.uint8), part.size, kept)
        select(kept, source[start:], divisor, part)


@functools.cache
def kernels(format_name: str) -> tuple[Callable[..., None], Callable[..., None]]:
    """`_dropout`, for call 0 of a seed's bits as an int64, and `_apply_mask`."""
    dtype = for_kernel(np.empty(0, FORMATS[format_name].dtype)).dtype
    forward, backward = (
        specialised(each, f"{each.__name__}_{format_name}", _DTYPE=dtype)
        for each in (_dropout, _apply_mask)
    )
    return entry_point(forward, 0, 0, 1.0, 0, 0, 0, 0), entry_point(backward, 1.0, 0, 0, 0, 0)
