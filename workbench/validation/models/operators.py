"""Seeing each random operator that a model runs, and following its noise to the data.

PyTorch breaks every call down into *operators*, such as `bernoulli_` and `mul`, and a *dispatch
mode* is called in place of each. Operators that may draw carry a tag. The tag is not enough, since
attention has it even with no dropout, so we also require that the generator's state has changed.

A draw is seldom the mask itself. In `x * (torch.rand_like(x) > p)` it is a uniform, and only the
product shows which elements are dropped. So we give the memory of each tensor an *origin*:

    data       it depends on the inputs or the weights
    constant   it was made from nothing, as by `torch.ones`
    a draw     it depends on that draw, and on no data

An operator's results take their origin from its arguments. Where a draw meets data in an
operator such as `mul`, the noise is being *applied*, and `applying.py` reads off the mask. From
there on, `trails.py` follows the result.

Memory that has no origin came from outside: from NumPy during this step, or from before the step.
It may be noise or a constant, such as a table of positions. We follow it in the same way, and
`sources.py` decides later.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from workbench.validation.models import applying
from workbench.validation.models.calling import numbers_in_running_code, tensors_in
from workbench.validation.models.draws import (
    SAMPLE_SIZE,
    Draw,
    Place,
    fingerprint_of,
    sample_of,
)
from workbench.validation.models.trails import WAYS_OUT, Trails, memory_of
from workbench.validation.pipelines.generators import generator_state, global_generators

Origin: TypeAlias = Draw | Literal["data", "constant"]

#: Calling an operator under a dispatch mode takes as long as reading about this many elements.
_WORK_OF_A_CALL = 100_000
#: The factors that a module's code uses are compared to within this.
_TOLERANCE = 1e-5
_TOLERANCE_IN_16_BITS = 0.008


def _name(operator: Any) -> str:
    return str(operator.overloadpacket.__name__)


def _generator_of(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Return the generator that a random operator will use."""
    for argument in (*arguments, *keywords.values()):
        if isinstance(argument, torch.Generator):
            return argument
    first = next(tensors_in(arguments), None)
    device = torch.device(keywords.get("device") or ("cpu" if first is None else first.device))
    if device.type == "cpu":
        return torch.default_generator
    if device.type != "cuda":
        raise ValueError(f"a model on {device.type} cannot be audited; move it to the CPU")
    torch.cuda.init()
    card = torch.cuda.current_device() if device.index is None else device.index
    return torch.cuda.default_generators[card]


def _parameters_of(operator: Any, arguments: tuple[Any, ...]) -> Iterable[Tensor]:
    """Return the tensors that decide a random operator's law, and not merely its shape."""
    first_gives_shape = _name(operator).endswith(("_", "_like")) or operator._overloadname == "p"
    return tensors_in(arguments[1:] if first_gives_shape else arguments)


def _claim_to_be_noise(draw: Draw) -> tuple[int, int]:
    """Rank the draws that a tensor depends on. A stored tensor is most likely a constant."""
    return ("stored", "imported", "operator").index(draw.sighting), draw.step


class OutermostFunction(TorchFunctionMode):  # type: ignore[misc]
    """Remembers which of PyTorch's functions the model itself called, such as `dropout`."""

    def __init__(self, trails: Trails) -> None:
        super().__init__()
        self.name = ""
        self.tensor_count = 0
        self._trails = trails

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        # PyTorch turns this mode off during the call, so inner functions do not come here.
        self.name = getattr(function, "__name__", "")
        self.tensor_count = sum(isinstance(leaf, Tensor) for leaf in tree_leaves(arguments))
        if self.name in WAYS_OUT:
            self._trails.arrive(arguments[:1])
        try:
            return function(*arguments, **keywords or {})
        finally:
            self.name = ""
            self.tensor_count = 0


