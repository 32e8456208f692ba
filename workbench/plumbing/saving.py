"""Writing a file so that a full disk, or Ctrl-C, never costs the one that was there."""

import contextlib
import errno
import itertools
import os
import secrets
import shutil
from pathlib import Path


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".workbench-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
                with contextlib.suppress(OSError, AttributeError):  # only root may, and not always
                    os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write beside `path`, then rename: it ends with all of `content`, or as it was.

    What cannot be replaced is written in place: a pipe, a mounted file, or one in a locked folder.
    """
    data, target = content.encode() if isinstance(content, str) else content, Path(path)
    if not target.exists() or (target.is_file() and os.access(target, os.W_OK)):
        try:
            return _replace(target.resolve(), data)  # a link stays a link
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                # Under the user's name for the file, and not the draft's.
                raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    target.write_bytes(data)


def set_aside(path: Path, folder: Path | None = None) -> Path:
    """Copy a file to a name that is free, such as marks.1.csv, beside it or in `folder`."""
    names = (f"{path.stem}.{number}{path.suffix}" for number in itertools.count(1))
    copies = ((folder or path.parent) / name for name in names)
    write_whole(copy := next(copy for copy in copies if not copy.exists()), path.read_bytes())
    return copy
