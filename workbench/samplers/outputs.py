"""The shape and dtype of a result, and the `out` array that receives it."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.backends.host import is_lazy, is_tensor, on_gpu
from workbench.backends.protocol import Array, Device, Shape
from workbench.plumbing.formats import BORROWED, format_of
from workbench.samplers.arguments import Size, shape_argument, show
from workbench.samplers.shard import Shard, read_shard

FLOAT_NAMES = "float16, bfloat16, float32 or float64"
_FLOAT64 = np.dtype(np.float64)


def dtype_argument(dtype: DTypeLike) -> np.dtype[Any]:
    """Read a dtype. PyTorch's dtypes and the name "bfloat16" are accepted, as well as NumPy's."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype in BORROWED:
        return BORROWED[dtype].dtype
    try:
        return np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"dtype must be a NumPy dtype, but is {show(dtype)}") from None


@functools.cache
def whole_number_limit(dtype: np.dtype[Any]) -> int:
    """Return the number up to which `dtype` holds every whole number exactly."""
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).max)
    float_format = format_of(dtype)
    if float_format:
        return float_format.whole_numbers
    if dtype.kind == "f":  # This is a long double, whose format depends on the machine.
        return 2 << int(np.finfo(dtype).nmant)
    raise TypeError(f"dtype must be an integer or float type, but is {dtype}")


def require_room(dtype: np.dtype[Any], largest: int, what: str) -> None:
    """Refuse a dtype that cannot hold every whole number up to `largest` exactly."""
    limit = whole_number_limit(dtype)
    if largest > limit:
        raise ValueError(
            f"dtype {dtype} holds whole numbers exactly only up to {limit}, "
            f"but {what} can be {largest}; choose a wider dtype"
        )


def fits(shape: Shape, target: Shape) -> bool:
    """Return whether `shape` broadcasts to `target` without enlarging it."""
    return len(shape) <= len(target) and all(
        length in (1, wanted) for length, wanted in zip(shape[::-1], target[::-1], strict=False)
    )


def result_shape(
    size: Size | None, shapes: dict[str, Shape], out: Array | None, shard: Shard | None
) -> Shape:
    """Return the result's shape, and refuse array parameters that do not broadcast to it.

    The shape is the shard's or `size`, else that of `out`, else the parameters' `shapes` broadcast.
    """
    if type(size) is int and size >= 0 and not shapes and shard is None:  # Most calls are such.
        return (size,)
    if shard is not None:
        source, shape = "the shard's shape", read_shard(shard).shape
        if size is not None:
            raise ValueError(f"a shard sets the shape, so size must be unset, but is {show(size)}")
    elif size is not None:
        source, shape = "size", shape_argument("size", size)
    elif out is not None:
        source, shape = "out's shape", out.shape
    elif len(shapes) < 2:
        return max(shapes.values(), default=())
    else:
        try:
            return np.broadcast_shapes(*shapes.values())
        except ValueError:
            listed = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
            raise ValueError(f"{listed} do not broadcast together") from None
    for name, given in shapes.items():
        if not fits(given, shape):
            raise ValueError(f"{name} of shape {given} does not broadcast to {source} {shape}")
    return shape


def _is_read_only(out: Any) -> bool:
    if isinstance(out, np.ndarray):
        return not out.flags.writeable
    if is_tensor(out):
        return is_lazy(out)  # We would be given a copy, and what we wrote would be lost.
    try:
        return bool(out.__cuda_array_interface__["data"][1])
    except (AttributeError, KeyError, RuntimeError, TypeError):  # The array does not say.
        return False


def writable(name: str, out: Any, device: Device) -> Array:
    """Return `out` as the device's array, or refuse it unless each element can be written alone."""
    if type(out) is np.ndarray and out.flags.carray and device.holds(out):  # Most are such.
        return out
    if _is_read_only(out):
        raise ValueError(f"{name} is read-only")
    if not device.holds(out) and not on_gpu(out):  # `adopt` has better words for a GPU's array.
        raise TypeError(
            f"{name} must be a NumPy array or a tensor on a CPU backend, and a device array on the "
            f"GPU, but is {show(out)}"
        )
    array = device.adopt(name, out)
    # From the shortest stride up, each axis must step over all that the axes before it cover.
    extent = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if array.size and length > 1 and stride < extent:
            raise ValueError(f"{name} has strides {array.strides}, so its elements share memory")
        extent += stride * (length - 1)
    return array


def matching(out: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Return `out`, or refuse it unless it has this shape and dtype."""
    if out.dtype != dtype:
        raise TypeError(f"out must have dtype {dtype}, but has dtype {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has shape {out.shape}")
    return out


def float_dtype(dtype: DTypeLike | None, out: Array | None) -> np.dtype[Any]:
    """Return `dtype`, else that of `out`, else float64, and refuse any that is no float format."""
    if dtype is not None:
        name, result = "dtype", dtype_argument(dtype)
    elif out is not None:
        name, result = "out's dtype", out.dtype
    else:
        return _FLOAT64
    if not (format_of(result) and result.isnative):
        raise TypeError(f"{name} must be {FLOAT_NAMES}, but is {result}")
    return result


def unwrapped(result: Array) -> Array:
    """Turn a 0-d result on the host into a scalar. CuPy has no scalars, so its arrays stay."""
    return result[()] if not result.ndim and isinstance(result, np.ndarray) else result
