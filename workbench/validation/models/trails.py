"""Following a noisy tensor onwards, to see whether the model makes any use of it.

The problem. `self.dropout(x)` without the `x =` before it draws a perfect mask, at the right rate
and scale, and changes nothing.

The idea. Where noise is applied, we start a *trail* on the result. An operator passes the trails of
its arguments on to its results. A trail *arrives* when a module with weights returns its tensor,
when the values leave PyTorch, or when the tensor still exists after the step. If a trail never
arrives, the noise was thrown away.

There is one trail for each *site*, which is the chain of calls in the model's code that led to the
noise. A loop such as `for layer in layers: h = layer(x); x = dropout(h)` has one site. So it is no
fault that its last result is not needed, since the earlier ones were.
"""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from workbench.validation.models.calling import CallSite, running_calls
from workbench.validation.models.draws import Place

#: These methods hand a tensor's values to code outside PyTorch, with no operator that we could see.
WAYS_OUT = ("numpy", "tolist", "data_ptr", "__array__", "__dlpack__")


def memory_of(tensor: Tensor) -> Any:
    """Return the memory behind a tensor, which its views share, or None if it is not dense."""
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return tensor.untyped_storage() if is_dense else None


@dataclass(eq=False)
class Trail:
    """What has become of the noise that is applied at one site."""

    #: Where that noise was drawn.
    places: list[Place] = field(default_factory=list)
    has_arrived: bool = False


class Trails:
    """The trails of a model, and the tensors that they have reached so far."""

    def __init__(self) -> None:
        self.by_site: dict[CallSite, Trail] = {}
        self._by_memory: weakref.WeakKeyDictionary[Any, set[Trail]] = weakref.WeakKeyDictionary()

    def _on(self, tensor: Tensor) -> set[Trail]:
        memory = memory_of(tensor)
        trails = () if memory is None else self._by_memory.get(memory, ())
        return {trail for trail in trails if not trail.has_arrived}

    def _lay(self, trail: Trail, tensors: Iterable[Tensor]) -> None:
        for memory in map(memory_of, tensors):
            if memory is None:  # We cannot follow it, so the model gets the benefit of the doubt.
                trail.has_arrived = True
            elif not trail.has_arrived:
                self._by_memory.setdefault(memory, set()).add(trail)

    def start(self, place: Place, results: Iterable[Tensor]) -> None:
        """Note that noise which was drawn at this place has just gone into these tensors."""
        trail = self.by_site.setdefault(running_calls(), Trail())
        if place not in trail.places:
            trail.places.append(place)
        self._lay(trail, results)

    def pass_on(self, given: Iterable[Tensor], results: list[Tensor]) -> None:
        """Follow an operator from the tensors whose values it reads, to its results."""
        for trail in set[Trail]().union(*map(self._on, given)):
            # An operator with no tensor for a result, such as `item`, gives its value to Python.
            trail.has_arrived = not results
            self._lay(trail, results)

    def arrive(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            for trail in self._on(tensor):
                trail.has_arrived = True

    def end_step(self) -> None:
        """Call this while the model's outputs still exist. Freed memory has left the table."""
        for trails in self._by_memory.values():
            for trail in trails:
                trail.has_arrived = True
        self._by_memory.clear()
