"""The default backend: the reference answers until compiling pays, and Numba after that.

Numba takes the best part of a second to load a kernel, which a short script never wins back. And we
cannot know whether a script will be short. So each kernel stays with the reference until it has
spent about that long there, or is given a large array. From then on it is Numba's. The two give the
same bits, so only the time shows which of them ran.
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
    """Return the number of values in one of a kernel's arguments, or 0 if it is no array."""
    array = argument.values if type(argument) is Rows else argument
    return array.size if isinstance(array, np.ndarray) else 0


class Automatic:
    """A `protocol.Backend` that forwards each kernel to the reference or to Numba.

    It reports its name as "numba", since that is where all sustained work ends up.
    """

    name = "numba"
    choice = "auto"

    def __init__(self, load_fast: Callable[[], Backend]) -> None:
        self._load_fast = load_fast
        self._seconds: dict[str, float] = defaultdict(float)
        self.device = Host(self.summarise)
        self.prepared: dict[Any, Prepared] = {}

    def _pays(self, kernel: str) -> bool:
        """Return whether this kernel has spent enough time in the reference to move to Numba."""
        is_imported = "workbench.backends.numba" in sys.modules
        return self._seconds[kernel] >= (PATIENCE_ONCE_IMPORTED if is_imported else PATIENCE)

    def _run(self, kernel: str, *arguments: Any) -> Any:
        """Run a kernel that has not moved yet: move it now, or time it in the reference."""
        if self._pays(kernel) or max(map(_size, arguments)) >= LARGE:
            self._seconds[kernel] = PATIENCE
            fast = getattr(self._load_fast(), kernel)
            setattr(self, kernel, fast)  # Later calls find this, and never reach `__getattr__`.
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
        # A name such as "multinomial:many" is a variant of the kernel before the colon.
        pays = self._pays(kernel.partition(":")[0])
        return self._load_fast().prepare(kernel, *dtypes) if pays else None

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return (np if prod(shape) < LARGE else self._load_fast()).empty(shape, dtype)

    def versions(self) -> dict[str, str]:
        return self._load_fast().versions()
