"""The messages between a judge and the kernel that runs a student's notebook.

The judge sends pickles. The kernel sends only plain data, since opening a pickle can run code.

    judge                            kernel
    a `Setup`                        "ready", or "unable" and the cause
    "cell", source, left out         "statement", number: before each statement
                                     "check", exercise, form: the cell called `check_exercise`
                                     "done", error, the exercises whose function it defined
    "offer", exercise                nothing: the calls that follow go to that function

After "check" or "offer", the judge calls the answer as often as it likes:

    "call", arguments, keywords      "callback", number, arguments, keywords: it called ours
                                     "drawn", how far each generator has moved
                                     "result", value; or "open"; or "error", type, message
    "outcome", an `Outcome`          nothing: the notebook goes on
"""

import base64
import contextlib
import io
import json
import pickle
from typing import IO, Any

import numpy as np

from workbench.course.checks.answers import plain
from workbench.generator import Generator

_LENGTH_BYTES = 8
_MOST_BYTES = 2**28
_LONGEST_LIST = 64  # that goes item by item; a longer one goes as an array, if it is one


def _encoded(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if type(value) is dict:
        return {"dict": [_encoded(item) for item in value.items()]}
    is_listed = isinstance(value, list | tuple)
    data = None if is_listed and len(value) <= _LONGEST_LIST else plain(value)
    if isinstance(data, Generator):
        return {"generator": data.state}
    if data is None:
        if is_listed:
            return {"tuple" if isinstance(value, tuple) else "list": list(map(_encoded, value))}
        return None if value is Ellipsis else {"unreadable": type(value).__name__}
    if data.dtype == object:  # as of huge integers
        return _encoded(data.item()) if not data.ndim else {"list": list(map(_encoded, data))}
    np.save(file := io.BytesIO(), data, allow_pickle=False)
    kind = "array" if isinstance(value, np.ndarray) or data.ndim else "scalar"
    return {kind: base64.b64encode(file.getvalue()).decode()}


def _decoded(tagged: dict[str, Any]) -> Any:
    if "format" in tagged:  # a generator's state, on its way to the case below
        return tagged
    ((kind, content),) = tagged.items()
    if kind in ("array", "scalar"):
        array = np.load(io.BytesIO(base64.b64decode(content)), allow_pickle=False)
        return array if kind == "array" else array[()]
    if kind == "generator":
        return Generator.from_state(content, backend="numpy")
    if kind == "unreadable":
        return type(content[:60], (), {})()
    return {"list": list, "tuple": tuple, "dict": dict}[kind](content)


def encode(*message: Any) -> bytes:
    """A message as plain data. This may run a student's code, such as a generator's body."""
    return json.dumps(list(map(_encoded, message))).encode()


class Channel:
    """One end of the connection. Each message goes with its length in front."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send_bytes(self, message: bytes) -> None:
        self._outgoing.write(len(message).to_bytes(_LENGTH_BYTES) + message)
        self._outgoing.flush()

    def send_plain(self, *message: Any) -> None:
        self.send_bytes(encode(*message))

    def send_pickle(self, message: Any) -> None:
        self.send_bytes(pickle.dumps(message))

    def _read(self, count: int) -> bytes:
        if len(data := self._incoming.read(count)) < count:
            raise EOFError
        return data

    def _receive(self) -> bytes:
        if (length := int.from_bytes(self._read(_LENGTH_BYTES))) > _MOST_BYTES:
            raise ValueError(f"a message is over {_MOST_BYTES:,} bytes")
        return self._read(length)

    def receive_plain(self) -> Any:
        return json.loads(self._receive(), object_hook=_decoded)

    def receive_pickle(self) -> Any:
        return pickle.loads(self._receive())

    def close(self) -> None:
        self._incoming.close()
        with contextlib.suppress(OSError):  # it may hold bytes that nobody is left to read
            self._outgoing.close()
