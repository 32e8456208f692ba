"""Finding all that a user's objects hold or use, such as the generators inside a dataset.

We follow references: through containers, attributes, partials, bound methods and closures. A method
may also use a global variable, such as a transform that is made at the top of a script, so we
follow the globals that the user's own code reads. From the globals of an installed library we take
only generators, since the rest belong to the whole program. We do not look inside the standard
library's own objects, such as queues and loggers, which other threads may be using.
"""

import dis
import functools
import gc
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from workbench.plumbing.bytecode import with_inner_code
from workbench.validation.pipelines.generators import global_generators, is_from_torch, is_generator

#: A quick search looks into this many items of each container, since a dataset may list millions.
FIRST_ITEMS = 2000
#: In a library's global object, a generator is sought this many attributes or items deep.
_DEPTH_IN_A_LIBRARY = 4
EMPTY_SLOT = object()
_PLAIN_VALUES = (str, bytes, int, float, complex, np.generic, type(None), ModuleType)


def is_standard(sort: type) -> bool:
    return str(sort.__module__).partition(".")[0] in sys.stdlib_module_names


def attributes_of(thing: Any) -> dict[str, Any] | None:
    """Return the dict of an object's attributes, unless it is one that we do not look inside."""
    if isinstance(thing, type) or (is_standard(type(thing)) and type(thing) is not SimpleNamespace):
        return None
    attributes = getattr(thing, "__dict__", None)
    return attributes if isinstance(attributes, dict) else None


def slots_of(sort: type) -> list[MemberDescriptorType]:
    """Return the slots in which a class keeps attributes that are not in a dict."""
    if not hasattr(sort, "__slots__"):
        return []
    bases = [base for base in sort.__mro__ if "__slots__" in vars(base) and not is_standard(base)]
    values = (value for base in bases for value in vars(base).values())
    return [value for value in values if isinstance(value, MemberDescriptorType)]


def in_slot(thing: Any, slot: MemberDescriptorType) -> Any:
    try:
        return slot.__get__(thing)
    except AttributeError:
        return EMPTY_SLOT


@functools.cache
def _is_installed(file: str) -> bool:
    """Whether a source file belongs to Python, to an installed package or to the workbench."""
    path = Path(file)
    homes = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2]
    is_package = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_package or any(map(path.is_relative_to, homes))


