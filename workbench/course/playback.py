"""A student's own mystery sampler, as a handout loads it."""

from os import PathLike

import numpy as np

from workbench.backends.protocol import Array


class Mystery:
    """A sampler that plays back the draws in a file: `mystery(size)` gives the next ones."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._draws: Array = np.load(path)
        self.rewind()

    def rewind(self) -> None:
        """Go back to the first draw."""
        self._used = 0

    def __call__(self, size: int) -> Array:
        if not 0 <= size <= (left := len(self._draws) - self._used):
            raise ValueError(
                f"size must be from 0 to the {left:,} draws that are left; call rewind()"
            )
        self._used += size
        return self._draws[self._used - size : self._used].copy()
