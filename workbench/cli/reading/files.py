"""Reading a file with the reader that its name calls for, and judging what was read.

A header of numbers, such as pandas' `0,1,2`, looks like data and is read as data. That row alone
could fail a correct sampler. So before a failure is reported, the values are judged again without
the row. If the failure is then gone, the user is asked to say whether the row is a header.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from workbench.cli.reading.numpy_files import read_npy, read_npz
from workbench.cli.reading.request import FileData, FileRequest, shown_name
from workbench.validation.reports.report import Report

_READERS = {".npy": read_npy, ".npz": read_npz}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_ARCHIVE = re.compile(r"\.(zip|7z|zst|tar|tgz|(tar|npy|npz)\.(gz|bz2|xz))$")


def read_file(path: Path, request: FileRequest) -> FileData:
    """Read a NumPy file or a text file. Any error starts with the file's name."""
    suffix = path.suffix.lower()
    name = shown_name(str(path))
    try:
        if suffix in _WORKBOOKS:
            raise ValueError("a workbook cannot be read; save its sheet as CSV in UTF-8")
        if _ARCHIVE.search(path.name.lower()):
            raise ValueError("unpack it first; only text is read from .gz, .bz2 or .xz")
        if suffix in _READERS:
            return _READERS[suffix](path, request)
        from workbench.cli.reading.table import read_table  # Only text needs pandas.

        return read_table(path, request)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except OSError as error:
        raise OSError(f"{name}: {error.strerror or error}") from None


def _in_rows(values: NDArray[Any], data: FileData) -> NDArray[Any]:
    """Restore the shape of a full table, so that its columns are judged as an array's would be."""
    return values.reshape(-1, data.line_length) if data.line_length else values


def _refuse_if_first_row_decides(data: FileData, judge: Callable[..., Report], effect: str) -> None:
    """Raise ValueError if the `effect`, a failure or a refusal, is due to a possible header."""
    if data.possible_header is None or len(data.values) <= data.possible_header.length:
        return
    rest = slice(data.possible_header.length, None)
    verdict = "fail"
    with suppress(ValueError):
        counts = None if data.counts is None else data.counts[rest]
        verdict = judge(_in_rows(data.values[rest], data), counts=counts).verdict
    # A table of counts may have little left without its first row, whatever that row is.
    if verdict == "pass" or (verdict == "inconclusive" and data.counts is None):
        raise ValueError(
            f"{effect}, but only because of {data.possible_header.place}. Pass --header if that "
            "line names the columns, as pandas' 0,1,2 does, or --no-header if it is data"
        )


def judge_unless_header_decides(data: FileData, judge: Callable[..., Report]) -> Report:
    """Return `judge(values, counts=counts)`, unless a row that may be a header decides it."""
    try:
        report = judge(_in_rows(data.values, data), counts=data.counts)
    except ValueError as error:
        _refuse_if_first_row_decides(data, judge, f"the values are refused ({error})")
        raise
    if report.verdict == "fail":
        _refuse_if_first_row_decides(data, judge, "the values fail")
    return report
