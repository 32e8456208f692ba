"""Arguments that the entry points share.

Reading data from any array library.
"""

import inspect
import numbers
import reprlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.values.sample import Counts
from workbench.validation.values.wording import function_name


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    number: Any = value  # 1e9 is welcome
    if not lowest <= number <= highest or number % 1:
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}, but is {value}"
        )
    return int(number)


def read_seed(seed: Any, *, needed: bool) -> int | None:
    if seed is None:
        return 0 if needed else None
    return whole_number("seed", seed, 0, 2**64 - 1)


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        signature = inspect.signature(function, follow_wrapped=not inspect.isfunction(function))
    except (TypeError, ValueError):  # as for most compiled functions
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def require_call(function: Callable[..., Any], name: str, arguments: str, *, rng: bool) -> None:
    """Refuse a function that cannot be called with `arguments`, after a generator if `rng`."""
    count = len(arguments.split(",")) + rng
    if _accepts(function, count):
        return
    advice = ""
    if rng and _accepts(function, count - 1):
        advice = " With rng_library=, the generator or key comes first."
    elif not rng and _accepts(function, count + 1):
        advice = " If it takes a generator or a key first, name its library: rng_library='jax'."
        advice += " If it takes a seed after the size, pass seed=." * (arguments == "size")
    elif arguments.endswith("min_p") and _accepts(function, count + 2):
        advice = " If it takes seeds and steps last, pass seeded=True."
    raise TypeError(
        f"{name} is called as {name}({'rng, ' * rng}{arguments}), but {function_name(function)} "
        f"takes other arguments.{advice}"
    )


MAX_VALUES = 2**27


def to_numpy(name: str, value: Any) -> NDArray[Any]:
    """A host array of the same dtype, from NumPy, CuPy, PyTorch, JAX or a list."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass {name}.compressed() or fill it first")
    if hasattr(value, "detach"):  # PyTorch
        value = value.detach().cpu()
        own = FORMATS.get(str(value.dtype).removeprefix("torch."))
        if own and own.library != "numpy":  # which is all that PyTorch converts to
            return np.asarray(value.float().numpy(force=True), own.dtype)
        value = value.numpy(force=True)  # which also resolves a negated view
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
        value = value.get()
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular, but is {reprlib.repr(value)}") from error
    # NumPy rounds Python integers to floats if they lie on both sides of 2**63.
    may_be_words = isinstance(value, list) and array.dtype == np.float64 and array.ndim == 1
    if may_be_words and value and all(type(x) is int and x >= 0 for x in value):
        return np.array(value, np.uint64)
    return array


def is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" or array.dtype.name in FORMATS


def numeric_array(name: str, value: Any) -> NDArray[Any]:
    array = to_numpy(name, value)
    if array.dtype == object:  # as a data frame's column of numbers may be
        array = to_numpy(name, array.tolist())
    if not is_numeric(array):
        raise TypeError(f"{name} must be an array of real numbers, but is {reprlib.repr(value)}")
    return array


def _hashable(label: Any) -> Any:
    is_row = isinstance(label, list | tuple) or np.ndim(label)
    return tuple(map(_hashable, label)) if is_row else label


def label_array(name: str, value: Any, *, tuples: bool) -> NDArray[Any]:
    """One label in each element. With `tuples`, a sequence or an array's row is one label."""
    if hasattr(value, "shape"):
        array = to_numpy(name, value)
        if not tuples or array.ndim < 2:
            return array
        value = array.reshape(-1, array.shape[-1]).tolist()
    elif not isinstance(value, Iterable) or isinstance(value, str):
        return np.asarray(value, dtype=object)
    if tuples:
        return np.fromiter(map(_hashable, value), object)
    array = np.asarray(list(value), dtype=object)
    if not all(isinstance(label, Hashable) for label in array.flat):
        raise ValueError(f"{name} must be rectangular, but is {reprlib.repr(value)}")
    return array


def numbers_or_labels(name: str, value: Any) -> NDArray[Any]:
    """In a list, a tuple is one label."""
    are_tuples = isinstance(value, list) and any(isinstance(x, tuple) for x in value[:1])
    if not are_tuples and is_numeric(array := to_numpy(name, value)):
        return array
    labels = label_array(name, value, tuples=are_tuples)
    if labels.dtype.kind == "c" or not labels.ndim:
        raise TypeError(f"{name} must hold real numbers or labels, but is {reprlib.repr(value)}")
    if labels.dtype != object or are_tuples:
        return labels
    plain = to_numpy(name, labels.tolist())  # as a data frame's column of numbers may be
    return plain if is_numeric(plain) else labels


def read_counts(counts: Any, shape: tuple[int, ...]) -> Counts:
    array = numeric_array("counts", counts).astype(np.float64)
    if array.shape != shape:
        raise ValueError(f"counts must have source's shape {shape}, but has shape {array.shape}")
    array = array.ravel()
    sound = (array >= 0) & (array == np.floor(array)) & np.isfinite(array)
    if not sound.all():
        first = np.argmin(sound)
        raise ValueError(f"counts must be whole, from 0 up, but counts[{first}] is {array[first]}")
    if array.sum() > 2**53:
        raise ValueError(f"counts must sum to at most 2**53, but sum to {array.sum():.3g}")
    return array.astype(np.int64)
