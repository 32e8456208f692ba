"""Writing a file so that a full disk, or Ctrl-C, never costs the one that was there."""

import os
import secrets
import shutil
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write beside `path`, then rename: it ends with all of `content`, or as it was."""
    data = content.encode() if isinstance(content, str) else content
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must stay one
        Path(path).write_bytes(data)
        return
    target = Path(path).resolve()  # a link stays a link
    draft = target.with_name(f".workbench-{secrets.token_hex(8)}.part")
    try:
        if target.exists():
            target.open("ab").close()  # a rename would replace even a read-only file
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        # Under the user's name for the file, and not the draft's.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
