"""The host's memory as a `Device`, which both CPU backends share.

An array of any library is handled as a NumPy array over the same memory. PyTorch's tensors need the
most care, since a tensor may be traced, may need a gradient, or may not hold its values in its
memory. Neither PyTorch nor CuPy is imported here: if a library is not in `sys.modules`, no value
can be one of its arrays.

The file ends with the locks that keep `os.fork` safe. A forked child has only the thread that
forked, so a lock that another thread held at that moment would stay taken for good.
"""

import math
import os
import reprlib
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from workbench.backends.protocol import Array, Form, Parameter, Rows, Rule, Shape, Summary
from workbench.plumbing.formats import BORROWED

#: DLPack's numbers for the host's memory: plain, pinned by CUDA, and pinned by ROCm.
_DLPACK_HOST_MEMORY = (1, 3, 11)


def is_tensor(value: Any) -> bool:
    """Return whether `value` is a PyTorch tensor."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_gpu(value: Any) -> bool:
    """Return whether `value` is an array, of any library, in a GPU's memory."""
    if value is None or isinstance(value, (float, np.ndarray)):
        return False
    # DLPack would give the same answer for CuPy's arrays, but at the cost of a CUDA call.
    if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return True
    if is_tensor(value):  # PyTorch has devices that DLPack cannot name.
        return not (value.is_cpu or value.is_meta)
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] not in _DLPACK_HOST_MEMORY
    return hasattr(value, "__cuda_array_interface__")


def is_lazy(tensor: Any) -> bool:
    """Return whether a tensor's values differ from what its memory holds.

    PyTorch flips the signs of a negated view as it reads them, and autograd makes tensors of
    zeros that have no memory at all. An address or DLPack carries neither fact. A conjugated view
    is lazy too, but it is complex, and so is refused for its dtype.
    """
    return bool(tensor.is_neg() or tensor._is_zerotensor())


def materialised(tensor: Any) -> Any:
    """Return the tensor if its memory holds its values, and else a copy whose memory does."""
    return tensor.clone() if is_lazy(tensor) else tensor


def is_recording() -> bool:
    """Return whether `torch.jit.trace`, `make_fx` or `torch.export` is recording operators."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    has_proxies = proxies is not None and proxies.get_proxy_mode() is not None
    return bool(has_proxies or sys.modules["torch"].jit.is_tracing())


def refuse_if_traced(name: str, value: Any) -> None:
    """Refuse a tensor while PyTorch records a trace.

    A trace cannot see our kernels, so it would keep their first result as a constant.
    """
    if is_tensor(value) and is_recording():
        raise TypeError(
            f"{name} is a tensor that is being traced, and the trace would repeat one draw for "
            "good; draw outside the traced function, or for dropout use workbench.torch"
        )


def as_numpy(value: Any) -> Array:
    """Return any library's host array as a NumPy array, over the same memory unless it is lazy."""
    if type(value) is np.ndarray or not is_tensor(value):
        return np.asarray(value)
    borrowed = BORROWED.get(str(value.dtype).removeprefix("torch."))
    if borrowed:  # NumPy lacks this format, so PyTorch can hand it over only as integers.
        bits = materialised(value).view(getattr(sys.modules["torch"], f"int{borrowed.bits}"))
        return np.asarray(bits.numpy()).view(borrowed.dtype)
    return np.asarray(value.numpy(force=True))


def mark_written(out: Any) -> None:
    """Tell autograd that we have written to a tensor.

    Otherwise autograd would take a tensor that it had saved for a backward pass to be unchanged.
    """
    if out is not None and is_tensor(out):
        sys.modules["torch"].autograd.graph.increment_version(out)


def needs_gradient(value: Any) -> bool:
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


def lost_gradient(name: str) -> TypeError:
    """Return the error for an argument that needs a gradient, which our kernels cannot give."""
    return TypeError(
        f"{name} requires gradients, which would not reach it through this call; "
        f"pass {name}.detach(), or for dropout use workbench.torch"
    )


