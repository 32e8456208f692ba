"""The driver of every sampler whose element i depends only on word i and on element i's parameters.

The author of such a sampler writes one loop that turns a tile of words into values, and one call:

    @elementwise(np.uint64)
    def bernoulli_loop(words, first, out, p):
        for i in range(out.size):
            out[i] = unit_float64(words[i]) < load(p, i)

    def bernoulli(stream, p, out):
        draw(bernoulli_loop, stream, out, p)

This module supplies the two loops around that one. The outer loop, `fill`, runs in Python: it hands
chunks of the result to threads, and copies whatever is not flat in memory. The inner loop,
`_tile_by_tile`, is compiled: it walks through a chunk and fetches each tile's words. So the
sampler's loop never meets threads, layouts, shards or forced words.

engine/__init__.py defines these terms, and follows one call from start to end.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import (
    SMALL_CHUNK,
    for_kernel,
    is_plain,
    read_chunk,
    slice_each_from,
    write_chunk,
)
from workbench.backends.numba.engine.compile import kernel, specialised, step
from workbench.backends.numba.engine.llvm import plan_prefetch, scratch
from workbench.backends.numba.engine.words import LONG_TILE, TILE, encode, next_words
from workbench.backends.protocol import Array, Parameter, Stream

Kernel: TypeAlias = Callable[..., None]

#: A chunk's buffers should stay in the cache. So where the element size allows, they take at most
#: this many bytes for each element of the smallest chunk: 512 KiB, by default.
_BUFFER_BYTES = 8

# These three are placeholders. `elementwise` gives each sampler a copy of `_tile_by_tile` in which
# they have real values, and Numba compiles those values in as constants.
_from_words: Any = None
_Word: Any = None
_PER_TILE = 0


def _tile_by_tile(stream: Any, first: int, out: Array, *operands: Parameter) -> None:
    """Fill one chunk, `out`, whose first element is number `first` of the call.

    For each tile, one loop makes the words and a second turns them into values. Kept apart, each
    loop is simple enough to run on vectors.
    """
    words = scratch(_Word)
    for start in range(0, out.size, _PER_TILE):
        out_tile = out[start : start + _PER_TILE]
        operand_tiles = slice_each_from(operands, start)
        ahead = plan_prefetch(words, out_tile, operand_tiles)
        next_words(words, stream, first + start, out_tile.size, ahead)
        _from_words(words, first + start, out_tile, *operand_tiles)


def elementwise(word: type[np.unsignedinteger[Any]]) -> Callable[[Kernel], Kernel]:
    """Return a decorator that makes a kernel for `draw` out of a sampler's loop.

    The loop is called as from_words(words, first, out, *operands), and fills the tile `out`. The
    word for out[i] is words[i], whose type `word` is np.uint32 or np.uint64. `first` is the number
    of the element out[0] in the call. An array operand is sliced so that its entry i belongs to
    out[i]. Any other operand arrives unchanged, so an array that the loop needs whole is passed
    inside a tuple. There is one exception: an array operand that is `out` itself may arrive as
    None, and the loop must then read its values from `out` (see `fill`).

    The decorated name is the kernel, whose arguments differ: (encoded stream, first, out,
    *operands).
    """

    def make_kernel(from_words: Kernel) -> Kernel:
        # The disk cache tells kernels apart by name, so each copy needs a different one.
        module = from_words.__module__.rpartition(".")[2]
        name = f"{module}{from_words.__name__}_{word.__name__}"
        per_tile = TILE if word is np.uint32 else LONG_TILE
        body = specialised(
            _tile_by_tile, name, _from_words=step(from_words), _Word=word, _PER_TILE=per_tile
        )
        return kernel(body, allocates=False)

    return make_kernel


def draw(launch: Kernel, stream: Stream, out: Array, *operands: Parameter) -> None:
    """Fill `out` with the `elementwise` kernel `launch`. Array operands broadcast to `out`."""
    fill(partial(launch, encode(stream)), out, *operands)


def fill(
    launch: Kernel, out: Array, *operands: Parameter, dtype: Any = None, smallest: int = SMALL_CHUNK
) -> None:
    """Fill `out` by calling launch(first index, chunk of out, *chunks of operands) on all threads.

    A kernel writes straight into `out` if `out` is contiguous and has the dtype that the kernel
    writes. Otherwise each chunk is written to a buffer and then copied. `dtype` is what the kernel
    writes, if that may differ from the dtype of `out`. `smallest` is the fewest elements worth
    waking a thread for.

    An operand that is `out` itself, as in dropout in place, may reach the kernel as None. Callers
    have already copied any operand that overlaps `out` in another way.
    """
    shape = out.shape
    size = out.size
    direct = is_plain(out, shape) and (dtype is None or out.dtype == dtype)
    is_one_direct_chunk = direct and size <= smallest
    given = list(operands)
    # This is about what each element takes in buffers. A `dtype` may be wider than that of `out`.
    copied_bytes = 0 if direct else out.itemsize
    for i, operand in enumerate(operands):
        if not isinstance(operand, np.ndarray):
            continue
        if direct and np.may_share_memory(out, operand):
            # LLVM's vector loop first tests its arrays for overlap. Given the same array twice, it
            # would fall back on a scalar loop.
            given[i] = None
        elif is_one_direct_chunk:
            given[i] = read_chunk(operand, shape, 0, size)
        elif not is_plain(operand, shape):
            copied_bytes += operand.itemsize
    if is_one_direct_chunk:  # At this size, the Python around a kernel is most of the cost.
        launch(0, for_kernel(out.ravel()), *given)
        return
    buffer_dtype = None if direct else dtype or out.dtype
    task = partial(_fill_chunk, launch, out, given, buffer_dtype)
    most_units = max(_BUFFER_BYTES // copied_bytes, 1) if copied_bytes else host.MOST_UNITS
    host.for_each_chunk(size, smallest, task, most_units)


def _fill_chunk(
    launch: Kernel, out: Array, operands: list[Parameter], buffer_dtype: Any, start: int, stop: int
) -> None:
    """Fill elements `start` to `stop` of `out`, through a buffer unless `buffer_dtype` is None."""
    direct = buffer_dtype is None
    flat = out.ravel()[start:stop] if direct else np.empty(stop - start, buffer_dtype)
    chunks = [read_chunk(operand, out.shape, start, stop) for operand in operands]
    launch(start, for_kernel(flat), *chunks)
    if not direct:
        write_chunk(flat, out, start)
