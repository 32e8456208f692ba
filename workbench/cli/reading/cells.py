"""What the cells of a text table hold."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.cli.reading.request import FileRequest, quoted

Cells: TypeAlias = NDArray[np.object_]

MOST_LABEL_CHARACTERS = 64

_MISSING = frozenset({"", "na", "n/a", "n.a.", "<na>", "#n/a", "null", "none", "missing", "--"})
_MISSING |= set(".-–—?")
_WORDS = {"true": "1", "false": "0", "nan(ind)": "nan", "-nan(ind)": "nan"}
_HEXADECIMAL = re.compile(r"[+-]?0x[\da-f.]+p[+-]?\d{1,4}", re.IGNORECASE)  # printf's %a
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(_\d{3})+([.,]\d*)?")
# Such as 1.5x, <0.1, $3, O.5 and #DIV/0!
_DAMAGED_NUMBER = re.compile(r"[-+−–<>~≈=('$€£ .,]*\d|\w[.,]\d+$|#[A-Z/0]+[!?]$")
_SPELLINGS = {"--decimal ,": (",", None), "--thousands ,": (".", ","), "--thousands .": (",", ".")}
_SPELLINGS |= {'--thousands " "': (".", " "), '--thousands "\'"': (".", "'")}
_LOOKALIKES = str.maketrans("−’\xa0\u202f\u2009", "-'   ")


class CellError(ValueError):
    """Its arguments are the cause, and the cell."""


def _literal(cell: str, decimal: str | None = None, thousands: str | None = None) -> str | None:
    """The number as Python writes it."""
    text = cell if cell.isascii() else cell.translate(_LOOKALIKES)
    if thousands and _GROUPED.fullmatch(text.replace(thousands, "_")):
        text = text.replace(thousands, "")
    if "_" in text or (decimal == "," and "." in text):  # float() would take 1_000
        return None
    text = text.replace(",", ".") if decimal == "," else text
    try:
        if "x" in text and _HEXADECIMAL.fullmatch(text):
            return repr(float.fromhex(text))
        float(text)
    except (ValueError, OverflowError):
        return _WORDS.get(text.lower())
    return text


def is_value(cell: str, request: FileRequest) -> bool:
    return cell in request.labels or bool(_literal(cell) or _literal(cell, ",", request.thousands))


def is_numeric(cell: str) -> bool:
    """Whether the cell is meant as a number, even as a damaged or a missing one."""
    return bool(cell and (_DAMAGED_NUMBER.match(cell) or _literal(cell) or _is_missing(cell)))


def is_comment(text: str) -> bool:
    """As `numpy.savetxt` writes its header and footer."""
    return text[:2] in ("# ", "#")


def _is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def _refuse_missing(cell: str) -> None:
    if _is_missing(cell):
        found = quoted(cell) if cell else "an empty cell"
        raise CellError(f"a value is missing ({found}); fill it in or delete the row", cell)


def _number(cell: str, request: FileRequest) -> str:
    if literal := _literal(cell, request.decimal, request.thousands):
        return literal
    _refuse_missing(cell)
    readings: dict[str | None, str] = {}
    for flag, marks in _SPELLINGS.items():
        readings.setdefault(_literal(cell, *marks), flag)
    advice = ", or ".join(f"{flag} if it is {text:.30}" for text, flag in readings.items() if text)
    given = " with --decimal ," * (request.decimal == "," and "." in cell)
    raise CellError(f"{quoted(cell)} is not a number{given}{advice and '; pass '}{advice}", cell)


def _count(cell: str, request: FileRequest) -> float:
    count = float(_number(cell, request))
    if not request.thousands and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
        raise CellError(f"the count {quoted(cell)} may be in thousands; pass --thousands", cell)
    if not (count >= 0 and count.is_integer()):
        raise CellError(f"a count must be whole, from 0 up, but is {quoted(cell)}", cell)
    return count


def _label(cell: str, request: FileRequest) -> str:
    if cell not in request.labels:
        _refuse_missing(cell)
    if len(cell) > MOST_LABEL_CHARACTERS:
        raise CellError(
            f"{quoted(cell)} is past a label's {MOST_LABEL_CHARACTERS} characters", cell
        )
    return sys.intern(cell)


def _each(
    read: Callable[[str, FileRequest], Any], cells: Cells, request: FileRequest
) -> NDArray[Any]:
    return np.array([read(cell, request) for cell in cells.tolist()], object)


def read_counts(cells: Cells, request: FileRequest) -> NDArray[np.float64]:
    return _each(_count, cells, request).astype(np.float64)


def read_values(cells: Cells, request: FileRequest) -> NDArray[Any]:
    """Labels, or integers if all are written as such, or else floats."""
    if request.labels:
        return _each(_label, cells, request)
    try:
        if request.decimal == "," or "_" in "".join(cells.tolist()):
            raise ValueError("float() would misread them")
        values = cells.astype(np.float64)
    except ValueError:
        cells = _each(_number, cells, request)
        values = cells.astype(np.float64)
    if (values == np.floor(values)).all():
        for dtype in (np.int64, np.uint64):
            with suppress(ValueError, OverflowError):
                return cells.astype(dtype)
    return values


def joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """The parts from `read_values`, in a dtype that holds them all."""
    for dtype in sorted({part.dtype for part in parts if part.dtype.kind in "iu"}, key=str):
        with np.errstate(invalid="ignore"):
            if all((part.astype(dtype) == part).all() for part in parts):
                return np.concatenate(parts, dtype=dtype, casting="unsafe")
    return np.concatenate(parts)
