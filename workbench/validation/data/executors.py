"""Spreading a stream's chunks over the workers of any `concurrent.futures` executor."""

import os
import pickle
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

from workbench.validation.data.source import Source
from workbench.validation.forcing import Library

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
    if source.library == Library("torch") and isinstance(executor, ThreadPoolExecutor):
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
