"""Raw binary: values of one dtype, one after another, with no header.

A raw input may be far larger than memory, so `check` hands `wb.check` a function that reads one
chunk at a time. The validator lays out its tests from the number of draws, before it sees any: that
is what keeps their p-values exact. The number comes from -n, or from a file's size. A pipe without
-n is first copied to a temporary file, to be counted. So the same bytes give the same report, in
whichever of the three ways they come.

Any bytes at all can be read as numbers, so a mistake would end as a verdict on the sampler. Input
is therefore refused if it ends early or within a draw, or if it is plainly of another format.
"""

import math
import shutil
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.cli.reading.formats import refuse_by_start
from workbench.cli.reading.inputs import Input, named_errors
from workbench.cli.reading.raw_mistakes import text_in
from workbench.cli.reading.request import FileData, FileRequest, RawType, quoted
from workbench.plumbing.formats import FORMATS, INTEGER_NAMES

#: The most of a pipe that is copied to be counted. It is enough for a billion float64 values.
MOST_STORED_BYTES = 2**33

_NAMES = ["bool", *INTEGER_NAMES, *FORMATS]
#: NumPy's codes count bytes and Rust's count bits, so `u8` is taken only with NumPy's < or >.
_NAME_OF_CODE = {np.dtype(name).str[1:]: name for name in _NAMES if name != "bfloat16"}

#: So many bytes are looked at to tell another format.
_LOOKED_AT = 2**12


def parse_raw(text: str) -> RawType:
    """Read the text of --raw, such as float32, uint16be or NumPy's >u2."""
    if text[:1] in ("<", ">"):
        name = _NAME_OF_CODE.get(text[1:], text[1:])
        is_big_endian = text[0] == ">"
    else:
        name = text[:-2] if text.endswith(("le", "be")) else text
        is_big_endian = text.endswith("be")
    if name not in _NAMES:
        raise ValueError(
            f"--raw must be one of {', '.join(_NAMES)}, but is {quoted(text)}; "
            "for big-endian values, add be, as in uint32be"
        )
    dtype = FORMATS[name].dtype if name in FORMATS else np.dtype(name)
    return RawType(dtype, ">" if is_big_endian else "<")


def _refuse_other_formats(source: Input, request: FileRequest, wanted_bytes: int) -> None:
    assert request.raw is not None
    signature = source.signature()
    if signature == ".npy":
        raise ValueError(f"it is a .npy file, which states its own dtype; {request.unless_raw}")
    if signature == ".npz":
        raise ValueError(
            f"it is a .npz file or another zip archive; for a .npz, {request.unless_raw}, and "
            "otherwise unpack it first"
        )
    if signature:
        raise ValueError(f"it is packed as a {signature} file; unpack it into a pipe, and read -")
    start = source.peek(min(_LOOKED_AT, wanted_bytes))
    refuse_by_start(start)
    if text := text_in(start, request.raw, request.law):
        raise ValueError(
            f"it is text, which starts {quoted(text)}; {request.unless_raw}, or have the program "
            "write the values' bytes"
        )


class RawDraws:
    """The draws of a raw input. Called with a size, as `wb.check` calls it, it reads the next."""

    def __init__(self, source: Input, request: FileRequest) -> None:
        assert request.raw is not None
        self._source = source
        self._request = request
        self._raw = request.raw
        self._shape = shape = request.raw_shape
        self._bytes_each = math.prod(shape) * self._raw.dtype.itemsize
        self._bytes_read = 0
        #: The most draws that the command can judge, if it has a limit.
        self._most = request.most_values and request.most_values // math.prod(shape)
        if request.draws and self._most and request.draws > self._most:
            raise request.too_many_values(self._most)
        wanted_bytes = request.draws * self._bytes_each if request.draws else _LOOKED_AT
        _refuse_other_formats(source, request, wanted_bytes)
        if source.is_device and not request.draws:
            raise ValueError("it is a device, which never ends; pass -n with the number of draws")

    def _require_whole(self, size: int) -> int:
        """Return how many draws to judge of an input of `size` bytes, or refuse that size."""
        draws, spare = divmod(size, self._bytes_each)
        wanted = self._request.draws
        if wanted:
            if draws < wanted:
                raise self._request.too_few_draws(draws)
            return wanted
        if self._most and draws > self._most:
            raise self._request.too_many_values(self._most)
        if spare:
            draw = f"{self._raw.dtype} value"
            if self._shape:
                draw = f"row of {math.prod(self._shape):,} {draw}s"
            advice = f", or pass -n {draws} to judge the whole ones" if draws else ""
            raise ValueError(
                f"it ends after {spare:,} of the {self._bytes_each:,} bytes of a {draw}. Check "
                f"--raw, and that the program ran to its end and wrote nothing else{advice}"
            )
        return draws

    def _stored_size(self) -> int:
        """Copy a pipe to learn its size. An endless one is stopped well before the disk is full."""
        folder = tempfile.gettempdir()
        room = min(MOST_STORED_BYTES, shutil.disk_usage(folder).free // 2)
        enough = (self._most + 1) * self._bytes_each if self._most else room + 1
        size = self._source.store(min(enough, room + 1))
        if size > room:
            reason = "" if room == MOST_STORED_BYTES else ", which is half of the free space there"
            raise ValueError(
                f"without -n it is copied to {folder} to be counted, and it is past the limit of "
                f"{room:,} bytes{reason}; pass -n with the number of draws, which needs no copy"
            )
        return size

    def count(self) -> int:
        """Return how many draws to read. Only a pipe with -n can still turn out to have fewer."""
        if self._source.size is not None:
            return self._require_whole(self._source.size)
        return self._request.draws or self._require_whole(self._stored_size())

    def _values(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        dtype = self._raw.dtype
        if dtype.kind == "b" and data.max() > 1:  # NumPy would take any such byte as True.
            place = int(np.argmax(data > 1))
            raise ValueError(
                f"byte {self._bytes_read + place:,} is {data[place]}, and a bool is 0 or 1; "
                "read bytes with --raw uint8, and packed bits with that and --law 'Bits(8)'"
            )
        # bfloat16 has no byte order of its own, so all dtypes are put in order as integers.
        words = data.view(f"{self._raw.byte_order}u{dtype.itemsize}")
        return words.astype(f"u{dtype.itemsize}", copy=False).view(dtype).reshape(-1, *self._shape)

    def __call__(self, size: int) -> NDArray[Any]:
        with named_errors(self._source.path):
            data = self._source.take(size * self._bytes_each)
            if len(data) < size * self._bytes_each:
                self._require_whole(self._bytes_read + len(data))
                raise ValueError("it became shorter while it was being read")
            values = self._values(data)
        self._bytes_read += len(data)
        return values

    def all_at_once(self) -> NDArray[Any]:
        """Read all the draws, for a command that needs them together, and so has a limit."""
        assert self._most is not None
        if self._source.size is not None:
            self._require_whole(self._source.size)
        data = self._source.take((self._request.draws or self._most + 1) * self._bytes_each)
        self._require_whole(len(data))
        return self._values(data)


def read_raw(source: Input, request: FileRequest) -> FileData:
    return FileData(RawDraws(source, request).all_at_once())
