"""Spreads a range of work over Python threads. Unlike OpenMP's, they survive a fork.

Settings from the environment, read when the backend is first used.

Allocating results. The system clears a fresh page in about the time that we take to fill it.

malloc reuses blocks of up to 32 MB. Larger ones are reused here, once no array refers to them.
"""

import contextlib
import math
import mmap
import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.backends.protocol import Array, Shape
from workbench.plumbing.processes import usable_cores


def whole_number_setting(name: str, default: int, *, least: int) -> int:
    setting = os.environ.get(name, "").strip()
    if not setting:
        return default
    if not setting.isdecimal() or int(setting) < least:
        kind = "a positive integer" if least else "0 or a positive integer"
        raise ValueError(f"{name} must be {kind}, but is {setting!r}")
    return int(setting)


THREADS_VARIABLE = "WORKBENCH_NUM_THREADS"
MOST_UNITS = 64  # in a chunk, which bounds the wait after Ctrl-C


def thread_count() -> int:
    """WORKBENCH_NUM_THREADS, or else the number of cores that this process may run on."""
    return whole_number_setting(THREADS_VARIABLE, usable_cores(), least=1)


class _Pool:
    """Daemon threads. A ThreadPoolExecutor would refuse work once the main thread has ended."""

    def __init__(self) -> None:
        self.size = thread_count()
        self.forget_threads()

    def forget_threads(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._started = 0
        self._starting = threading.Lock()

    def offer(self, job: Callable[[], None], copies: int) -> None:
        """Have up to `copies` threads run `job`, which must not raise, once they are free."""
        with self._starting:
            while self._started < copies:
                try:
                    threading.Thread(target=self._serve, name="workbench", daemon=True).start()
                except RuntimeError:  # none can be had, so the caller does the work
                    return
                self._started += 1
        for _ in range(copies):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_threads)


def _spans(total: int, unit: int, most_units: int) -> list[tuple[int, int]]:
    """Chunks shrink towards the end: few to hand out, and none to keep the others waiting."""
    spans, start = [], 0
    while start < total:
        share = (total - start) // (unit * (2 * pool.size - 1))
        spans.append((start, min(start + unit * min(max(share, 1), most_units), total)))
        start = spans[-1][1]
    return spans


class _SharedWork:
    """Chunks for any thread to claim. It uses bare locks: Ctrl-C can leave a Future half set."""

    def __init__(self, spans: list[tuple[int, int]], task: Callable[[int, int], None]) -> None:
        self._unclaimed, self._task = spans[::-1], task
        self._helpers: list[threading.Lock] = []
        self.errors: list[BaseException] = []

    def work(self) -> None:
        while True:
            try:
                span = self._unclaimed.pop()
            except IndexError:
                return
            self._task(*span)

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self._helpers.append(busy)  # before any claim, so that `finish` cannot miss it
            try:
                self.work()
            except BaseException as error:
                self.errors.append(error)

    def finish(self) -> None:
        """Drop the unclaimed chunks, and wait for those in hand. It is safe to repeat."""
        self._unclaimed.clear()
        for busy in self._helpers:
            with busy:
                pass


def for_each_chunk(
    total: int, unit: int, task: Callable[[int, int], None], most_units: int = MOST_UNITS
) -> None:
    """Call task(start, stop) for chunks of range(total), on this thread and the pool's.

    Every chunk starts at a multiple of `unit`, the least work worth waking a thread for.
    No task runs after this has returned or raised.
    """
    if 0 < total <= unit:
        task(0, total)
        return
    spans = _spans(total, unit, most_units)
    shared = _SharedWork(spans, task)
    try:
        pool.offer(shared.help, min(pool.size, len(spans)) - 1)
        shared.work()
        shared.finish()
    except BaseException:
        while True:
            try:
                shared.finish()
                break
            except BaseException:  # Ctrl-C again, but a helper is still writing
                continue
        raise
    if shared.errors:
        raise shared.errors[0]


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
