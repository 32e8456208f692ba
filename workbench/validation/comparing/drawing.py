"""Calling a function for one side of a comparison.

Nobody has said what shape a draw has, and a million long rows would not fit in memory. So a small
first call shows the shape, and that settles how many draws the later calls ask for.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.comparing.sides import MAX_VALUES, Side, is_sequence, joined, read_side
from workbench.validation.data.streaming import Source, chunk_seed, summarise
from workbench.validation.laws.structured.base import DEFAULT_DRAWS
from workbench.validation.values.arguments import numbers_or_labels, to_numpy

#: A sampler that rejects draws may return none at first, and is then asked for more.
_FIRST_SIZES = (8, 256, 2**13, 2**18)
#: The first calls take their seeds from chunks this far beyond the source's own.
_FIRST_CHUNK = 2**29
#: Unless `n` is given, long rows hold about so many values in all, but are at least so many rows.
_USUAL_VALUES = 2**22
_LEAST_USUAL_ROWS = 1024


def _is_list(result: Any) -> bool:
    return isinstance(result, list | tuple)


def _may_be_columns(items: Any, size: int) -> bool:
    """Whether the list's items have the size that was asked for, and the list does not."""
    are_as_long = (is_sequence(item) and len(item) == size for item in items)
    return len(items) not in (0, size) and all(are_as_long)


def _read_chunk(name: str, row_shape: tuple[int, ...] | None, result: Any) -> NDArray[Any]:
    """Read what one call returned, whose draws must have the shape `row_shape`.

    With no shape, a list's items are kept as they are, since their lengths may differ.
    """
    if row_shape is None:
        return np.fromiter(result, object)
    array = numbers_or_labels(name, result)
    if array.size and row_shape not in (array.shape, array.shape[1:]):
        raise ValueError(
            f"{name}'s draws must have one shape, but it returned {('size', *row_shape)} and then "
            f"{array.shape}; return a draw in each row, or ravel them if each value is a draw"
        )
    return array


@dataclass(frozen=True)
class _ChunkReader:
    """A summariser for a stream, whose summary of a chunk is the whole chunk, read as a side."""

    name: str

    def summarise(self, chunk: NDArray[Any], start: int) -> list[Side]:
        return [read_side(self.name, chunk.copy())]  # The function may reuse its buffer.


def _call(source: Source, size: int, number: int) -> Any:
    """Make one of the first calls. `number` counts them, and chooses the call's seed."""
    if source.seed is None:
        return source.draw(size)
    seed = chunk_seed(source.seed, source.first_chunk + _FIRST_CHUNK + number)
    if source.library is None:
        return source.draw(size, seed)
    with source.library.seeded(seed) as next_rng:
        return source.draw(next_rng(), size)


def _first_result(source: Source) -> Any:
    """Ask for more and more draws until the function returns some, and return those."""
    for number, size in enumerate(_FIRST_SIZES):
        result = _call(source, size, number)
        if _is_list(result) and _may_be_columns(result, size):
            result = to_numpy(source.name, result)  # The later calls must keep this shape.
        if not _is_list(result):
            result = numbers_or_labels(source.name, result).copy()
        if not is_sequence(result):
            raise ValueError(
                f"{source.name} returned one number when asked for {size:,}; "
                "it must take the size, as in lambda size: rng.normal(size=size)"
            )
        if len(result):
            return result
    raise ValueError(f"{source.name} returned no values when asked for {size:,}")


def _draws_wanted(name: str, n: int | None, width: int) -> int:
    """Check the user's `n` for rows of this width, or choose the usual number if there is none."""
    most = max(MAX_VALUES // width, 1)
    if n is None:
        return min(max(_USUAL_VALUES // width, _LEAST_USUAL_ROWS), DEFAULT_DRAWS, most)
    if n > most:
        raise ValueError(
            f"n counts draws, and each of {name}'s is a row of {width:,} values, so n may be "
            f"{most:,} at most, but is {n:,}"
        )
    return n


def draw_side(source: Source, n: int | None, executor: Executor | None) -> Side:
    """Take `n` draws, or the usual number for their shape."""
    name = source.name
    result = _first_result(source)
    first = read_side(name, result)
    n = _draws_wanted(name, n, max(math.prod(first.row_shape), 1))
    # A function without a seed has moved on, so to drop its first draws would leave a gap.
    parts = [first._replace(values=first.values[:n])] if source.seed is None else []
    missing = n - sum(part.n for part in parts)
    if missing:
        row_shape = None if _is_list(result) else result.shape[1:]
        read: Callable[[Any], NDArray[Any]] = partial(_read_chunk, name, row_shape)
        rest = replace(source, n=missing, read=read, row=row_shape or ())
        _, later_parts = summarise(rest, _ChunkReader(name), executor)
        parts += later_parts
    return joined(name, parts)
