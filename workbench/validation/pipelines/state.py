"""Finding the generators that a user's objects hold, and putting those objects back as they were.

The problem. An audit runs the user's model or dataset many times. Each run may advance a generator,
update a buffer or fill a cache, and the training that follows must not be able to tell. Working on
a deep copy would not do: many models cannot be copied, and a copy's closures still point to the
original.

The idea. We follow references from the user's objects: through containers, attributes, partials,
bound methods and closures. For each thing that we reach we note what it holds, and later write that
back in place if it has changed. A method may also use a global variable, such as a transform that
is made at the top of a script, so we follow the globals that the user's own code reads. From the
globals of an installed library we take only generators, since the rest belong to the whole program.
We do not look inside the standard library's own objects, such as queues and loggers, which other
threads may be using.
"""

import copy
import ctypes
import dis
import functools
import gc
import math
import operator
import pickle
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from multiprocessing.sharedctypes import SynchronizedBase
from pathlib import Path
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Self

import numpy as np

#: A quick search looks into this many items of each container, since a dataset may list millions.
FIRST_ITEMS = 2000
#: A NumPy array that is larger than this is never copied, since it may be a mapped file.
MOST_BYTES = 2**29
#: In a library's global object, a generator is sought this many attributes or items deep.
_DEPTH_IN_A_LIBRARY = 4
_EMPTY_SLOT = object()
_PLAIN_VALUES = (str, bytes, int, float, complex, np.generic, type(None), ModuleType)


def _is_from_torch(thing: Any, class_name: str) -> bool:
    """Whether this is of one of PyTorch's classes. It cannot be unless PyTorch is imported."""
    return "torch" in sys.modules and isinstance(thing, getattr(sys.modules["torch"], class_name))


# Generators.


def _is_ours(thing: Any) -> bool:
    """Whether this is a `wb.Generator`. The validator imports no sampler, but its user has."""
    module = sys.modules.get("workbench.generator")
    return module is not None and isinstance(thing, module.Generator)


def is_generator(thing: Any) -> bool:
    """Whether this is a random generator, of any library, whose state can be read."""
    if type(thing) in (tuple, list, dict):  # A dataset may hold millions, so this comes first.
        return False
    if isinstance(thing, random.Random):
        return not isinstance(thing, random.SystemRandom)
    is_numpys = isinstance(thing, np.random.Generator | np.random.RandomState)
    return is_numpys or _is_from_torch(thing, "Generator") or _is_ours(thing)


def generator_state(generator: Any) -> bytes:
    """Return bytes that are equal for two generators if they will give the same values."""
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    if _is_ours(generator):
        return pickle.dumps(generator.state)
    return bytes(generator.get_state().numpy())


def _generator_restorer(generator: Any) -> Callable[[], Any]:
    """Return a function that takes the generator back to its present state."""
    if isinstance(generator, random.Random):
        return functools.partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.Generator):
        # Unlike `state`, this includes the count of children that have been spawned.
        bits: Any = generator.bit_generator
        saved = copy.deepcopy(bits.__getstate__())
        return lambda: bits.__setstate__(copy.deepcopy(saved))
    if isinstance(generator, np.random.RandomState):
        return functools.partial(generator.set_state, generator.get_state(legacy=False))
    if _is_ours(generator):
        return _contents_restorer(vars(generator))
    return functools.partial(generator.set_state, generator.get_state())


def global_generators() -> dict[str, Any]:
    """Return the generators behind `random`, `np.random` and PyTorch's functions, by name."""
    bound_functions: dict[str, Any] = {"random": random.seed, "np.random": np.random.get_state}
    generators = {name: function.__self__ for name, function in bound_functions.items()}
    if torch := sys.modules.get("torch"):
        generators["torch"] = torch.default_generator
        for card, generator in enumerate(torch.cuda.default_generators):
            generators[f"torch on cuda:{card}"] = generator
    return generators


