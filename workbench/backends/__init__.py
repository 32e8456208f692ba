"""Backends by name. Each is imported when it is first asked for."""

from typing import cast

from workbench.backends.locks import fork_safe_lock
from workbench.backends.protocol import Backend, BackendUnavailableError
from workbench.interrupts import import_whole

NAMES = ("numpy", "numba", "cupy")

_importing = fork_safe_lock()


def load(name: str) -> Backend:
    """Return the backend called `name`. There is no fallback from one to another."""
    if not isinstance(name, str):
        raise TypeError(f"backend must be a name, one of {NAMES}, but is {name!r}")
    if name not in NAMES:
        raise ValueError(f"backend must be one of {NAMES}, but is {name!r}")
    with _importing:
        module = import_whole(f"{__name__}.{name}")
        return cast(Backend, module.connect() if name == "cupy" else module)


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
