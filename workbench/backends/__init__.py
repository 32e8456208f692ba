"""The backends, which compute the values, and how to get one by its name.

    numpy/         the reference: whole-array NumPy that reads like the formulas
    numba/         compiled kernels on all cores
    cupy/          CUDA kernels
    automatic.py   the default, which starts with the reference and moves to Numba

All give the same bits. protocol.py says what each must offer, and constants.py holds the numbers
that they share. A backend is imported only when it is first asked for, since Numba and CuPy are
slow to import.
"""

import functools
import importlib.util
import os
import warnings
from types import ModuleType
from typing import Any, cast

from workbench.backends.host import as_numpy, fork_safe_lock, on_gpu
from workbench.backends.protocol import Array, Backend, BackendUnavailableError
from workbench.plumbing.eager import eager
from workbench.plumbing.interrupts import import_whole

NAMES = ("numpy", "numba", "cupy")
VARIABLE = "WORKBENCH_BACKEND"

#: A fork waits for this lock, so that no child inherits a backend that is half imported.
_importing = fork_safe_lock()


@functools.cache
def _imported(name: str) -> ModuleType:
    with _importing:
        return import_whole(f"{__name__}.{name}")


@functools.cache
def _numba() -> Backend:
    try:
        return cast(Backend, _imported("numba"))
    except ModuleNotFoundError as error:
        raise BackendUnavailableError(
            f"the numba backend is unavailable: {error}. Run pip install numba"
        ) from error


@functools.cache
def _numba_or_reference() -> Backend:
    """Return Numba's backend, or else warn once and return the reference."""
    try:
        return _numba()
    except (BackendUnavailableError, ImportError) as error:
        warnings.warn(f"{error}. The reference gives the same values, more slowly.", stacklevel=1)
        return load("numpy")


@functools.cache
def _automatic() -> Backend:
    """Return the default backend, without importing Numba if it is installed."""
    try:
        is_installed = importlib.util.find_spec("numba") is not None
    except ImportError:
        is_installed = False
    if not is_installed:
        return _numba_or_reference()
    return cast(Backend, _imported("automatic").Automatic(_numba_or_reference))


def load(name: str | None = None) -> Backend:
    """Return the backend called `name`, or the default. A named one never falls back."""
    source = "backend"
    if name is None:
        source = VARIABLE
        name = os.environ.get(VARIABLE, "").strip() or "auto"
    if not isinstance(name, str):
        raise TypeError(f"backend must be a name, one of {NAMES}, but is {name!r}")
    if name == "auto":
        return _automatic()
    if name not in NAMES:
        raise ValueError(f"{source} must be one of {NAMES} or 'auto', but is {name!r}")
    if name != "cupy":
        return _numba() if name == "numba" else cast(Backend, _imported(name))
    with _importing:  # Connecting imports CuPy.
        return cast(Backend, _imported(name).connect())


def needed_for(*values: object) -> str | None:
    """Return "cupy" if any value is on a GPU, else None. It serves calls that have no generator."""
    return "cupy" if any(map(on_gpu, values)) else None


@eager
def to_host(result: Any) -> Array:
    """Return any backend's result, or any library's array, as a NumPy array.

    An array on a GPU is copied, once the work on it has ended. One on the host shares its memory.

    >>> to_host([1, 2])
    array([1, 2])
    """
    return load("cupy").device.download(result) if on_gpu(result) else as_numpy(result)


def survey() -> dict[str, str | None]:
    """Map each backend's name to the reason that it is unavailable, or to None if it works."""
    reasons: dict[str, str | None] = {}
    for name in NAMES:
        try:
            load(name)
            reasons[name] = None
        except (BackendUnavailableError, ImportError, ValueError) as error:
            reasons[name] = str(error)
    return reasons
