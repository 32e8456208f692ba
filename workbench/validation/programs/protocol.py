"""The bytes that pass between the validator and an adapter, as docs/protocol.md defines them.

A reply says how long it is, and then closes with a line of its own. So if anything is printed into
it, or left out of it, the closing line is out of place, and none of its values is used.
"""

import io
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS, INTEGER_NAMES
from workbench.plumbing.printing import visible
from workbench.validation.forcing.tape import Words, as_words
from workbench.validation.values.sample import Floats

VERSION = 1
#: The types of a reply that holds a text in place of values.
RAISED, UNSUPPORTED, MISUSED = TEXT_TYPES = "raised", "unsupported", "misused"
_VALUE_TYPES = (*FORMATS, *INTEGER_NAMES, "bool")

_GREETING = re.compile(rb"workbench-protocol (\S+)\r?\n")
_REPLY_HEAD = re.compile(rb"reply (\w+) (\d{1,19}) (\d{1,19})\n")
_REPLY_END = b"end\n"
_MOST_BYTES_BEFORE_THE_GREETING = 2**16
_MOST_LINE_BYTES = 2**12
_MOST_REPLY_BYTES = 2**31
_MOST_QUOTED_BYTES = 80

#: An argument as it is sent. A single float is an array with no axes.
Value: TypeAlias = int | Floats


class Malformed(Exception):
    """The program sent what the protocol does not allow. The text says what, starting "sent"."""


class CutShort(Exception):
    """The program's output ended. The text says how much of the message had come, if any had."""


class Greeting(NamedTuple):
    language: str
    toolchain: str
    signature: str


class Request(NamedTuple):
    """One call of a sampler, with all that is needed to make it again."""

    arguments: Mapping[str, Value]
    seed: int = 0
    #: The number of the seed's words that earlier calls have taken.
    skip: int = 0
    #: A row for each forced word, holding its position and the word. The positions rise.
    forced: Words = as_words([]).reshape(0, 2)


class Reply(NamedTuple):
    type: str
    #: The sampler's values in one run, or else a text, as the type says.
    content: NDArray[Any] | str
    #: The position of the generator's next word.
    position: int


def _quoted(data: bytes) -> str:
    shown = repr(data[:_MOST_QUOTED_BYTES])[1:]
    return f"{shown}..." if len(data) > _MOST_QUOTED_BYTES else shown


def read_greeting(output: io.BufferedReader) -> Greeting:
    """Read the greeting, and pass over any banner that a library has printed before it."""
    banner = b""
    while not (found := _GREETING.search(line := output.readline(_MOST_LINE_BYTES))):
        banner += line
        if not line:
            raise CutShort(f"It printed only {_quoted(banner)}." if banner else "")
        if len(banner) > _MOST_BYTES_BEFORE_THE_GREETING:
            raise Malformed(
                f"sent {_quoted(banner)} and no greeting. If it simply prints values, pipe them "
                "into `workbench check -`"
            )
    if found[1] != b"%d" % VERSION:
        raise Malformed(
            f"sent the greeting of protocol version {_quoted(found[1])}, but this workbench speaks "
            f"version {VERSION}. Write its adapter again with `workbench adapter`, and rebuild it"
        )
    lines = [output.readline(_MOST_LINE_BYTES) for _ in Greeting._fields]
    if not lines[-1].endswith(b"\n"):
        raise CutShort("Its greeting has fewer than four lines.")
    return Greeting(*(visible(line.decode(errors="replace").strip()) for line in lines))


def write_request(request: Request, to: io.BufferedWriter) -> None:
    counts = (request.seed, request.skip, len(request.forced), len(request.arguments))
    to.write(b"call %d %d %d %d\n" % counts)
    to.write(request.forced.astype("<u8", copy=False).tobytes())
    for name, value in request.arguments.items():
        if isinstance(value, int):
            to.write(f"{name} integer {value}\n".encode())
        else:
            axes = " ".join(map(str, (value.ndim, *value.shape)))
            to.write(f"{name} floats {axes}\n".encode())
            to.write(value.astype("<f8", copy=False).tobytes())
    to.flush()


def _dtype_of(reply_type: str) -> np.dtype[Any]:
    if reply_type in FORMATS:
        return np.dtype(FORMATS[reply_type].dtype)
    # A bool is read as a byte, since NumPy misbehaves on a bool that is neither 0 nor 1.
    return np.dtype(reply_type if reply_type in INTEGER_NAMES else np.uint8)


def read_reply(output: io.BufferedReader, request: Request) -> Reply:
    line = output.readline(_MOST_LINE_BYTES)
    if not line:
        raise CutShort("")
    if not (head := _REPLY_HEAD.fullmatch(line)):
        raise Malformed(
            f"sent {_quoted(line)} where a reply should begin. If the sampler prints, its adapter "
            "must send that to standard error"
        )
    reply_type, count, position = head[1].decode(), int(head[2]), int(head[3])
    if reply_type not in (*_VALUE_TYPES, *TEXT_TYPES):
        raise Malformed(f"sent the type {reply_type!r}, which is none of {', '.join(_VALUE_TYPES)}")
    if position < request.skip:
        raise Malformed(f"sent the position {position:,}, though it began at {request.skip:,}")
    dtype = _dtype_of(reply_type)
    if count * dtype.itemsize > _MOST_REPLY_BYTES:
        raise Malformed(f"sent a count of {count:,}, but a reply may hold 2 GiB at most")

    content = np.empty(count * dtype.itemsize, np.uint8)
    received = output.readinto(content.data)
    end = output.read(len(_REPLY_END))
    if len(end) < len(_REPLY_END):
        due = content.size + len(_REPLY_END)
        raise CutShort(f"Only {received + len(end):,} of its reply's {due:,} bytes had come.")
    if end != _REPLY_END:
        raise Malformed(
            f"sent {_quoted(end)} where its reply of {count:,} {reply_type} should end. Either "
            "that count or type is wrong, or something was printed into the reply"
        )
    if reply_type in TEXT_TYPES:
        return Reply(reply_type, content.tobytes().decode(errors="replace"), position)
    return Reply(
        reply_type, content != 0 if reply_type == "bool" else content.view(dtype), position
    )
