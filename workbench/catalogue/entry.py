"""What an entry's hashes and cases are made of."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.backends.protocol import Array
from workbench.generator import Generator
from workbench.plumbing.interrupts import import_whole

FLOATS = ("float16", "float32", "float64")
GOLDEN_SIZE = 10_007


class OnFirstUse:
    """A module that is slow to import, and that the golden hashes can do without."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_whole(self._module), name)


stats, special = OnFirstUse("scipy.stats"), OnFirstUse("scipy.special")


class Golden(NamedTuple):
    """`draw` returns an array or a tuple of them, and `golden.fingerprint` gives their hash."""

    draw: Callable[[Generator], Any]
    hash: str


def per_float(name: str, draw: Callable[[Generator, str], Any], *hashes: str) -> dict[str, Golden]:
    """`draw(rng, dtype)` for each of FLOATS."""

    def golden(dtype: str, known: str) -> tuple[str, Golden]:
        return f"{name} {dtype}", Golden(lambda rng: draw(rng, dtype), known)

    return dict(map(golden, FLOATS, hashes))


def ramp(dtype: str) -> tuple[Array, Array]:
    """A golden input, flat and as rows. Exact arithmetic makes it the same on every machine."""
    flat = ((np.arange(GOLDEN_SIZE) * 7919 % GOLDEN_SIZE - 5000) / 1024).astype(dtype)
    return flat, flat[:10_000].reshape(10, 1000)


class SuiteCase(NamedTuple):
    """`view` turns what `draw` returns into independent draws from `law`."""

    name: str
    draw: Callable[[Generator], Any]
    law: Any
    view: Callable[[Array], Array] = np.asarray


Cases: TypeAlias = Iterator[SuiteCase]
