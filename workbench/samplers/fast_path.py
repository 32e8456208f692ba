"""Numbering a generator's calls, and the short way for the small ones.

For a hundred values, the general way's Python takes ten times as long as the drawing. The short
way looks up compiled code by the arguments' types, and lets that check their values. It never
words an error: whatever it doubts goes the general way.
"""

import contextlib
from math import prod
from typing import Any

import numpy as np
from numpy import empty

from workbench.backends.host import fork_safe_lock
from workbench.backends.protocol import Array, Backend, Prepared, Stream
from workbench.samplers.arguments import SMALL
from workbench.samplers.outputs import dtype_argument

_NUMBERS = {float, int, np.float64, np.int64}

_counting = fork_safe_lock()


class Calls:
    """A seed, a backend, and a count that threads may share."""

    _seed: int
    _calls: int

    def _use(self, backend: Backend) -> None:
        self._backend = backend
        # A subclass may force its words, and the last call number is not to be passed.
        is_plain = type(self)._next_stream is Calls._next_stream and self._calls < 2**63
        self._prepared = backend.prepared if is_plain else None

    def _next_stream(self) -> Stream:
        with _counting:
            call = self._calls
            if call == 2**64 - 1:
                raise ValueError("this generator has used all of its 2**64 - 1 calls")
            self._calls = call + 1
        return Stream(self._seed, call)

    def _prepare(self, key: tuple[Any, ...]) -> Prepared | None:
        kernel, dtype, *kinds = key
        arrays = [kind for kind in kinds if isinstance(kind, np.dtype)]
        if self._prepared is None or not {*kinds} <= {*_NUMBERS, *arrays}:
            return None
        with contextlib.suppress(TypeError):
            dtype = dtype_argument(dtype)
        if isinstance(dtype, np.dtype) and (fill := self._backend.prepare(kernel, dtype, *arrays)):
            return self._prepared.setdefault(key, (fill, dtype))
        return None

    def _small(self, key: tuple[Any, ...], size: Any, *parameters: Any) -> Array | None:
        """The call's result, or None if it must go the general way.

        `key` holds the kernel's name, the dtype as given, and each parameter's type, or its dtype.
        """
        if type(size) is int:
            count = size
        elif size is None:
            count = 1
        elif type(size) is tuple and {*map(type, size)} <= {int} and min(size, default=1) > 0:
            count = prod(size)
        else:
            return None
        if not 0 < count <= SMALL:
            return None
        try:
            fill, dtype = self._prepared[key]  # type: ignore[index]
        except KeyError:
            if not (prepared := self._prepare(key)):
                return None
            fill, dtype = prepared
        except TypeError:  # there is no table, or the dtype is no dtype
            return None
        out = empty(count, dtype)
        with _counting:
            try:
                if not fill(self._seed, self._calls, out, *parameters):
                    return None
            except (OverflowError, TypeError):  # a Python integer that is too large
                return None
            self._calls += 1
        return out if count is size else out[0] if size is None else out.reshape(size)
