"""The reader that a file's name calls for."""

import re
from pathlib import Path

from workbench.cli.reading.numpy_files import read_npy, read_npz
from workbench.cli.reading.request import Data, Request, printable

_READERS = {".npy": read_npy, ".npz": read_npz}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_ARCHIVE = re.compile(r"\.(zip|7z|zst|tar|tgz|(tar|npy|npz)\.(gz|bz2|xz))$")


def read_file(path: Path, request: Request) -> Data:
    suffix, name = path.suffix.lower(), printable(str(path))
    try:
        if suffix in _WORKBOOKS:
            raise ValueError("a workbook cannot be read; save its sheet as CSV in UTF-8")
        if _ARCHIVE.search(path.name.lower()):
            raise ValueError("unpack it first; only text is read from .gz, .bz2 or .xz")
        if suffix in _READERS:
            return _READERS[suffix](path, request)
        from workbench.cli.reading.table import read_table  # only text needs pandas

        return read_table(path, request)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except OSError as error:
        raise OSError(f"{name}: {error.strerror or error}") from None
