"""How Python functions become machine code, and how that code is kept on disk.

Numba compiles a function when it is first called, once for each combination of argument types.
Every compiled function of this backend is made by one of these:

    made by           called from     use
    kernel            Python          fills a chunk; releases the GIL; cached on disk
    entry_point       Python          a whole small call; fixed types; keeps the GIL; cached on disk
    step              compiled code   a loop or a long computation; cannot allocate
    allocating_step   compiled code   a step that makes arrays
    in_any_order      compiled code   a step whose float sums may be reordered
    helper            compiled code   a few operations, inlined into the caller's loop
    by_type           compiled code   a helper whose body depends on the argument types
    intrinsic         compiled code   raw LLVM instructions

Compiling a kernel takes seconds, so the machine code is saved, with that of all the steps and
helpers that the kernel calls. The invariant is that the cache can cost time, but never change a
value. Three things threaten that, and each has its remedy here.

- The code may be stale. Numba notices an edit to the kernel's file, but not one to a helper in
  another file. So each cache file's name holds a digest of all the backend's source, and an edit
  anywhere in it makes every kernel compile again.
- The file may be damaged. So it carries a checksum, and a failure to load leads to a compilation.
- Two processes that compile one kernel for different types at once can overwrite each other's code
  in a shared file, and a later process would then load code for the wrong types. So each *variant*
  of a kernel has files of its own.

A variant of an `entry_point` is one full set of Numba's types. A `kernel` must find its variant on
every call, so it looks at less: each array's dtype and whether the array is writable, and the
Python type of any other argument. Calls that differ only in an array's number of axes or layout, in
a tuple's contents, or in whether an int fits int64, are one variant. Numba still compiles each
correctly, but they share files, and so are open to the third threat. A kernel's callers must
therefore keep those things the same within a variant.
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

#: A scalar whose machine type Numba infers.
Number: TypeAlias = Any
F = TypeVar("F", bound=Callable[..., Any])

# Python's error model tests every divisor for zero, which stops LLVM from vectorising.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Steps and helpers get no wrapper through which Python could call them. That saves a fifth of a
# compilation, but calling one from Python crashes the process. Tests use `support.compiled`.
_INNER = {**_OPTIONS, "no_cpython_wrapper": True}

# A child that was forked while another thread compiled would find this lock taken for good.
hold_during_fork(global_compiler_lock)
#: `entry_point` returns bare machine code, whose owners in Numba are kept here so that it lives on.
_kept_alive: list[Any] = []

#: This decorator makes a function for kernels out of raw LLVM instructions. llvm.py explains how.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def helper(function: F) -> F:
    """Compile a small function that is always inlined, so that the loop around it can vectorise."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def step(function: F) -> F:
    """Compile a function that is too large to force inline, for kernels to call.

    A step runs without Numba's runtime (`_nrt`), which counts the references to each array with
    slow atomic instructions. In return, a step can neither allocate an array nor return one.
    """
    return cast(F, numba.njit(_nrt=False, **_INNER)(function))


def allocating_step(function: F) -> F:
    """Compile a step that may allocate arrays, and so pays for counting references."""
    return cast(F, numba.njit(_nrt=True, **_INNER)(function))


def in_any_order(function: F) -> F:
    """Compile a step whose float sums LLVM may reorder. No drawn value may depend on one."""
    return cast(F, numba.njit(fastmath={"reassoc"}, **_INNER)(function))