class OperatorWatcher(TorchDispatchMode):  # type: ignore[misc]
    """Adds to `draws` each random operator, and each tensor from outside that is applied.

    `module` gives the name of the module that is running, and `place` adds the line of source.
    """

    def __init__(
        self, draws: list[Draw], module: Callable[[], str], place: Callable[[], Place]
    ) -> None:
        super().__init__()
        self.trails = Trails()
        self.function = OutermostFunction(self.trails)
        self.step = 0
        #: This is set while the audit runs operators of its own.
        self.is_paused = False
        #: The elements that operators have read, which measures the cost without a clock.
        self.work = 0
        #: For each module, the numbers by which its own code has multiplied a tensor.
        self._factors: dict[str, set[float]] = defaultdict(set)
        self._uses_16_bits = False
        self._draws = draws
        self._module = module
        self._place = place
        self._latest_use: dict[int, tuple[Draw, Draw]] = {}
        self._our_last_seed: int | None = None
        self._origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()

    def mark(self, tensors: Iterable[Tensor], origin: Origin) -> None:
        for tensor in tensors:
            if (memory := memory_of(tensor)) is not None:
                self._origins[memory] = origin

    def has_factor(self, module: str, wanted: float) -> bool:
        """Whether a module's own code has multiplied a tensor by this number."""
        tolerance = _TOLERANCE_IN_16_BITS if self._uses_16_bits else _TOLERANCE
        return any(math.isclose(each, wanted, rel_tol=tolerance) for each in self._factors[module])

    def _origin(self, tensor: Tensor) -> Origin:
        memory = memory_of(tensor)
        if memory is None:
            return "data"
        if memory not in self._origins:
            # Its place will be where it is applied.
            self._origins[memory] = Draw(Place("", ""), self.step, "stored", "a stored tensor")
        return self._origins[memory]

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if any(sort.__torch_dispatch__ is not Tensor.__torch_dispatch__ for sort in types):
            return NotImplemented  # A subclass turns the call into plain ones, which come back.
        name = _name(operator)
        if self.is_paused:
            return operator(*arguments, **keywords)
        # Our dropout takes its seed in one operator, and is a pure function of it in the next.
        is_ours = operator.namespace == "workbench"
        if is_ours and name == "draw_seed":
            seed = operator(*arguments, **keywords)
            self._our_last_seed = int(seed)
            return seed
        if torch.Tag.nondeterministic_seeded in operator.tags:
            return self._run_random(operator, arguments, keywords)
        action = name.strip("_").removesuffix("_impl")
        if action in ("mul", "div"):
            self._see_factor(action, arguments)
        applied: list[Draw] = []
        if action in applying.ELEMENTWISE:
            applied = self._see_elementwise(action, arguments)
        elif action in applying.OVERWRITING:
            applied = self._see_overwriting(operator, arguments, keywords)
        result = operator(*arguments, **keywords)
        if is_ours and name == "dropout":
            applied = [self._see_our_dropout(result[1], *arguments)]
        self._pass_on_origin(operator, list(tensors_in((arguments, keywords))), result)
        for draw in applied:
            self.trails.start(draw.place, tensors_in(result))
        return result

    def _pass_on_origin(self, operator: Any, given: list[Tensor], result: Any) -> None:
        name = _name(operator)
        self.work += _WORK_OF_A_CALL
        if name == "lift_fresh":  # This is how a NumPy array or a list becomes a tensor.
            self.mark(given, Draw(self._place(), self.step, "imported", "an array"))
        if operator.is_view:
            return
        self.work += sum(tensor.numel() for tensor in given)
        if name.endswith("_like") or name.startswith("new_"):  # These read only the shape.
            given = []
        elif name == "copy_" and given[0].nbytes == given[0].untyped_storage().nbytes():
            given = given[1:]
        if torch.Tag.dynamic_output_shape in operator.tags:  # Python can read the result's length.
            self.trails.arrive(given)
        self.trails.pass_on(given, list(tensors_in(result)))
        origins = [self._origin(tensor) for tensor in given]
        draws = [origin for origin in origins if isinstance(origin, Draw)]
        if "data" in origins or not draws:
            self.mark(tensors_in(result), "data" if "data" in origins else "constant")
        else:
            self.mark(tensors_in(result), max(draws, key=_claim_to_be_noise))

    def _new_draw(self, state: bytes, maker: str) -> Draw:
        draw = Draw(self._place(), self.step, "operator", maker, fingerprint_of(state))
        draw.numbers_in_code = numbers_in_running_code()
        self._draws.append(draw)
        return draw

    def _run_random(self, operator: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        generator = _generator_of(arguments, keywords)
        state = generator_state(generator)
        parameters = [self._origin(tensor) for tensor in _parameters_of(operator, arguments)]
        result = operator(*arguments, **keywords)
        if generator_state(generator) == state:
            self._pass_on_origin(operator, list(tensors_in(arguments)), result)
            return result
        draw = self._new_draw(state, self.function.name or _name(operator))
        # A dropout function takes one tensor, and a sampler may take two parameters.
        draw.is_fused = self.function.tensor_count > 2
        draw.is_global = any(generator is each for each in global_generators().values())
        if generator is torch.default_generator:
            draw.global_seed = generator.initial_seed()
        results = list(tensors_in(result))
        self.trails.pass_on(_parameters_of(operator, arguments), results)
        if _name(operator) == "native_dropout":
            applying.record_mask(draw, ~results[1])
            draw.applied_in = self._module()
            draw.sample = sample_of(results[1])
        elif len(results) == 1 and "data" not in parameters:
            draw.sample = sample_of(results[0])
        is_pure_noise = "data" not in parameters
        self.mark(results, draw if is_pure_noise else "data")
        # An operator such as `torch.normal(x, 0.1)` draws the noise and applies it in one go.
        if not is_pure_noise and results[0].is_floating_point():
            self.trails.start(draw.place, results)
        return result

    def _see_our_dropout(
        self, bits: Tensor, x: Tensor, seed: Tensor, p: float, noise_shape: Any, shard: Any
    ) -> Draw:
        # Ranks that hold different parts of one array rightly have the same seed.
        draw = self._new_draw(repr((int(seed), shard)).encode(), "workbench dropout")
        draw.is_global = int(seed) == self._our_last_seed
        lengths = zip(reversed(noise_shape or x.shape), reversed(x.shape), strict=False)
        draw.decisions = math.prod(1 if given == 1 else length for given, length in lengths)
        kept = np.unpackbits(bits.cpu().numpy(), count=draw.decisions, bitorder="little")
        draw.dropped = draw.decisions - int(kept.sum())
        draw.sample = kept[:SAMPLE_SIZE].astype(np.float32)
        draw.mask = draw.sample == 0
        draw.applied_in = self._module()
        draw.has_effect = draw.dropped > 0
        return draw

    # Following the noise to the data.

    def _add_factor(self, factor: float) -> None:
        # The factors inside a dropout function are no part of the module's own code.
        if "dropout" not in self.function.name:
            self._factors[self._module()].add(factor)

    def _see_factor(self, name: str, arguments: Any) -> None:
        """Note a product or a quotient with a single number, which may be a dropout's scale."""
        for position, operand in enumerate(arguments[:2]):
            if isinstance(operand, Tensor):
                self._uses_16_bits |= operand.is_floating_point() and operand.element_size() <= 2
            is_single = isinstance(operand, Tensor) and operand.numel() == 1
            number = operand.item() if is_single else operand
            if isinstance(number, int | float) and number:
                self._add_factor(1 / number if name == "div" and position == 1 else number)

    def _see_elementwise(self, name: str, arguments: Any) -> list[Draw]:
        """Note and return the draws that an elementwise operator is about to apply to the data."""
        applied = []
        origins = [self._origin(a) if isinstance(a, Tensor) else "constant" for a in arguments]
        is_data = [origin == "data" for origin in origins]
        for position, origin in enumerate(origins):
            if isinstance(origin, Draw) and any(is_data):
                draw = self._draw_in_this_step(origin)
                effect = applying.elementwise_effect(name, arguments, position, is_data, draw)
                # A token's id that is set to zero is no value that a scale could make up for.
                if not arguments[is_data.index(True)].is_floating_point():
                    effect = effect._replace(drops_to_zero=False)
                applying.record(draw, effect, self._module())
                if effect.scale:
                    self._add_factor(effect.scale)
                applied.append(draw)
        return applied

    def _see_overwriting(
        self, operator: Any, arguments: Any, keywords: dict[str, Any]
    ) -> list[Draw]:
        """Note and return a draw that chooses where a constant is written into the data."""
        target, *others = tensors_in(arguments)
        origins = [self._origin(tensor) for tensor in others]
        if self._origin(target) != "data" or "data" in origins or not target.is_floating_point():
            return []
        if not (origins and isinstance(indices := origins[0], Draw)):
            return []
        draw = self._draw_in_this_step(indices)
        effect = applying.overwriting_effect(operator, arguments, keywords)
        applying.record(draw, effect, self._module())
        return [draw]

    def _draw_in_this_step(self, origin: Draw) -> Draw:
        """Return the record that stands for this noise in the present step."""
        if origin.sighting == "operator" and origin.step == self.step:
            return origin
        # Either the model has stored the noise of an earlier step, or the tensor is from outside.
        _, latest = self._latest_use.get(id(origin), (None, None))
        if latest is None or latest.step != self.step:
            place = self._place() if origin.sighting == "stored" else origin.place
            latest = replace(origin, step=self.step, place=place)
            self._draws.append(latest)
            # The origin is held beside its id, so that no later draw can be given that id.
            self._latest_use[id(origin)] = (origin, latest)
        return latest
