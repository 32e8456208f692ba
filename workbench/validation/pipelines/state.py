"""Finding the generators that a user's objects hold, and putting those objects back as they were.

The problem. An audit runs the user's model or dataset many times. Each run may advance a generator,
update a buffer or fill a cache, and the training that follows must not be able to tell. Working on
a deep copy would not do: many models cannot be copied, and a copy's closures still point to the
original.

The idea. We follow references from the user's objects: through containers, attributes, partials,
bound methods and closures. For each thing that we reach we note what it holds, and later write that
back in place if it has changed. The methods of a class may also use a generator that is a global
variable, so we look at the globals that their code names. Of those we take only the generators,
since the rest belong to the whole program. We do not look inside the standard library's own
objects, such as queues and loggers, which other threads may be using.
"""

import copy
import functools
import gc
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

#: Only the first items of a container are looked into, since a dataset may list millions.
_MOST_ITEMS = 2000
_MOST_OBJECTS = 500_000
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


def _generators_named_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the generators that a function has as globals, or as methods of them, or defaults."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    for name, value in named.items():
        owner = getattr(value, "__self__", None) if isinstance(value, MethodType) else value
        if is_generator(owner):
            yield name, owner
        elif isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            yield name, value  # A helper from the same file may be the one that draws.
    for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        if is_generator(default):
            yield f"a default of {function.__name__}", default


def _parts(path: str, thing: Any) -> Iterator[tuple[str, Any]]:
    """Yield what this thing refers to, each with the path by which a user would name it."""
    if isinstance(thing, dict):
        for key, value in islice(dict.items(thing), _MOST_ITEMS):
            # PyTorch keeps a module's children in a dict, but users reach them as attributes.
            is_child = path.endswith("_modules")
            yield (
                (f"{path.removesuffix('_modules')}{key}" if is_child else f"{path}[{key!r}]"),
                value,
            )
    elif isinstance(thing, list | tuple | deque):
        yield from ((f"{path}[{i}]", item) for i, item in enumerate(islice(thing, _MOST_ITEMS)))
    elif isinstance(thing, functools.partial):
        yield from ((path, part) for part in (thing.func, thing.args, thing.keywords))
    elif isinstance(thing, FunctionType):
        yield from _generators_named_by(thing)
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
            yield from ((name, value) for value in gc.get_referents(cell))
    elif isinstance(thing, type):
        for name, value in vars(thing).items():
            if isinstance(value, FunctionType) or is_generator(value):
                yield f"{thing.__name__}.{name}", value
        yield from ((path, base) for base in thing.__bases__ if not _is_standard(base))
    elif callable(thing) and _is_standard(type(thing)):  # This may be a bound method.
        yield from ((path, getattr(thing, name, None)) for name in ("__self__", "__func__"))
    if (attributes := _attributes(thing)) is not None:
        yield from ((f"{path}.{name}".lstrip("."), value) for name, value in attributes.items())
        yield path, type(thing)


def reachable(objects: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Yield each thing that the objects hold, once, with the shortest path to it."""
    waiting = deque(("", each) for each in objects)
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        path, thing = waiting.popleft()
        if id(thing) in seen or isinstance(thing, _PLAIN_VALUES):
            continue
        seen[id(thing)] = thing
        yield path, thing
        if not (is_generator(thing) or _is_from_torch(thing, "Tensor")):
            waiting += _parts(path, thing)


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


def _tensor_restorer(tensor: Any) -> Callable[[], None]:
    """Return a function that gives a tensor its present values again. The copy is on the CPU."""
    memory = tensor.detach()
    saved = memory.to("cpu", copy=True)

    def restore() -> None:
        if not tensor.is_set_to(memory):  # The model has assigned to `tensor.data`.
            tensor.data = memory
        # Writing would invalidate a graph that waits for its backward pass, so we write only if
        # we must. A NaN never equals itself, so a tensor that holds one gets the slower test.
        now = memory.cpu()
        if not (now.equal(saved) or now.allclose(saved, rtol=0, atol=0, equal_nan=True)):
            memory.copy_(saved)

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

    With `tensors=False`, the values inside tensors are not copied, as suits a dataset.

    >>> holder = SimpleNamespace(rng=np.random.default_rng(0), seen=[])
    >>> with Snapshot(holder):
    ...     holder.seen.append(holder.rng.random())
    >>> holder.seen, holder.rng.random() == np.random.default_rng(0).random()
    ([], True)
    """

    def __init__(self, *objects: Any, tensors: bool = True) -> None:
        self._generators = list(map(_generator_restorer, global_generators().values()))
        self._contents: list[Callable[[], None]] = []
        self._weights: list[Callable[[], None]] = []
        for _, thing in reachable(objects):
            if is_generator(thing):
                self._generators.append(_generator_restorer(thing))
            elif _is_from_torch(thing, "Tensor"):
                if tensors and _is_plain_tensor(thing):
                    group = self._weights if thing.requires_grad else self._contents
                    group.append(_tensor_restorer(thing))
            else:
                if isinstance(thing, dict | list | set | deque):
                    self._contents.append(_contents_restorer(thing))
                if (attributes := _attributes(thing)) is not None:
                    self._contents.append(_contents_restorer(attributes))

    def restore_generators(self) -> None:
        """Bring back the states of the generators alone."""
        for restore in self._generators:
            restore()

    def restore_contents(self) -> None:
        """Bring back attributes, containers and buffers, but no generator or trainable weight."""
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