def _gradient(rows: Rows, picked: Array) -> Array:
    """Return the gradient in each row's parameters, by the formulas in `categorical_grad`.

    `picked` holds, for each class, the sum of the incoming gradients of its draws.
    """
    values = rows.values.astype(np.float64)
    maxima = rows.maxima[:, None]
    pulled = picked.sum(axis=1, keepdims=True)
    if rows.form == "logits":
        weights = np.exp(values - maxima)
        return np.asarray(picked - pulled * weights / weights.sum(axis=1, keepdims=True))
    if rows.form == "probs":
        return np.where(picked == 0, 0, picked / values)
    # This is picked / w - pulled / sum(w), rescaled. The plain sum of huge weights would overflow,
    # and for tiny weights both terms would.
    unit = np.minimum(maxima, 1).astype(np.float64)
    direct = np.where(picked == 0, 0, picked / (values / unit))
    shared = pulled / (values / maxima).sum(axis=1, keepdims=True) / (maxima / unit)
    return np.asarray((direct - shared) / unit)


class Host:
    """The `protocol.Device` of a CPU backend, which brings its function that summarises rows."""

    download = staticmethod(as_numpy)

    def __init__(self, summarise: Callable[[Array, Form], Summary]) -> None:
        self.summarise = summarise

    def holds(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) or is_tensor(value)

    def adopt(self, name: str, value: Any) -> Array:
        if type(value) is np.ndarray:
            return value
        if on_gpu(value):
            raise TypeError(
                f"{name} is a {type(value).__name__} on a GPU, but this backend runs on the CPU; "
                "use backend='cupy', or copy it to the host first"
            )
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be lost; fill it first")
        if needs_gradient(value):
            raise lost_gradient(name)
        refuse_if_traced(name, value)
        try:
            return as_numpy(value)
        except ValueError as error:
            raise ValueError(f"{name} must be rectangular, but is {reprlib.repr(value)}") from error
        except (TypeError, RuntimeError) as error:
            # The array is sparse, float8 or traced, or is a list of such arrays.
            raise TypeError(f"{name} cannot be read as an array of numbers: {error}") from error

    def hand_back(self, values: Iterable[Any], written: Any = None) -> None:
        mark_written(written)  # There is nothing to wait for: kernels end before they return.

    def upload(self, array: Array) -> Array:
        return array

    def address(self, array: Array) -> int:
        return array.ctypes.data

    def apart_from(self, out: Array, source: Parameter) -> Parameter:
        overlaps = isinstance(source, np.ndarray) and np.may_share_memory(out, source)
        return source.copy() if overlaps else source

    def converted(self, array: Array, dtype: np.dtype[Any]) -> Array:
        if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
            return array
        with np.errstate(invalid="ignore"):  # A signalling NaN is refused by name later.
            return array.astype(dtype, order="C")

    def enforce(self, *rules: Rule) -> None:
        for check, parameters, _ in rules:
            check(*parameters)

    def take(self, array: Array, order: Array, out: Array) -> None:
        np.take(array, order, axis=0, out=out, mode="clip")  # The default mode would fill a copy.

    def pack(self, kept: Parameter, shape: Shape) -> Array:
        flags = np.not_equal(kept, 0, out=np.empty(shape, bool))
        return np.packbits(flags, axis=None, bitorder="little")

    def unpack(self, mask: Array | None, shape: Shape) -> Array:
        if mask is None:
            return np.ones(shape, bool)
        flags = np.unpackbits(mask, count=math.prod(shape), bitorder="little")
        return flags.view(bool).reshape(shape)

    def gradient(
        self, rows: Rows, samples: Parameter, incoming: Parameter, base: Parameter, out: Array
    ) -> None:
        entries = rows.entries(samples)
        pulls = np.broadcast_to(incoming, entries.shape).ravel()
        picked = np.bincount(entries.ravel(), pulls, rows.values.size).reshape(rows.values.shape)
        gradient = _gradient(rows, picked).reshape(out.shape)
        out[...] = out + gradient if base is out else gradient


def hold_during_fork(lock: Any) -> None:
    """Make `os.fork` wait until `lock` is free, and hold the lock while it forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )


def fork_safe_lock() -> "threading.RLock":
    """Return a lock that is held during every fork.

    Fork handlers cannot be removed, so make one for a module to keep, and never one for each
    object.
    """
    lock = threading.RLock()
    hold_during_fork(lock)
    return lock
