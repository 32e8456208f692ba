"""The formats that are neither plain text nor raw values, known by name and by first bytes.

A pipe has no name, so one table gives both signs of each format. What is refused in a file is then
refused in a pipe. This matters most for packed data, which looks random whatever it holds.
"""

import re
from typing import NamedTuple


class Format(NamedTuple):
    #: How the names of its files end. The first ending stands for the format.
    endings: tuple[str, ...]
    #: A pattern for its first bytes. Random bytes match any of them with a chance below 2e-9.
    start: bytes
    #: Why no reader takes it, or "" if one does.
    refusal: str = ""


_PACKED = "unpack it first; only text is read from .gz, .bz2 or .xz"
_WORKBOOK = "a workbook cannot be read; save its sheet as CSV in UTF-8"
_PICKLE = (
    "a file from torch.save or pickle is never loaded, since it could run code; save the values "
    "with numpy.save('values.npy', tensor.cpu().numpy())"
)
_PACKED_AGAIN = [f".{a}.{b}" for a in ("tar", "npy", "npz") for b in ("gz", "bz2", "xz")]

_FORMATS = [
    Format((".npy",), rb"\x93NUMPY"),
    # Every zip archive starts so, as do the newer files of spreadsheets and of torch.save.
    Format((".npz",), rb"PK\x03\x04.\x00"),
    Format((".gz",), rb"\x1f\x8b\x08[\x00-\x1f].{4}[\x00\x02\x04]"),
    Format((".bz2",), rb"BZh[1-9]1AY&SY"),
    Format((".xz",), rb"\xfd7zXZ\x00"),
    # The second form is a frame for a reader to skip, which parallel packers put first.
    Format((".zst",), rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18.{3}\x00", _PACKED),
    Format((".lz4",), rb"\x04\x22\x4d\x18[\x40-\x7f]|\x02\x21\x4c\x18.{3}\x00", _PACKED),
    Format((".lzma",), rb"\x5d\x00\x00(?:[^\x00]\x00|\x00[\x01\x02\x04])\xff{5}", _PACKED),
    Format((".lz",), rb"LZIP\x01", _PACKED),
    Format((".7z",), rb"7z\xbc\xaf\x27\x1c", _PACKED),
    Format((".rar",), rb"Rar!\x1a\x07", _PACKED),
    Format((".zip",), rb"PK\x05\x06\x00\x00|PK\x07\x08PK", _PACKED),
    Format((".tar", ".tgz", *_PACKED_AGAIN), rb".{257}ustar[\x00 ]", _PACKED),
    Format((".xls", ".xlsx", ".ods", ".numbers"), rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", _WORKBOOK),
    # A pickle states its protocol, and then a frame's length, a first object, or PyTorch's mark.
    Format(
        (".pkl", ".pickle", ".pt", ".pth", ".ckpt"),
        rb"\x80[\x04\x05]\x95.{4}\x00{3}|\x80[\x02\x03](?:[\]}]q\x00|c[a-z_.]{5}|\x8a\x0al\xfc)",
        _PICKLE,
    ),
]
#: So many bytes show any format but .tar, whose sign lies further in.
LONGEST_SIGNATURE = 10


def ending_shown_by(start: bytes) -> str:
    """The format that these first bytes show, such as ".npy" or ".gz", or else ""."""
    shown = (each for each in _FORMATS if re.match(each.start, start, re.DOTALL))
    return next((each.endings[0] for each in shown), "")


def refuse_by_name(name: str) -> None:
    """Refuse a file whose name states a format that no reader takes."""
    for each in _FORMATS:
        if each.refusal and name.lower().endswith(each.endings):
            raise ValueError(each.refusal)


def refuse_by_start(start: bytes) -> None:
    """Refuse first bytes that show a format which no reader takes."""
    ending = ending_shown_by(start)
    for each in _FORMATS:
        if each.refusal and ending in each.endings:
            raise ValueError(f"it starts as a {ending} file does; {each.refusal}")