def by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Make a helper whose body `choose` picks, at compile time, from the argument types.

    `choose` receives Numba's types in place of values, and returns the function to compile for
    them. So an `if` in `choose` costs nothing at run time. `load` in arrays.py is a short example.
    """

    def stub(*arguments: Any) -> Any:
        raise TypeError(f"{choose.__name__} runs only inside a kernel")

    options = {"forceinline": True, **_INNER}
    numba.extending.overload(stub, jit_options=options, strict=False)(choose)
    return stub


def specialised(function: F, name: str, **constants: Any) -> F:
    """Return a copy of `function`, called `name`, that sees `constants` as global variables.

    Numba compiles a global in as a constant, so this makes many kernels from one template. A
    closure would do the same, but Numba's cache never recognises a closure that holds a function.
    """
    copy = types.FunctionType(function.__code__, function.__globals__ | constants, name)
    copy.__qualname__ = name
    return cast(F, copy)


class _ChecksummedEntry(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores machine code through zlib, for the sake of zlib's checksum.

    Damaged machine code would crash or give wrong values. Decompressing it raises an error first.
    """

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=1)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


class DiskCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, changed so that a damaged or unwritable file costs only a compilation."""

    _impl_class = _ChecksummedEntry

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()  # This empties the index, which saving would otherwise trip over too.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # The disk may be full, or a damaged index may have been impossible to empty.
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def _digest_of_sources(backend: Path) -> str:
    """Hash every file that can end up in machine code, given this backend's folder.

    Those are all the Python files in the folder and below it, and the constants beside it.
    """
    sources = [*sorted(backend.rglob("*.py")), backend.parent / "constants.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_DIGEST = _digest_of_sources(Path(__file__).parents[1])


def _variant_name(signature: tuple[Any, ...]) -> str:
    """Turn a tuple of argument types into a short text that can be part of a file's name."""
    return hashlib.sha256(repr(signature).encode()).hexdigest()[:8]


def _compile_variant(
    function: Callable[..., Any], variant: str, **options: bool
) -> Callable[..., Any]:
    """Wrap `function` so that its first call compiles it, or loads it from the disk cache.

    Numba names a cache file after the function. So what is compiled is a copy, whose name holds the
    variant and the digest of the source.
    """
    copy = specialised(function, f"{function.__name__}_{variant}_{_DIGEST}")
    compiled = numba.njit(**options, **_OPTIONS)(copy)
    with contextlib.suppress(RuntimeError):  # If no folder is writable, each process compiles.
        compiled._cache = DiskCache(copy)
    return cast(Callable[..., Any], compiled)


def kernel(function: F, *, allocates: bool = True) -> F:
    """Make a function that Python calls to fill a chunk. It runs without the GIL.

    Each call looks up its variant (see the top of this file), and the first call of a variant
    compiles or loads it. With `allocates=False` the kernel counts no references, like a step.
    """
    variants: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def launch(*arguments: Any) -> Any:
        key = tuple(
            [(a.dtype, a.flags.writeable) if type(a) is np.ndarray else type(a) for a in arguments]
        )
        compiled = variants.get(key)
        if compiled is not None:
            return compiled(*arguments)
        # Ctrl-C must wait: Numba imports more modules as it compiles, and LLVM swallows exceptions.
        with interrupt_held():
            compiled = _compile_variant(function, _variant_name(key), nogil=True, _nrt=allocates)
            return variants.setdefault(key, compiled)(*arguments)

    compile_step = allocating_step if allocates else step
    launch.as_step = compile_step(function)  # type: ignore[attr-defined]
    return cast(F, launch)


def as_step(launch: Callable[..., Any]) -> Callable[..., Any]:
    """Return a kernel's body as a step, since compiled code cannot call the kernel itself."""
    return launch.as_step  # type: ignore[attr-defined, no-any-return]


def entry_point(
    function: Callable[..., Any], *examples: Any, allocates: bool = False
) -> Callable[..., Any]:
    """Compile `function` at once for arguments like `examples`, and return the bare result.

    Its calls spend no time on finding the types of their arguments, which matters to a call of a
    microsecond. The caller must get the types right: of an array's type, only the width of an
    element is checked. The function keeps the GIL.
    """
    signature = tuple(map(numba.typeof, examples))
    with interrupt_held():
        compiled: Any = _compile_variant(function, _variant_name(signature), _nrt=allocates)
        _kept_alive.append(compiled)
        return cast(Callable[..., Any], compiled.compile(signature))
