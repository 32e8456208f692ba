"""A child program that we talk to through its standard input and output.

Reading and writing block. A second thread watches the clock, and kills the child when a deadline
passes, which ends any read or write that is under way. A third thread keeps a little of the
child's standard error, so that a child which prints without end costs no memory.

No child may outlive us, and `guardian.py` sees to that. On Windows only the child itself is ended.
"""

import contextlib
import io
import math
import os
import secrets
import select
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import IO, Any, cast

from workbench.plumbing import guardian

_IS_POSIX = sys.platform != "win32"
_SECONDS_BETWEEN_LOOKS = 0.02
#: A child whose input has closed gets this long to end by itself, and so to save what it must.
_SECONDS_TO_END = 0.5
#: Standard error ends with the child, unless a process that got away still holds it.
_SECONDS_FOR_LAST_ERRORS = 5
_KEPT_ERROR_BYTES = 4000
_PIPE_BYTES = 2**20


class _Pipe(io.RawIOBase):
    """Our end of a pipe, which stops waiting once the child has ended.

    The system would wait for as long as any process holds the other end, and one may have got away.
    """

    def __init__(self, file: IO[bytes], has_ended: threading.Event) -> None:
        self._file = file
        self._has_ended = has_ended
        self._poll = select.poll()
        self._poll.register(file, select.POLLIN if file.readable() else select.POLLOUT)
        os.set_blocking(file.fileno(), False)

    def readable(self) -> bool:
        return self._file.readable()

    def writable(self) -> bool:
        return self._file.writable()

    def _becomes_ready(self) -> bool:
        while not self._poll.poll(1000 * _SECONDS_BETWEEN_LOOKS):
            if self._has_ended.is_set():
                return bool(self._poll.poll(0))
        return True

    def readinto(self, buffer: Any) -> int:
        return os.readv(self._file.fileno(), [buffer]) if self._becomes_ready() else 0

    def write(self, data: Any) -> int:
        if not self._becomes_ready():
            raise BrokenPipeError
        return os.write(self._file.fileno(), data)

    def close(self) -> None:
        self._file.close()
        super().close()


class PipedChild:
    """Starts a command, with no shell. Raises OSError if it cannot. Always `stop` it when done."""

    def __init__(self, command: Sequence[str]) -> None:
        self._mark = secrets.token_hex(8)
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            env=os.environ | {guardian.MARK: self._mark},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._has_ended = threading.Event()
        self.input: io.BufferedWriter = io.BufferedWriter(self._our_end(self._process.stdin))
        self.output: io.BufferedReader = io.BufferedReader(self._our_end(self._process.stdout))
        #: Whether the child was killed because a deadline passed.
        self.was_too_slow = False
        self._deadline = math.inf
        self._last_errors = b""
        self._first_errors = b""
        self._lock = threading.Lock()
        self._guardian = None
        if _IS_POSIX:
            self._guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, str(self._process.pid), self._mark],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        if sys.platform == "linux":
            import fcntl
            import resource

            # Megabytes pass through a wide pipe with far fewer turns of reader and writer.
            with contextlib.suppress(OSError):
                for pipe in (self._process.stdin, self._process.stdout):
                    fcntl.fcntl(cast(IO[bytes], pipe), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            # Measuring a crash makes it happen hundreds of times, which must not fill the disk.
            with contextlib.suppress(OSError):
                resource.prlimit(self._process.pid, resource.RLIMIT_CORE, (0, 0))
        self._error_reader = threading.Thread(target=self._keep_errors, daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def _our_end(self, file: Any) -> Any:
        return _Pipe(file, self._has_ended) if _IS_POSIX else file

    def _keep_errors(self) -> None:
        with cast(io.RawIOBase, self._process.stderr) as errors:
            while chunk := errors.read(2**16):
                self._first_errors = (self._first_errors + chunk)[:_KEPT_ERROR_BYTES]
                self._last_errors = (self._last_errors + chunk)[-_KEPT_ERROR_BYTES:]

    def _watch(self) -> None:
        while not self._has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            # A child's own children may hold its pipes open after it has died.
            if self._process.poll() is not None:
                self.kill()
            elif time.monotonic() > self._deadline:
                self.was_too_slow = True
                self.kill()

    def kill(self) -> None:
        """Kill the child and all that it started, only once, since a process's number is reused."""
        with self._lock:
            if self._has_ended.is_set():
                return
            if _IS_POSIX:
                guardian.kill_all(self._process.pid, self._mark)
            self._process.kill()
            if self._guardian:
                self._guardian.kill()
            self._has_ended.set()

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Kill the child if this block takes longer than so many seconds."""
        self._first_errors = b""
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
            self.kill()
        self._process.wait()
        if self._guardian:
            with self._guardian:  # Leaving the block closes its pipe, and waits for its end.
                pass
        with contextlib.suppress(OSError):
            self.input.close()
        self.output.close()
        self._error_reader.join(_SECONDS_FOR_LAST_ERRORS)
        return exit_code

    @property
    def first_errors(self) -> str:
        """The start of the child's standard error since the latest `within` began."""
        return self._first_errors.decode(errors="replace")

    @property
    def last_errors(self) -> str:
        """The end of the child's standard error so far."""
        return self._last_errors.decode(errors="replace")
