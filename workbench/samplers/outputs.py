"""The shape and dtype of a result, and the `out` array that receives it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Parameter, Shape
from workbench.samplers.arguments import Size, as_array, on_device, shape_argument, show
from workbench.samplers.shard import Shard, read_shard

#: The float dtypes that samplers give, each with its largest finite value.
LARGEST = {np.dtype(t): float(np.finfo(t).max) for t in (np.float16, np.float32, np.float64)}
_FLOAT64 = np.dtype(np.float64)


def dtype_argument(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if isinstance(dtype, str) and dtype == "bfloat16":
            import ml_dtypes

            dtype = ml_dtypes.bfloat16
        return np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"dtype must be a NumPy dtype, but is {show(dtype)}") from None


def whole_number_limit(dtype: np.dtype[Any]) -> int:
    """`dtype` holds every whole number from 0 to this one exactly."""
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).max)
    if dtype.kind == "f":
        return 2 << int(np.finfo(dtype).nmant)
    if dtype.name == "bfloat16":
        return 2**8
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
    size: Size | None, out: Array | None, shard: Shard | None = None, **parameters: Parameter
) -> Shape:
    """The shard's shape or `size`, else that of `out`, else the parameters' broadcast together."""
    shapes = {}
    for name, value in parameters.items():
        if type(value) is not float:
            shapes[name] = value.shape
    if shard is not None:
        source, shape = "the shard's shape", read_shard(shard).shape
        if size is not None:
            raise ValueError(f"a shard sets the shape, so size must be unset, but is {show(size)}")
    elif size is not None:
        source, shape = "size", shape_argument("size", size)
    elif out is not None:
        source, shape = "out's shape", out.shape
    else:
        try:
            return np.broadcast_shapes(*shapes.values()) if shapes else ()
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
    try:
        return bool(out.__cuda_array_interface__["data"][1])
    except (AttributeError, KeyError, RuntimeError, TypeError):  # it cannot say
        return False


def writable(name: str, out: Any, device: Device | None) -> Array:
    """Check that `out` is an array that can be written element by element."""
    if _is_read_only(out):
        raise ValueError(f"{name} is read-only")
    if not on_device(out) and (device is not None or not isinstance(out, np.ndarray)):
        raise TypeError(
            f"{name} must be a NumPy array on a CPU backend and a device array on the GPU, "
            f"but is {show(out)}"
        )
    array = as_array(name, out, device)
    extent = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if array.size and length > 1 and stride < extent:
            raise ValueError(f"{name} has strides {array.strides}, so its elements share memory")
        extent += stride * (length - 1)
    return array


def output(backend: Backend, out: Array | None, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """A new array, or `out` once it is known to match."""
    if out is None:
        return backend.empty(shape, dtype)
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
    if result not in LARGEST:
        raise TypeError(f"{name} must be float16, float32 or float64, but is {result}")
    return result


def apart_from(out: Array, source: Parameter, device: Device | None) -> Parameter:
    """`source`, copied if writing to `out` could change it before it is read."""
    if device is None:
        overlaps = type(source) is not float and np.may_share_memory(out, source)
        return source.copy() if overlaps else source
    if on_device(source) and device.may_share_memory(out, source):
        is_float = source.dtype in LARGEST
        return device.converted(source, source.dtype if is_float else _FLOAT64, copy=True)
    return source


def hand_back(device: Device, *arguments: Any) -> None:
    """End a call on a GPU, given its arguments as the caller passed them.

    Its kernels may still be running, and another library must not yet read an output, nor
    overwrite or free an input.
    """
    device.hand_back(filter(on_device, arguments))


def unwrapped(result: Array, wanted: bool = True) -> Any:
    """A 0-d host result as a scalar, where that is `wanted`. CuPy has no scalars."""
    return result[()] if wanted and not result.ndim and isinstance(result, np.ndarray) else result
