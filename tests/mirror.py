"""Lets the conformance suite, written for NumPy arrays, drive the GPU backend.

Every plain NumPy argument is rebuilt on the device with the same strides, alignment and overlap.
After the call, whether or not it raised, the device's memory is copied back over the host's.
Lists and unusual arrays go in as they are, and so test the upload of host input.
"""

import ctypes
from functools import partial

import numpy as np
from numpy.lib.array_utils import byte_bounds

import workbench as wb
from workbench import backends

from support import FixedWords


def belongs_on_device(value):
    return (
        type(value) is np.ndarray
        and value.dtype.kind not in "OUS"
        and value.dtype.isnative
        and value.flags.aligned
        and value.flags.writeable
    )


def host_bytes(start, stop):
    return np.frombuffer((ctypes.c_ubyte * (stop - start)).from_address(start), np.uint8)


def regions(arrays):
    """The ranges of addresses that the arrays cover, merged where they overlap."""
    merged = []
    for start, stop in sorted(byte_bounds(array) for array in arrays if array.size):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    return merged


class DeviceCopies:
    def __init__(self, cupy, values):
        self.cupy, self.buffers = cupy, {}
        arrays = [value for value in values if belongs_on_device(value)]
        for start, stop in regions(arrays):
            padded = np.concatenate([np.zeros(start % 16, np.uint8), host_bytes(start, stop)])
            self.buffers[start, stop] = cupy.asarray(padded)
        self.twins = {id(array): (array, self._twin(array)) for array in arrays}

    def _twin(self, array):
        if not array.size:
            return self.cupy.empty(array.shape, array.dtype)
        address = array.ctypes.data
        (region,) = (region for region in self.buffers if address in range(*region))
        pointer = self.buffers[region].data + (address - region[0] + region[0] % 16)
        return self.cupy.ndarray(array.shape, array.dtype, pointer, array.strides)

    def send(self, value):
        return self.twins[id(value)][1] if id(value) in self.twins else value

    def copy_back(self):
        for (start, stop), buffer in self.buffers.items():
            host_bytes(start, stop)[:] = buffer.get()[start % 16 :]

    def receive(self, result):
        for array, twin in self.twins.values():
            if result is twin:
                return array
        assert not isinstance(result, np.ndarray | np.generic), "a result was left on the host"
        if isinstance(result, self.cupy.ndarray):
            return result.get()[()]
        if isinstance(result, tuple | list):
            return type(result)(map(self.receive, result))
        return Mirror(result) if isinstance(result, wb.Generator | wb.Mask | wb.Dropout) else result


def call_on_device(function, *arguments, **keywords):
    copies = DeviceCopies(backends.load("cupy").card.cupy, [*arguments, *keywords.values()])
    try:
        sent = {name: copies.send(value) for name, value in keywords.items()}
        result = function(*map(copies.send, arguments), **sent)
    finally:
        copies.copy_back()
    return copies.receive(result)


class Mirror:
    """A generator, mask or layer whose methods take and give NumPy arrays."""

    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        value = getattr(self.target, name)
        if callable(value):
            return partial(call_on_device, value)
        if isinstance(value, wb.Mask):
            return Mirror(value)
        return value.get() if hasattr(value, "strides") and hasattr(value, "get") else value


class DeviceLibrary:
    """The twin of support.Library."""

    backend = "cupy"

    def generator(self, seed=0):
        return Mirror(wb.Generator(seed, backend="cupy"))

    def from_state(self, state):
        return Mirror(wb.Generator.from_state(state, backend="cupy"))

    def fixed(self, block):
        return Mirror(FixedWords(block, backend="cupy"))

    def Dropout(self, *arguments, **keywords):
        return Mirror(wb.Dropout(*arguments, backend="cupy", **keywords))

    def Mask(self, kept, *arguments, **keywords):
        return call_on_device(
            wb.Mask, kept if kept is None else np.asarray(kept), *arguments, **keywords
        )

    def categorical_grad(self, samples, *arguments, **keywords):
        return call_on_device(wb.categorical_grad, np.asarray(samples), *arguments, **keywords)

    def sample_tokens(self, *arguments, **keywords):
        return call_on_device(wb.sample_tokens, *arguments, backend="cupy", **keywords)

    def token_probs(self, *arguments, **keywords):
        return call_on_device(wb.token_probs, *arguments, backend="cupy", **keywords)
