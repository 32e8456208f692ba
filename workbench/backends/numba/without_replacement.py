"""Draws without replacement, as in numpy/without_replacement.py.

Each class has a *key*: the log of its weight, plus Gumbel noise. The draws are the classes with the
largest keys, in order. A huge logit would swallow its noise, so a key is kept exactly, as the
rounded sum in `keys` and what the rounding lost in `rests`.

The reference sorts all the keys. Here a heap holds the best classes so far, as many as there are
draws, with the worst of them at its root. Most classes then cost one comparison with the root.
"""

import numpy as np

from workbench.backends.numba.elementary import log, log_of_parts, split
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import SMALL_CHUNK, read_only
from workbench.backends.numba.engine.compile import Number, helper, kernel, step
from workbench.backends.numba.engine.llvm import NO_PREFETCH, interleave_loops_above, scratch
from workbench.backends.numba.engine.words import LONG_TILE, encode, fill_tile
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Rows, Stream

#: This many doublings make any subnormal weight a normal float.
_LIFT = 64


@helper
def _log_of_any(weight: Number) -> Number:
    """Return the log of a positive weight, even a subnormal one, which `split` cannot take."""
    lifted = weight < 1
    f, e = split(weight * 2.0**_LIFT if lifted else weight)
    return log_of_parts(f, e - _LIFT if lifted else e)


@step
def _fill_keys(values: Array, logits: bool, words: Array, keys: Array, rests: Array) -> None:
    """Write these classes' keys. The first two loops put the noise, -log(-log u), in `rests`."""
    for i in range(values.size):
        rests[i] = log(open_unit_float64(words[i]))
    for i in range(values.size):
        rests[i] = -log(-rests[i])
    for i in range(values.size):
        value = np.float64(values[i])
        keys[i] = value if logits else _log_of_any(value) if value > 0 else -np.inf
    for i in range(values.size):
        score, noise = keys[i], rests[i]
        keys[i] = score + noise
        noise_part = keys[i] - score
        rests[i] = (score - (keys[i] - noise_part)) + (noise - noise_part)
    interleave_loops_above(2)


@helper
def _is_before(a: Number, b: Number, keys: Array, rests: Array) -> bool:
    """Return whether class `a` is drawn before class `b`. Of equal keys, the first class wins."""
    if keys[a] != keys[b]:
        return bool(keys[a] > keys[b])
    return bool(rests[a] > rests[b] or (rests[a] == rests[b] and a < b))


@step
def _sink(heap: Array, place: int, entry: int, keys: Array, rests: Array) -> None:
    """Put `entry` at `place` or below it, in a heap whose root would be drawn last."""
    while 2 * place + 1 < heap.size:
        child = 2 * place + 1
        if child + 1 < heap.size and _is_before(heap[child], heap[child + 1], keys, rests):
            child += 1
        if not _is_before(entry, heap[child], keys, rests):
            break
        heap[place], place = heap[child], child
    heap[place] = entry


@step
def _largest(keys: Array, rests: Array, heap: Array) -> None:
    """Fill `heap` with the classes of the largest keys, from the largest down."""
    for place in range(heap.size - 1, -1, -1):
        _sink(heap, place, place, keys, rests)
    for entry in range(heap.size, keys.size):
        if keys[entry] >= keys[heap[0]] and _is_before(entry, heap[0], keys, rests):
            _sink(heap, 0, entry, keys, rests)
    for last in range(heap.size - 1, 0, -1):
        entry = heap[last]
        heap[last] = heap[0]
        _sink(heap[:last], 0, entry, keys, rests)


@kernel
def _without_replacement(
    stream: Array, values: Array, logits: bool, first: int, out: Array
) -> None:
    """Fill `out` with the draws of the rows from number `first` on.

    `values` holds those rows end to end, so that short rows still fill whole tiles.
    """
    keys = np.empty(values.size)
    rests = np.empty(values.size)
    tile = scratch(np.uint64)
    classes = values.size // len(out)
    done = 0
    while done < values.size:
        block, odd = divmod(first * classes + done, 2)
        end = min(done + LONG_TILE - odd, values.size)
        fill_tile(tile, stream, block, (end - done + odd + 1) >> 1, NO_PREFETCH)
        _fill_keys(values[done:end], logits, tile[odd:], keys[done:], rests[done:])
        done = end
    for r in range(len(out)):
        _largest(keys[r * classes : (r + 1) * classes], rests[r * classes :], out[r])


def without_replacement(stream: Stream, rows: Rows, out: Array) -> None:
    if not out.size:
        return
    encoded = encode(stream)
    values = read_only(rows.values)

    def task(first: int, stop: int) -> None:
        drawn = np.empty(out[first:stop].shape, np.int64)
        flat = values[first:stop].ravel()
        _without_replacement(encoded, flat, rows.form == "logits", first, drawn)
        out[first:stop] = drawn

    # A key takes two logs or three, so a quarter of the usual count is worth waking a thread for.
    fewest_rows = -(-SMALL_CHUNK // 4 // values.shape[1])
    host.for_each_chunk(len(out), fewest_rows, task, most_units=1)
