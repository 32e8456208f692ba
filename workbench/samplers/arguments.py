"""Reading numeric arguments, and refusing bad ones by name and value."""

import contextlib
import numbers
import operator
import reprlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench import backends
from workbench.backends.protocol import Array, Device, Parameter, Shape, Stream

Size: TypeAlias = int | np.integer[Any] | Sequence[int]
NextStream: TypeAlias = Callable[[], Stream]

_DLPACK_HOST_MEMORY = (1, 3, 11)  # plain, and pinned by CUDA or ROCm


def show(value: Any) -> str:
    """A value as an error message quotes it."""
    if hasattr(value, "strides") and not isinstance(value, np.generic | memoryview):
        return f"an array of dtype {value.dtype} and shape {value.shape}"
    return reprlib.repr(value)


def is_real_dtype(dtype: np.dtype[Any]) -> bool:
    # By name, so that ml_dtypes is imported only by those who use it.
    return dtype.kind in "iuf" or dtype.name == "bfloat16"


def on_device(value: Any) -> bool:
    """Whether `value` is an array, of any library, in a GPU's memory."""
    if isinstance(value, float | np.ndarray):
        return False
    if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):  # saves a CUDA call
        return True
    if _is_tensor(value):  # PyTorch has devices that DLPack cannot name
        return not (value.is_cpu or value.is_meta)
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] not in _DLPACK_HOST_MEMORY
    return hasattr(value, "__cuda_array_interface__")


def device_of(*values: Any) -> Device | None:
    """The GPU if any value is on it, for functions that have no generator to ask."""
    return backends.load("cupy").device if any(map(on_device, values)) else None


def to_host(result: Any) -> Array:
    """Any backend's result as a NumPy array."""
    device = device_of(result)
    return np.asarray(result) if device is None else device.download(result)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _from_tensor(tensor: Any) -> Array:
    """A host tensor's memory as an array. PyTorch does not know ml_dtypes' bfloat16."""
    torch = sys.modules["torch"]
    tensor = tensor.detach().resolve_neg()
    if tensor.dtype != torch.bfloat16:
        return np.asarray(tensor)
    import ml_dtypes

    return np.asarray(np.asarray(tensor.view(torch.int16)).view(ml_dtypes.bfloat16))


def as_array(name: str, value: Any, device: Device | None) -> Array:
    """`value` as an array, left where it is and not copied if it already is one."""
    if type(value) is np.ndarray:
        return value
    if on_device(value):
        if device is None:
            raise TypeError(
                f"{name} is a {type(value).__name__} on a GPU, but this backend runs on the CPU; "
                "use backend='cupy', or copy it to the host first"
            )
        return device.adopt(name, value)
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; fill it first")
    is_tensor = _is_tensor(value)
    if is_tensor and value.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            f"{name} requires gradients, which would not reach it through this call; "
            f"pass {name}.detach()"
        )
    try:
        return _from_tensor(value) if is_tensor else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular, but is {show(value)}") from error
    except (TypeError, RuntimeError) as error:  # sparse, float8, traced, or a list of such
        raise TypeError(f"{name} cannot be read as an array of numbers: {error}") from error


def real(name: str, value: Any, device: Device | None) -> Parameter:
    """A Python float for a host scalar, a float64 host array, or a device array as it is."""
    if type(value) is float:
        return value
    try:
        if type(value) is int or (isinstance(value, numbers.Real) and not isinstance(value, bool)):
            return float(value)
        array = as_array(name, value, device)
        # NumPy holds fractions, and integers beyond 64 bits, as objects.
        if array.dtype == object and all(isinstance(each, numbers.Real) for each in array.flat):
            array = array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} is too large for float64: {show(value)}") from error
    if not is_real_dtype(array.dtype):
        raise TypeError(f"{name} must be a real number or an array of them, but is {show(value)}")
    if not isinstance(array, np.ndarray):
        return array
    with np.errstate(all="ignore"):  # what becomes NaN or infinite is refused by name later
        return array.astype(np.float64, copy=False) if array.ndim else float(array)


def shape_of(parameter: Parameter) -> Shape:
    return () if type(parameter) is float else tuple(parameter.shape)


def integer(name: str, value: Any) -> int:
    if not isinstance(value, bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise TypeError(f"{name} must be an integer, but is {show(value)}")


def flag(name: str, value: Any) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, but is {show(value)}")
    return bool(value)


def entries_of(value: Any) -> list[Any]:
    """The entries of a shape, or a lone one."""
    is_listed = isinstance(value, tuple | list | range | np.ndarray) and np.iterable(value)
    return list(value) if is_listed else [value]


def shape_argument(name: str, value: Any) -> Shape:
    """An integer or a sequence of them as a shape."""
    if type(value) is int and value >= 0:
        return (value,)
    try:
        shape = tuple(integer(name, each) for each in entries_of(value))
    except TypeError:
        raise TypeError(
            f"{name} must be an integer or a tuple of integers, but is {show(value)}"
        ) from None
    if any(length < 0 for length in shape):
        raise ValueError(f"{name} must not be negative, but is {show(value)}")
    return shape
