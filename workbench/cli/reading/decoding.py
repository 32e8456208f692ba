"""The text of an input: unpacked, decoded, and read only as far as -n needs.

A program may print for ever, so -n must stop the reading, before the table is understood. We count
the lines that seem to be data, and stop after enough of them. The count is only a guess, and
`table.py` asks for more if it finds too few draws. Where we stop depends on the text alone, and
never on how much of it has arrived.
"""

import codecs
import importlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.cli.reading.cells import is_comment, is_value
from workbench.cli.reading.inputs import Input
from workbench.cli.reading.request import FileRequest
from workbench.cli.reading.text_file import HEAD_ROWS, MOST_LINE_CHARACTERS

MOST_BYTES = 2**27
MOST_LINES = 2**23
#: What to do about text that is past a limit.
FOR_MORE_VALUES = "pass -n to read less of it, or give the values as .npy or with --raw"

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
#: A longer line is read in pieces of so many characters.
_PIECE = 2**12
#: NUL bytes in these places show UTF-16 that was read as UTF-8, or a block lost in a crash. A run
#: of other control characters shows small numbers in binary.
_NOT_TEXT = re.compile("[\0\r\n]\0|[\0-\x08\x0e-\x1f]{4}")
#: This is sought first, since a single character is found several times faster.
_CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x1f]")

# Bytes that cannot be decoded become NULs, so that they are refused only if the reading gets there.
_AS_NULS = "workbench-nuls"
codecs.register_error(_AS_NULS, lambda error: ("\0\0", getattr(error, "end", 0)))


class _Unpacked(io.RawIOBase):
    """An input's bytes, unpacked if its name or its start says so, up to the limit for text."""

    def __init__(self, source: Input) -> None:
        endings = (Path(source.path).suffix.lower(), source.signature())
        self._library = next((_DECOMPRESSORS[e] for e in endings if e in _DECOMPRESSORS), None)
        self._stream: Any = source
        if self._library:
            self._stream = importlib.import_module(self._library).open(io.BufferedReader(source))
        self._room = MOST_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self._room or 1]
        try:
            count: int = (self._stream.readinto1 if self._library else self._stream.readinto)(view)
        except Exception as error:  # Each decompressor has its own kinds of error.
            raise ValueError(f"it is damaged, or is not what its name says ({error})") from None
        if count > self._room:
            raise ValueError(f"the limit for text is {MOST_BYTES:,} bytes; {FOR_MORE_VALUES}")
        self._room -= count
        return count


def _decoded(source: Input, encoding: str) -> io.TextIOWrapper:
    """Open an input as text, in which every line ending has become a newline."""
    stream = io.BufferedReader(_Unpacked(source))
    codec = codecs.lookup(encoding).name
    # Python decodes a stream of these only if it starts with a byte-order mark.
    marks = (codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)
    if codec in ("utf-16", "utf-32") and not stream.peek().startswith(marks):
        codec += "-le"
    return io.TextIOWrapper(stream, codec, errors=_AS_NULS)


class Text:
    """As much of an input's text as has been read. `is_whole` says whether that is all of it."""

    def __init__(self, source: Input, request: FileRequest) -> None:
        self._request = request
        self._stream = _decoded(source, request.encoding)
        self._text = io.StringIO()
        self._pieces = self._checked_pieces()
        self.is_whole = False
        #: The marks between cells, which are all that may be so, but for those within numbers.
        self._marks = "".join(set("\n\t;|, ") - {request.decimal, request.thousands})
        self._cell = re.compile(f"[^{self._marks}]+")
        self._end_of_cell = re.compile(f"[^{self._marks}][{self._marks}]")
        self._entries = 0
        self._rows_above_data = 0
        self._is_in_data = False
        self._last_character = "\n"
        self._lines_in_quotes = 0

    def _checked_pieces(self) -> Iterator[str]:
        """Yield the text in pieces, and keep each. With -n, no piece goes past its line's end."""
        read = self._stream.readline if self._request.draws else self._stream.read
        lines = 0
        line_length = 0
        end_of_last = ""
        piece = read(_PIECE).removeprefix("\ufeff")
        while piece:
            if _CONTROL_CHARACTER.search(piece) and (
                fault := _NOT_TEXT.search(end_of_last + piece)
            ):
                before = piece[: max(fault.end() - len(end_of_last), 0)]
                raise self._not_text(lines + before.count("\n") + 1)
            lines += piece.count("\n")
            if lines > MOST_LINES:
                raise ValueError(f"the limit for text is {MOST_LINES:,} lines; {FOR_MORE_VALUES}")
            line_length = 0 if "\n" in piece else line_length + len(piece)
            if line_length > MOST_LINE_CHARACTERS:
                raise ValueError(
                    f"line {lines + 1} is past {MOST_LINE_CHARACTERS:,} characters; put each draw "
                    "on a line of its own, or read the line's start with --column all and -n"
                )
            self._text.write(piece)
            yield piece
            end_of_last = piece[-3:]
            piece = read(_PIECE)
        self.is_whole = True

    def _not_text(self, line: int) -> ValueError:
        return ValueError(
            f"line {line} is not {self._request.encoding} text; if it holds binary values, name "
            "their type, as in --raw float32. Otherwise name its encoding, such as --encoding "
            "cp1252 or --encoding utf-16 for Excel's"
        )

    def whole(self) -> str:
        for _ in self._pieces:
            pass
        return self._text.getvalue()

    def unended_line(self) -> int | None:
        """The number of the last line, if the input ends there with no mark after the last cell."""
        text = self._text.getvalue()
        if self.is_whole and text[-1:] not in self._marks:
            return text.count("\n") + 1
        return None

    def _ends_in_quotes(self, piece: str) -> bool:
        is_open = (self._lines_in_quotes > 0) != (piece.count('"') % 2 == 1)
        is_followed = is_open and self._lines_in_quotes < HEAD_ROWS  # It may be a stray quote.
        self._lines_in_quotes = self._lines_in_quotes + 1 if is_followed else 0
        return is_followed

    def _entries_in(self, piece: str) -> int:
        """Guess how many rows of data end in a piece, or under `--column all`, how many cells."""
        request = self._request
        before = self._last_character
        self._last_character = piece[-1]
        line = piece.strip()
        if before == "\n" and (not line or (is_comment(line) and line not in request.labels)):
            return 0
        ends_in_quotes = self._ends_in_quotes(piece)
        if not self._is_in_data:  # Titles and a header come first, and hold no value.
            cells = [line, *self._cell.findall(line.replace('"', ""))]
            has_value = any(is_value(cell, request) for cell in cells)
            if not has_value and self._rows_above_data < HEAD_ROWS:
                self._rows_above_data += 1
                return 0
            self._is_in_data = True
        if request.every_cell:
            return len(self._end_of_cell.findall(before + piece))
        return int(piece.endswith("\n") and not ends_in_quotes)

    def start(self, entries: int) -> str:
        """Read on until the text seems to hold so many rows or cells of data, and return it."""
        for piece in self._pieces:
            self._entries += self._entries_in(piece)
            if self._entries >= entries:
                text = self._text.getvalue()
                # The last cell of an unfinished line may go on in the next piece.
                return text if piece.endswith("\n") else text[: max(map(text.rfind, self._marks))]
        return self._text.getvalue()
