"""The path that every element-wise sampler takes: its parameters, shape, dtype, out and shard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Parameter
from workbench.samplers.arguments import NextStream, Size, real
from workbench.samplers.outputs import matching, result_shape, unwrapped, writable
from workbench.samplers.shard import Shard, narrowed


@dataclass(frozen=True, slots=True)
class Elementwise:
    """The meaning of a sampler that makes each element from its own words and parameters."""

    #: Every backend has a function of this name: kernel(stream, *parameters, out).
    kernel: str
    #: read_dtype(dtype, out) gives the result's dtype, from those two arguments of the caller.
    read_dtype: Callable[[DTypeLike | None, Array | None], np.dtype[Any]]
    #: accept(device, dtype, *parameters) refuses bad values, and returns those for the kernel.
    accept: Callable[..., Sequence[Parameter]]
    #: read(name, value, device) gives a parameter that is no float as a Python number or an array.
    read: Callable[[str, Any, Device], Parameter] = real

    def draw(
        self,
        backend: Backend,
        next_stream: NextStream,
        given: dict[str, Any],
        size: Size | None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> Array:
        """Make one call of the sampler. `given` holds its parameters by name, still unchecked."""
        device = backend.device
        parameters = []
        shapes = {}  # of the parameters that are arrays, by name
        for name, value in given.items():
            if type(value) is not float:
                value = self.read(name, value, device)
                if type(value) is not float and type(value) is not int:
                    shapes[name] = value.shape
            parameters.append(value)
        target = None if out is None else writable("out", out, device)
        shape = result_shape(size, shapes, target, shard)
        dtype = self.read_dtype(dtype, target)
        result = backend.empty(shape, dtype) if target is None else matching(target, shape, dtype)
        accepted = self.accept(device, dtype, *parameters)
        if shapes and out is not None:
            accepted = [device.apart_from(result, parameter) for parameter in accepted]
        stream = next_stream() if shard is None else narrowed(next_stream(), shard)
        getattr(backend, self.kernel)(stream, *accepted, result)
        if shapes or out is not None:  # Otherwise the caller lent us no array.
            device.hand_back(given.values(), out)
        if out is not None:
            return out
        return unwrapped(result) if size is None else result
