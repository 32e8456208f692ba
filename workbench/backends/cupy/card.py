"""Every call that the backend makes into CuPy, once it is connected.

Work goes on CuPy's current device and stream. A *stream* here is CUDA's: a queue of work that the
card does in order, after the call that queued it has returned. Another library may use another
queue, so sharing its arrays needs care at both ends: see `Card.adopt` and `Card.hand_back`.
"""

import functools
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.cupy import sources
from workbench.backends.host import (
    as_numpy,
    is_tensor,
    lost_gradient,
    mark_written,
    materialised,
    needs_gradient,
    on_gpu,
    refuse_if_traced,
)
from workbench.backends.protocol import Array, Shape


class Struct(NamedTuple):
    """A C struct to pass by value, with the arrays that its pointers must keep alive."""

    content: bytes
    owners: tuple[Any, ...] = ()


def cuda_version(code: int) -> str:
    """Write CUDA's code for a version as people do: 12040 is "12.4"."""
    return f"{code // 1000}.{code % 1000 // 10}"


@functools.cache
def _opaque(size: int) -> np.dtype[np.void]:
    return np.dtype(f"V{size}")


def _argument(value: Any) -> Any:
    """Convert an argument of a kernel. They take only i64, double, pointers and structs."""
    if type(value) is Struct:  # CuPy passes a NumPy array of one element by value.
        return np.frombuffer(value.content, _opaque(len(value.content)))
    if isinstance(value, int):
        return np.int64(value)
    return np.float64(value) if isinstance(value, float) else value


def _numpy_allocated(array: Array) -> bool:
    owner = array if array.base is None else array.base
    return isinstance(owner, np.ndarray) and owner.flags.owndata


@dataclass
class Card:
    """CuPy, with the kernels that have been compiled so far.

    `threads` in a block, a multiple of 32, and `max_blocks` shape each launch. No value depends on
    them.
    """

    cupy: Any
    threads: int = 256
    max_blocks: int = 2**20
    _kernels: dict[str, Any] = field(default_factory=dict)

    def launch(self, kernel: str, work: int, *arguments: Any) -> None:
        """Run a kernel with a thread for each item of work. A huge launch gives each several."""
        self.launch_blocks(kernel, -(-work // self.threads), self.threads, *arguments)

    def launch_blocks(self, kernel: str, blocks: int, threads: int, *arguments: Any) -> None:
        if not blocks:
            return
        if kernel not in self._kernels:
            module = self.cupy.RawModule(
                code=sources.source(sources.KERNELS[kernel]),
                options=sources.OPTIONS,
                name_expressions=(kernel,) if "<" in kernel else None,
            )
            self._kernels[kernel] = module.get_function(kernel)
        grid = (min(blocks, self.max_blocks),)
        self._kernels[kernel](grid, (threads,), tuple(map(_argument, arguments)))

    def empty(self, shape: Shape, dtype: Any) -> Any:
        dtype = np.dtype(dtype)
        if sources.name_of(dtype) not in sources.TYPES or not dtype.isnative:
            raise TypeError(f"dtype {dtype} is not available on a GPU")
        if math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:  # CuPy would overflow.
            raise ValueError(f"an array of shape {shape} is too big")
        return self.cupy.empty(shape, dtype)

    def zeros(self, shape: Shape, dtype: Any) -> Any:
        return self.cupy.zeros(shape, dtype)

    def sort(self, vector: Any) -> None:
        """Sort in place, with the sort that CuPy ships. It is queued on the current stream."""
        if vector.size > 1:
            vector.sort()

    def upload(self, array: Array) -> Any:
        """Copy a NumPy array to the card. An array that is already there is returned as it is."""
        if not isinstance(array, np.ndarray):
            return array
        # It goes flat, since CuPy fills a 0-d array with a kernel instead of copying it.
        # Another library's memory may be pinned, and then the card would read it after we return.
        flat = array.ravel() if _numpy_allocated(array) else array.flatten()
        return self.cupy.asarray(flat).reshape(array.shape)

    def download(self, array: Any) -> Array:
        if not on_gpu(array):
            return as_numpy(array)
        if is_tensor(array):
            array = materialised(array)
        shared = array if isinstance(array, self.cupy.ndarray) else self.adopt("the array", array)
        return np.asarray(shared.get())

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def adopt(self, name: str, value: Any) -> Any:
        """Return a CuPy array on the memory of `value`, which must not be a lazy tensor."""
        array = value
        if not isinstance(value, self.cupy.ndarray):
            refuse_if_traced(name, value)
            if getattr(value, "requires_grad", False):
                if needs_gradient(value) or not is_tensor(value):
                    raise lost_gradient(name)
                value = value.detach()  # DLPack would refuse it otherwise.
            # Either way, CuPy's stream waits for what the other library has queued.
            share = self.cupy.from_dlpack if hasattr(value, "__dlpack__") else self.cupy.asarray
            try:
                array = share(value)
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                raise TypeError(f"{name} cannot be shared with CuPy: {error}") from error
        if not array.size:  # It has no memory, and so no device either.
            return array
        if (
            array is not value
            and not hasattr(value, "__dlpack__")
            and self.address(array) != value.__cuda_array_interface__["data"][0]
        ):
            # CuPy has made a copy, which it does only for another device's array.
            raise ValueError(f"{name} is not on CuPy's current device")
        if array.device.id != (current := self.cupy.cuda.runtime.getDevice()):
            raise ValueError(
                f"{name} is on GPU {array.device.id}, but CuPy's current device is GPU {current}; "
                f"make the call under `with cupy.cuda.Device({array.device.id}):`"
            )
        if any(step % array.dtype.itemsize for step in (self.address(array), *array.strides)):
            raise ValueError(f"{name} is not aligned to its dtype, so a GPU cannot read it")
        return array

    def hand_back(self, values: Iterable[Any], written: Any = None) -> None:
        """Keep the libraries that lent these arrays from touching them before our kernels end.

        DLPack makes our stream wait for the lender's, but has no way to do the reverse.
        """
        mark_written(written)
        values = (*values, written)
        lent = [each for each in values if on_gpu(each) and not isinstance(each, self.cupy.ndarray)]
        if not lent:
            return
        ours = self.cupy.cuda.get_current_stream()
        torch = sys.modules.get("torch")
        if torch is None or not all(isinstance(value, torch.Tensor) for value in lent):
            ours.synchronize()  # We cannot know which stream the lender will use next.
            return
        runtime = self.cupy.cuda.runtime
        theirs = torch.cuda.current_stream(runtime.getDevice()).cuda_stream
        if theirs != ours.ptr:
            done = (
                ours.record()
            )  # It needs a name, since CuPy destroys an event that nothing holds.
            runtime.streamWaitEvent(theirs, done.ptr)

    def versions(self) -> dict[str, str]:
        runtime = self.cupy.cuda.runtime
        return {
            "CuPy": self.cupy.__version__,
            "driver for CUDA": cuda_version(runtime.driverGetVersion()),
            "card": runtime.getDeviceProperties(runtime.getDevice())["name"].decode(),
        }