@contextmanager
def keeping_torch_generators() -> Iterator[None]:
    """Put PyTorch's global generators back afterwards, as checkpointing does, and no others."""
    generators = [g for g in global_generators().values() if _is_from_torch(g, "Generator")]
    states = [generator.get_state() for generator in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


# Following references.


def _is_standard(sort: type) -> bool:
    return str(sort.__module__).partition(".")[0] in sys.stdlib_module_names


def _attributes(thing: Any) -> dict[str, Any] | None:
    """Return the dict of an object's attributes, unless it is one that we do not look inside."""
    if isinstance(thing, type) or (
        _is_standard(type(thing)) and type(thing) is not SimpleNamespace
    ):
        return None
    attributes = getattr(thing, "__dict__", None)
    return attributes if isinstance(attributes, dict) else None


def _slots(sort: type) -> list[MemberDescriptorType]:
    """Return the slots in which a class keeps attributes that are not in a dict."""
    if not hasattr(sort, "__slots__"):
        return []
    bases = [base for base in sort.__mro__ if "__slots__" in vars(base) and not _is_standard(base)]
    values = (value for base in bases for value in vars(base).values())
    return [value for value in values if isinstance(value, MemberDescriptorType)]


def _in_slot(thing: Any, slot: MemberDescriptorType) -> Any:
    try:
        return slot.__get__(thing)
    except AttributeError:
        return _EMPTY_SLOT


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
    return not _is_standard(sort) and (module is None or _is_users(vars(module)))


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the lambdas and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


@functools.lru_cache(maxsize=4096)
def _globals_read_by(code: CodeType) -> list[str]:
    """`co_names` would not do here, since it takes `self.model` for the global `model`."""
    steps = (step for each in _with_inner_code(code) for step in dis.get_instructions(each))
    return list(dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"))


def _names_in(code: CodeType) -> list[str]:
    return list(dict.fromkeys(name for each in _with_inner_code(code) for name in each.co_names))


def _generators_within(path: str, thing: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the generators in a library's global, and nothing else that it holds."""
    owner: Any = thing.__self__ if isinstance(thing, MethodType) else thing
    if is_generator(owner):
        yield path, owner
    elif depth and not issubclass(type(owner), _PLAIN_VALUES):
        if type(owner) in (list, tuple):
            parts = {f"[{place}]": item for place, item in enumerate(owner[:16])}
        else:
            attributes = islice((_attributes(owner) or {}).items(), 64)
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
        yield from ((path, base) for base in thing.__bases__ if not _is_standard(base))
    elif isinstance(thing, property | classmethod) or (
        callable(thing) and _is_standard(type(thing))
    ):  # This may be a bound method, or a wrapper of a function.
        inner = ("__self__", "__func__", "__wrapped__", "fget")
        yield from ((path, getattr(thing, name, None)) for name in inner)
    attributes = _attributes(thing)
    slots = _slots(type(thing))
    if attributes is not None or slots:
        held = (attributes or {}) | {slot.__name__: _in_slot(thing, slot) for slot in slots}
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
        if not (is_generator(thing) or _is_from_torch(thing, "Tensor")):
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


# Putting things back.


def _contents_restorer(container: Any) -> Callable[[], None]:
    """Return a function that gives a dict, a list, a set or a deque its present items again."""
    is_dict = isinstance(container, dict)

    def items() -> list[Any]:
        return [*dict.keys(container), *dict.values(container)] if is_dict else list(container)

    saved = items()

    def restore() -> None:
        now = items()
        if len(now) == len(saved) and all(map(operator.is_, now, saved)):
            return
        # A subclass may forbid changes or act on them, so we use the standard class's methods.
        standard: Any = next(filter(_is_standard, type(container).__mro__))
        standard.clear(container)
        if is_dict:
            half = len(saved) // 2
            for key, value in zip(saved[:half], saved[half:], strict=True):
                standard.__setitem__(container, key, value)
        elif isinstance(container, set):
            standard.update(container, saved)
        else:
            standard.extend(container, saved)

    return restore


def _slot_restorer(thing: Any, slot: MemberDescriptorType) -> Callable[[], None]:
    saved = _in_slot(thing, slot)

    def restore() -> None:
        if _in_slot(thing, slot) is saved:
            return
        if saved is _EMPTY_SLOT:
            slot.__delete__(thing)
        else:
            slot.__set__(thing, saved)

    return restore


def _writable_array(thing: Any) -> Any:
    """Return a NumPy view of an array or of a value in shared memory, or None for anything else."""
    if isinstance(thing, SynchronizedBase):
        thing = thing.get_obj()
    if isinstance(thing, ctypes.Array | ctypes._SimpleCData):
        return np.frombuffer(memoryview(thing), np.uint8)
    return np.asarray(thing) if isinstance(thing, np.ndarray) and thing.flags.writeable else None


def _array_restorer(array: Any) -> Callable[[], None]:
    saved = array.copy()

    def restore() -> None:
        if array.tobytes() != saved.tobytes():  # Writing to a mapped file would touch it.
            array[...] = saved

    return restore


def _tensor_restorer(tensor: Any) -> Callable[[], None]:
    """Return a function that gives a tensor its present values again. The copy is on the CPU."""
    memory = tensor.detach()
    # An expanded tensor shows one value many times, and PyTorch refuses to write to all of them.
    steps = memory.stride()
    once = memory[tuple(slice(None if step else 1) for step in steps)] if 0 in steps else memory
    saved = once.to("cpu", copy=True)

    def restore() -> None:
        if not tensor.is_set_to(memory):  # The model has assigned to `tensor.data`.
            tensor.data = memory
        # Writing would invalidate a graph that waits for its backward pass, so we write only if
        # we must. A NaN never equals itself, so a tensor that holds one gets the slower test.
        now = once.cpu()
        if not (now.equal(saved) or now.allclose(saved, rtol=0, atol=0, equal_nan=True)):
            once.copy_(saved)

    return restore


def _is_plain_tensor(thing: Any) -> bool:
    """Whether this is a dense tensor that holds its own values, and no wrapper of others."""
    if not _is_from_torch(thing, "Tensor"):
        return False
    torch = sys.modules["torch"]
    is_wrapper = type(thing.detach()) is not torch.Tensor or thing.is_nested or thing.is_meta
    return not (is_wrapper or thing.is_quantized) and thing.layout == torch.strided


class Snapshot:
    """The state of the global generators and of some objects, which `restore` brings back.

    The values inside tensors and NumPy arrays are copied too, unless `tensors` is False. The
    smallest are copied first, up to `most_bytes` in all, and `not_copied` has the paths of the
    rest. With `most_items`, only that many items of each container are looked into.

    >>> holder = SimpleNamespace(rng=np.random.default_rng(0), seen=[])
    >>> with Snapshot(holder):
    ...     holder.seen.append(holder.rng.random())
    >>> holder.seen, holder.rng.random() == np.random.default_rng(0).random()
    ([], True)
    """

    def __init__(
        self,
        *objects: Any,
        tensors: bool = True,
        most_bytes: float = math.inf,
        most_items: int | None = None,
    ) -> None:
        self._generators = list(map(_generator_restorer, global_generators().values()))
        self._contents: list[Callable[[], None]] = []
        self._weights: list[Callable[[], None]] = []
        self.not_copied: list[str] = []
        arrays = []
        for path, thing in reachable(objects, most_items):
            if type(thing) is tuple:
                continue
            if is_generator(thing):
                self._generators.append(_generator_restorer(thing))
            elif _is_from_torch(thing, "Tensor"):
                if tensors and _is_plain_tensor(thing):
                    arrays.append((path, thing))
            elif tensors and (array := _writable_array(thing)) is not None:
                arrays.append((path, array))
            else:
                self._keep_contents(thing)
        self._keep_values(arrays, most_bytes)

    def _keep_contents(self, thing: Any) -> None:
        if isinstance(thing, dict | list | set | deque):
            self._contents.append(_contents_restorer(thing))
        if (attributes := _attributes(thing)) is not None:
            self._contents.append(_contents_restorer(attributes))
        self._contents += (_slot_restorer(thing, slot) for slot in _slots(type(thing)))

    def _keep_values(self, arrays: list[tuple[str, Any]], room: float) -> None:
        for path, array in sorted(arrays, key=lambda each: each[1].nbytes):
            is_numpys = isinstance(array, np.ndarray)
            room -= array.nbytes
            if room < 0 or (is_numpys and array.nbytes > MOST_BYTES):
                self.not_copied.append(path)
            elif is_numpys:
                self._contents.append(_array_restorer(array))
            else:
                group = self._weights if array.requires_grad else self._contents
                group.append(_tensor_restorer(array))

    def restore_generators(self) -> None:
        """Bring back the states of the generators alone."""
        for restore in self._generators:
            restore()

    def restore_contents(self) -> None:
        """Bring back attributes, containers, arrays and buffers, but no generator or weight."""
        for restore in self._contents:
            restore()

    def restore(self) -> None:
        """Bring back everything."""
        self.restore_contents()
        for restore in self._weights:
            restore()
        self.restore_generators()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()