def _is_users(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of the user's own code. A notebook's have no file."""
    if file := namespace.get("__file__"):
        return not _is_installed(file)
    return namespace.get("__spec__") is None


def _is_users_class(sort: type) -> bool:
    module = sys.modules.get(sort.__module__)
    return not is_standard(sort) and (module is None or _is_users(vars(module)))


@functools.lru_cache(maxsize=4096)
def _globals_read_by(code: CodeType) -> list[str]:
    """`co_names` would not do here, since it takes `self.model` for the global `model`."""
    steps = (step for each in with_inner_code(code) for step in dis.get_instructions(each))
    return list(dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"))


def _names_in(code: CodeType) -> list[str]:
    return list(dict.fromkeys(name for each in with_inner_code(code) for name in each.co_names))


def _generators_within(path: str, thing: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the generators in a library's global, and nothing else that it holds."""
    owner: Any = thing.__self__ if isinstance(thing, MethodType) else thing
    if is_generator(owner):
        yield path, owner
    elif depth and not issubclass(type(owner), _PLAIN_VALUES):
        if type(owner) in (list, tuple):
            parts = {f"[{place}]": item for place, item in enumerate(owner[:16])}
        else:
            attributes = islice((attributes_of(owner) or {}).items(), 64)
            parts = {f".{name}": value for name, value in attributes}
        for step, part in parts.items():
            yield from _generators_within(path + step, part, depth - 1)


def _used_by_user(path: str, value: Any, names: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield a global of the user's code. From a module, yield the attributes that it names."""
    if isinstance(value, ModuleType):
        for name in names if _is_users(vars(value)) else ():
            others = [other for other in names if other != name]
            yield from _used_by_user(f"{path}.{name}", vars(value).get(name), others)
    elif not isinstance(value, type) or _is_users_class(value):
        yield path, value


def _used_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield what a function uses besides its arguments and its closure: globals and defaults."""
    namespace, code = function.__globals__, function.__code__
    names = _names_in(code)
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    of_default = f"a default of {function.__name__}"
    if _is_users(namespace):
        for name in _globals_read_by(code):
            yield from _used_by_user(name, namespace.get(name), names)
        yield from ((of_default, default) for default in defaults)
        return
    for name in filter(namespace.__contains__, names):
        value = namespace[name]
        if isinstance(value, FunctionType) and value.__globals__ is namespace:
            yield name, value  # A helper from the same file may be the one that draws.
        else:
            yield from _generators_within(name, value, _DEPTH_IN_A_LIBRARY)
    yield from ((of_default, default) for default in defaults if is_generator(default))


def _items(path: str, container: Any, most: int | None) -> Iterator[tuple[str, Any]]:
    """Yield a container's items, but for numbers and text, of which it may have millions."""
    is_dict = isinstance(container, dict)
    # PyTorch keeps a module's children in a dict, but users reach them as attributes.
    has_children = is_dict and path.endswith("_modules")
    for key, item in islice(dict.items(container) if is_dict else enumerate(container), most):
        if not isinstance(item, _PLAIN_VALUES):
            name = f"{path.removesuffix('_modules')}{key}" if has_children else f"{path}[{key!r}]"
            yield name, item


def _parts(path: str, thing: Any, most_items: int | None) -> Iterator[tuple[str, Any]]:
    """Yield what this thing refers to, each with the path by which a user would name it."""
    if isinstance(thing, dict | list | tuple | deque):
        yield from _items(path, thing, most_items)
    elif isinstance(thing, np.ndarray) and thing.dtype == object:
        yield from _items(path, thing.flat, most_items)
    elif isinstance(thing, functools.partial):
        yield from ((path, part) for part in (thing.func, thing.args, thing.keywords))
    elif isinstance(thing, FunctionType):
        yield from _used_by(thing)
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
            yield from ((name, value) for value in gc.get_referents(cell))
    elif isinstance(thing, type):
        is_users = _is_users_class(thing)
        for name, value in vars(thing).items():
            is_shared_state = is_users and not name.startswith("__")
            if is_shared_state or isinstance(value, FunctionType) or is_generator(value):
                yield f"{thing.__name__}.{name}", value
        yield from ((path, base) for base in thing.__bases__ if not is_standard(base))
    elif isinstance(thing, property | classmethod) or (
        callable(thing) and is_standard(type(thing))
    ):  # This may be a bound method, or a wrapper of a function.
        inner = ("__self__", "__func__", "__wrapped__", "fget")
        yield from ((path, getattr(thing, name, None)) for name in inner)
    attributes = attributes_of(thing)
    slots = slots_of(type(thing))
    if attributes is not None or slots:
        held = (attributes or {}) | {slot.__name__: in_slot(thing, slot) for slot in slots}
        yield from ((f"{path}.{name}".lstrip("."), value) for name, value in held.items())
        yield path, type(thing)


def reachable(
    objects: tuple[Any, ...], most_items: int | None = FIRST_ITEMS
) -> Iterator[tuple[str, Any]]:
    """Yield each thing that the objects hold, once, with the shortest path to it.

    Only the first `most_items` of each container are looked into, or all of them for None.
    """
    waiting = deque(("", each) for each in objects)
    seen: dict[int, Any] = {}
    while waiting:
        path, thing = waiting.popleft()
        if id(thing) in seen or isinstance(thing, _PLAIN_VALUES):
            continue
        seen[id(thing)] = thing
        yield path, thing
        if not (is_generator(thing) or is_from_torch(thing, "Tensor")):
            waiting += _parts(path, thing, most_items)


def held_by(*objects: Any) -> list[Any]:
    """Return the objects and all that they hold, at any depth."""
    return [thing for _, thing in reachable(objects)]


def held_modules(model: Any) -> dict[str, Any]:
    """Return by path the PyTorch modules that a model holds, even in a plain list or a closure."""
    module = sys.modules["torch"].nn.Module
    return {path: thing for path, thing in reachable((model,)) if isinstance(thing, module)}


def held_generators(*objects: Any) -> dict[str, Any]:
    """Return the generators that the objects hold or use, by path. The global ones are left out."""
    global_ids = set(map(id, global_generators().values()))
    found: dict[str, Any] = {}
    for path, thing in reachable(objects):
        if is_generator(thing) and id(thing) not in global_ids:
            found[f"{path} ({len(found)})" if path in found else path] = thing
    return found
