"""Which random words a call gets."""

from typing import NamedTuple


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

    With `fixed_block`, every block holds those four words instead. That is how tests bring about
    events, such as all-zero words, that real draws would take years to reach.

    With `part`, uniform, normal and dropout take each element's words by its index in the whole.
    """

    seed: int
    call: int
    fixed_block: tuple[int, int, int, int] | None = None
    part: Part | None = None
