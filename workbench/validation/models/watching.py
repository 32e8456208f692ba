"""Running a model for some steps, and recording each draw that it makes.

`operators.py` sees what passes through PyTorch. Two more kinds of draw are seen here, at the points
where a module is entered or left.

- A generator of another library is watched by its state. If that has changed since the last such
  point, then the module whose own code ran in between has drawn from it.
- A dropout layer may make its mask in any way at all, even in a compiled kernel. The mask still
  shows in its output, wherever its input is positive.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.validation.models.calling import (
    WHOLE_MODEL,
    ModelCall,
    current_line,
    definition_line,
    tensors_in,
)
from workbench.validation.models.draws import Draw, Place, fingerprint_of, sample_of
from workbench.validation.models.operators import OperatorWatcher
from workbench.validation.models.probing import Example
from workbench.validation.models.trails import memory_of
from workbench.validation.pipelines.generators import generator_state, global_generators
from workbench.validation.pipelines.references import held_generators


def other_generators(call: ModelCall) -> dict[str, Any]:
    """Return by name the generators in the model's reach whose draws no operator shows."""
    generators = global_generators() | held_generators(call.model)
    return {
        name: generator
        for name, generator in generators.items()
        if not isinstance(generator, torch.Generator)
    }


def _is_frozen_mask(weight: Tensor) -> bool:
    """Whether a parameter is really a stored mask, which holds zeros and one other value."""
    if weight.requires_grad or type(weight) is not torch.nn.Parameter or memory_of(weight) is None:
        return False
    if weight.is_quantized or weight.is_complex() or not weight.numel():
        return False
    values = np.unique(sample_of(weight))
    return len(values) == 2 and 0 in values


class Watcher:
    """Runs steps of a model, and collects their draws in `draws`.

    `generators` are those to watch, by name. `layers` names the dropout layers whose masks are to
    be read, each with the axes along which its elements share a decision.
    """

    def __init__(
        self,
        call: ModelCall,
        generators: Mapping[str, Any],
        layers: Mapping[str, tuple[int, ...]] | None = None,
    ) -> None:
        self.draws: list[Draw] = []
        #: For each module that has run, the number of others that it called in each of its calls.
        self.inner_calls: dict[str, list[int]] = defaultdict(list)
        #: One call of each module whose output has the shape of its input.
        self.examples: dict[str, Example] = {}
        self._call = call
        self._generators = generators
        self._layers = layers or {}
        self._states: dict[str, bytes] = {}
        self._running = [WHOLE_MODEL]
        self._inner_calls_so_far = [0]
        self.operators = OperatorWatcher(self.draws, lambda: self._running[-1], self._place)
        weights = [each for each in call.model.parameters() if not _is_frozen_mask(each)]
        self.operators.mark(weights, "data")
        self._modules_with_weights = {
            name for name, module in call.modules.items() if any(True for _ in module.parameters())
        }

    def has_run(self, name: str) -> bool:
        return name in self.inner_calls

    def _place(self) -> Place:
        name = self._running[-1]
        return Place(name, current_line(self._call.modules[name]))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record the draws that are made inside this block, as those of one step."""
        # A real training loop also uses these generators between steps. Without that, a model
        # that seeds them afresh at each step would leave their states just as it found them.
        random.random()
        np.random.random()  # noqa: NPY002
        self._states = {name: generator_state(each) for name, each in self._generators.items()}
        with self._call.stepping_in(self._around), self.operators.function, self.operators:
            yield
        self._see_generators()
        self.operators.step += 1

    def run(self, steps: int = 1) -> None:
        for _ in range(steps):
            arguments = self._call.arguments()
            self.operators.mark(tensors_in(arguments), "data")
            with self.watching():
                outputs = self._call.run(*arguments)
            self.operators.trails.end_step()
            del outputs  # They were held until now, so that the trails in them would arrive.

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        self.operators.is_paused = True
        try:
            yield
        finally:
            self.operators.is_paused = False

    def _see_generators(self) -> None:
        """Record a draw by the running module from each generator whose state has changed."""
        for name, generator in self._generators.items():
            state = generator_state(generator)
            if state != self._states[name]:
                self._states[name] = state
                module = self._running[-1]
                place = Place(module, definition_line(self._call.modules[module]))
                step = self.operators.step
                self.draws.append(Draw(place, step, "generator", name, fingerprint_of(state)))

    def _around(
        self,
        name: str,
        forward: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        self._see_generators()
        self._running.append(name)
        self._inner_calls_so_far[-1] += 1
        self._inner_calls_so_far.append(0)
        x = next(iter((*arguments, *keywords.values())), None)
        is_dense = isinstance(x, Tensor) and x.layout == torch.strided and not x.is_nested
        x = x if is_dense and x.is_floating_point() else None  # type: ignore[union-attr]
        try:
            # We look before the layer can overwrite its input. Only positive elements count, since
            # the layer may apply a ReLU as well.
            with self._unwatched():
                is_visible = x > 0 if x is not None and name in self._layers else None
            y = forward(*arguments, **keywords)
            self._see_generators()
            if x is not None and isinstance(y, Tensor) and not y.is_nested and y.shape == x.shape:
                with self._unwatched():
                    if name not in self.examples:
                        self.examples[name] = Example.of(self._place(), x, arguments, keywords)
                    if is_visible is not None:
                        self._see_mask(y, is_visible, self._layers[name])
                        self.operators.trails.start(self._place(), [y])
            # A whole network has done its part by returning a result, even if its caller wants only
            # an inner state. A bare dropout layer has not: it is its caller that we are checking.
            if name in self._modules_with_weights:
                with self._unwatched():
                    self.operators.trails.arrive(tensors_in(y))
            return y
        finally:
            self._running.pop()
            self.inner_calls[name].append(self._inner_calls_so_far.pop())

    def _see_mask(self, y: Tensor, is_visible: Tensor, shared_axes: tuple[int, ...]) -> None:
        """Record the mask of a layer from its output, with one value for each decision."""
        is_kept = (y != 0) & is_visible
        if axes := [axis for axis in shared_axes if axis < y.ndim]:
            is_kept = is_kept.any(axes, keepdim=True)
            is_visible = is_visible.any(axes, keepdim=True)
        draw = Draw(self._place(), self.operators.step, "layer", "a mask")
        draw.sample = np.where(sample_of(is_visible), sample_of(is_kept), np.float32("nan"))
        draw.decisions = int(is_visible.sum())
        draw.dropped = draw.decisions - int(is_kept.sum())
        draw.applied_in = draw.place.module
        draw.has_effect = draw.dropped > 0
        self.draws.append(draw)
