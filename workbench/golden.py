"""Fingerprints of every sampler's stream. A backend that gives them all gives a seed's values."""

import hashlib
from collections.abc import Callable

from workbench.backends import to_host
from workbench.catalogue import ENTRIES
from workbench.generator import Generator

_SEED = 0x9E3779B97F4A7C15
_GOLDEN = {name: golden for entry in ENTRIES.values() for name, golden in entry.GOLDEN.items()}

CALLS = {name: golden.draw for name, golden in _GOLDEN.items()}
HASHES = {name: golden.hash for name, golden in _GOLDEN.items()}


def fingerprint(name: str, generator: Callable[[int], Generator]) -> str:
    """Hash what the call `name` returns from generator(seed)."""
    digest, drawn = hashlib.sha256(), CALLS[name](generator(_SEED))
    for array in map(to_host, drawn if isinstance(drawn, tuple) else (drawn,)):
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()[:16]
