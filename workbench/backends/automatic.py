"""The default backend: the reference answers until compiling pays, and Numba after that.

Their bits are the same, so only the time shows which of them ran.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from workbench.backends import numpy as reference
from workbench.backends.host import Host
from workbench.backends.protocol import Array, Backend, Prepared, Rows, Shape

#: The reference would take a good part of a second over this many values.
LARGE = 2**22
#: The seconds that a sampler may spend in the reference: about what loading its kernel takes,
#: which is less once Numba is imported.
PATIENCE, PATIENCE_ONCE_IMPORTED = 0.5, 0.1


def _size(argument: Any) -> int:
    array = argument.values if type(argument) is Rows else argument
    return array.size if isinstance(array, np.ndarray) else 0


class Automatic:
    """See `protocol.Backend`. It goes by Numba's name, where all sustained work ends up."""

    name, choice = "numba", "auto"

    def __init__(self, load_fast: Callable[[], Backend]) -> None:
        self._load_fast = load_fast
        self._seconds: dict[str, float] = defaultdict(float)
        self.device = Host(self.summarise)
        self.prepared: dict[Any, Prepared] = {}

    def _pays(self, kernel: str) -> bool:
        is_imported = "workbench.backends.numba" in sys.modules
        return self._seconds[kernel] >= (PATIENCE_ONCE_IMPORTED if is_imported else PATIENCE)

    def _run(self, kernel: str, *arguments: Any) -> Any:
        if self._pays(kernel) or max(map(_size, arguments)) >= LARGE:
            self._seconds[kernel] = PATIENCE
            setattr(self, kernel, fast := getattr(self._load_fast(), kernel))
            return fast(*arguments)
        start = time.perf_counter()
        result = getattr(reference, kernel)(*arguments)
        self._seconds[kernel] += time.perf_counter() - start
        return result

    def __getattr__(self, kernel: str) -> Callable[..., Any]:
        if kernel.startswith("_") or not hasattr(reference, kernel):
            raise AttributeError(kernel)
        return partial(self._run, kernel)

    def prepare(self, kernel: str, *dtypes: np.dtype[Any]) -> Callable[..., bool] | None:
        pays = self._pays(kernel.partition(":")[0])  # what follows names a variant
        return self._load_fast().prepare(kernel, *dtypes) if pays else None

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return (np if prod(shape) < LARGE else self._load_fast()).empty(shape, dtype)

    def versions(self) -> dict[str, str]:
        return self._load_fast().versions()
