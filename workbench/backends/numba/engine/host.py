"""The threads that share a large call, and the memory that holds its result.

**Threads.** `for_each_chunk` cuts a range of work into chunks, and puts them on one list. A chunk
is measured in *units*, where a unit is the least work that is worth waking a thread for. The
calling thread and the threads of a pool each take a chunk from the list until it is empty. Since
the caller works too, the call ends even if no other thread is free. These are plain Python threads,
which run side by side because kernels release the GIL. Unlike OpenMP's threads, they leave a forked
child able to start its own. The invariant is that no thread writes to a result after the call has
returned or raised, even after Ctrl-C.

**Memory.** The system clears each fresh page before it lets us write there, and that takes about as
long as drawing the page's values. So `empty` reuses the memory of results of 30 MiB or more. Here a
*region* is the memory under one such result. The invariant is that a region is used again only
once no array can see it.

WORKBENCH_NUM_THREADS and WORKBENCH_SPARE_MB set the number of threads and the most memory that idle
regions may hold. They are read when the backend is first used. docs/performance.md has the
measurements.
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
    """Read the environment variable `name`. `least` is its lowest allowed value, 0 or 1."""
    setting = os.environ.get(name, "").strip()
    if not setting:
        return default
    if not setting.isdecimal() or int(setting) < least:
        kind = "a positive integer" if least else "0 or a positive integer"
        raise ValueError(f"{name} must be {kind}, but is {setting!r}")
    return int(setting)


THREADS_VARIABLE = "WORKBENCH_NUM_THREADS"
#: The most units in a chunk. A kernel cannot be interrupted, so this bounds the wait after Ctrl-C.
MOST_UNITS = 64


def thread_count() -> int:
    """Return WORKBENCH_NUM_THREADS, or else the number of cores that this process may run on."""
    return whole_number_setting(THREADS_VARIABLE, usable_cores(), least=1)


class _ThreadPool:
    """Daemon threads that wait for jobs. Each is started when it is first needed.

    `size` counts the calling thread too. A ThreadPoolExecutor would not do, since it refuses work
    once the main thread has ended.
    """

    def __init__(self) -> None:
        self.size = thread_count()
        self.forget_threads()

    def forget_threads(self) -> None:
        """Start again with no threads, as a forked child must: it inherits none."""
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._started = 0
        self._starting = threading.Lock()

    def offer(self, job: Callable[[], None], copies: int) -> None:
        """Have up to `copies` threads run `job`, which must not raise, once they are free."""
        with self._starting:
            while self._started < copies:
                try:
                    threading.Thread(target=self._serve, name="workbench", daemon=True).start()
                except RuntimeError:  # No thread can be had, so the caller does the work.
                    return
                self._started += 1
        for _ in range(copies):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


pool = _ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_threads)


def _chunk_bounds(total: int, unit: int, most_units: int) -> list[tuple[int, int]]:
    """Cut range(total) into (start, stop) pairs, each a whole number of units but the last.

    A chunk takes a fixed share of what is left, from one unit up to `most_units`. So early chunks
    are long, and there are few to hand out. Late ones are short, and no thread is left working long
    after the others. With two threads the share is a third, and 12 units are cut as 4, 2, 2, 1, 1,
    1, 1.
    """
    spans = []
    start = 0
    while start < total:
        share = (total - start) // (unit * (2 * pool.size - 1))
        units = min(max(share, 1), most_units)
        stop = min(start + unit * units, total)
        spans.append((start, stop))
        start = stop
    return spans


class _SharedWork:
    """The chunks of one call, for any thread to claim.

    Claiming needs no lock, because a list's `pop` is atomic. Waiting uses bare locks, because
    Ctrl-C can leave a Future half set.
    """

    def __init__(self, spans: list[tuple[int, int]], task: Callable[[int, int], None]) -> None:
        self._unclaimed = spans[::-1]
        self._task = task
        self._busy_locks: list[threading.Lock] = []
        self.errors: list[BaseException] = []

    def work(self) -> None:
        """Claim and fill chunks until none is left."""
        while True:
            try:
                span = self._unclaimed.pop()
            except IndexError:
                return
            self._task(*span)

    def work_in_pool(self) -> None:
        """Work on a pool's thread. Hold a lock meanwhile, and keep any error for the caller."""
        busy = threading.Lock()
        with busy:
            # The lock is listed before any chunk is claimed, so that `finish` cannot miss it.
            self._busy_locks.append(busy)
            try:
                self.work()
            except BaseException as error:
                self.errors.append(error)

    def finish(self) -> None:
        """Drop the unclaimed chunks, and wait for the claimed ones. It is safe to call again."""
        self._unclaimed.clear()
        for busy in self._busy_locks:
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
    spans = _chunk_bounds(total, unit, most_units)
    shared = _SharedWork(spans, task)
    try:
        pool.offer(shared.work_in_pool, min(pool.size, len(spans)) - 1)
        shared.work()
        shared.finish()
    except BaseException:
        while True:
            try:
                shared.finish()
                break
            except BaseException:  # Ctrl-C came again, but another thread is still writing.
                continue
        raise
    if shared.errors:
        raise shared.errors[0]


