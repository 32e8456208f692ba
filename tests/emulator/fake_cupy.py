"""The few parts of CuPy that the backend calls, over a DeviceProcess.

Its arrays offer no arithmetic and no way into NumPy, so code that leans on more than this fails.
tests/gpu/test_cupy_calls.py holds these parts against the real CuPy.
"""

import math
import struct
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds


class Stream:
    """Work is done at once. Once `busy` is set, it is put off for as long as a card could."""

    def __init__(self, ptr):
        self.ptr, self.busy, self.waits_of_host = ptr, False, 0
        self._queue, self._done = [], 0

    def submit(self, work):
        if self.busy:
            self._queue.append(work)
        else:
            work()

    def _run_until(self, end):
        while self._done < end:
            self._done += 1
            self._queue[self._done - 1]()

    def synchronize(self):
        self.waits_of_host += 1
        self._run_until(len(self._queue))

    def record(self):
        """An event. Its handle is the work of waiting for it."""
        return SimpleNamespace(ptr=partial(self._run_until, len(self._queue)))


class Memory:
    def __init__(self, process, stream, size):
        self.process, self.stream = process, stream
        self.address = process.allocate(size) if size else 0

    def __del__(self):
        self.stream.submit(partial(self.process.unused.append, self.address))


class Pointer:
    def __init__(self, memory, offset=0):
        self.memory, self.ptr = memory, memory.address + offset

    def __add__(self, offset):
        return Pointer(self.memory, self.ptr - self.memory.address + offset)


def layout_only(shape, dtype, strides):
    """A NumPy array that answers questions about a layout, and must never be read."""
    return np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, strides)


class Array:
    device = SimpleNamespace(id=0)

    def __init__(self, shape, dtype, memptr, strides=None):
        self.shape, self.dtype, self.data = tuple(shape), np.dtype(dtype), memptr
        self.size, self.ndim = math.prod(shape), len(shape)
        self.nbytes = self.size * self.dtype.itemsize
        packed = (self.dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(self.ndim))
        self.strides = tuple(packed if strides is None else strides)

    def __dlpack_device__(self):
        return 2, 0

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def reshape(self, shape):
        before = layout_only(self.shape, self.dtype, self.strides)
        after = before.view()
        after.shape = shape  # refuses where CuPy would copy
        return Array(after.shape, self.dtype, self.data, after.strides)

    def sort(self):
        """Only a contiguous vector is sorted. The work waits its turn in the stream."""
        assert self.strides == (self.dtype.itemsize,)
        process = self.data.memory.process

        def work():
            content = process.read(self.data.ptr, self.nbytes, is_download=False)
            process.write(self.data.ptr, np.sort(np.frombuffer(content, self.dtype)).tobytes())

        self.data.memory.stream.submit(work)

    def get(self):
        if not self.size:
            return np.empty(self.shape, self.dtype)
        self.data.memory.stream.synchronize()
        layout = layout_only(self.shape, self.dtype, self.strides)
        low, high = (bound - layout.ctypes.data for bound in byte_bounds(layout))
        content = self.data.memory.process.read(self.data.ptr + low, high - low)
        return np.ndarray(self.shape, self.dtype, content, -low, self.strides).copy()


def kernel_argument(value):
    if value is None or isinstance(value, Array):
        return "P", struct.pack("Q", 0 if value is None else value.data.ptr)
    if not isinstance(value, np.generic | np.ndarray) or value.size != 1:
        raise TypeError(f"a kernel cannot take {value!r}")
    return value.dtype.kind, value.tobytes()


class Kernel:
    def __init__(self, cupy, name):
        self.cupy, self.name = cupy, name

    def __call__(self, grid, block, args):
        launch = (self.name, *grid, *block, list(map(kernel_argument, args)))
        self.cupy.stream.submit(partial(self.cupy.process.launch, *launch))


class Module:
    def __init__(self, cupy, code, name_expressions):
        self.cupy, self.code, self.templates = cupy, code, name_expressions or ()

    def get_function(self, name):
        # As in CuPy, a template is found by its expression, and any other only by a C name.
        assert name in self.templates or f'extern "C" KERNEL {name}(' in self.code
        assert f"KERNEL {name.partition('<')[0]}(" in self.code
        return Kernel(self.cupy, name)


class FakeCupy:
    __version__ = "emulated"
    ndarray = Array

    def __init__(self, process):
        self.process = process
        self.stream = Stream(0)
        self.streams = {0: self.stream}  # a test adds those of other libraries
        self.pinned = []  # host arrays that the card reads for itself, when its turn comes
        self.cuda = SimpleNamespace(
            get_current_stream=lambda: self.stream,
            runtime=SimpleNamespace(
                CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
                getDevice=lambda: 0,
                getDeviceCount=lambda: 1,
                getDeviceProperties=lambda device: {"name": b"host emulator"},
                driverGetVersion=lambda: 12_040,
                streamWaitEvent=lambda stream, event: self.streams[stream].submit(event),
            ),
        )

    def empty(self, shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return Array(shape, dtype, Pointer(Memory(self.process, self.stream, size)))

    def zeros(self, shape, dtype):
        return self.asarray(np.zeros(shape, dtype))

    def asarray(self, a):
        result = self.empty(a.shape, a.dtype)
        source = a if any(np.shares_memory(a, own) for own in self.pinned) else a.copy()
        self.stream.submit(lambda: self.process.write(result.data.ptr, source.tobytes()))
        return result

    def from_dlpack(self, array):
        return array.__dlpack__(stream=self.stream.ptr)

    def RawModule(self, *, code, options, name_expressions):
        return Module(self, code, name_expressions)
