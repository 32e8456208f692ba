"""Running code in a second process.

A `Worker` calls functions there, so that a hang or a crash ends only that process. Parent and child
share a pipe. The parent sends a pickled function, and the child answers with any number of
"progress" messages, and then a "result" or an "error". `in_background` only starts a module, and
hears nothing from it.
"""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

T = TypeVar("T")

#: How long to wait for the exit status of a child whose pipe has closed.
_SECONDS_TO_END = 10
#: In a worker's child process, this is its end of the pipe.
_parent: Connection


class WorkerError(Exception):
    """The function in the child raised an exception, and the message is that traceback."""


class WorkerDied(WorkerError):
    """The child ended. The message completes a sentence, as "crashed, with signal SIGABRT" does."""


def send_progress(news: Any) -> None:
    """From a function that a `Worker` runs, send `news` to the `on_progress` of its caller."""
    _parent.send(("progress", news))


def _serve(parent: Connection) -> None:
    """In the child, run each function that arrives, until the parent goes or Ctrl-C is pressed."""
    global _parent
    _parent = parent
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            function = parent.recv()
            try:
                parent.send(("result", function()))
            except Exception:
                parent.send(("error", traceback.format_exc().rstrip()))


def usable_cores() -> int:
    """How many cores this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def describe_exit(code: int | None) -> str:
    """A process's exit code in words. A negative code is the signal that ended the process."""
    names: dict[int | None, str] = {-number: number.name for number in signal.Signals}
    return f"signal {names[code]}" if code in names else f"exit status {code}"


class Worker:
    """A child process that runs functions for its parent. Always `stop` it when done.

    One process serves call after call, since libraries take seconds to import. After any failure
    the process is replaced, since a CUDA error spoils every later call in the same process.
    """

    _process: BaseProcess | None = None

    def call(
        self, function: Callable[[], T], seconds: float, on_progress: Callable[[Any], float] = float
    ) -> T:
        """Return `function()` as the child computes it, or raise TimeoutError after `seconds`.

        Each `send_progress(news)` in the child starts the wait afresh, for `on_progress(news)`
        seconds. An exception in the child becomes a WorkerError, and its death a WorkerDied.
        """
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, child_end = context.Pipe()
            self._process = context.Process(target=_serve, args=(child_end,))
            self._process.start()
            child_end.close()
        try:
            self._pipe.send(function)
            while self._pipe.poll(max(seconds, 0)):
                kind, content = self._pipe.recv()
                if kind == "result":
                    return content  # type: ignore[no-any-return]
                if kind == "error":
                    failure: Exception = WorkerError(content)
                    break
                seconds = on_progress(content)
            else:
                failure = TimeoutError(f"did not return within {seconds:g} s")
        except (EOFError, OSError):  # On Windows, even polling a dead child raises.
            self._process.join(_SECONDS_TO_END)
            failure = WorkerDied(f"crashed, with {describe_exit(self._process.exitcode)}")
        self.stop()
        raise failure

    def interrupt(self) -> None:
        """From another thread, end the call that is under way, which then raises WorkerDied."""
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        """End the child, if there is one. A later call starts another."""
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


@contextlib.contextmanager
def in_background(module: str, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `python -m module` beside the block, and kill it when the block ends.

    This serves to fill Numba's cache on disk, on a core that would otherwise be idle. Errors are
    ignored, since a kernel that is not in the cache is simply compiled at its first call.
    """
    command = [sys.executable, "-m", module, *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
