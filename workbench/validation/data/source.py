"""A function as a source of values, in chunks."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.forcing import Library
from workbench.validation.values.arguments import require_call

_LARGEST_CHUNK = 2**20
_LEAST_CHUNKS = 16  # so that a sampler which starts afresh at each call is seen to


def chunk_seed(seed: int, chunk: int) -> int:
    """Distinct for each chunk, and small enough for every library's seeding function."""
    start = int(np.random.SeedSequence(seed).generate_state(1)[0])
    return (start + chunk * 0x9E3779B1) % 2**31


def joined(chunks: list[NDArray[Any]]) -> NDArray[Any]:
    """The chunks as one array, which keeps their rows if all have the same."""
    filled = [chunk for chunk in chunks if chunk.size] or chunks
    if len({chunk.shape[1:] for chunk in filled}) > 1:
        filled = [chunk.ravel() for chunk in filled]
    return np.concatenate(filled)


@dataclass(frozen=True)
class Source:
    """`n` draws from a function. A draw is a number, or an array of the shape `row`."""

    draw: Callable[..., Any]
    n: int
    seed: int | None
    read: Callable[[Any], NDArray[Any]]
    row: tuple[int, ...] = ()
    library: Library | None = None
    #: Sources with one seed, and first chunks far apart, are independent.
    first_chunk: int = 0
    name: str = "source"

    def __post_init__(self) -> None:
        arguments = "size" if self.seed is None or self.library else "size, seed"
        require_call(self.draw, self.name, arguments, rng=self.library is not None)

    @property
    def size(self) -> int:
        return min(max(_LARGEST_CHUNK // math.prod(self.row), 1), -(-self.n // _LEAST_CHUNKS))

    @property
    def count(self) -> int:
        return -(-self.n // self.size)

    def _received(self, result: Any, wanted: int) -> NDArray[Any]:
        drawn = self.read(result)
        if not drawn.ndim and wanted > 1:
            raise ValueError(
                f"{self.name} returned one number when asked for {wanted:,}; "
                "it must take the size, as in lambda size: rng.normal(size=size)"
            )
        # Of a last few, rejection may leave none.
        if not drawn.size and wanted == self.size:
            raise ValueError(f"{self.name} returned no values when asked for {wanted:,}")
        if not self.row and drawn.size and drawn.ndim > 1 and len(drawn) > 1:
            return drawn  # Single numbers keep their rows, so that columns can be judged.
        if not self.row or not drawn.size:
            return drawn.reshape(-1, *self.row)
        if drawn.shape == self.row:
            return drawn[None]
        if drawn.ndim <= len(self.row):
            raise ValueError(
                f"{self.name} must return shape {(wanted, *self.row)} when asked for {wanted:,}, "
                f"but returned {drawn.shape}"
            )
        return drawn

    def draws_in(self, chunk: NDArray[Any]) -> int:
        return len(chunk) if self.row else chunk.size

    def _first(self, chunk: NDArray[Any], draws: int) -> NDArray[Any]:
        """So many draws from the start of a chunk, and the rest of a row that they end in."""
        in_a_row = 1 if self.row else math.prod(chunk.shape[1:])
        return chunk[: -(-draws // in_a_row)]

    def in_turn(self) -> Iterator[NDArray[Any]]:
        """Every value that a source without a seed returns, until there are n."""
        seen, comes_short = 0, False
        while seen < self.n:
            wanted = self.size if comes_short else min(self.size, self.n - seen)
            chunk = self._first(self._received(self.draw(wanted), wanted), self.n - seen)
            seen += self.draws_in(chunk)
            comes_short = comes_short or self.draws_in(chunk) < wanted
            yield chunk

    @contextlib.contextmanager
    def _calls(self, number: int) -> Iterator[Callable[[int, int], Any]]:
        """call(size, calls so far), for one chunk."""
        seed, number = self.seed, self.first_chunk + number
        assert seed is not None
        if self.library is None:
            yield lambda size, made: self.draw(size, chunk_seed(seed, number + made * self.count))
            return
        with self.library.seeded(chunk_seed(seed, number)) as next_rng:
            yield lambda size, _: self.draw(next_rng(), size)

    def chunk(self, number: int) -> NDArray[Any]:
        """A chunk of a seeded source, which depends on no other. Short returns are topped up."""
        missing = wanted = min(self.size, self.n - number * self.size)
        parts: list[NDArray[Any]] = []
        with self._calls(number) as call:
            while missing > 0:
                # Two calls from one generator show a sampler that does not move it on.
                is_half = self.library is not None and len(parts) < 2
                size = -(-wanted // 2) if is_half else self.size if parts else wanted
                part = self._first(self._received(call(size, len(parts)), size), missing)
                missing -= self.draws_in(part)
                parts.append(part.copy() if missing > 0 else part)  # It may reuse its buffer.
        return joined(parts) if len(parts) > 1 else parts[0]
