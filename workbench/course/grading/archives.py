"""All the files that a class handed in, as one list, with each zip opened as if it were a folder.

Nothing is unpacked under a name that a student chose, so no name can lead to another folder.
"""

import contextlib
import errno
import re
import shutil
import struct
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from lzma import LZMAError
from pathlib import Path
from typing import IO

#: What a zip inside the download may hold, with the zips inside that.
_MOST_UNPACKED_BYTES = 10**9
_MOST_ENTRIES = 50_000
_DEEPEST_ZIP = 3
_NAME_IS_UTF8 = 0x800
_ADDED_BY_A_BROWSER = re.compile(r"(?<=\.ipynb)\.(json|txt)$")
#: What reading a damaged, encrypted or oddly compressed zip can raise.
UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
    struct.error,
)


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]  # its path, from the folder that is being looked at
    size: int
    modified: float
    on_disk: Path  # the file itself, or the zip that holds it
    entry: zipfile.ZipInfo | None = None
    trouble: str = ""  # why it cannot be read, such as "is damaged"

    @property
    def is_notebook(self) -> bool:
        return self.parts[-1].lower().endswith(".ipynb")

    def moved_to(self, *parts: str) -> "File":
        return replace(self, parts=parts)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.entry is None:
            with self.on_disk.open("rb") as stream:
                yield stream
        else:
            with zipfile.ZipFile(self.on_disk) as archive, archive.open(self.entry) as stream:
                yield stream

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read(self.size + 1)


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in parts)


def _parts_of(entry: zipfile.ZipInfo) -> tuple[str, ...]:
    name = entry.filename
    if not entry.flag_bits & _NAME_IS_UTF8:  # macOS writes UTF-8 all the same
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _entries(path: Path) -> list[File]:
    with zipfile.ZipFile(path) as archive:
        return [
            File(parts, entry.file_size, time.mktime((*entry.date_time, 0, 0, -1)), path, entry)
            for entry in archive.infolist()
            if not entry.is_dir() and (parts := _parts_of(entry)) and not _is_hidden(parts)
        ]


def _on_disk(folder: Path) -> Iterator[File]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not _is_hidden(parts):
            file = File(parts, path.stat().st_size, path.stat().st_mtime, path)
            # A link inside a student's folder could lead to the secret, or to another's work.
            is_suspect = path.is_symlink() and (len(parts) > 1 or not file.is_notebook)
            yield replace(file, trouble="is a link, and was not read") if is_suspect else file


class _Allowance:
    """How much more one zip, with those inside it, may unpack."""

    def __init__(self) -> None:
        self._bytes = 0
        self._entries = 0

    def spend(self, files: list[File]) -> None:
        self._bytes += sum(file.size for file in files)
        self._entries += len(files)
        if self._bytes > _MOST_UNPACKED_BYTES or self._entries > _MOST_ENTRIES:
            most = f"{_MOST_UNPACKED_BYTES // 10**9} GB or {_MOST_ENTRIES:,} files"
            raise ValueError(f"it holds over {most}")


def _opened(file: File, workspace: Path, depth: int, allowance: _Allowance) -> list[File]:
    """The file itself; or, of a zip, all that it holds, in a folder of its name."""
    *folders, name = file.parts
    if not name.lower().endswith(".zip") or file.trouble:
        return [file]
    try:
        if depth > _DEEPEST_ZIP:
            raise ValueError(f"it lies inside {_DEEPEST_ZIP} other zips")
        path = file.on_disk
        if file.entry is not None:
            allowance.spend([file] if depth == 1 else [])  # a deeper one has been counted
            copy = tempfile.NamedTemporaryFile(dir=workspace, delete=False)  # noqa: SIM115
            with copy, file.open() as stream:
                shutil.copyfileobj(stream, copy)
            path = Path(copy.name)
        allowance.spend(entries := _entries(path))
    except UNREADABLE as error:
        if getattr(error, "errno", None) == errno.ENOSPC:  # which is no fault of the student's
            raise
        return [replace(file, trouble=f"is damaged, or cannot be opened: {error}")]
    moved = (entry.moved_to(*folders, name[: -len(".zip")], *entry.parts) for entry in entries)
    inside = [each for entry in moved for each in _opened(entry, workspace, depth + 1, allowance)]
    return inside or [file]


def files_in(source: Path, workspace: Path) -> list[File]:
    """The files of a folder or a zip. Zips inside it are copied to `workspace`."""
    if source.is_dir():
        files = list(_on_disk(source))
    elif not source.exists():
        raise ValueError(f"{source} does not exist")
    else:
        try:
            files = _entries(source)
        except UNREADABLE as error:
            raise ValueError(f"{source} is neither a folder nor a whole zip ({error})") from None
    opened = [each for file in files for each in _opened(file, workspace, 1, _Allowance())]
    return [
        file.moved_to(*file.parts[:-1], _ADDED_BY_A_BROWSER.sub("", file.parts[-1]))
        for file in opened
    ]
