"""Reducing whatever a dataset returns to a few named fields, each with a digest and a number.

An item may be any nest of dicts, tuples, arrays, strings, images and the user's own objects. We
split it into fields, since one field may hold shared noise while another holds sound noise. A
field's digest says whether two values are equal. Its number, a fixed weighted sum of its elements,
also keeps some of their order, so that a trend or a correlation can be seen.
"""

import hashlib
import math
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_DEEPEST = 6
#: A container with more parts than this is one field, since it is more like an array than a record.
_MOST_PARTS = 16
#: The weights are positive, so that a shift of all elements shows, and unequal, so that a flip
#: does. Their number is prime, so that they do not repeat in step with an image's rows.
_WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, 4099)


class Field(NamedTuple):
    """One part of an item. Sorting fields puts them in order of their numbers."""

    number: float
    digest: int


#: This stands for a value that can be neither read as numbers nor pickled.
UNREADABLE = Field(0.0, 0)


def digest_of(data: bytes) -> int:
    """Return a 63-bit hash that, unlike Python's own, is the same in every process."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) >> 1


def _weighted_sum(flat: NDArray[Any]) -> float:
    """Return the weighted sum. It is far quicker to add up the elements of each weight first."""
    whole, rest = np.split(flat, [flat.size - flat.size % _WEIGHTS.size])
    total = (rest * _WEIGHTS[: rest.size]).sum()
    if whole.size:
        total += (whole.reshape(-1, _WEIGHTS.size).sum(axis=0, dtype=float) * _WEIGHTS).sum()
    return float(total)


def _field_of_array(array: NDArray[Any]) -> Field:
    flat = array.ravel()
    with np.errstate(all="ignore"):
        reals = flat.real + flat.imag if flat.dtype.kind == "c" else flat
        number = _weighted_sum(reals)
        if not math.isfinite(number):  # A NaN or an infinity would hide the other elements.
            number = _weighted_sum(np.nan_to_num(reals, posinf=0, neginf=0))
    return Field(number, digest_of(repr(array.shape).encode() + flat.tobytes()))


def _field_of_text(text: bytes) -> Field:
    """Number a text by its length, and then by its last digits, so that "call 8" < "call 9"."""
    digits = bytes(byte for byte in text[-200:] if byte in b"0123456789")[-9:]
    return Field(len(text) + int(digits or b"0") / 1e9, digest_of(text))


def _as_array(value: Any) -> NDArray[Any] | None:
    """Return the value as an array, if it is a number, a tensor, an image or the like."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        tensor = value.to_dense() if value.layout != torch.strided else value
        if tensor.is_quantized or (tensor.is_floating_point() and tensor.element_size() < 4):
            tensor = tensor.dequantize() if tensor.is_quantized else tensor.float()
        return np.asarray(tensor.numpy(force=True))
    is_array = hasattr(type(value), "__array__") or hasattr(value, "__array_interface__")
    return np.asarray(value) if is_array or isinstance(value, int | float | complex) else None


def _parts_of(value: Any) -> list[tuple[str, Any]] | None:
    """Return a container's items, each with the subscript that selects it, such as "[0]"."""
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", part) for key, part in value.items()]
    if getattr(value, "is_nested", False) is True:
        value = value.unbind()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [(f"[{place}]", part) for place, part in enumerate(value)]
    return None


def _attributes_of(value: Any) -> list[tuple[str, Any]]:
    slots = [name for sort in type(value).__mro__ for name in getattr(sort, "__slots__", ())]
    names = [*getattr(value, "__dict__", ()), *slots]
    return [(f".{name}", getattr(value, name, None)) for name in names if name[:2] != "__"]


def _field_of_pickle(value: Any) -> Field:
    try:
        return Field(0.0, digest_of(pickle.dumps(value)))
    except (pickle.PicklingError, TypeError, AttributeError):
        return UNREADABLE


def _fields(name: str, value: Any, depth: int) -> Iterator[tuple[str, Field]]:
    if isinstance(value, str | bytes | bytearray):
        text = value.encode(errors="replace") if isinstance(value, str) else bytes(value)
        yield name, _field_of_text(text)
        return
    if isinstance(value, list | tuple) and all(type(part) in (int, float) for part in value):
        value = np.array(value) if len(value) > _MOST_PARTS else value
    parts = _parts_of(value)
    if parts is None and (array := _as_array(value)) is not None:
        if array.dtype.kind in "biufc":
            yield name, _field_of_array(array)
            return
        parts = _parts_of(array.ravel().tolist()) if array.ndim else None
    if parts is None and not callable(value):
        parts = _attributes_of(value) or None
    if parts is None or depth == _DEEPEST:
        yield name, _field_of_pickle(value)
        return
    inner = [field for gain, part in parts for field in _fields(name + gain, part, depth + 1)]
    if len(parts) <= _MOST_PARTS:
        yield from inner
    else:
        number = _field_of_array(np.array([field.number for _, field in inner])).number
        yield name, Field(number, whole_digest(dict(inner)))


def fields_of(item: Any) -> dict[str, Field]:
    """Split an item into its fields, by name.

    >>> list(fields_of({"image": np.eye(2), "words": ("a", "b")}))
    ["item['image']", "item['words'][0]", "item['words'][1]"]
    """
    return dict(_fields("item", item, 0))


def whole_digest(fields: Mapping[str, Field]) -> int:
    """Return one digest for all of an item's fields."""
    return digest_of(np.array([field.digest for field in fields.values()], np.int64).tobytes())
