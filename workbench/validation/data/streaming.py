"""Calling a sampler until enough values are seen, here or on an executor's workers.

A function as a source of values, in chunks.

Spreading a stream's chunks over the workers of any `concurrent.futures` executor.
"""

import contextlib
import math
import operator
import os
import pickle
import platform
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.validation.forcing import ForcingLibrary
from workbench.validation.values.arguments import require_call

_LARGEST_CHUNK = 2**20
_LEAST_CHUNKS = 16  # so that a sampler which starts afresh at each call is seen to


def chunk_seed(seed: int, chunk: int) -> int:
    """Distinct for each chunk, and small enough for every library's seeding function."""
    start = int(np.random.SeedSequence(seed).generate_state(1)[0])
    return (start + chunk * 0x9E3779B1) % 2**31


def joined(chunks: list[NDArray[Any]]) -> NDArray[Any]:
    """The chunks as one array, which keeps their rows if all have the same."""
    filled = [chunk for chunk in chunks if chunk.size] or chunks
    if len({chunk.shape[1:] for chunk in filled}) > 1:
        filled = [chunk.ravel() for chunk in filled]
    return np.concatenate(filled)


@dataclass(frozen=True)
class Source:
    """`n` draws from a function. A draw is a number, or an array of the shape `row`."""

    draw: Callable[..., Any]
    n: int
    seed: int | None
    read: Callable[[Any], NDArray[Any]]
    row: tuple[int, ...] = ()
    library: ForcingLibrary | None = None
    #: Sources with one seed, and first chunks far apart, are independent.
    first_chunk: int = 0
    name: str = "source"

    def __post_init__(self) -> None:
        arguments = "size" if self.seed is None or self.library else "size, seed"
        require_call(self.draw, self.name, arguments, rng=self.library is not None)

    @property
    def size(self) -> int:
        return min(max(_LARGEST_CHUNK // math.prod(self.row), 1), -(-self.n // _LEAST_CHUNKS))

    @property
    def count(self) -> int:
        return -(-self.n // self.size)

    def _received(self, result: Any, wanted: int) -> NDArray[Any]:
        drawn = self.read(result)
        if not drawn.ndim and wanted > 1:
            raise ValueError(
                f"{self.name} returned one number when asked for {wanted:,}; "
                "it must take the size, as in lambda size: rng.normal(size=size)"
            )
        # Of a last few, rejection may leave none.
        if not drawn.size and wanted == self.size:
            raise ValueError(f"{self.name} returned no values when asked for {wanted:,}")
        if not self.row and drawn.size and drawn.ndim > 1 and len(drawn) > 1:
            return drawn  # Single numbers keep their rows, so that columns can be judged.
        if not self.row or not drawn.size:
            return drawn.reshape(-1, *self.row)
        if drawn.shape == self.row:
            return drawn[None]
        if drawn.ndim <= len(self.row):
            raise ValueError(
                f"{self.name} must return shape {(wanted, *self.row)} when asked for {wanted:,}, "
                f"but returned {drawn.shape}"
            )
        return drawn

    def draws_in(self, chunk: NDArray[Any]) -> int:
        return len(chunk) if self.row else chunk.size

    def _first(self, chunk: NDArray[Any], draws: int) -> NDArray[Any]:
        """So many draws from the start of a chunk, and the rest of a row that they end in."""
        in_a_row = 1 if self.row else math.prod(chunk.shape[1:])
        return chunk[: -(-draws // in_a_row)]

    def in_turn(self) -> Iterator[NDArray[Any]]:
        """Every value that a source without a seed returns, until there are n."""
        seen, comes_short = 0, False
        while seen < self.n:
            wanted = self.size if comes_short else min(self.size, self.n - seen)
            chunk = self._first(self._received(self.draw(wanted), wanted), self.n - seen)
            seen += self.draws_in(chunk)
            comes_short = comes_short or self.draws_in(chunk) < wanted
            yield chunk

    @contextlib.contextmanager
    def _calls(self, number: int) -> Iterator[Callable[[int, int], Any]]:
        """call(size, calls so far), for one chunk."""
        seed, number = self.seed, self.first_chunk + number
        assert seed is not None
        if self.library is None:
            yield lambda size, made: self.draw(size, chunk_seed(seed, number + made * self.count))
            return
        with self.library.seeded(chunk_seed(seed, number)) as next_rng:
            yield lambda size, _: self.draw(next_rng(), size)

    def chunk(self, number: int) -> NDArray[Any]:
        """A chunk of a seeded source, which depends on no other. Short returns are topped up."""
        missing = wanted = min(self.size, self.n - number * self.size)
        parts: list[NDArray[Any]] = []
        with self._calls(number) as call:
            while missing > 0:
                # Two calls from one generator show a sampler that does not move it on.
                is_half = self.library is not None and len(parts) < 2
                size = -(-wanted // 2) if is_half else self.size if parts else wanted
                part = self._first(self._received(call(size, len(parts)), size), missing)
                missing -= self.draws_in(part)
                parts.append(part.copy() if missing > 0 else part)  # It may reuse its buffer.
        return joined(parts) if len(parts) > 1 else parts[0]


T = TypeVar("T")
_Worker = tuple[str, int, int]

_TASKS_PER_WORKER = 3
_MOST_TASKS = 4096


def read_executor(executor: Any, source: Source) -> Executor | None:
    if executor is None:
        return None
    if source.seed is None:
        raise ValueError(
            "executor needs seed=, or workers with copies of one generator would repeat each "
            f"other; {source.name} is then called as {source.name}(size, seed)"
        )
    if source.library == ForcingLibrary("torch") and isinstance(executor, ThreadPoolExecutor):
        raise ValueError(
            "threads would share PyTorch's default generator; with rng_library='torch', pass a "
            "ProcessPoolExecutor or no executor"
        )
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if not callable(getattr(executor, "submit", None)) or isinstance(executor, type):
        raise TypeError(
            f"executor must be a concurrent.futures executor or a Dask client, but is {executor!r}"
        )
    if isinstance(executor, ProcessPoolExecutor):
        try:
            pickle.dumps(source.draw)
        except (AttributeError, TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"{source.name} cannot be sent to another process: {error}. Define it with def at "
                "the top of a module, or use Dask, which can send lambdas"
            ) from None
    return executor  # type: ignore[no-any-return]


def _signed(task: Callable[[range], T], chunks: range) -> tuple[_Worker, T]:
    return (platform.node(), os.getpid(), threading.get_ident()), task(chunks)


def _itself(value: T) -> T:
    return value


def _sent_once(executor: Executor, task: Any) -> Any:
    """On Dask, a future that stands for `task`.

    Its scheduler logs a thousand messages for each worker, and each would hold the law's tables.
    Unlike scattered data, a future outlives the worker that holds it.
    """
    if type(executor).__module__.startswith("distributed."):
        return executor._client.submit(_itself, task, pure=False)  # type: ignore[attr-defined]
    return task


def results_in_order(
    executor: Executor | None, task: Callable[[range], T], batches: Iterable[range]
) -> Iterator[T]:
    """task(batch) for each batch, with only a few submitted at once so that memory stays level.

    An executor does not say how many workers it has, so they are counted as they answer.
    """
    if executor is None:
        yield from map(task, batches)
        return
    waiting: deque[Future[tuple[_Worker, T]]] = deque()
    workers: set[_Worker] = set()
    sent = _sent_once(executor, task)

    def oldest() -> T:
        worker, result = waiting[0].result()
        waiting.popleft()
        workers.add(worker)
        return result

    try:
        for batch in batches:
            waiting.append(executor.submit(_signed, sent, batch))
            if len(waiting) >= min(_TASKS_PER_WORKER * (len(workers) + 2), _MOST_TASKS):
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        for future in waiting:
            future.cancel()


_LEAST_TASKS, _MOST_CHUNKS_PER_TASK = 256, 8
_QUIET_SECONDS = 2


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar that appears only once the wait is long enough to need one."""
    from rich.console import Console
    from rich.progress import Progress

    live = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    console = Console(stderr=True, force_terminal=live, force_jupyter=False)
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, start = bar.add_task(f"{total:,} draws", total=total), time.monotonic()
    with contextlib.ExitStack() as stack:

        def show(done: int) -> None:
            bar.update(task, completed=done)
            if live and not bar.live.is_started and time.monotonic() - start > _QUIET_SECONDS:
                stack.enter_context(bar)

        yield show


class Summariser(Protocol):
    def summarise(self, chunk: NDArray[Any], start: int) -> Any:
        """Something that adds up with the summaries of later chunks. `start` draws came before."""


S = TypeVar("S", bound=Summariser)


def _quietly(summariser: Summariser, chunk: NDArray[Any], start: int) -> Any:
    with np.errstate(all="ignore"):
        return summariser.summarise(chunk, start)


def _summary_of(source: Source, summariser: Summariser, chunks: range) -> tuple[int, Any]:
    summaries = (_quietly(summariser, source.chunk(i), i * source.size) for i in chunks)
    return min(chunks.stop * source.size, source.n), reduce(operator.add, summaries)


def _started(source: Source, summariser: S, chunks: range) -> tuple[S, Any]:
    """The summariser as its first chunk leaves it, for all other workers to use."""
    return summariser, _summary_of(source, summariser, chunks)[1]


def summarise(source: Source, summariser: S, executor: Executor | None) -> tuple[S, Any]:
    """The summariser, set up by the first chunk, and the sum of all chunks' summaries."""
    with _progress(source.n) as show:
        if source.seed is None:
            total: Any = None
            seen = 0
            for chunk in source.in_turn():
                summary = _quietly(summariser, chunk, seen)
                if seen:
                    total += summary
                else:
                    total = summary
                show(seen := seen + source.draws_in(chunk))
            return summariser, total

        start = partial(_started, source, summariser)
        ((summariser, total),) = results_in_order(executor, start, [range(1)])
        rest = range(1, source.count)
        each = min(max(source.count // _LEAST_TASKS, 1), _MOST_CHUNKS_PER_TASK)
        batches = (rest[i : i + each] for i in range(0, len(rest), each))
        task = partial(_summary_of, source, summariser)
        for seen, summary in results_in_order(executor, task, batches):
            total += summary
            show(seen)
        return summariser, total


class _AllValues:
    def summarise(self, chunk: NDArray[Any], start: int) -> list[NDArray[Any]]:
        return [chunk.copy()]


def all_values(source: Source, executor: Executor | None) -> NDArray[Any]:
    """For tests that need the values themselves."""
    return joined(summarise(source, _AllValues(), executor)[1])
