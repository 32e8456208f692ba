"""Compiling our kernels on two cores before a quick run, most of which it would otherwise be."""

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
    library = contenders.backend("numba")
    for work in works:
        for size in (QUICK_SIZES[0], QUICK_SIZES[-1]):  # each has kernels of its own
            for call in library.ways(work, WORKS[work].job(size)).values():
                call()


@contextlib.contextmanager
def meanwhile() -> Iterator[None]:
    with processes.meanwhile(__name__, *_SLOW_TO_COMPILE) as other:
        yield
        _call_once([work for work in WORKS if work not in (*_SLOW_TO_COMPILE, "torch-dropout")])
        other.wait()


if __name__ == "__main__":
    _call_once(sys.argv[1:])
