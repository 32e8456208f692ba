"""Truncated normals, as in numpy/truncated_normal.py.

A tile's unsettled elements are listed, so that each round of attempts works on whole vectors.
"""

from typing import Any, TypeAlias

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS, WHOLE_NORMALS_FROM_WIDTH
from workbench.backends.numba.elementary import for_one_rounding, log, round_down
from workbench.backends.numba.elementwise import draw, elementwise, fill
from workbench.backends.numba.engine.arrays import each_onward, load, store, working
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import list_flagged, scratch
from workbench.backends.numba.engine.words import LONG_TILE, encode, fill_listed, gather_pairs
from workbench.backends.numba.normal import keeps_pairs, whole_pairs
from workbench.backends.numba.philox import write_indices, write_substream
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream

Law: TypeAlias = Any  # loc, scale, low and high, each a scalar or an array


@helper
def _law_at(law: Law, i: int) -> Law:
    return load(law[0], i), load(law[1], i), load(law[2], i), load(law[3], i)


def _is_wide(loc: Number, scale: Number, low: Number, high: Number) -> Number:
    return (low < loc) & (loc < high) & (high - low >= WHOLE_NORMALS_FROM_WIDTH * scale)


is_wide = helper(_is_wide)


@helper
def _store_inside(out: Array, i: int, x: Number, low: Number, high: Number) -> None:
    least, most = -round_down(out, -low), round_down(out, high)
    store(out, i, for_one_rounding(out, least if x < least else most if x > most else x))


@helper
def _try_normal(out: Array, i: int, z: Number, law: Law) -> Number:
    """Store a proposal, and return whether it is accepted."""
    loc, scale, low, high = _law_at(law, i)
    _store_inside(out, i, loc + scale * z, low, high)
    return ((low - loc) / scale <= z) & (z <= (high - loc) / scale)


@step
def _give_up(out: Array, law: Law, waiting: Array) -> None:
    for i in waiting:
        loc, _, low, high = _law_at(law, i)
        _store_inside(out, i, loc, low, high)


@step
def _whole_normals(
    stream: Array, words: Array, number: int, indices: Array, waiting: Array, out: Array, law: Law
) -> None:
    """Settle the `waiting` elements, at most half a tile, from substream `number` on."""
    both, z, retry = scratch(np.int64), scratch(type(working(out, 0))), scratch(np.uint64)
    while waiting.size and number < MAX_ATTEMPTS:
        for k in range(waiting.size):
            both[k] = indices[waiting[k]] >> 1
        write_substream(stream, number, retry)
        gather_pairs(retry, both[: waiting.size], words)
        whole_pairs(words, 0, z[: 2 * waiting.size], -0.0, 1.0)
        left = 0
        for k in range(waiting.size):
            waiting[left] = i = waiting[k]
            left += not _try_normal(out, i, z[2 * k + (indices[i] & 1)], law)
        waiting, number = waiting[:left], number + 2
    _give_up(out, law, waiting)


@helper
def _from_the_edge(u: Number, log_u: Number, log_v: Number, law: Law) -> tuple[Number, Number]:
    loc, scale, low, high = law
    mirrored = loc - low > high - loc
    a, width = (loc - high if mirrored else low - loc) / scale, (high - low) / scale
    lead = 2 / (a + np.sqrt(a * a + 4))
    flat = (a < 0) | (width * (a + lead) <= 1)

    t = u * width if flat else -log_u / (a + lead)
    gap = a + t if flat else t - lead
    shortfall = t * (a + 0.5 * t) if flat & (a >= 0) else 0.5 * gap * gap
    inwards = u * (high - low) if flat else scale * t
    return high - inwards if mirrored else low + inwards, (t <= width) & (shortfall <= -log_v)


@step
def _edge_proposals(stream: Array, indices: Array, waiting: Array, out: Array, law: Law) -> None:
    blocks, words, retry = scratch(np.int64), scratch(np.uint64), scratch(np.uint64)
    logs, number = scratch(np.float64), 1
    while waiting.size and number < MAX_ATTEMPTS:
        for k in range(waiting.size):
            blocks[k] = indices[waiting[k]]
        write_substream(stream, number, retry)
        fill_listed(words, retry, blocks, waiting.size)
        for k in range(2 * waiting.size):
            logs[k] = log(open_unit_float64(words[k]))
        left = 0
        for k in range(waiting.size):
            waiting[left] = i = waiting[k]
            own, u = _law_at(law, i), open_unit_float64(words[2 * k])
            x, accepted = _from_the_edge(u, logs[2 * k], logs[2 * k + 1], own)
            _store_inside(out, i, x, own[2], own[3])
            left += not accepted
        waiting, number = waiting[:left], number + 2
    _give_up(out, law, waiting)


@helper
def _list(law: Law, count: int, wide: bool, waiting: Array) -> Array:
    found = 0
    for i in range(count):
        waiting[found] = i
        loc, scale, low, high = _law_at(law, i)
        found += is_wide(loc, scale, low, high) == wide
    return waiting[:found]


@kernel
def _wide_ones(stream: Any, word: Any, first: int, out: Array, *law: Parameter) -> None:
    indices, places, words = scratch(np.int64), scratch(np.int64), scratch(word)
    for start in range(0, out.size, LONG_TILE):
        part, own = out[start : start + LONG_TILE], each_onward(law, start)
        write_indices(stream, first + start, indices[: part.size])
        waiting = _list(own, part.size, True, places)
        _whole_normals(stream, words, 0, indices, waiting, part, own)


@kernel
def _other_ones(stream: Any, first: int, out: Array, *law: Parameter) -> None:
    indices, places = scratch(np.int64), scratch(np.int64)
    for start in range(0, out.size, LONG_TILE):
        part, own = out[start : start + LONG_TILE], each_onward(law, start)
        write_indices(stream, first + start, indices[: part.size])
        _edge_proposals(stream, indices, _list(own, part.size, False, places), part, own)


def _all_wide(words: Array, first: int, out: Array, stream: Any, law: Law) -> None:
    """The usual call. Its first attempt is a whole tile of normals, which needs no list."""
    z, rejected = scratch(type(working(out, 0))), scratch(np.uint8)
    indices, waiting = scratch(np.int64), scratch(np.int64)
    whole_pairs(words, 0, z[: out.size], -0.0, 1.0)
    for i in range(out.size):
        rejected[i] = not _try_normal(out, i, z[i], law)
    count = list_flagged(rejected, out.size, waiting)
    write_indices(stream[0], first, indices[: out.size])
    for start in range(0, count, LONG_TILE):
        some = waiting[start : min(start + LONG_TILE, count)]
        _whole_normals(stream[0], words, 2, indices, some, out, law)


ALL_WIDE = {word: elementwise(word)(_all_wide) for word in (np.uint32, np.uint64)}


def truncated_normal(
    stream: Stream, loc: Parameter, scale: Parameter, low: Parameter, high: Parameter, out: Array
) -> None:
    law, encoded = (loc, scale, low, high), encode(stream)
    word = np.uint64 if out.itemsize == 8 else np.uint32
    wide = _is_wide(*law) if all(type(each) is float for each in law) else None
    if wide and (stream.part is None or keeps_pairs(stream.part)):
        draw(ALL_WIDE[word], stream, out, (encoded,), law)
        return

    def launch(*arguments: Any) -> None:
        if wide is not False:
            _wide_ones(encoded, np.dtype(word), *arguments)
        if wide is not True:
            _other_ones(encoded, *arguments)

    fill(launch, out, *law)
