"""The parts of an entry in the catalogue: its golden hashes, and its cases for `validate`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue.work import Work
from workbench.generator import Generator
from workbench.plumbing.interrupts import import_whole

FLOATS = ("float16", "float32", "float64")
#: The values in a golden call. The number is prime, so no block of values divides it evenly.
GOLDEN_SIZE = 10_007


class OnFirstUse:
    """Stands in for a module, and imports it when an attribute is first read.

    SciPy is slow to import, and `workbench doctor` needs only the hashes, which do without it.
    """

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_whole(self._module), name)


stats = OnFirstUse("scipy.stats")
special = OnFirstUse("scipy.special")
laws = OnFirstUse("workbench.laws")


class Golden(NamedTuple):
    """A call, and the hash that its values must have on every backend and in every release.

    `draw` returns an array or a tuple of arrays, and `golden.fingerprint` computes their hash.
    """

    draw: Callable[[Generator], Any]
    hash: str


def per_dtype(name: str, draw: Callable[[Generator, str], Any], **hashes: str) -> dict[str, Golden]:
    """A golden call `draw(rng, dtype)` for each dtype that is given a hash, as in float32="..."."""

    def golden(dtype: str) -> Golden:
        return Golden(lambda rng: draw(rng, dtype), hashes[dtype])

    return {f"{name} {dtype}": golden(dtype) for dtype in hashes}


def golden_input(dtype: str) -> Array:
    """The input of golden calls: GOLDEN_SIZE evenly spaced values from about -4.9 to 4.9, mixed.

    Multiplying by 7919 modulo the prime size permutes the indices. All arithmetic before the
    rounding to `dtype` is exact, so the input is the same on every machine.
    """
    return ((np.arange(GOLDEN_SIZE) * 7919 % GOLDEN_SIZE - 5000) / 1024).astype(dtype)


def golden_rows(dtype: str) -> Array:
    """The start of the golden input, as 10 rows of 1,000 values."""
    return golden_input(dtype)[:10_000].reshape(10, 1000)


class SuiteCase(NamedTuple):
    """One call that `workbench validate` checks.

    `view` turns the array that `draw` returns into independent draws from `law`.
    """

    name: str
    draw: Callable[[Generator], Any]
    law: Any
    view: Callable[[Array], Array] = np.asarray


Cases: TypeAlias = Iterator[SuiteCase]


class CatalogueEntry(NamedTuple):
    """All that the catalogue holds on one sampler, under the names that an entry's file uses."""

    GOLDEN: dict[str, Golden]
    cases: Callable[[int], Cases]
    WORKS: dict[str, Work]
