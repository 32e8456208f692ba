"""One worker's part of an array that no worker holds whole.

An element takes its random words by its index in the whole array. So a worker that knows where its
part lies can draw that part alone, and the parts together equal one call on the whole. `Shard` is
how a user says where the part lies, and `narrowed` puts that into a stream, for kernels.
docs/distributed.md shows it in use.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Self, TypeAlias

from workbench.backends.protocol import Part, Shape, Stream
from workbench.samplers.arguments import Size, entries_of, integer, shape_argument, show

Index: TypeAlias = slice | EllipsisType | Sequence[slice | EllipsisType]

#: Kernels count elements in signed 64-bit integers.
MAX_ELEMENTS = 2**63


def _one_for_each_axis(index: Any, shape: Shape) -> list[Any]:
    """Expand an index to one entry for each axis, filling in `...` or the end as NumPy does."""
    entries = list(index) if isinstance(index, tuple | list) else [index]
    gaps = [axis for axis, entry in enumerate(entries) if entry is Ellipsis]
    if len(gaps) > 1:
        raise ValueError(f"index may hold one ... at most, but is {show(index)}")
    given = len(entries) - len(gaps)
    if given > len(shape):
        raise ValueError(f"index has {given} entries, but global_shape {shape} has fewer axes")
    gap = gaps[0] if gaps else given
    return [*entries[:gap], *[slice(None)] * (len(shape) - given), *entries[gap + 1 :]]


def _positions(entry: Any, length: int) -> range:
    """Check one slice, and return the positions that it takes along an axis of this length."""
    if not isinstance(entry, slice):
        raise TypeError(
            f"index must hold slices, but holds {show(entry)}; for one row i, write slice(i, i + 1)"
        )
    for bound in (entry.start, entry.stop, entry.step):
        if bound is not None:
            integer(f"each bound of index entry {entry}", bound)
    if entry.step is not None and entry.step < 1:
        raise ValueError(f"index must have positive steps, but holds {entry}")
    return range(length)[entry]


def _count(positions: range) -> int:
    """Return the length of a range. Python's `len` cannot give 2**63."""
    return max(-((positions.start - positions.stop) // positions.step), 0)


def _place(names: tuple[str, str], worker: Any, workers: Any) -> tuple[int, int]:
    """Check a worker's number and the count of workers. `names` are what an error calls the two."""
    number = integer(names[0], worker)
    count = integer(names[1], workers)
    if not 0 <= number < count:
        raise ValueError(
            f"{names[0]} must be from 0 to {names[1]} - 1, but they are {number} and {count}"
        )
    return number, count


@dataclass(frozen=True, init=False, repr=False)
class Shard:
    """The part `whole[index]` of an array of shape `global_shape`.

    A call with `shard=` gives the values that the call on the whole array has in that part.
    `index` holds slices with positive steps, read as NumPy reads them. The whole may have up to
    2**63 elements.

    >>> shard = Shard((6, 10), (slice(0, 3), slice(1, None, 4)))
    >>> shard.shape
    (3, 3)
    """

    global_shape: Shape
    _axes: tuple[range, ...]

    def __init__(self, global_shape: Size, index: Index) -> None:
        shape = shape_argument("global_shape", global_shape)
        if math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise ValueError(f"global_shape may have 2**63 elements at most, but is {show(shape)}")
        axes = tuple(map(_positions, _one_for_each_axis(index, shape), shape))
        object.__setattr__(self, "global_shape", shape)
        object.__setattr__(self, "_axes", axes)

    @classmethod
    def block(cls, global_shape: Size, worker: int, workers: int, axis: int = 0) -> Self:
        """Cut one axis into `workers` blocks, as np.array_split does, and return number `worker`.

        >>> [Shard.block((10, 4), worker, 3).shape for worker in range(3)]
        [(4, 4), (3, 4), (3, 4)]
        """
        shape = shape_argument("global_shape", global_shape)
        axis = integer("axis", axis)
        worker, workers = _place(("worker", "workers"), worker, workers)
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"axis is {axis}, which global_shape {shape} does not have")
        each, longer = divmod(shape[axis], workers)
        start, stop = (k * each + min(k, longer) for k in (worker, worker + 1))
        return cls(shape, (*[slice(None)] * (axis % len(shape)), slice(start, stop)))

    @classmethod
    def cyclic(cls, global_shape: Size, position: Size, grid: Size) -> Self:
        """Deal elements round a `grid` of workers, axis by axis, and return `position`'s part.

        >>> Shard.cyclic((4, 6), position=(1, 0), grid=(2, 3)).index
        (slice(1, 4, 2), slice(0, 6, 3))
        """
        starts = entries_of(position)
        steps = entries_of(grid)
        if len(starts) != len(steps):
            raise ValueError(f"position {position} and grid {grid} must have the same length")
        places = (_place(("position", "grid"), *pair) for pair in zip(starts, steps, strict=True))
        return cls(global_shape, [slice(start, None, step) for start, step in places])

    @property
    def index(self) -> tuple[slice, ...]:
        """This has a slice for every axis, so that `whole[shard.index]` is the part."""
        return tuple(slice(axis.start, axis.stop, axis.step) for axis in self._axes)

    @property
    def shape(self) -> Shape:
        """This is the shape of the part."""
        return tuple(map(_count, self._axes))

    def __repr__(self) -> str:
        return f"Shard({self.global_shape}, {self.index})"


def read_shard(shard: Any) -> Shard:
    if not isinstance(shard, Shard):
        raise TypeError(f"shard must be a wb.Shard(global_shape, index), but is {show(shard)}")
    return shard


def of_noise(shard: Shard, noise: Shape) -> Shard:
    """Return the shard of dropout's decisions, of global shape `noise`, that `shard` needs."""
    last_axes = zip(noise, shard.index[len(shard.index) - len(noise) :], strict=True)
    return Shard(noise, [slice(None) if length == 1 else taken for length, taken in last_axes])


def narrowed(stream: Stream, shard: Shard | None) -> Stream:
    """Return the stream with a `Part` that says where the shard's elements lie in the whole.

    Neighbouring axes are merged where they can be, since kernels fetch long runs of words fastest.
    So two whole rows become a single run, while two columns keep both axes:

    >>> narrowed(Stream(0, 0), Shard((3, 4), slice(1, 3))).part
    Part(first=4, axes=((8, 1),))
    >>> narrowed(Stream(0, 0), Shard((3, 4), (..., slice(1, 3)))).part
    Part(first=1, axes=((2, 1), (3, 4)))
    """
    if shard is None or shard.shape == shard.global_shape or 0 in shard.shape:
        return stream
    first = 0
    stride = 1
    axes: list[tuple[int, int]] = []
    by_axis = list(zip(shard.global_shape, shard.shape, shard.index, strict=True))
    for whole_length, length, taken in reversed(by_axis):
        step = taken.step * stride
        if axes and step == math.prod(axes[-1]):  # This axis goes on where the last one ends.
            inner_length, inner_step = axes[-1]
            axes[-1] = (inner_length * length, inner_step)
        elif length > 1:
            axes.append((length, step))
        first += taken.start * stride
        stride *= whole_length
    return stream._replace(part=Part(first, tuple(axes) or ((1, 1),)))
