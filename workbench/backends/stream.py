"""Which random words a call gets."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Part(NamedTuple):
    """Where a shard's elements lie in the whole array, counted in C order."""

    first: int
    axes: tuple[tuple[int, int], ...]  # (length, step), innermost first

    @property
    def is_whole_blocks(self) -> bool:
        """Whether the elements are neighbours, and the first one starts a Philox block."""
        return self.first % 4 == 0 and [step for _, step in self.axes] == [1]


class Stream(NamedTuple):
    """The words of one call: block b is Philox of the counter (b, call) under the key `seed`.

    With `fixed_block`, the words are forced: every block holds those four instead, in the kernels
    that users run. That brings about events, such as all-zero words, that would take years to draw.

    With `part`, a sampler that takes a shard finds each element's words by its index in the whole.

    With `source`, the reference backend calls source(stream, numbers) for blocks, not Philox.
    """

    seed: int
    call: int
    fixed_block: tuple[int, int, int, int] | None = None
    part: Part | None = None
    by_row: NDArray[np.uint64] | None = None  # a (seed, call) for each row, in place of the above
    source: Callable[["Stream", NDArray[np.uint64]], NDArray[np.uint32]] | None = None

    @classmethod
    def for_rows(cls, seeds: ArrayLike, calls: ArrayLike) -> Self:
        """Row i draws what call calls[i] of seeds[i] would for that row alone.

        Both have one entry for each row, on the host.
        """
        return cls(0, 0, by_row=np.array([seeds, calls], np.uint64).T.copy())
