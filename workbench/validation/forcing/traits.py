"""How the libraries' generators differ."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Traits(NamedTuple):
    #: The usual generator for a seed, and the source that makes it.
    from_seed: Callable[[int], Any]
    source: str
    #: The top bits of a word that a sampler can see.
    width: int = 64
    #: The addresses from here on cannot be forced.
    reach: int = 2**64
    #: How many words one call may have forced at extremes, and how many in a sweep.
    most_extreme: int = 2**14
    most_swept: int = 2**16
    #: Where the top bit of a uniform lies in a word, for each dtype.
    top_bits: tuple[int, ...] = (63,)
