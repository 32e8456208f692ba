"""Calling a sampler until enough values have come, here or on an executor's workers.

The problem. A check may want more draws than memory holds, and more than one core can make in time.

The idea. The draws are asked for in *chunks* of up to 2**20 values. A *summariser* reduces each
chunk to something small that adds up (see `summaries.py`), and the chunk is then dropped. A sampler
without a seed keeps a state of its own, so its chunks are drawn here, one after another. With a
seed, each chunk gets a seed of its own and depends on no other, so any worker can draw it.

The invariant. A seeded chunk's values depend only on the seed and the chunk's number, and the
summaries are added in the chunks' order. So a report is the same on any executor, or with none.
The first chunk is summarised before any other is begun, since it settles what all of them count.

docs/distributed.md shows the executors in use.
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
#: Even a short check makes this many calls, to show a sampler that starts afresh at each call.
_LEAST_CHUNKS = 16
#: A *task* is a batch of chunks for one worker. Batches grow only while this many tasks remain.
_LEAST_TASKS = 256
_MOST_CHUNKS_PER_TASK = 8
#: So many tasks may wait for each worker, up to a limit for all the workers together.
_TASKS_PER_WORKER = 3
_MOST_WAITING_TASKS = 4096
#: A progress bar appears only after so long.
_QUIET_SECONDS = 2

T = TypeVar("T")
#: A worker is known by its host, its process and its thread.
_WorkerId = tuple[str, int, int]


# A function as a source of chunks.


def chunk_seed(seed: int, chunk: int) -> int:
    """Return a seed for one chunk, small enough for every library's seeding function.

    The step is odd, so the first 2**31 chunks all get different seeds.
    """
    start = int(np.random.SeedSequence(seed).generate_state(1)[0])
    return (start + chunk * 0x9E3779B1) % 2**31


def joined(chunks: list[NDArray[Any]]) -> NDArray[Any]:
    """Join chunks into one array, which keeps their rows if all the rows have one shape."""
    filled = [chunk for chunk in chunks if chunk.size] or chunks
    if len({chunk.shape[1:] for chunk in filled}) > 1:
        filled = [chunk.ravel() for chunk in filled]
    return np.concatenate(filled)


@dataclass(frozen=True)
class Source:
    """`n` draws from a user's function. A draw is a number, or an array of the shape `row`.

    The function is called as `draw(size)` if there is no seed, as `draw(rng, size)` if there is a
    `library` to make the generator, and otherwise as `draw(size, seed)`.
    """

    draw: Callable[..., Any]
    n: int
    seed: int | None
    #: This turns whatever the function returns into a NumPy array.
    read: Callable[[Any], NDArray[Any]]
    row: tuple[int, ...] = ()
    library: ForcingLibrary | None = None
    #: Two sources with one seed get different chunk seeds if their first chunks are far apart.
    first_chunk: int = 0
    #: What an error message calls the function.
    name: str = "source"

    def __post_init__(self) -> None:
        arguments = "size" if self.seed is None or self.library else "size, seed"
        require_call(self.draw, self.name, arguments, rng=self.library is not None)

    @property
    def size(self) -> int:
        """The number of draws in a full chunk."""
        return min(max(_LARGEST_CHUNK // math.prod(self.row), 1), -(-self.n // _LEAST_CHUNKS))

    @property
    def count(self) -> int:
        """The number of chunks, if every chunk but the last is full."""
        return -(-self.n // self.size)

    def draws_in(self, chunk: NDArray[Any]) -> int:
        return len(chunk) if self.row else chunk.size

    def _received(self, result: Any, wanted: int) -> NDArray[Any]:
        """Check what one call returned when asked for `wanted` draws, and make it an array."""
        drawn = self.read(result)
        if not drawn.ndim and wanted > 1:
            raise ValueError(
                f"{self.name} returned one number when asked for {wanted:,}; "
                "it must take the size, as in lambda size: rng.normal(size=size)"
            )
        # A rejection sampler may return none of a last few, but must not return none of a chunk.
        if not drawn.size and wanted == self.size:
            raise ValueError(f"{self.name} returned no values when asked for {wanted:,}")
        if not self.row and drawn.size and drawn.ndim > 1 and len(drawn) > 1:
            return drawn  # Single numbers keep their rows, so that columns can be judged.
        if not self.row or not drawn.size:
            return drawn.reshape(-1, *self.row)
        if drawn.ndim <= 1 == math.prod(self.row):  # SciPy leaves out a draw's axes of length 1.
            return drawn.reshape(-1, *self.row)
        if drawn.shape == self.row:
            return drawn[None]
        if drawn.ndim <= len(self.row):
            raise ValueError(
                f"{self.name} must return shape {(wanted, *self.row)} when asked for {wanted:,}, "
                f"but returned {drawn.shape}"
            )
        return drawn

    def _first_draws(self, chunk: NDArray[Any], draws: int) -> NDArray[Any]:
        """Return a chunk's first `draws` draws, and the rest of any row in which they end."""
        in_a_row = 1 if self.row else math.prod(chunk.shape[1:])
        return chunk[: -(-draws // in_a_row)]

    def in_turn(self) -> Iterator[NDArray[Any]]:
        """Yield what each call of a source without a seed returns, until there are n draws."""
        drawn = 0
        comes_short = False
        while drawn < self.n:
            # A function that returns fewer than asked might return nothing for a last few.
            wanted = self.size if comes_short else min(self.size, self.n - drawn)
            chunk = self._first_draws(self._received(self.draw(wanted), wanted), self.n - drawn)
            drawn += self.draws_in(chunk)
            comes_short = comes_short or self.draws_in(chunk) < wanted
            yield chunk

    @contextlib.contextmanager
    def _calls(self, number: int) -> Iterator[Callable[[int, int], Any]]:
        """Give a function `call(size, earlier_calls)` that draws for the chunk of this number.

        With a library, the chunk's calls share one seeded generator. Without one, each further call
        takes a seed from beyond the last chunk, which no other call uses.
        """
        seed = self.seed
        assert seed is not None
        number += self.first_chunk
        if self.library is None:

            def call(size: int, earlier_calls: int) -> Any:
                return self.draw(size, chunk_seed(seed, number + earlier_calls * self.count))

            yield call
            return
        with self.library.seeded(chunk_seed(seed, number)) as next_rng:
            yield lambda size, _: self.draw(next_rng(), size)

    def chunk(self, number: int) -> NDArray[Any]:
        """Draw one chunk of a seeded source, calling again while the function returns too few."""
        wanted = min(self.size, self.n - number * self.size)
        missing = wanted
        parts: list[NDArray[Any]] = []
        with self._calls(number) as call:
            while missing > 0:
                if self.library is not None and len(parts) < 2:
                    # Two calls from one generator show a sampler that does not move it on.
                    size = -(-wanted // 2)
                else:
                    size = self.size if parts else wanted
                part = self._first_draws(self._received(call(size, len(parts)), size), missing)
                missing -= self.draws_in(part)
                # The function may reuse its buffer at the next call.
                parts.append(part.copy() if missing > 0 else part)
        return joined(parts) if len(parts) > 1 else parts[0]


# Spreading tasks over the workers of any `concurrent.futures` executor.


def read_executor(executor: Any, source: Source) -> Executor | None:
    """Check that the executor a user gave can run this source, and return it as an `Executor`."""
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
    if hasattr(executor, "get_executor"):  # This is a Dask client.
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


def _with_worker_id(task: Callable[[range], T], chunks: range) -> tuple[_WorkerId, T]:
    return (platform.node(), os.getpid(), threading.get_ident()), task(chunks)


def _itself(value: T) -> T:
    return value


def _sent_once(executor: Executor, task: Any) -> Any:
    """On Dask, send `task` to the cluster and return a future for it. Otherwise return `task`.

    Dask's scheduler logs a thousand messages for each worker, and each would hold the law's tables.
    Unlike scattered data, a future outlives the worker that holds it.
    """
    if type(executor).__module__.startswith("distributed."):
        return executor._client.submit(_itself, task, pure=False)  # type: ignore[attr-defined]
    return task


def results_in_order(
    executor: Executor | None, task: Callable[[range], T], batches: Iterable[range]
) -> Iterator[T]:
    """Yield `task(batch)` for each batch, with few submitted at once so that memory stays level.

    An executor does not say how many workers it has, so they are counted as they answer. If a task
    raises, or the caller stops early, the tasks that still wait are cancelled.
    """
    if executor is None:
        yield from map(task, batches)
        return
    waiting: deque[Future[tuple[_WorkerId, T]]] = deque()
    workers: set[_WorkerId] = set()
    sent = _sent_once(executor, task)

    def oldest_result() -> T:
        worker, result = waiting[0].result()
        waiting.popleft()
        workers.add(worker)
        return result

    try:
        for batch in batches:
            waiting.append(executor.submit(_with_worker_id, sent, batch))
            # Allowing for two more workers than have answered gives unknown ones something to do.
            if len(waiting) >= min(_TASKS_PER_WORKER * (len(workers) + 2), _MOST_WAITING_TASKS):
                yield oldest_result()
        while waiting:
            yield oldest_result()
    finally:
        for future in waiting:
            future.cancel()


# Summarising a whole source.


class Summariser(Protocol):
    """Anything that reduces a chunk to a summary. It may set itself up from the first chunk."""

    def summarise(self, chunk: NDArray[Any], start: int) -> Any:
        """Return a summary that adds up with those of later chunks. `start` draws came before."""


S = TypeVar("S", bound=Summariser)


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Give a function that takes the draws done so far, and shows a bar once the wait is long."""
    from rich.console import Console
    from rich.progress import Progress

    is_watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    console = Console(stderr=True, force_terminal=is_watched, force_jupyter=False)
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(f"{total:,} draws", total=total)
    start = time.monotonic()
    with contextlib.ExitStack() as stack:

        def show(done: int) -> None:
            bar.update(task, completed=done)
            if is_watched and not bar.live.is_started and time.monotonic() - start > _QUIET_SECONDS:
                stack.enter_context(bar)

        yield show


def _summarise_quietly(summariser: Summariser, chunk: NDArray[Any], start: int) -> Any:
    """Summarise a chunk without NumPy's warnings, which a faulty sampler's values would set off."""
    with np.errstate(all="ignore"):
        return summariser.summarise(chunk, start)


def _summarise_batch(source: Source, summariser: Summariser, chunks: range) -> tuple[int, Any]:
    """Draw these chunks. Return how many draws lie before their end, and their summaries' sum."""
    summaries = (_summarise_quietly(summariser, source.chunk(i), i * source.size) for i in chunks)
    return min(chunks.stop * source.size, source.n), reduce(operator.add, summaries)


def _summarise_first_batch(source: Source, summariser: S, chunks: range) -> tuple[S, Any]:
    """Return the summariser as the first chunk has set it up, for all workers, and that summary."""
    _, summary = _summarise_batch(source, summariser, chunks)
    return summariser, summary


def summarise(source: Source, summariser: S, executor: Executor | None) -> tuple[S, Any]:
    """Return the summariser as the first chunk has set it up, and the sum of all the summaries."""
    with _progress(source.n) as show:
        if source.seed is None:
            total: Any = None
            drawn = 0
            for chunk in source.in_turn():
                summary = _summarise_quietly(summariser, chunk, drawn)
                if drawn:
                    total += summary
                else:
                    total = summary
                drawn += source.draws_in(chunk)
                show(drawn)
            return summariser, total

        first_task = partial(_summarise_first_batch, source, summariser)
        [(summariser, total)] = results_in_order(executor, first_task, [range(1)])
        rest = range(1, source.count)
        batch_size = min(max(source.count // _LEAST_TASKS, 1), _MOST_CHUNKS_PER_TASK)
        batches = (rest[i : i + batch_size] for i in range(0, len(rest), batch_size))
        task = partial(_summarise_batch, source, summariser)
        for drawn, summary in results_in_order(executor, task, batches):
            total += summary
            show(drawn)
        return summariser, total


class _AllValues:
    """A summariser that keeps every chunk. Lists add up by joining."""

    def summarise(self, chunk: NDArray[Any], start: int) -> list[NDArray[Any]]:
        return [chunk.copy()]


def all_values(source: Source, executor: Executor | None) -> NDArray[Any]:
    """Collect all of a source's draws in one array, for tests that need the values themselves."""
    _, chunks = summarise(source, _AllValues(), executor)
    return joined(chunks)
