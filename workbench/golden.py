"""Fingerprints of every sampler's values, which hold each release to the values of the last.

The catalogue gives each sampler one or more fixed calls, and the hash of what each returns. A
backend that reproduces all the hashes gives the same values for a seed as the reference does, as
far as those calls can show.
"""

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
    """Make the call `name` on generator(seed), and return the hash of its results' bytes."""
    digest = hashlib.sha256()
    drawn = CALLS[name](generator(_SEED))
    for array in map(to_host, drawn if isinstance(drawn, tuple) else (drawn,)):
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()[:16]
