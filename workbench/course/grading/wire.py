"""What a student's process sends to the judge. It is plain data: a pickle could run code there."""

import base64
import io
import json
from typing import Any

import numpy as np

from workbench.course.checks.answers import plain
from workbench.generator import Generator

MOST_BYTES = 2**28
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


def dumps(*message: Any) -> bytes:
    return json.dumps(list(map(_encoded, message))).encode()


def loads(data: bytes) -> Any:
    return json.loads(data, object_hook=_decoded)
