"""Reading a file with the reader that its name or its start calls for, and judging what was read.

A header of numbers, such as pandas' `0,1,2`, looks like data and is read as data. That row alone
could fail a correct sampler. So before a failure is reported, the values are judged again without
the row. If the failure is then gone, the user is asked to say whether the row is a header.

Text is read by `table.py`, raw binary by `raw.py`, and NumPy's files here. A .npy file is a header,
which gives the shape and the dtype, followed by the raw values. A .npz file is a zip archive of
such files. Each header is checked before any value is touched, so nothing is unpickled, and a small
compressed file cannot fill the memory.
"""

import io
import math
import re
import shlex
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.cli.reading.formats import LONGEST_SIGNATURE, refuse_by_name, refuse_by_start
from workbench.cli.reading.inputs import Input, is_file, named_errors, refuse_reading_twice
from workbench.cli.reading.raw import parse_raw, read_raw
from workbench.cli.reading.raw_mistakes import refuse_narrow_dtype
from workbench.cli.reading.request import FileData, FileRequest, listed, quoted
from workbench.plumbing.formats import BORROWED
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import MAX_VALUES

MOST_BYTES = 2**30

_MOST_HEADER_BYTES = 2**14
#: A pipe is followed so far past the end of its array, to say how much more it holds.
_MOST_SPARE_BYTES = 2**24
#: The fixed part of a zip member's header. It ends with the lengths of the member's name and of an
#: extra field, both of which lie between it and the member's data.
_ZIP_ENTRY = struct.Struct("<26xHH")


class _ArrayHeader(NamedTuple):
    """What the header of a .npy file says, and the header's own length in bytes."""

    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype[Any]
    length: int
    #: The shape of the draws that -n asks for, which is `shape` if it asks for all.
    wanted: tuple[int, ...]

    @property
    def stored(self) -> tuple[int, ...]:
        """The shape to read. In Fortran's order, the first draws lie all over the file."""
        return self.wanted if self.order == "C" else self.shape

    @property
    def end(self) -> int:
        """How many bytes of the file must be read."""
        return self.length + math.prod(self.stored) * self.dtype.itemsize

    def require_size(self, stored_bytes: int) -> None:
        """Refuse a file that lacks bytes, or that has more than its array if all is to be read."""
        spare = stored_bytes - self.end
        if spare < 0:
            size = math.prod(self.stored)
            raise ValueError(
                f"it is cut short: {-spare:,} bytes of its {size:,} values are missing"
            )
        if spare > 0 and self.wanted == self.shape:
            amount = f"{spare:,}" if spare < _MOST_SPARE_BYTES else "many"
            raise ValueError(f"{amount} more bytes follow its array; save one array, once")

    def first_draws(self, stored: NDArray[Any]) -> NDArray[Any]:
        if self.stored == self.wanted:
            return stored
        return stored.flat[: math.prod(self.wanted)].reshape(self.wanted)


def _usable_dtype(dtype: np.dtype[Any], request: FileRequest) -> np.dtype[Any]:
    """The dtype to read the values as. Any but real numbers and text is refused."""
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are never unpickled; save plain numbers")
    for each in BORROWED.values():  # NumPy saves another library's floats as plain bytes.
        if dtype == np.dtype(f"V{each.bits // 8}"):
            if each != request.float_format:
                advice = f"for {each.name}, pass --rounding {each.name}"
                raise ValueError(f"it holds untyped {dtype.itemsize}-byte values; {advice}")
            return each.dtype
    if dtype.kind not in "biufU":
        raise ValueError(f"it holds {quoted(str(dtype))}, not real numbers or Unicode labels")
    return dtype


