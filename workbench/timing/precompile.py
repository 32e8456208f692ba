"""Compiling Numba's kernels on two cores, before a quick run of the timings.

With an empty cache, compiling would take most of a quick run. A second process compiles the slowest
kernels into Numba's cache on disk, while the first process compiles the others.
"""

import contextlib
import sys
from collections.abc import Iterator

from workbench.plumbing import processes
from workbench.timing import contenders
from workbench.timing.works import QUICK_SIZES, WORKS

_SLOW_TO_COMPILE = (
    "binomial",
    "multinomial",
    "categorical-probs",
    "top-k",
    "truncated-normal",
    "integers",
)


def _call_once(works: list[str]) -> None:
    """Do each work once on Numba's backend, which compiles the work's kernels."""
    library = contenders.backend("numba")
    for work in works:
        # Small calls and large calls use different kernels.
        for size in (QUICK_SIZES[0], QUICK_SIZES[-1]):
            for call in library.ways(work, WORKS[work].job(size)).values():
                call()


@contextlib.contextmanager
def meanwhile() -> Iterator[None]:
    """Compile in a second process during the block. Then compile the rest, and wait for it."""
    with processes.in_background(__name__, *_SLOW_TO_COMPILE) as second_process:
        yield
        _call_once([work for work in WORKS if work not in (*_SLOW_TO_COMPILE, "torch-dropout")])
        second_process.wait()


if __name__ == "__main__":
    _call_once(sys.argv[1:])
