"""What laws of separate values share, however many those are."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats

#: Within a stretch, probabilities differ by no more than this share.
LEVEL = 0.01
#: Up to this many values, chi-square's cells leave no finer structure to find.
_FEW_VALUES = 64


class Stretches(NamedTuple):
    """Runs of nearly equal probability: `size` values, `step` apart, each of chance `each`.

    They ascend, and may leave out far tails.
    """

    start: Floats
    size: Floats
    step: Floats
    each: Floats

    @classmethod
    def of_single(cls, values: Floats, probs: Floats) -> "Stretches":
        ones = np.broadcast_to(1.0, values.shape)
        return cls(values, ones, ones, probs)

    def holding(self, x: Floats) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which of these values lie in a stretch, and for those, in which."""
        index = np.searchsorted(self.start, x, "right") - 1
        inside = (index >= 0) & (x - self.start[index] <= (self.size[index] - 1) * self.step[index])
        return inside, index[inside]


class DiscreteLaw(Law):
    #: Whether it gives whole numbers, and all the digits of each.
    is_whole: bool

    @abstractmethod
    def mass(self, x: Floats) -> Floats:
        """P(Y = x), for possible values."""

    @property
    @abstractmethod
    def stretches(self) -> Stretches: ...

    @property
    def is_wide(self) -> bool:
        return bool(self.stretches.size.sum() > _FEW_VALUES)

    def whole_numbers(self, chunk: NDArray[Any]) -> NDArray[Any] | None:
        """What `read` gives, as 64-bit integers, if it has had to drop digits."""
        return None
