"""How kernels are compiled and cached.

Numba's disk cache, made so that a damaged or unwritable file costs only a compilation.
"""

import contextlib
import hashlib
import pickle
import types
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock

from workbench.backends.host import hold_during_fork
from workbench.plumbing.interrupts import interrupt_held


class _Checksummed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code would crash, or give wrong values. zlib's checksum notices it first."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=1)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


class DiskCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()  # saving reads the index too
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk, or an index that could not be emptied
            super().save_overload(signature, compiled)


#: A scalar whose machine type Numba infers.
Number: TypeAlias = Any
F = TypeVar("F", bound=Callable[..., Any])

# Python's error model tests every divisor for zero, which stops LLVM from vectorising.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# No wrapper for Python saves a fifth of a compilation. To call such a function from Python crashes.
_INNER = {**_OPTIONS, "no_cpython_wrapper": True}

_BACKEND = Path(__file__).parents[1]
_SOURCES = [*sorted(_BACKEND.rglob("*.py")), _BACKEND.parent / "constants.py"]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

hold_during_fork(global_compiler_lock)
_kept_alive: list[Any] = []

#: Make a function for kernels from one that, given the argument types, says what LLVM code to emit.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def helper(function: F) -> F:
    """Compile a function for kernels to call. It is inlined, so that their loops vectorise."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def step(function: F) -> F:
    """Compile a function, too large to inline, for kernels to call.

    It cannot allocate or return arrays, and so skips the atomic counting of references to them.
    """
    return cast(F, numba.njit(_nrt=False, **_INNER)(function))


def allocating_step(function: F) -> F:
    return cast(F, numba.njit(_nrt=True, **_INNER)(function))


def in_any_order(function: F) -> F:
    """Compile a step whose float sums LLVM may reorder. No drawn value may depend on one."""
    return cast(F, numba.njit(fastmath={"reassoc"}, **_INNER)(function))


def by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Make a helper whose body `choose` picks, at compile time, from the argument types."""

    def stub(*arguments: Any) -> Any:
        raise TypeError(f"{choose.__name__} runs only inside a kernel")

    options = {"forceinline": True, **_INNER}
    numba.extending.overload(stub, jit_options=options, strict=False)(choose)
    return stub


def specialised(function: F, name: str, **constants: Any) -> F:
    """A copy of `function` under another name, that has these as globals.

    A closure would do the same, but Numba's cache never recognises one that holds a function.
    """
    copy = types.FunctionType(function.__code__, function.__globals__ | constants, name)
    copy.__qualname__ = name
    return cast(F, copy)


def _name_of(signature: tuple[Any, ...]) -> str:
    return hashlib.sha256(repr(signature).encode()).hexdigest()[:8]


def _compile_variant(
    function: Callable[..., Any], variant: str, **options: bool
) -> Callable[..., Any]:
    # Numba names a cache file after the function. The digest in the name makes it notice edits to
    # other files. The variant gives each signature its own file: processes that compile different
    # signatures at once can overwrite each other's code in a shared one.
    copy = specialised(function, f"{function.__name__}_{variant}_{_DIGEST}")
    compiled = numba.njit(**options, **_OPTIONS)(copy)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles
        compiled._cache = DiskCache(copy)
    return cast(Callable[..., Any], compiled)


def kernel(function: F, **options: bool) -> F:
    """Compile an entry point on first use. It releases the GIL and is cached on disk."""
    variants: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def launch(*arguments: Any) -> Any:
        key = tuple(
            [(a.dtype, a.flags.writeable) if type(a) is np.ndarray else type(a) for a in arguments]
        )
        if (compiled := variants.get(key)) is not None:
            return compiled(*arguments)
        with interrupt_held():  # Numba imports more as it compiles, and LLVM swallows exceptions
            compiled = _compile_variant(function, _name_of(key), nogil=True, **options)
            return variants.setdefault(key, compiled)(*arguments)

    launch.as_step = cast(F, numba.njit(**{"_nrt": True} | options, **_INNER)(function))  # type: ignore[attr-defined]
    return cast(F, launch)


def as_step(launch: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel, for other kernels to call."""
    return launch.as_step  # type: ignore[attr-defined, no-any-return]


def entry_point(
    function: Callable[..., Any], *examples: Any, allocates: bool = False
) -> Callable[..., Any]:
    """Compile a kernel for arguments like these. Its calls spend no time on finding their types.

    It keeps the GIL, and of an array's type it checks only the width.
    """
    signature = tuple(map(numba.typeof, examples))
    with interrupt_held():
        compiled: Any = _compile_variant(function, _name_of(signature), _nrt=allocates)
        _kept_alive.append(compiled)
        return cast(Callable[..., Any], compiled.compile(signature))
