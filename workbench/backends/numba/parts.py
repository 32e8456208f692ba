"""The words of a shard, whose elements are scattered through the whole array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.intrinsics import scratch
from workbench.backends.numba.jit import allocating_step, by_type, step
from workbench.backends.numba.philox_vector import LANES
from workbench.backends.numba.prefetch import NOTHING, Upcoming
from workbench.backends.numba.tiles import fill_listed, fill_tile
from workbench.backends.protocol import Array


@step
def locate(part: Array, first: int, indices: Array) -> None:
    """Write the global indices of the part's elements from number `first` on."""
    length, gap = part[1], part[2]
    run, along = first // length, first % length
    done = 0
    while done < indices.size:
        index, rest = part[0] + along * gap, run
        for axis in range(3, part.size - 2, 2):
            index += rest % part[axis] * part[axis + 1]
            rest //= part[axis]
        index += rest * part[-1]  # the outermost axis needs no division
        here = indices[done : done + min(length - along, indices.size - done)]
        for i in range(here.size):
            here[i] = index + i * gap
        done, run, along = done + here.size, run + 1, 0


@step
def _list_blocks(indices: Array, shift: int, blocks: Array) -> int:
    """List the blocks that hold these words, and turn each index into a place among them."""
    count, last = 0, -1
    for i in range(indices.size):
        block = indices[i] >> shift
        count += block != last
        blocks[count - 1] = last = block
        indices[i] -= (block - (count - 1)) << shift
    return count


@allocating_step
def gather(stream: Array, indices: Array, words: Array) -> None:
    """Write the 32-bit or 64-bit words with these indices, a tile at most, which are used up."""
    shift = 2 if words.itemsize == 4 else 1
    first_block = indices[0] >> shift  # the indices ascend, block by block
    span = (indices[-1] >> shift) - first_block + 1
    spare = np.empty(2 * (indices.size + 2 * LANES), np.uint64)
    source, blocks, count = spare.view(words.dtype), scratch(np.int64), indices.size
    if span <= count:  # so close together that no block is worth skipping
        fill_tile(spare, stream, first_block, span, NOTHING)
        for i in range(count):
            words[i] = source[np.uint64(indices[i] - (first_block << shift))]
    elif count > 2 and indices[2] - indices[0] >= 2 << shift:  # none is likely to serve twice
        for i in range(count):
            blocks[i] = indices[i] >> shift
        fill_listed(spare, stream, blocks, count)
        for i in range(count):
            words[i] = source[np.uint64((i << shift) + (indices[i] & ((1 << shift) - 1)))]
    else:
        fill_listed(spare, stream, blocks, _list_blocks(indices, shift, blocks))
        for i in range(count):
            words[i] = source[np.uint64(indices[i])]


@step
def gather_pairs(stream: Array, pairs: Array, words: Array) -> None:
    """Write words 2j and 2j + 1 for each j in `pairs`, half a tile at most, which are used up."""
    if words.itemsize == 4:
        gather(stream, pairs, words.view(np.uint64))
    else:
        fill_listed(words.view(np.uint64), stream, pairs, pairs.size)


@by_type
def next_words(words: Any, stream: Any, first: Any, count: Any, ahead: Any) -> Callable[..., Any]:
    """Write the 32-bit or 64-bit words of `count` elements from `first`, a multiple of 4."""
    shift = 2 if words.dtype == types.uint32 else 1

    def of_whole(words: Array, stream: Array, first: int, count: int, ahead: Upcoming) -> None:
        fill_tile(words.view(np.uint64), stream, first >> shift, ((count - 1) >> shift) + 1, ahead)

    def of_part(words: Array, stream: Any, first: int, count: int, ahead: Upcoming) -> None:
        whole, part = stream
        if part.size == 3 and part[2] == 1 and part[0] % 4 == 0:  # `Part.is_whole_blocks`
            next_words(words, whole, part[0] + first, count, ahead)
        else:
            indices = scratch(np.int64)[:count]
            locate(part, first, indices)
            gather(whole, indices, words)

    return of_whole if isinstance(stream, types.Array) else of_part