def _read_header(first_bytes: bytes, request: FileRequest) -> _ArrayHeader:
    """Read a header, and check it against our limits."""
    start = io.BytesIO(first_bytes)
    try:
        first_version = np.lib.format.read_magic(start) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0
            if first_version
            else np.lib.format.read_array_header_2_0
        )
        shape, fortran, dtype = read(start)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise ValueError("it does not start as an array written by numpy.save does") from None
    dtype = _usable_dtype(dtype, request)
    if min(shape, default=1) < 1:
        raise ValueError(f"it holds no values: its shape is {shape}")
    order: Literal["C", "F"] = "F" if fortran else "C"
    header = _ArrayHeader(shape, order, dtype, start.tell(), request.shape_to_read(shape))
    size = math.prod(header.stored)
    if size > MAX_VALUES or size * dtype.itemsize > MOST_BYTES:
        raise ValueError(
            f"it holds {size:,} values in {size * dtype.itemsize:,} bytes, and the limits are "
            f"{MAX_VALUES:,} values and {MOST_BYTES:,} bytes; read fewer with -n, or stream it: "
            "write it with tofile, and pass --raw"
        )
    return header


def _mapped(source: Input, header: _ArrayHeader, start: int = 0) -> NDArray[Any]:
    """Map into memory the array whose header lies `start` bytes into the file."""
    offset = start + header.length
    stored = np.memmap(source.file, header.dtype, "r", offset, header.stored, header.order)
    return header.first_draws(stored)


def read_npy(source: Input, request: FileRequest) -> FileData:
    if request.columns or request.counts is not None:
        raise ValueError("a .npy file is one array; --column and --counts need a table or a .npz")
    header = _read_header(source.peek(_MOST_HEADER_BYTES), request)
    spare = _MOST_SPARE_BYTES if header.wanted == header.shape else 0
    header.require_size(source.store(header.end + spare))
    return FileData(_mapped(source, header))


