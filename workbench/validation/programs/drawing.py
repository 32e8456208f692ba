"""Draw a long stream from a program, for `check` and `compare`.

A program runs on a core of its own. So while a check judges one chunk, the program can already
draw the next, and the check then takes as long as the slower of the two, in place of their sum.
The calls are still made one at a time and in the same order, so the report is the same.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from workbench.validation.data.streaming import Source
from workbench.validation.programs.sampler import PROGRAM_LIBRARY, ProgramSampler


def source_of(
    program: ProgramSampler,
    n: int,
    seed: int | None,
    read: Callable[[Any], NDArray[Any]],
    executor: Any,
    *,
    row: tuple[int, ...] | None,
    **options: Any,
) -> Source:
    """Describe n draws from a program, each of the shape `row`, or of any shape if that is None.

    The `options` are those of a `Source`. A program that takes neither rng nor seed may use no
    `executor`, since its copies on the workers might all give the same values.
    """
    if not program.library and (seed is not None or executor is not None):
        raise TypeError("a seed or an executor needs rng or seed in the program's signature")
    draw = program.sized(row)
    return Source(draw, n, seed or 0, read, row=row or (), library=PROGRAM_LIBRARY, **options)


@dataclass(frozen=True, kw_only=True)
class _SourceThatReadsAhead(Source):
    thread: Executor
    #: The chunk that is being drawn ahead of its turn, under its number.
    _ahead: dict[int, Future[NDArray[Any]]] = field(default_factory=dict, init=False)

    def chunk(self, number: int) -> NDArray[Any]:
        draw = super().chunk
        values = (self._ahead.pop(number, None) or self.thread.submit(draw, number)).result()
        if number + 1 < self.count:
            self._ahead[number + 1] = self.thread.submit(draw, number + 1)
        return values


@contextlib.contextmanager
def reading_ahead(source: Source, program: ProgramSampler) -> Iterator[Source]:
    """Give the same source, but one that draws each chunk while the one before is judged."""
    with ThreadPoolExecutor(1) as thread:
        try:
            yield _SourceThatReadsAhead(**vars(source), thread=thread)
        except BaseException:
            program.close()  # After Ctrl-C, say, we must not wait for a call that is under way.
            raise
