"""Putting a user's objects, and the global generators, back as they were before an audit.

The problem. An audit runs the user's model or dataset many times. Each run may advance a generator,
update a buffer or fill a cache, and the training that follows must not be able to tell. Working on
a deep copy would not do: many models cannot be copied, and a copy's closures still point to the
original.

The idea. For each thing that `references.py` reaches from the objects, we note what it holds. Later
we write that back in place, if it has changed.
"""

import copy
import ctypes
import functools
import math
import operator
import random
import sys
from collections import deque
from collections.abc import Callable
from multiprocessing.sharedctypes import SynchronizedBase
from types import (
    MemberDescriptorType,
)
from typing import Any, Self

import numpy as np

from workbench.validation.pipelines.generators import (
    global_generators,
    is_from_torch,
    is_generator,
    is_ours,
)
from workbench.validation.pipelines.references import (
    EMPTY_SLOT,
    attributes_of,
    in_slot,
    is_standard,
    reachable,
    slots_of,
)

#: A NumPy array that is larger than this is never copied, since it may be a mapped file.
MOST_BYTES = 2**29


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
        standard: Any = next(filter(is_standard, type(container).__mro__))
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
    if is_ours(generator):
        return _contents_restorer(vars(generator))
    return functools.partial(generator.set_state, generator.get_state())


def _slot_restorer(thing: Any, slot: MemberDescriptorType) -> Callable[[], None]:
    saved = in_slot(thing, slot)

    def restore() -> None:
        if in_slot(thing, slot) is saved:
            return
        if saved is EMPTY_SLOT:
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
    if not is_from_torch(thing, "Tensor"):
        return False
    torch = sys.modules["torch"]
    is_wrapper = type(thing.detach()) is not torch.Tensor or thing.is_nested or thing.is_meta
    return not (is_wrapper or thing.is_quantized) and thing.layout == torch.strided


class Snapshot:
    """The state of the global generators and of some objects, which `restore` brings back.

    The values inside tensors and NumPy arrays are copied too, unless `tensors` is False. The
    smallest are copied first, up to `most_bytes` in all, and `not_copied` has the paths of the
    rest. With `most_items`, only that many items of each container are looked into.

    >>> from types import SimpleNamespace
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
            elif is_from_torch(thing, "Tensor"):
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
        if (attributes := attributes_of(thing)) is not None:
            self._contents.append(_contents_restorer(attributes))
        self._contents += (_slot_restorer(thing, slot) for slot in slots_of(type(thing)))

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
