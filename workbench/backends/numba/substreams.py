"""Fresh words for the elements that a rejection sampler has yet to settle."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.constants import SUBSTREAM_BIT
from workbench.backends.numba.jit import by_type, step
from workbench.backends.numba.parts import locate
from workbench.backends.numba.philox import philox
from workbench.backends.numba.tiles import CALL, FORCED_SECOND, SEED
from workbench.backends.protocol import Array

_FIRST_BLOCK = np.uint64(2**SUBSTREAM_BIT)


@step
def _derive(stream: Array, number: int, result: Array) -> None:
    for entry in range(FORCED_SECOND + 1):
        result[entry] = stream[entry]
    if number:
        result[SEED], _ = philox(stream[SEED], stream[CALL], _FIRST_BLOCK + np.uint64(number))


@by_type
def write_substream(stream: Any, number: Any, result: Any) -> Callable[..., Any]:
    """Encode a substream in `result`, without the stream's part."""
    if isinstance(stream, types.Array):
        return lambda stream, number, result: _derive(stream, number, result)
    return lambda stream, number, result: _derive(stream[0], number, result)


@by_type
def write_indices(stream: Any, first: Any, indices: Any) -> Callable[..., Any]:
    """The indices by which elements, from number `first` on, take their words."""

    def of_whole(stream: Array, first: int, indices: Array) -> None:
        for i in range(indices.size):
            indices[i] = first + i

    if isinstance(stream, types.Array):
        return of_whole
    return lambda stream, first, indices: locate(stream[1], first, indices)
