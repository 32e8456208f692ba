"""Calling a sampler until enough values are seen, here or on an executor's workers."""

import contextlib
import operator
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.executors import results_in_order
from workbench.validation.data.source import Source, joined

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
