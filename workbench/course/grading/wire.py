"""The messages between a judge and the kernel that runs a student's notebook.

The judge sends pickles. The kernel sends only plain data, since opening a pickle can run code.

    judge                            kernel
    a `Setup`                        "ready", or "unable" and the cause
    "cell", source, left out         "statement", number: before each statement
                                     "check", exercise, what `check_exercise` was given
                                     "done", error, the exercises whose function it defined
    "definition", exercise           nothing: the calls that follow go to that function

After "check" or "definition", the judge calls the answer as often as it likes:

    "call", arguments, keywords      "callback", number, arguments, keywords: it called ours
                                     "changed", the state of each argument that it changed
                                     "result", value; or "open"; or "error", types, message
    "outcome", an `Outcome`          nothing: the notebook goes on
"""

import base64
import builtins
import contextlib
import json
import pickle
import random
from collections import namedtuple
from fractions import Fraction
from typing import IO, Any

import numpy as np

from workbench.course.checks.answers import plain
from workbench.generator import Generator

_LENGTH_BYTES = 8
_MOST_BYTES = 2**28
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class Unreadable:
    """Stands for a result that is not plain data. Each has a subclass with its type's name."""

    def __repr__(self) -> str:
        return f"a {type(self).__name__}, which is not plain data"


def _encoded(value: Any) -> Any:
    """What JSON cannot hold becomes a dict whose one key says how to read it."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Fraction):
        return {"fraction": [value.numerator, value.denominator]}
    if isinstance(value, dict):
        return {"dict": [_encoded(item) for item in value.items()]}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"named": [list(value._fields), list(map(_encoded, value))]}
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return {kind: list(map(_encoded, value))}
    is_numpys = isinstance(value, np.ndarray | np.generic | complex)
    data = (
        np.asarray(value) if is_numpys and np.asarray(value).dtype.kind in "cUS" else plain(value)
    )
    if isinstance(data, Generator):
        return {"generator": list(data.state.items())}
    if data is None:
        return None if value is Ellipsis else {"unreadable": type(value).__name__}
    if data.dtype == object:  # as of huge integers
        return _encoded(data.tolist())
    data = data if data.dtype.kind in "biufcUS" else data.astype(np.float64)  # as from bfloat16
    kind = "array" if isinstance(value, np.ndarray) or data.ndim else "scalar"
    return {kind: [data.dtype.str, data.shape, base64.b64encode(data.tobytes()).decode()]}


def _decoded(tagged: dict[str, Any]) -> Any:
    ((kind, content),) = tagged.items()
    match kind:
        case "array" | "scalar":
            dtype, shape, data = content
            # NumPy refuses to make objects from a buffer.
            array = np.frombuffer(bytearray(base64.b64decode(data)), str(dtype)).reshape(shape)
            return array if kind == "array" else array[()]
        case "generator":
            return Generator.from_state(dict(content), backend="numpy")
        case "bytes":
            return bytes.fromhex(content)
        case "fraction":
            return Fraction(*content)
        case "dict":
            return dict(content)
        case "named":
            return namedtuple("Result", content[0], rename=True)(*content[1])
        case "unreadable":
            return type(content[:60], (Unreadable,), {})()
    return _COLLECTIONS[kind](content)


def state_of(argument: Any) -> Any:
    """What an answer could change in an argument that it is given, or None if there is nothing."""
    if type(argument) is Generator:
        return argument.state["calls"]
    if isinstance(argument, np.random.Generator):
        return argument.bit_generator.state
    if isinstance(argument, np.random.RandomState):
        return argument.get_state()
    if isinstance(argument, random.Random):
        return argument.getstate()
    return argument if isinstance(argument, np.ndarray | list | dict | set) else None


def restore(argument: Any, state: Any) -> None:
    """Change an argument as the answer changed its copy."""
    if type(argument) is Generator:
        argument.__setstate__(argument.__getstate__() | {"calls": state})
    elif isinstance(argument, np.random.Generator):
        argument.bit_generator.state = state
    elif isinstance(argument, np.random.RandomState):
        argument.set_state(state)
    elif isinstance(argument, random.Random):
        argument.setstate(state)
    elif isinstance(argument, np.ndarray):
        argument[...] = state
    elif isinstance(argument, list):
        argument[:] = state
    else:
        argument.clear()
        argument.update(state)


def exception_like(types: list[str], message: str) -> Exception:
    """An exception with the name of the first of these types, that `except` takes for the others.

    Only Python's own types can be among those, since no other is known by its name alone.
    """
    known = (getattr(builtins, name, None) for name in types)
    bases = [each for each in known if isinstance(each, type) and issubclass(each, Exception)]
    bases = [each for each in bases if each is not ExceptionGroup]  # which needs its members
    members = {"__init__": lambda self: None, "__str__": lambda self: message[:300]}
    error: Exception = type(types[0][:60], (bases[0] if bases else Exception,), members)()
    error.args = (message[:300],)
    return error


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
