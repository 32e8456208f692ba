"""Backends by name. Each is imported when it is first asked for."""

import functools
from types import ModuleType
from typing import Any, cast

from workbench.backends.host import as_numpy, on_gpu
from workbench.backends.locks import fork_safe_lock
from workbench.backends.protocol import Array, Backend, BackendUnavailableError
from workbench.eager import eager
from workbench.interrupts import import_whole

NAMES = ("numpy", "numba", "cupy")

_importing = fork_safe_lock()


@functools.cache
def _imported(name: str) -> ModuleType:
    with _importing:
        return import_whole(f"{__name__}.{name}")


def load(name: str) -> Backend:
    """Return the backend called `name`. There is no fallback from one to another."""
    if not isinstance(name, str):
        raise TypeError(f"backend must be a name, one of {NAMES}, but is {name!r}")
    if name not in NAMES:
        raise ValueError(f"backend must be one of {NAMES}, but is {name!r}")
    if name != "cupy":
        return cast(Backend, _imported(name))
    with _importing:  # connecting imports CuPy
        return cast(Backend, _imported(name).connect())


def needed_for(*values: object) -> str | None:
    """The backend that these values need, if any, for functions that have no generator to ask."""
    return "cupy" if any(map(on_gpu, values)) else None


@eager
def to_host(result: Any) -> Array:
    """Any backend's result, or any library's array, as a NumPy array.

    One on a GPU is copied, once the work on it has ended. One on the host shares its memory.

    >>> to_host([1, 2])
    array([1, 2])
    """
    return load("cupy").device.download(result) if on_gpu(result) else as_numpy(result)


def survey() -> dict[str, str | None]:
    """Each backend's name, with the reason that it is unavailable, or None."""
    reasons: dict[str, str | None] = {}
    for name in NAMES:
        try:
            load(name)
            reasons[name] = None
        except (BackendUnavailableError, ImportError, ValueError) as error:
            reasons[name] = str(error)
    return reasons
