"""Calling a sampler until enough values are seen, here or on an executor's workers."""

import contextlib
import operator
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.executors import results_in_order

_LARGEST_CHUNK = 2**20
_LEAST_CHUNKS = 16  # so that a sampler which starts afresh at each call is seen to
_LEAST_TASKS, _MOST_CHUNKS_PER_TASK = 256, 8
_QUIET_SECONDS = 2


def chunk_seed(seed: int, chunk: int) -> int:
    """Distinct for each chunk, and small enough for every library's seeding function."""
    start = int(np.random.SeedSequence(seed).generate_state(1)[0])
    return (start + chunk * 0x9E3779B1) % 2**31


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


@dataclass(frozen=True)
class Source:
    """`n` draws from a function, in chunks. A draw is a number, or a row of `width` numbers."""

    draw: Callable[..., Any]
    n: int
    seed: int | None
    read: Callable[[Any], NDArray[Any]]
    width: int | None

    @property
    def size(self) -> int:
        return min(max(_LARGEST_CHUNK // (self.width or 1), 1), -(-self.n // _LEAST_CHUNKS))

    @property
    def count(self) -> int:
        return -(-self.n // self.size)

    def _call(self, wanted: int, *seed: int) -> NDArray[Any]:
        drawn = self.read(self.draw(wanted, *seed))
        if not drawn.ndim and wanted > 1:
            raise ValueError(
                f"source returned one number when asked for {wanted:,}; "
                "its first argument must be the size, as in lambda size: rng.normal(size=size)"
            )
        if not drawn.size and wanted == self.size:  # of a last few, rejection may leave none
            raise ValueError(f"source returned no values when asked for {wanted:,}")
        if self.width is None:
            return drawn.ravel()
        return np.atleast_2d(drawn) if drawn.size else drawn.reshape(0, self.width)

    def in_turn(self) -> Iterator[NDArray[Any]]:
        """Every value that a source without a seed returns, until there are n."""
        seen, comes_short = 0, False
        while seen < self.n:
            wanted = self.size if comes_short else min(self.size, self.n - seen)
            chunk = self._call(wanted)[: self.n - seen]
            seen, comes_short = seen + len(chunk), comes_short or len(chunk) < wanted
            yield chunk

    def chunk(self, number: int) -> NDArray[Any]:
        """A chunk of a seeded source, which depends on no other. Short returns are topped up."""
        assert self.seed is not None
        missing = min(self.size, self.n - number * self.size)
        parts: list[NDArray[Any]] = []
        while missing:
            seed = chunk_seed(self.seed, number + len(parts) * self.count)
            part = self._call(self.size if parts else missing, seed)[:missing]
            missing -= len(part)
            parts.append(part.copy() if missing else part)  # the source may reuse its buffer
        return np.concatenate(parts) if len(parts) > 1 else parts[0]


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
                show(seen := seen + len(chunk))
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


class AllValues:
    """For a test that needs the values themselves."""

    def summarise(self, chunk: NDArray[Any], start: int) -> list[NDArray[Any]]:
        return [chunk.copy()]
