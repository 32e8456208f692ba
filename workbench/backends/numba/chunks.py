"""Flat, contiguous chunks of arrays that may have any layout."""

import math
from collections.abc import Iterator

import numpy as np

from workbench.backends.numba.operands import for_kernel
from workbench.backends.protocol import Array, Parameter, Shape

#: Values in a chunk that must be copied, and the fewest cheap values worth waking a thread for.
#: Its multiples start on whole Philox blocks and on whole bytes of a mask.
SMALL_CHUNK = 2**16


def _slabs(array: Array, start: int, stop: int) -> Iterator[Array]:
    """Rectangular views that cover elements start to stop of `array`, in C order."""
    inner = math.prod(array.shape[1:])
    while start < stop:
        row, offset = divmod(start, inner)
        whole_rows = 0 if offset else (stop - start) // inner
        if whole_rows:
            yield array[row : row + whole_rows]
            start += whole_rows * inner
        else:
            end = min(stop - row * inner, inner)
            yield from _slabs(array[row], offset, end)
            start = row * inner + end


def _paired(array: Array, start: int, flat: Array) -> Iterator[tuple[Array, Array]]:
    """Each slab of `array` from element `start` on, with the matching part of `flat`."""
    done = 0
    for slab in _slabs(np.atleast_1d(array), start, start + flat.size):
        yield slab, flat[done : done + slab.size].reshape(slab.shape)
        done += slab.size


def is_plain(array: Array, shape: Shape) -> bool:
    flags = array.flags
    return array.shape == shape and flags.c_contiguous and flags.aligned


def read_only(array: Array) -> Array:
    """Inputs all go in so, since Numba would compile a writable one as another type."""
    view = array.view()
    view.setflags(write=False)
    return view


def read(operand: Parameter, shape: Shape, start: int, stop: int) -> Parameter:
    """Elements start to stop of `operand` broadcast to `shape`. A scalar stays a scalar."""
    if not isinstance(operand, np.ndarray):
        return operand
    if is_plain(operand, shape):
        flat = operand.ravel()[start:stop]
    else:
        flat = np.empty(stop - start, operand.dtype)
        for slab, part in _paired(np.broadcast_to(operand, shape), start, flat):
            part[...] = slab
    flat.setflags(write=False)  # see `read_only`
    return for_kernel(flat)


def write(flat: Array, out: Array, start: int) -> None:
    """Copy a chunk into `out`, from element `start` on."""
    for slab, part in _paired(out, start, flat):
        slab[...] = part
