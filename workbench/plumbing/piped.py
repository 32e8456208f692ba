"""A child program that we talk to through its standard input and output.

Reading and writing simply block. A second thread watches the clock, and kills the child when a
deadline passes, which ends any read or write that is under way. A third thread keeps the end of
the child's standard error, so that a child which prints without end costs no memory.

No child may outlive us. It gets a process group of its own, so that whatever it has started is
killed with it. In case we are ourselves killed, a tiny *guardian* process waits on a pipe that only
we hold, and kills that group when the pipe closes. Windows has no such groups, and there only the
child itself is ended.
"""

import contextlib
import io
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import cast

_HAS_GROUPS = sys.platform != "win32"
_GUARDIAN = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"
_SECONDS_BETWEEN_LOOKS = 0.02
#: A child whose input has closed gets this long to end by itself, and so to save what it must.
_SECONDS_TO_END = 0.5
_KEPT_ERROR_BYTES = 4000


class PipedChild:
    """Starts a command, with no shell. Raises OSError if it cannot. Always `stop` it when done."""

    def __init__(self, command: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.input = cast(io.BufferedWriter, self._process.stdin)
        self.output = cast(io.BufferedReader, self._process.stdout)
        #: Whether the child was killed because a deadline passed.
        self.was_too_slow = False
        self._deadline = math.inf
        self._last_errors = b""
        self._has_ended = threading.Event()
        self._lock = threading.Lock()
        self._guardian = None
        if _HAS_GROUPS:
            self._guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _GUARDIAN, str(self._process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        if sys.platform == "linux":
            import resource

            # Measuring a crash makes it happen hundreds of times, which must not fill the disk.
            with contextlib.suppress(OSError):
                resource.prlimit(self._process.pid, resource.RLIMIT_CORE, (0, 0))
        self._error_reader = threading.Thread(target=self._keep_last_errors, daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def _keep_last_errors(self) -> None:
        with cast(io.BufferedReader, self._process.stderr) as errors:
            while chunk := errors.read1():
                self._last_errors = (self._last_errors + chunk)[-_KEPT_ERROR_BYTES:]

    def _watch(self) -> None:
        while not self._has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            # A child's own children may hold its pipes open after it has died.
            if self._process.poll() is not None:
                self._kill()
            elif time.monotonic() > self._deadline:
                self.was_too_slow = True
                self._kill()

    def _kill(self) -> None:
        """Kill the child and all that it started, only once, since a process's number is reused."""
        with self._lock:
            if self._has_ended.is_set():
                return
            if _HAS_GROUPS:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            if self._guardian:
                self._guardian.kill()
            self._has_ended.set()

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Kill the child if this block takes longer than so many seconds."""
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = math.inf

    def stop(self, *, gently: bool = False) -> int | None:
        """End the child. Return its exit code if it ended by itself, and else None.

        With `gently`, its input is closed first, and it has a moment in which to end.
        """
        try:
            if gently:
                with contextlib.suppress(OSError):
                    self.input.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_SECONDS_TO_END)
            exit_code = None if self.was_too_slow else self._process.poll()
        finally:
            self._kill()
        self._process.wait()
        if self._guardian:
            with self._guardian:  # Leaving the block closes its pipe, and waits for its end.
                pass
        with contextlib.suppress(OSError):
            self.input.close()
        self.output.close()
        self._error_reader.join(_SECONDS_TO_END)
        return exit_code

    @property
    def last_errors(self) -> str:
        """The end of the child's standard error so far."""
        return self._last_errors.decode(errors="replace")
