"""A second process to time works in, so that a crash or a hang costs one work and not the run."""

import contextlib
import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from workbench import backends
from workbench.backends.protocol import BackendUnavailableError

T = TypeVar("T")


class WorkerError(Exception):
    """The call raised, or its process died."""


def versions_of(backend: str) -> dict[str, str]:
    return backends.load(backend).versions()


def _serve(connection: Any) -> None:
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):  # the parent has gone
        while True:
            function = connection.recv()
            answer: tuple[Any, str | None]
            try:
                answer = function(), None
            except BackendUnavailableError as error:
                answer = None, str(error)
            except Exception:
                answer = None, traceback.format_exc().rstrip()
            connection.send(answer)


class Worker:
    """One process serves call after call, since the peers take many seconds to import.

    After a failure it is replaced: a CUDA error spoils every later call in its process.
    """

    def __init__(self) -> None:
        self._process: BaseProcess | None = None

    def call(self, function: Callable[[], T], seconds: float) -> T:
        """Raises TimeoutError after `seconds`, or WorkerError. `function` must pickle."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        result: T
        try:
            self._connection.send(function)
            if not self._connection.poll(max(seconds, 0)):
                self.stop()
                raise TimeoutError
            result, failure = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(1)
            failure = f"its process died with status {self._process.exitcode}"
        if failure is not None:
            self.stop()
            raise WorkerError(failure)
        return result

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
