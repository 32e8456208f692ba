"""What laws with array parameters share: they broadcast against the source's last axes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.structured.base import RowLaw

#: So many elements also meet every test alone, given enough draws.
ALONE, LEAST_DRAWS_ALONE = 8, 100


class BroadcastLaw(RowLaw):
    """An axis along which the law does not vary holds more draws, as the leading axes do."""

    noun = "elements"

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        shape, lead = self.shape, chunk.ndim - len(self.shape)
        chunk = chunk.reshape((1,) * -lead + chunk.shape)
        lead = max(lead, 0)
        if not all(own in (1, got) for own, got in zip(shape, chunk.shape[lead:], strict=True)):
            is_first = chunk.shape[: len(shape)] == shape
            advice = f"; to match its first axes, give the law the shape {shape + (1,) * lead}"
            raise ValueError(
                f"the law has shape {shape}, which does not broadcast against the last axes of "
                f"source, of shape {chunk.shape}{advice if is_first else ''}"
            )
        varying = self._varying_axes(chunk.ndim)
        moved = np.moveaxis(chunk, varying, range(-len(varying), 0))
        return moved.reshape(moved.shape[: moved.ndim - len(varying)] + shape)

    def _varying_axes(self, ndim: int) -> list[int]:
        lead = ndim - len(self.shape)
        return [lead + axis for axis, length in enumerate(self.shape) if length != 1]

    def draw_axes(self, ndim: int) -> list[int]:
        return [axis for axis in range(ndim) if axis not in self._varying_axes(ndim)]

    def restored(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        order = self.draw_axes(len(shape)) + self._varying_axes(len(shape))
        moved = values.reshape([shape[axis] for axis in order])
        return np.ascontiguousarray(moved.transpose(np.argsort(order)))

    def element(self, index: int) -> str:
        return f"element [{', '.join(map(str, np.unravel_index(index, self.shape)))}]"