_HUGE_PAGE = 2**21
#: Smaller results are left to NumPy, since malloc itself reuses memory of up to about 32 MB.
_SMALLEST_REGION = 15 * _HUGE_PAGE
#: No system can map this many bytes. Such sizes are left to NumPy, which words the error.
_IMPOSSIBLE_BYTES = 2**48

most_spare_bytes = whole_number_setting("WORKBENCH_SPARE_MB", 512, least=0) * 2**20
#: Regions are kept only where the system can take them back whenever it needs the memory.
_CAN_LEND = hasattr(mmap, "MADV_FREE")
#: The idle regions, oldest first. A deque needs no lock, which a finalizer could not safely take.
_spare: deque[mmap.mmap] = deque()


def _advise(region: mmap.mmap, advice: str) -> bool:
    """Tell the system how a region will be used, and return whether the system took the advice."""
    with contextlib.suppress(AttributeError, OSError):
        region.madvise(getattr(mmap, advice))
        return True
    return False


def _take(size: int) -> mmap.mmap:
    """Return the newest idle region of exactly `size` bytes, or else a fresh one."""
    for region in reversed(_spare.copy()):
        if len(region) == size:
            with contextlib.suppress(ValueError):  # Another thread has just taken the region.
                _spare.remove(region)
                return region
    try:
        region = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size / 2**30:,.1f} GiB for the result") from error
    _advise(region, "MADV_HUGEPAGE")
    return region


def _give_back(region: mmap.mmap) -> None:
    """Keep a region that no array uses, and drop the oldest idle regions beyond the limit.

    MADV_FREE lets the system take the pages whenever it is short of memory. Until then, writing to
    them again costs nothing extra.
    """
    if len(region) <= most_spare_bytes and _advise(region, "MADV_FREE"):
        _spare.append(region)
        with contextlib.suppress(IndexError):
            while sum(map(len, _spare.copy())) > most_spare_bytes:
                _spare.popleft()


class _Lease:
    """Lends a region to NumPy as the base of one result.

    The result and all its views keep the lease alive. So the lease dies when the last of them does,
    which is the moment to give the region back.
    """

    def __init__(self, region: mmap.mmap, size: int) -> None:
        start = np.frombuffer(region, np.uint8).ctypes.data
        # The result starts on a huge page. Otherwise its ends would be mapped in small pages.
        data = (start + -start % _HUGE_PAGE, False)  # False means that it is not read-only.
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": data, "version": 3}


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Allocate a result as `np.empty` does, but from an idle region if the result is large."""
    size = math.prod(shape) * dtype.itemsize
    if not _SMALLEST_REGION <= size < _IMPOSSIBLE_BYTES or not _CAN_LEND or dtype.hasobject:
        return np.empty(shape, dtype)
    # One extra page rounds the size up, and another leaves room to align the start.
    region = _take((size // _HUGE_PAGE + 2) * _HUGE_PAGE)
    lease = _Lease(region, size)
    weakref.finalize(lease, _give_back, region).atexit = False
    return np.asarray(lease).view(dtype).reshape(shape)
