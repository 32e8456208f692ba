"""Finding the modules that give different outputs for the same inputs.

The problem. Noise from a compiled kernel, or from a generator that we cannot find, shows only as
outputs that differ between two runs. But once one module has added noise, all that follows it
differs too, and a second source would be hidden behind the first.

The idea. The first run records what each module takes and gives. In a *replay*, each tensor that
differs from the record is replaced by the recorded one, at the moment that it enters or leaves a
module. So a difference never travels further than the module that made it. If it shows in a
module's output, that module is to blame. If it shows in a module's input, the caller is.

Noise, or state? A module's output may also change because it counts its steps, or keeps a running
mean. If the change goes away when the buffers and attributes are put back, it came from those. But
it may still be noise, from a generator that is seeded with the count. The two differ in how they
move. State drifts, so that each change is much like the last. Noise jumps about: for independent
values a, b and c, the changes b - a and c - b have a correlation of -1/2.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from workbench.validation.models.calling import WHOLE_MODEL, ModelCall, tensors_in
from workbench.validation.models.draws import sample_of
from workbench.validation.pipelines.generators import keeping_torch_generators

#: A module jumps about if its successive changes have a correlation below this.
_JUMPING_BELOW = -0.25


def differ(a: Tensor, b: Tensor, relative: float | None = None) -> bool:
    """Whether two tensors differ by more than a sum does when it is added in another order.

    Threads and GPUs do change that order between runs. `relative` is the largest difference that
    is allowed, as a fraction of the element's size plus the median size. The largest size would not
    do, since one masked logit of -1e9 would then hide everything.
    """
    if a.shape != b.shape or a.dtype != b.dtype:
        return True
    if a.is_nested or not a.numel():
        return False
    a, b = a.detach().to_dense(), b.detach().to_dense()
    if a.equal(b):
        return False
    if not (a.is_floating_point() or a.is_complex()):
        return True
    if relative is None:
        relative = torch.finfo(a.dtype).eps * (2 if a.element_size() <= 2 else 32)
    sizes = a.abs().nan_to_num(0, 0)
    typical = float(sizes[sizes > 0].median()) if sizes.any() else 0.0
    return not a.allclose(b, rtol=relative, atol=relative * typical, equal_nan=True)


def _values_in(thing: Any) -> list[Tensor]:
    """Return the tensors in some arguments or results, and then their arrays and floats."""
    others = [leaf for leaf in tree_leaves(thing) if isinstance(leaf, np.ndarray | float)]
    numbers = [np.array(leaf, float) for leaf in others if np.asarray(leaf).dtype.kind in "biuf"]
    dense = [tensor for tensor in tensors_in(thing) if not tensor.is_nested]
    return [*dense, *map(torch.from_numpy, numbers)]


class Recording:
    """One step of a model, recorded when this is made, against which later steps are replayed.

    PyTorch's own layers draw only through operators. So of those, only the ones in `suspects` are
    recorded, which saves much memory.
    """

    def __init__(self, call: ModelCall, suspects: Collection[str]) -> None:
        self._call = call
        self._watched = {
            name
            for name, module in call.modules.items()
            if name in {WHOLE_MODEL, *suspects} or not type(module).__module__.startswith("torch.")
        }
        self._recorded: dict[tuple[str, int, str], list[Tensor]] = {}
        #: The first values of each watched module's first output, in each step.
        self._outputs: dict[str, list[NDArray[np.float32]]] = defaultdict(list)
        self._is_first = True
        self.replay()
        self._is_first = False

    def replay(self) -> set[str]:
        """Run another step, and return the names of the modules that departed from the record."""
        self._blamed: set[str] = set()
        self._calls = Counter[str]()
        self._running = [WHOLE_MODEL]
        self._is_lost = False
        arguments = self._call.arguments()
        with self._call.stepping_in(self._around):
            # A hook on the model itself runs outside its `forward`, and may add noise too.
            self._aligned((WHOLE_MODEL, 0, "result"), self._call.run(*arguments))
        return self._blamed

    def jumps_about(self, name: str) -> bool:
        """Whether a module's output has changed from step to step as noise does."""
        outputs = self._outputs[name]
        if len({output.shape for output in outputs}) != 1:
            return False
        changes = np.diff(np.nan_to_num(outputs, posinf=0, neginf=0).astype(float), axis=0)
        earlier, later = changes[:-1], changes[1:]
        size = np.linalg.norm(earlier) * np.linalg.norm(later)
        return bool((earlier * later).sum() < _JUMPING_BELOW * size)

    def _around(
        self,
        name: str,
        forward: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        if name not in self._watched:
            return forward(*arguments, **keywords)
        self._calls[name] += 1
        number = self._calls[name]
        if not (self._is_first or self._is_lost or (name, number, "input") in self._recorded):
            return self._run_unrecorded(forward, arguments, keywords)
        arguments, keywords = self._aligned((name, number, "input"), (arguments, keywords))
        self._running.append(name)
        try:
            result = forward(*arguments, **keywords)
            if number == 1 and (values := _values_in(result)):
                self._outputs[name].append(sample_of(values[0].to_dense()))
            return self._aligned((name, number, "output"), result)
        finally:
            self._running.pop()

    def _run_unrecorded(
        self, forward: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Make a call that the first step did not make. That is the caller's doing alone."""
        self._blamed.add(self._running[-1])
        self._is_lost = True
        result = forward(*arguments, **keywords)
        self._is_lost = False
        return result

    def _aligned(self, key: tuple[str, int, str], thing: Any) -> Any:
        """Return these arguments or results as they were recorded, and blame any difference."""
        values = _values_in(thing)
        if self._is_first:
            self._recorded[key] = [value.detach().clone() for value in values]
            return thing
        if self._is_lost:
            return thing
        recorded = self._recorded.get(key, [])
        if [value.shape for value in values] != [value.shape for value in recorded]:
            # Nothing can be put back, so all later differences may stem from this one.
            self._blamed.add(self._running[-1])
            self._is_lost = True
            return thing
        replacements = {
            id(value): then.clone().requires_grad_(value.requires_grad).clone()
            for value, then in zip(values, recorded, strict=True)
            if differ(then, value)
        }
        if not replacements:
            return thing
        self._blamed.add(self._running[-1])
        aligned = tree_map_only(Tensor, lambda value: replacements.get(id(value), value), thing)
        # A tensor that lies inside an object of the user's own class cannot be replaced.
        self._is_lost = any(map(differ, recorded, _values_in(aligned)))
        return aligned


class Departures(NamedTuple):
    """The modules whose outputs differ for equal inputs, by the reason for it."""

    noisy: set[str]
    stateful: set[str]


def find_departures(
    call: ModelCall,
    *,
    training: bool,
    replays: int,
    suspects: set[str],
    known_noisy: set[str],
    steerings: Sequence[AbstractContextManager[Any]] = (),
) -> Departures:
    """Replay a step so many times. A departure of a module in `known_noisy` is taken for noise.

    In training, each step starts from one state of PyTorch's global generators, so that only other
    noise departs. Each of `steerings` gets one more replay, which runs inside it.
    """
    around_step = keeping_torch_generators if training else nullcontext

    def replayed(*, restarting: bool) -> tuple[Recording, set[str]]:
        departing = set()
        call.start(training=training)
        with around_step():
            recording = Recording(call, suspects)
        for _ in range(replays):
            if restarting:
                call.start(training=training)
            with around_step():
                departing |= recording.replay()
        return recording, departing

    recording, departing = replayed(restarting=False)
    noisy = {name for name in departing if name in known_noisy or recording.jumps_about(name)}
    for steering in steerings:
        with steering:
            noisy |= recording.replay() & known_noisy
    del recording  # It holds the activations of a whole step.
    if departing - noisy or call.is_in_lockstep:
        noisy |= replayed(restarting=True)[1]
    return Departures(noisy, departing - noisy)
