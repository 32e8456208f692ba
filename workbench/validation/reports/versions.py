"""Which libraries a report's sampler or data came from, and their versions.

The problem. A bug report needs the version of the library at fault. A list of everything that is
installed, or even imported, would bury it, and a fixed list would miss somebody's library.

The idea. Every function, class and module knows the package that defined it. We start from what
the user passed, and follow references: to the globals and imports that a function's code names, to
its closure, to a partial's arguments, and to an object's attributes. A *library* is a package
that has a version. On reaching one we record it and go no further, so only the user's own code is
read. No library is imported, and no sampler is called.
"""

import dis
import functools
import gc
import importlib.metadata
import inspect
import platform
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from workbench.plumbing.bytecode import with_inner_code

#: Every verdict rests on these.
_ALWAYS_NAMED = ("workbench", "numpy", "scipy")
#: These limits keep the search to milliseconds, however much a sampler refers to.
_MOST_OBJECTS = 2000
_MOST_PARTS = 100
#: Objects of Python's own that only hold other objects.
_HOLDERS = (functools.partial, MethodType, list, tuple, dict, staticmethod, classmethod)


@functools.cache
def _installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _version(package: str) -> str | None:
    """The version of a top-level package, or None if it is Python's or the user's own code."""
    if not package.isidentifier() or package.startswith("_") or package in sys.stdlib_module_names:
        return None
    # The module's own word comes first, since a checkout may stand in front of an installed copy.
    stated = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return str(stated) if isinstance(stated, str) else _installed_version(package)


def _package_of(thing: Any) -> str:
    """The top-level package that defined a module, a function, a class, or an object's class."""
    if issubclass(type(thing), ModuleType):
        module = vars(thing).get("__name__")
    elif type(thing) is FunctionType:  # A wrapper's `__module__` is that of what it wraps.
        module = thing.__globals__.get("__name__")
    elif issubclass(type(thing), BuiltinFunctionType | type):
        module = thing.__module__
    else:
        module = type(thing).__module__
    return module.partition(".")[0] if isinstance(module, str) else ""


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> dict[str, frozenset[str]]:
    """The globals, imports and attributes that some code names, in its inner functions too."""
    codes = list(with_inner_code(code))
    instructions = [each for inner in codes for each in dis.get_instructions(inner)]
    return {
        "globals": frozenset(each.argval for each in instructions if each.opname == "LOAD_GLOBAL"),
        "imports": frozenset(each.argval for each in instructions if each.opname == "IMPORT_NAME"),
        "attributes": frozenset(name for inner in codes for name in inner.co_names),
    }


def _used_by(function: FunctionType) -> Iterator[Any]:
    """Yield what a function refers to. Of a module, that is the attributes which the code names."""
    names = _names_in(function.__code__)
    used = [function.__globals__.get(name) for name in sorted(names["globals"])]
    used += [sys.modules.get(name) for name in sorted(names["imports"])]
    used += gc.get_referents(*function.__closure__ or ())
    yield from (*used, function.__defaults__, function.__kwdefaults__)
    for module in used:
        if type(module) is ModuleType and _package_of(module) not in sys.stdlib_module_names:
            yield from (vars(module).get(name) for name in sorted(names["attributes"]))


def _parts_of(thing: Any, *, is_users: bool) -> Iterator[Any]:
    """Yield what to look at next. `is_users` says whether we may look inside this thing."""
    sort = type(thing)
    if issubclass(sort, type):
        if is_users:
            yield from (*thing.__bases__, *vars(thing).values())
        return
    if issubclass(sort, ModuleType):
        return
    if callable(thing):  # A library's compiler, such as jax.jit, may have wrapped the user's code.
        yield inspect.getattr_static(thing, "__wrapped__", None)
    if sort is BuiltinFunctionType:
        yield thing.__self__
    elif sort is FunctionType:
        yield from _used_by(thing) if is_users else ()
    elif is_users or issubclass(sort, _HOLDERS):
        # The garbage collector lists what an object holds, and runs none of the object's code.
        yield from (sort, *gc.get_referents(thing)[:_MOST_PARTS])
    elif hasattr(sort, "__array_namespace__"):  # JAX's arrays are of a class from jaxlib.
        yield thing.__array_namespace__()


def _packages_behind(things: list[Any]) -> set[str]:
    """The packages that these things come from or refer to."""
    # A sampler that is itself part of a library is read as the user's code, for what it builds on.
    judged = {_package_of(thing) for thing in things if type(thing) is FunctionType}
    judged -= {*_ALWAYS_NAMED}
    packages = set()
    seen: dict[int, Any] = {}
    waiting = deque(things)
    while waiting and len(seen) < _MOST_OBJECTS:
        thing = waiting.popleft()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        package = _package_of(thing)
        packages.add(package)
        is_library = package in sys.stdlib_module_names or _version(package) is not None
        waiting += _parts_of(thing, is_users=package in judged or not is_library)
    return packages


def versions_behind(things: Iterable[Any], libraries: Iterable[str] = ()) -> dict[str, str]:
    """The versions of Python, of what every verdict rests on, and of the libraries in use.

    Those are the `libraries` that are given by name, and the ones behind `things`, which may be
    functions, arrays and laws.

    >>> import pandas as pd
    >>> list(versions_behind([pd.Series([1, 2, 3])]))
    ['Python', 'workbench', 'numpy', 'scipy', 'pandas']
    """
    others = _packages_behind(list(things)) | {*libraries}
    found = {package: _version(package) for package in (*_ALWAYS_NAMED, *sorted(others))}
    known = {package: version for package, version in found.items() if version}
    return {"Python": platform.python_version()} | known
