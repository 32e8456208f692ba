"""Writing a file so that a full disk, or Ctrl-C, never costs the one that was there."""

import contextlib
import errno
import itertools
import os
import secrets
import shutil
from pathlib import Path


def _replace(target: Path, data: bytes) -> None:
    """Write a draft with the target's permissions, and rename it to the target in one step."""
    draft = target.with_name(f".workbench-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
                # Only root may give a file away, and not everywhere. Windows has no chown.
                with contextlib.suppress(OSError, AttributeError):
                    os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write a file so that it ends up with all of `content`, or stays as it was.

    A target that cannot be replaced is written in place, without that promise: a pipe, a mounted
    file, or a file in a folder that we may not change.
    """
    data = content.encode() if isinstance(content, str) else content
    target = Path(path)
    if not target.exists() or (target.is_file() and os.access(target, os.W_OK)):
        try:
            # Resolving replaces the file behind a link, so that the link stays a link.
            return _replace(target.resolve(), data)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                # The error should name the user's file, and not the draft.
                raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    target.write_bytes(data)


def set_aside(path: Path, folder: Path | None = None) -> Path:
    """Copy a file to a name that is free, such as marks.1.csv, beside it or in `folder`."""
    names = (f"{path.stem}.{number}{path.suffix}" for number in itertools.count(1))
    copies = ((folder or path.parent) / name for name in names)
    free = next(copy for copy in copies if not copy.exists())
    write_whole(free, path.read_bytes())
    return free
