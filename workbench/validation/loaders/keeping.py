"""Putting a loader back as it was, down to the values in its arrays.

`Snapshot` restores attributes, containers and generators. A loader also changes values in place: a
sampler shuffles its array of indices, a careless transform adds noise to the stored tensor, and
`set_epoch` writes to shared memory. A dataset may be too large to copy, so we keep the smallest
arrays first, up to a limit.
"""

import ctypes
import sys
from multiprocessing.sharedctypes import SynchronizedBase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.pipelines.state import Snapshot, reachable

MOST_BYTES = 2**29


def held_by(*objects: Any) -> list[Any]:
    """Return the objects and all that they hold, at any depth."""
    return [thing for _, thing in reachable(objects)]


def _memory_of(thing: Any) -> NDArray[Any] | None:
    """Return an array that shares memory with this array, tensor or shared value, if it is one."""
    torch = sys.modules["torch"]
    if isinstance(thing, SynchronizedBase):
        thing = thing.get_obj()
    if isinstance(thing, ctypes.Array | ctypes._SimpleCData):
        return np.frombuffer(memoryview(thing), np.uint8)
    if type(thing) is torch.Tensor and thing.is_cpu and thing.layout == torch.strided:
        as_bytes = torch.empty(0, dtype=torch.uint8, device="cpu").set_(thing.untyped_storage())
        return np.asarray(as_bytes.numpy())
    return thing if isinstance(thing, np.ndarray) and thing.flags.writeable else None


class Keeper:
    """The state of some objects and of the global generators, which each `with` restores."""

    def __init__(self, *objects: Any) -> None:
        self._snapshot = Snapshot(*objects, tensors=False)
        memories = [each for each in map(_memory_of, held_by(*objects)) if each is not None]
        self._copies = []
        room = MOST_BYTES
        for memory in sorted(memories, key=lambda each: each.nbytes):
            room -= memory.nbytes
            if room >= 0:
                self._copies.append((memory, memory.copy()))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._snapshot.restore()
        for memory, saved in self._copies:
            if memory.tobytes() != saved.tobytes():  # Writing to a mapped file would touch it.
                memory[...] = saved
