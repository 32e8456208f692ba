"""The bytes of a file, a pipe or standard input, behind one interface.

A pipe differs from a file in three ways. Its name says nothing of its format, so readers look at
its first bytes, which `Input.peek` keeps for the next read. It hands over whatever has arrived, so
`Input.take` waits for all that was asked, and no result depends on the timing. And its length is
unknown, so a reader that needs the length has `Input.store` copy it to a temporary file.
"""

import io
import os
import select
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.cli.reading.formats import LONGEST_SIGNATURE, ending_shown_by
from workbench.cli.reading.request import shown_name

STANDARD_INPUT = "-"

_COPIED_AT_ONCE = 2**20


def is_file(path: str) -> bool:
    """Whether this names an ordinary file, which can be read again under the same name."""
    is_descriptor = path == STANDARD_INPUT or path.startswith(("/dev/stdin", "/dev/fd/"))
    return not is_descriptor and Path(path).is_file()


def full_name(path: str) -> str:
    """What a message calls an input."""
    return "standard input" if path == STANDARD_INPUT else shown_name(path)


def short_name(path: str) -> str:
    """What a report calls an input. A pipe keeps its folder, since `63` alone would say nothing."""
    return shown_name(Path(path).name) if is_file(path) else full_name(path)


def status_of(path: str) -> os.stat_result | None:
    """What the system knows of an input, or None if it is missing, which reading will report."""
    with suppress(OSError):
        return os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
    return None


def refuse_reading_twice(paths: Sequence[str]) -> None:
    """Refuse one pipe in two places, since the second reader would get what the first left."""
    if paths.count(STANDARD_INPUT) > 1:
        raise ValueError(
            "only one input can be -, which is standard input; give another program as <(./program)"
        )
    pipes: dict[tuple[int, int], str] = {}
    for path in paths:
        status = status_of(path)
        if status is not None and stat.S_ISFIFO(status.st_mode):
            identity = (status.st_dev, status.st_ino)
            if identity in pipes:
                raise ValueError(
                    f"{full_name(pipes[identity])} and {full_name(path)} are one pipe, which can "
                    "be read only once"
                )
            pipes[identity] = path


@contextmanager
def named_errors(path: str) -> Iterator[None]:
    """Start the message of any error about an input with the input's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{full_name(path)}: {error}") from None
    except OSError as error:
        raise OSError(f"{full_name(path)}: {error.strerror or error}") from None


class Input(io.RawIOBase):
    """An open input, which is read once from its start. Use it in a `with` block.

    `size` is its length in bytes, or None for a pipe that has not been stored. Where there is a
    size, `file` is an ordinary file, which can be mapped into memory.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._opened = ExitStack()
        self._peeked = b""
        # Nothing is buffered, so that a read never waits for bytes which nobody has asked for.
        self.file: Any
        if path != STANDARD_INPUT:
            self.file = self._opened.enter_context(io.FileIO(path))
        elif sys.stdin is None:
            raise ValueError("it is closed; pipe the values in, as in ./program | workbench ...")
        else:
            self.file = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        if self.file.isatty():
            self.close()
            raise ValueError(
                "it is a terminal; pipe the values in, as in ./program | workbench ..., or name "
                "a file"
            )
        self.size: int | None = None
        #: Whether this is a device such as /dev/urandom, which never ends.
        self.is_device = False
        if isinstance(self.file, io.FileIO):
            status = os.fstat(self.file.fileno())
            self.is_device = stat.S_ISCHR(status.st_mode)
            # An earlier command may have read a part of standard input.
            if stat.S_ISREG(status.st_mode) and not self.file.tell():
                self.size = status.st_size or None  # Linux's /proc calls all its files empty.

    def close(self) -> None:
        self._opened.close()
        super().close()

    def readable(self) -> bool:
        return True

    def _receive(self, buffer: memoryview) -> int:
        # Some programs, such as Node.js, leave a pipe set to answer None in place of waiting.
        while (count := self.file.readinto(buffer)) is None:
            select.select([self.file], [], [])
        return int(count)

    def readinto(self, buffer: Any) -> int:
        """Read what has arrived, and wait only if nothing has. At the end, return 0."""
        view = memoryview(buffer).cast("B")
        if not self._peeked:
            return self._receive(view)
        count = min(len(view), len(self._peeked))
        view[:count] = self._peeked[:count]
        self._peeked = self._peeked[count:]
        return count

    def take(self, count: int) -> NDArray[np.uint8]:
        """Read `count` bytes. Fewer come only at the end of the input."""
        taken = np.empty(count, np.uint8)
        filled = 0
        while filled < count and (received := self.readinto(taken.data[filled:])):
            filled += received
        return taken[:filled]

    def peek(self, count: int) -> bytes:
        """Return what `take` would, and leave it to be read again."""
        start = self.take(count).tobytes()
        self._peeked = start + self._peeked
        return start

    def signature(self) -> str:
        """The format that the first bytes show, such as ".npy" or ".gz", or else ""."""
        return ending_shown_by(self.peek(LONGEST_SIGNATURE))

    def store(self, most_bytes: int) -> int:
        """Return the size. Of a pipe, up to `most_bytes` are first copied to a temporary file.

        The copy has no name, so the system removes it however this process ends.
        """
        if self.size is None:
            copy = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            while len(block := self.take(min(_COPIED_AT_ONCE, most_bytes - copy.tell()))):
                copy.write(block.data)
            self.size = copy.tell()
            copy.seek(0)
            self.file = copy
            self._peeked = b""
        return self.size
