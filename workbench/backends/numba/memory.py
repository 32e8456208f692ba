"""Allocating results. The system clears a fresh page in about the time that we take to fill it.

malloc reuses blocks of up to 32 MB. Larger ones are reused here, once no array refers to them.
"""

import contextlib
import math
import mmap
import weakref
from collections import deque
from typing import Any

import numpy as np

from workbench.backends.numba.settings import whole_number_setting
from workbench.backends.protocol import Array, Shape

_HUGE_PAGE = 2**21
_SMALLEST_BLOCK = 15 * _HUGE_PAGE

most_spare_bytes = whole_number_setting("WORKBENCH_SPARE_MB", 512, least=0) * 2**20
#: Blocks are kept only where the system can take them back whenever it needs the memory.
_CAN_LEND = hasattr(mmap, "MADV_FREE")
#: Oldest first. A deque needs no lock, which a finalizer could not safely take.
_spare: deque[mmap.mmap] = deque()


def _advise(block: mmap.mmap, advice: str) -> bool:
    with contextlib.suppress(AttributeError, OSError):
        block.madvise(getattr(mmap, advice))
        return True
    return False


def _take(size: int) -> mmap.mmap:
    for block in reversed(_spare.copy()):
        if len(block) == size:
            with contextlib.suppress(ValueError):  # another thread took it
                _spare.remove(block)
                return block
    try:
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size / 2**30:,.1f} GiB for the result") from error
    _advise(block, "MADV_HUGEPAGE")
    return block


def _give_back(block: mmap.mmap) -> None:
    if len(block) <= most_spare_bytes and _advise(block, "MADV_FREE"):
        _spare.append(block)
        with contextlib.suppress(IndexError):
            while sum(map(len, _spare.copy())) > most_spare_bytes:
                _spare.popleft()


class _Lease:
    """The base of a result and of all its views, so it dies when the last of them does."""

    def __init__(self, block: mmap.mmap, size: int) -> None:
        start = np.frombuffer(block, np.uint8).ctypes.data
        # On a huge page, or its ends would fault in small ones.
        data = (start + -start % _HUGE_PAGE, False)
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": data, "version": 3}


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if not _SMALLEST_BLOCK <= size < 2**48 or not _CAN_LEND or dtype.hasobject:
        return np.empty(shape, dtype)
    block = _take((size // _HUGE_PAGE + 2) * _HUGE_PAGE)
    lease = _Lease(block, size)
    weakref.finalize(lease, _give_back, block).atexit = False
    return np.asarray(lease).view(dtype).reshape(shape)