def _read_member(
    source: Input, archive: zipfile.ZipFile, member: zipfile.ZipInfo, request: FileRequest
) -> NDArray[Any]:
    """One array of a .npz. It is inflated if it is compressed, and otherwise mapped in place."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is not compressed in the way that numpy.savez_compressed does it")
    with archive.open(member) as stream:
        header = _read_header(stream.read(_MOST_HEADER_BYTES), request)
        header.require_size(member.file_size)
        is_compressed = member.compress_type != zipfile.ZIP_STORED
        inflated = bytearray()
        # zipfile checks the CRC only on reading to the end, which mapping or -n would skip.
        stream.seek(0)
        while block := stream.read(2**20):
            if is_compressed:
                inflated += block[: header.end - len(inflated)]
    if is_compressed:
        values = np.frombuffer(inflated, header.dtype, offset=header.length)
        return header.first_draws(values.reshape(header.stored, order=header.order))
    source.file.seek(member.header_offset)
    lengths = _ZIP_ENTRY.unpack(source.file.read(_ZIP_ENTRY.size))
    return _mapped(source, header, source.file.tell() + sum(lengths))


def _array_name(names: list[str], wanted: str) -> str:
    """Find an array by its name, or else by its number from 1."""
    if wanted in names:
        return wanted
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"it has no array {quoted(wanted)}, only {listed(list(map(quoted, names)))}")


def _read_archive(source: Input, archive: zipfile.ZipFile, request: FileRequest) -> FileData:
    members = {
        member.filename.removesuffix(".npy"): member
        for member in archive.infolist()
        if member.filename.endswith(".npy")
    }
    names = list(members)
    counted = None if request.counts is None else _array_name(names, request.counts)
    chosen = [_array_name(names, wanted) for wanted in request.columns] or names
    chosen = [name for name in chosen if name != counted]
    if not chosen:
        raise ValueError("it has no array of values")
    if len(chosen) > 1:
        raise ValueError(f"choose one array with --column: {listed(list(map(quoted, chosen)))}")
    values = _read_member(source, archive, members[chosen[0]], request)
    counts = None if counted is None else _read_member(source, archive, members[counted], request)
    return FileData(values, counts, f"array {quoted(chosen[0])}")


def read_npz(source: Input, request: FileRequest) -> FileData:
    # An archive's table of contents is at its end.
    if source.size is None and source.store(MOST_BYTES + 1) > MOST_BYTES:
        raise ValueError(f"the limit for a .npz in a pipe is {MOST_BYTES:,} bytes; name its file")
    try:
        with zipfile.ZipFile(source.file) as archive:
            return _read_archive(source, archive, request)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or was not written by numpy.savez ({error})") from None


_READERS = {".npy": read_npy, ".npz": read_npz}
#: In place of a type, this tells --raw that one of several inputs is text or a NumPy file.
_NOT_RAW = "none"
#: Beside a raw input, a file with such a name is still read as its name says.
_NAMED_FORMAT = re.compile(r"\.(npy|npz|(csv|tsv|txt)(\.gz|\.bz2|\.xz)?)$")


def requests_for(
    paths: Sequence[str], raw: Sequence[str], request: FileRequest
) -> list[FileRequest]:
    """Give each input its request, with the type from --raw for those that are raw.

    One type serves all the inputs whose names state no format, so that a program's output can be
    compared with a .npy file. If every name states one, --raw is still taken at its word. A pipe
    has no name to go by, so the type "none" marks one that is not raw.
    """
    refuse_reading_twice(paths)
    if not raw:
        return [request] * len(paths)
    places = [i for i, path in enumerate(paths) if not _NAMED_FORMAT.search(path.lower())]
    places = places or list(range(len(paths)))
    if len(raw) not in (1, len(places)):
        raise ValueError(
            f"--raw is given {len(raw)} times; give it once, or once for each input whose name "
            f"states no format, of which there are {len(places)}"
        )
    given = dict(zip(places, cycle(raw)))
    types = {place: parse_raw(text) for place, text in given.items() if text != _NOT_RAW}
    if request.labels and types:
        raise ValueError("--raw reads numbers, and the labels of --law or --label are words")
    if request.table_options and len(types) == len(paths):
        raise ValueError(
            f"--raw reads bare values, so it has no use for {listed(request.table_options)}"
        )
    requests = [request] * len(paths)
    for place, raw_type in types.items():
        refuse_narrow_dtype(raw_type, request.law)
        requests[place] = replace(request, raw=raw_type)
        if len(types) > 1:
            options = " ".join(
                f"--raw {shlex.quote(text)}" for text in (given | {place: _NOT_RAW}).values()
            )
            advice = f"mark it as not raw with {options}"
            requests[place] = replace(requests[place], unless_raw=advice)
    return requests


@contextmanager
def opened(path: str) -> Iterator[Input]:
    """Open a file, a pipe, or standard input for "-". What no reader could read is refused."""
    with named_errors(path):
        refuse_by_name(Path(path).name)
        source = Input(path)
    with source:
        with named_errors(path):
            if not source.peek(1):
                cause = "" if is_file(path) else "; did the program that writes to it fail?"
                raise ValueError(f"it is empty, and so holds no values{cause}")
            refuse_by_start(source.peek(LONGEST_SIGNATURE))
        yield source


def read_file(path: str | Path, request: FileRequest) -> FileData:
    """Read an input's draws into one array. Any error starts with the input's name."""
    with opened(str(path)) as source, named_errors(source.path):
        if request.raw:
            return read_raw(source, request)
        for ending in (Path(path).suffix.lower(), source.signature()):
            if ending in _READERS:
                return _READERS[ending](source, request)
        from workbench.cli.reading.table import read_table  # Only text needs pandas.

        return read_table(source, request)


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


def judge_streams_unless_headers_decide(
    files: Mapping[str, FileData], judge: Callable[[dict[str, NDArray[Any]]], Report]
) -> Report:
    """Return `judge(arrays)`, unless the files fail only for sharing what may be a header."""
    report = judge({name: _in_rows(data.values, data) for name, data in files.items()})
    in_doubt = {
        name: data.possible_header
        for name, data in files.items()
        if data.possible_header and len(data.values) > data.possible_header.length
    }
    if report.verdict != "fail" or not in_doubt:
        return report
    starts = {name: header.length for name, header in in_doubt.items()}
    rests = {name: _in_rows(x.values[starts.get(name, 0) :], x) for name, x in files.items()}
    if judge(rests).verdict == "pass":
        name, header = next(iter(in_doubt.items()))
        raise ValueError(
            f"the files fail, but only because of their first rows, as in {name} {header.place}. "
            "Pass --header if those name the columns, as pandas' 0,1,2 does, or --no-header if "
            "they are data"
        )
    return report
