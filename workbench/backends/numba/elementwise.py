"""The driver of every sampler whose element i depends only on word i and its own parameters.

Such a sampler is one loop over a tile, marked `@elementwise`, and a call of `draw`: see
`bernoulli` in uniform.py. Threads, layouts, shards and forced words are all handled here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import (
    SMALL_CHUNK,
    each_onward,
    for_kernel,
    is_plain,
    read,
    write,
)
from workbench.backends.numba.engine.compile import kernel, specialised, step
from workbench.backends.numba.engine.llvm import scratch, upcoming
from workbench.backends.numba.engine.words import TILE, encode, next_words
from workbench.backends.protocol import Array, Parameter, Stream

Kernel: TypeAlias = Callable[..., None]

# Each kernel's copy of `_tile_by_tile` has its own values for these.
_from_words: Any = None
_Word: Any = None
_PER_TILE = 0


def _tile_by_tile(stream: Any, first: int, out: Array, *operands: Parameter) -> None:
    """One loop fills a tile with words, and a second turns them into values. Both vectorise."""
    words = scratch(_Word)
    for start in range(0, out.size, _PER_TILE):
        part, own = out[start : start + _PER_TILE], each_onward(operands, start)
        next_words(words, stream, first + start, part.size, upcoming(words, part, own))
        _from_words(words, first + start, part, *own)


def elementwise(word: type[np.unsignedinteger[Any]]) -> Callable[[Kernel], Kernel]:
    """Make a kernel for `draw` from from_words(words, first, out, *operands), which fills a tile.

    `word` is np.uint32 or np.uint64, and `first` is the number of the element out[0].
    """

    def make_kernel(from_words: Kernel) -> Kernel:
        name = f"{from_words.__module__.rpartition('.')[2]}{from_words.__name__}_{word.__name__}"
        per_tile = 4 * TILE // word().itemsize
        loop = step(from_words)
        own = specialised(_tile_by_tile, name, _from_words=loop, _Word=word, _PER_TILE=per_tile)
        return kernel(own, _nrt=False)  # like a step, it counts no references

    return make_kernel


def draw(launch: Kernel, stream: Stream, out: Array, *operands: Parameter) -> None:
    """Fill `out` with an `elementwise` kernel. Operands that are arrays broadcast to it."""
    fill(partial(launch, encode(stream)), out, *operands)


def fill(
    launch: Kernel, out: Array, *operands: Parameter, dtype: Any = None, smallest: int = SMALL_CHUNK
) -> None:
    """Fill `out` by calling launch(first index, out chunk, *operand chunks) on all threads.

    `dtype` is what the kernel writes, if that is not the dtype of `out`. An operand that is `out`
    itself may arrive as None. Callers have copied any that overlaps `out` in another way.
    """
    shape, size = out.shape, out.size
    direct = is_plain(out, shape) and (dtype is None or out.dtype == dtype)
    given, copied_bytes = list(operands), 0 if direct else out.itemsize
    for i, operand in enumerate(operands):
        if not isinstance(operand, np.ndarray):
            continue
        if direct and np.may_share_memory(out, operand):
            given[i] = None  # given one array twice, LLVM's check for overlap picks its scalar loop
        elif direct and size <= smallest:
            given[i] = read(operand, shape, 0, size)
        elif not is_plain(operand, shape):
            copied_bytes += operand.itemsize
    if direct and size <= smallest:  # here the Python around a kernel is most of the cost
        launch(0, for_kernel(out.ravel()), *given)
        return
    task = partial(_fill_chunk, launch, out, given, None if direct else dtype or out.dtype)
    # Chunks that must be copied are small, to keep their buffers in the cache.
    units = max(8 // copied_bytes, 1) if copied_bytes else host.MOST_UNITS
    host.for_each_chunk(size, smallest, task, units)


def _fill_chunk(
    launch: Kernel, out: Array, operands: list[Parameter], buffer_dtype: Any, start: int, stop: int
) -> None:
    direct = buffer_dtype is None
    flat = out.ravel()[start:stop] if direct else np.empty(stop - start, buffer_dtype)
    launch(start, for_kernel(flat), *[read(each, out.shape, start, stop) for each in operands])
    if not direct:
        write(flat, out, start)
