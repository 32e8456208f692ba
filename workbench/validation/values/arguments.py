"""Reading the arguments that `check`, `compare`, `audit` and `sweep` share.

There are three sorts: whole numbers, such as a seed; the user's function, whose signature is
checked before the first call; and data from any array library, which becomes a NumPy array of
numbers or of labels. Wherever a function here takes a `name`, that is the argument's name as an
error message should give it.
"""

import contextlib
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

#: The most values that may be passed as one array. More must come from a function.
MAX_VALUES = 2**27


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    """Return `value` as an int, or raise unless it is a whole number from `lowest` to `highest`."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    number: Any = value  # A float that is whole, such as 1e9, is welcome too.
    if not lowest <= number <= highest or number % 1:
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}, but is {value}"
        )
    return int(number)


def read_seed(seed: Any, *, needed: bool) -> int | None:
    """Return the checked seed. A missing seed becomes 0 if one is `needed`, and else stays None."""
    if seed is None:
        return 0 if needed else None
    return whole_number("seed", seed, 0, 2**64 - 1)


def keyword_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return, by name, the parameters that `function` declares and can be given as keywords.

    A wrapper that passes `**keywords` on also has the parameters of the function that it wraps.
    """
    try:
        declared = [*inspect.signature(function, follow_wrapped=False).parameters.values()]
        passes_on = any(each.kind is each.VAR_KEYWORD for each in declared)
    except (TypeError, ValueError):  # A compiled wrapper may still say what it wraps.
        declared, passes_on = [], True
    kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    if passes_on:
        with contextlib.suppress(TypeError, ValueError):
            declared = [*inspect.signature(function).parameters.values(), *declared]
    return {each.name: each for each in declared if each.kind in kinds}


def _accepts(function: Callable[..., Any], count: int, keywords: Iterable[str] = ()) -> bool:
    """Return whether `function` takes `count` positional arguments, as far as Python can tell."""
    try:
        signature = inspect.signature(function, follow_wrapped=not inspect.isfunction(function))
    except (TypeError, ValueError):  # Most compiled functions have no signature to read.
        return True
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def require_call(
    function: Callable[..., Any],
    name: str,
    arguments: str,
    *,
    rng: bool,
    offered: Iterable[str] = (),
) -> None:
    """Raise a TypeError, with advice, if `function` cannot be called as the validator will call it.

    `arguments` lists the arguments as source code would, as in "low, high, size". If `rng` is true,
    a random generator is passed before them. Each keyword in `offered` is passed only to a function
    that has a parameter of that name.
    """
    keywords = keyword_parameters(function).keys() & offered
    if rng:
        call = f"{name}(rng, {arguments})"
        count = len(arguments.split(",")) + 1
    else:
        call = f"{name}({arguments})"
        count = len(arguments.split(","))
    if _accepts(function, count, keywords):
        return
    advice = ""
    if rng and _accepts(function, count - 1, keywords):
        advice = " With rng_library=, the generator or key comes first."
    elif not rng and _accepts(function, count + 1, keywords):
        advice = " If it takes a generator or a key first, name its library: rng_library='jax'."
        if arguments == "size":
            advice += " If it takes a seed after the size, pass seed=."
    elif arguments.endswith("min_p") and _accepts(function, count + 2):
        advice = " If it takes seeds and steps last, pass seeded=True."
    raise TypeError(
        f"{name} is called as {call}, but {function_name(function)} takes other arguments.{advice}"
    )


def to_numpy(name: str, value: Any) -> NDArray[Any]:
    """Convert a NumPy, CuPy, PyTorch or JAX array, or a list, to NumPy, keeping the dtype."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass {name}.compressed() or fill it first")
    if hasattr(value, "detach"):  # PyTorch
        value = value.detach().cpu()
        float_format = FORMATS.get(str(value.dtype).removeprefix("torch."))
        # PyTorch converts only to NumPy's built-in dtypes, so bfloat16 travels as float32.
        if float_format and float_format.library != "numpy":
            return np.asarray(value.float().numpy(force=True), float_format.dtype)
        value = value.numpy(force=True)  # Forcing also resolves a negated view.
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
    """Return whether the array holds real numbers: booleans, integers or floats of any format."""
    return array.dtype.kind in "biuf" or array.dtype.name in FORMATS


def numeric_array(name: str, value: Any) -> NDArray[Any]:
    """Convert `value` to an array of real numbers, or raise a TypeError."""
    array = to_numpy(name, value)
    if array.dtype == object:  # A data frame may hold a column of numbers as objects.
        array = to_numpy(name, array.tolist())
    if not is_numeric(array):
        raise TypeError(f"{name} must be an array of real numbers, but is {reprlib.repr(value)}")
    return array


def _hashable(label: Any) -> Any:
    """Turn a list or an array into nested tuples, so that it can be a key of a dict."""
    is_row = isinstance(label, list | tuple) or np.ndim(label)
    return tuple(map(_hashable, label)) if is_row else label


def label_array(name: str, value: Any, *, tuples: bool) -> NDArray[Any]:
    """Convert `value` to an array with one label in each element.

    If `tuples` is true, the labels are tuples, so an inner sequence or an array's row is one label.
    """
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
    """Convert `value` to an array of numbers if possible, and else to an array of labels.

    In a list of tuples, each tuple is one label.
    """
    are_tuples = isinstance(value, list) and any(isinstance(x, tuple) for x in value[:1])
    if not are_tuples:
        array = to_numpy(name, value)
        if is_numeric(array):
            return array
    labels = label_array(name, value, tuples=are_tuples)
    if labels.dtype.kind == "c" or not labels.ndim:
        raise TypeError(f"{name} must hold real numbers or labels, but is {reprlib.repr(value)}")
    if labels.dtype != object or are_tuples:
        return labels
    plain = to_numpy(name, labels.tolist())  # A data frame may hold numbers as objects.
    return plain if is_numeric(plain) else labels


def read_counts(counts: Any, shape: tuple[int, ...]) -> Counts:
    """Check the `counts` argument against the source's `shape`, and return the counts flat."""
    array = numeric_array("counts", counts).astype(np.float64)
    if array.shape != shape:
        raise ValueError(f"counts must have source's shape {shape}, but has shape {array.shape}")
    array = array.ravel()
    is_valid = (array >= 0) & (array == np.floor(array)) & np.isfinite(array)
    if not is_valid.all():
        first = np.argmin(is_valid)
        raise ValueError(f"counts must be whole, from 0 up, but counts[{first}] is {array[first]}")
    if array.sum() > 2**53:
        raise ValueError(f"counts must sum to at most 2**53, but sum to {array.sum():.3g}")
    return array.astype(np.int64)
