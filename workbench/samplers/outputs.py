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
    """`dtype` holds every whole number from 0 to this one exactly."""
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).max)
    if own := format_of(dtype):
        return own.whole_numbers
    if dtype.kind == "f":  # a long double, whose format depends on the machine
        return 2 << int(np.finfo(dtype).nmant)
    raise TypeError(f"dtype must be an integer or float type, but is {dtype}")


def require_room(dtype: np.dtype[Any], largest: int, what: str) -> None:
    if largest > (limit := whole_number_limit(dtype)):
        raise ValueError(
            f"dtype {dtype} holds whole numbers exactly only up to {limit}, "
            f"but {what} can be {largest}; choose a wider dtype"
        )


def fits(shape: Shape, target: Shape) -> bool:
    """Whether `shape` broadcasts to `target` without enlarging it."""
    return len(shape) <= len(target) and all(
        length in (1, wanted) for length, wanted in zip(shape[::-1], target[::-1], strict=False)
    )


def result_shape(
    size: Size | None, shapes: dict[str, Shape], out: Array | None, shard: Shard | None
) -> Shape:
    """The shard's shape or `size`, else that of `out`, else the parameters' `shapes` broadcast."""
    if type(size) is int and size >= 0 and not shapes and shard is None:  # the commonest call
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
    for name, own in shapes.items():
        if not fits(own, shape):
            raise ValueError(f"{name} of shape {own} does not broadcast to {source} {shape}")
    return shape


def _is_read_only(out: Any) -> bool:
    if isinstance(out, np.ndarray):
        return not out.flags.writeable
    if is_tensor(out):
        return is_lazy(out)  # We would be given a copy, and what we wrote would be lost.
    try:
        return bool(out.__cuda_array_interface__["data"][1])
    except (AttributeError, KeyError, RuntimeError, TypeError):  # it cannot say
        return False


def writable(name: str, out: Any, device: Device) -> Array:
    """Check that `out` is an array that can be written element by element."""
    if type(out) is np.ndarray and out.flags.carray and device.holds(out):  # the commonest
        return out
    if _is_read_only(out):
        raise ValueError(f"{name} is read-only")
    if not device.holds(out) and not on_gpu(out):  # `adopt` has better words for the latter
        raise TypeError(
            f"{name} must be a NumPy array or a tensor on a CPU backend, and a device array on the "
            f"GPU, but is {show(out)}"
        )
    array = device.adopt(name, out)
    extent = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if array.size and length > 1 and stride < extent:
            raise ValueError(f"{name} has strides {array.strides}, so its elements share memory")
        extent += stride * (length - 1)
    return array


def matching(out: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    if out.dtype != dtype:
        raise TypeError(f"out must have dtype {dtype}, but has dtype {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has shape {out.shape}")
    return out


def float_dtype(dtype: DTypeLike | None, out: Array | None) -> np.dtype[Any]:
    """`dtype`, else that of `out`, else float64."""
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
    """A 0-d host result as a scalar. CuPy has no scalars."""
    return result[()] if not result.ndim and isinstance(result, np.ndarray) else result
