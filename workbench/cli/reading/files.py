"""The reader that a file's name calls for.

A header of numbers looks like data, so no sampler is failed for that row alone.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from workbench.cli.reading.numpy_files import read_npy, read_npz
from workbench.cli.reading.request import Data, FileRequest, printable
from workbench.validation.reports.report import Report

_READERS = {".npy": read_npy, ".npz": read_npz}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_ARCHIVE = re.compile(r"\.(zip|7z|zst|tar|tgz|(tar|npy|npz)\.(gz|bz2|xz))$")


def read_file(path: Path, request: FileRequest) -> Data:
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


def _in_rows(values: NDArray[Any], data: Data) -> NDArray[Any]:
    """A full table keeps its shape, so that its columns are judged as an array's would be."""
    return values.reshape(-1, data.line_length) if data.line_length else values


def _refuse_if_first_row_decides(data: Data, judge: Callable[..., Report], effect: str) -> None:
    if data.doubtful is None or len(data.values) <= data.doubtful.length:
        return
    rest, verdict = slice(data.doubtful.length, None), "fail"
    with suppress(ValueError):
        counts = None if data.counts is None else data.counts[rest]
        verdict = judge(_in_rows(data.values[rest], data), counts=counts).verdict
    # A table of counts may have little left without its first row, whatever that row is.
    if verdict == "pass" or (verdict == "inconclusive" and data.counts is None):
        raise ValueError(
            f"{effect}, but only because of {data.doubtful.place}. Pass --header if that line "
            "names the columns, as pandas' 0,1,2 does, or --no-header if it is data"
        )


def judge_unless_header_decides(data: Data, judge: Callable[..., Report]) -> Report:
    try:
        report = judge(_in_rows(data.values, data), counts=data.counts)
    except ValueError as error:
        _refuse_if_first_row_decides(data, judge, f"the values are refused ({error})")
        raise
    if report.verdict == "fail":
        _refuse_if_first_row_decides(data, judge, "the values fail")
    return report
