"""Running code in a second process, so that a hang or a crash ends only that.

A second process that fills Numba's disk cache, on the core that would otherwise be idle.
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

_SECONDS_TO_END = 10
_parent: Connection


class WorkerError(Exception):
    """The function raised, and the message is its traceback."""


class WorkerDied(WorkerError):
    """The message goes on from a subject: "crashed, with signal SIGABRT"."""


def tell(news: Any) -> None:
    """From a function that a `Worker` runs, to its caller's `hear`."""
    _parent.send(("news", news))


def _serve(parent: Connection) -> None:
    global _parent
    _parent = parent
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):  # the parent has gone
        while True:
            function = parent.recv()
            try:
                parent.send(("result", function()))
            except Exception:
                parent.send(("error", traceback.format_exc().rstrip()))


def usable_cores() -> int:
    """How many this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def ending(code: int | None) -> str:
    names: dict[int | None, str] = {-number: number.name for number in signal.Signals}
    return f"signal {names[code]}" if code in names else f"exit status {code}"


class Worker:
    """One process serves call after call, since libraries take seconds to import. Always `stop` it.

    After a failure it is replaced: a CUDA error spoils every later call in its process.
    """

    _process: BaseProcess | None = None

    def call(
        self, function: Callable[[], T], seconds: float, hear: Callable[[Any], float] = float
    ) -> T:
        """Raises TimeoutError after `seconds`. Each news sets a new wait, which `hear` returns."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        try:
            self._pipe.send(function)
            while self._pipe.poll(max(seconds, 0)):
                sort, content = self._pipe.recv()
                if sort == "result":
                    return content  # type: ignore[no-any-return]
                if sort == "error":
                    failure: Exception = WorkerError(content)
                    break
                seconds = hear(content)
            else:
                failure = TimeoutError(f"did not return within {seconds:g} s")
        except (EOFError, OSError):  # on Windows, even polling a dead child raises
            self._process.join(_SECONDS_TO_END)
            failure = WorkerDied(f"crashed, with {ending(self._process.exitcode)}")
        self.stop()
        raise failure

    def interrupt(self) -> None:
        """From another thread, end the call that is under way, which then raises WorkerDied."""
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


@contextlib.contextmanager
def meanwhile(module: str, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `module` until the block ends. If it fails, this process compiles at the first call."""
    command = [sys.executable, "-m", module, *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
