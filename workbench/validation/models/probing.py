"""Calling a dropout layer alone, to see its mask and its scale.

Inside a model, a layer's input hides much: an element that is already zero shows no decision, and a
layer that drops whole samples makes only a few decisions in a step. So we call the layer many
times, on a large input whose elements are all 1, and then on one whose elements are all 3.

A layer that applies a mask then gives just two values for each input. The value that does not
depend on the input is that of a dropped element. The other two lie on a line,

    kept output = scale * input + shift,

where plain dropout has no shift and drops to 0, and alpha dropout has a shift.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_map_only

from workbench.validation.models.draws import Place, constant_axes, without_copies

#: A probe has about this many elements. If one sample has more than the second number, each of its
#: axes is cut to the third.
_ELEMENTS = 2**14
_SMALL_SAMPLE = 2**10
_LONGEST_AXIS = 8
#: If the input cannot be made small, the calls are cut to this many elements in all.
_MOST_ELEMENTS = 2**23


class Example(NamedTuple):
    """One call that a module got inside the model, from which a probe's calls are made."""

    place: Place
    #: The first argument's shape, dtype and device, and the other arguments.
    shape: tuple[int, ...]
    dtype: Any
    device: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    #: The name under which the first argument was passed, if it was passed by name.
    keyword: str | None

    @classmethod
    def of(
        cls, place: Place, x: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Self:
        keyword = None if arguments else next(iter(keywords))
        others = {name: value for name, value in keywords.items() if name != keyword}
        rest, others = tree_map_only(Tensor, Tensor.detach, (arguments[1:], others))
        return cls(place, tuple(x.shape), x.dtype, x.device, rest, others, keyword)

    def run(self, module: Module, x: Tensor) -> Any:
        """Call the module as in this example, but with `x` as its first argument."""
        if self.keyword is None:
            return module(x, *self.arguments, **self.keywords)
        return module(**{self.keyword: x}, **self.keywords)

    def filled(self, shape: tuple[int, ...], value: float) -> Tensor:
        return torch.full(shape, value, dtype=self.dtype, device=self.device)

    @property
    def tolerance(self) -> float:
        """The relative error that rounding may cause in a layer's output."""
        return max(4 * float(torch.finfo(self.dtype).eps), 1e-4)


@dataclass(frozen=True)
class Mask:
    """What a layer that applies a mask has done to the probes."""

    #: One row for each call, and one column for each decision. True means dropped.
    dropped: NDArray[np.bool_]
    #: The axes of the input along which elements share a decision.
    shared_axes: tuple[int, ...]
    dropped_value: float
    #: These are None if every element was dropped.
    scale: float | None
    shift: float | None

    @property
    def drops_some(self) -> bool:
        return bool(self.dropped.any())


@dataclass(frozen=True)
class Factors:
    """The factors by which some other noisy layer has multiplied the elements of the probes."""

    #: One row for each call.
    values: NDArray[np.float64]


def _probe_shape(module: Module, example: Example) -> tuple[int, ...]:
    """Choose a shape that the module takes. Its first axis is long, for masks of whole samples."""
    shape = example.shape
    shortened = tuple(min(length, _LONGEST_AXIS) for length in shape[1:])
    # A layer may depend on its width, so a small input keeps all but its first axis.
    for inner in (shape[1:] if math.prod(shape[1:]) <= _SMALL_SAMPLE else shortened, shape[1:]):
        candidate = (max(_ELEMENTS // max(math.prod(inner), 1), 2), *inner)
        try:
            if shape and example.run(module, example.filled(candidate, 1)).shape == candidate:
                return candidate
        except Exception:  # The module insists on some length, in whichever way it says so.
            continue
    return shape


def _outputs(module: Module, example: Example, x: Tensor, calls: int) -> Tensor:
    """Return the outputs of many calls on one input, stacked along a new first axis."""
    calls = min(max(_MOST_ELEMENTS // x.numel(), 2), calls)
    outputs = [example.run(module, x.clone()).detach() for _ in range(calls)]
    return torch.stack(outputs).to("cpu", torch.float64)


def _two_values(outputs: Tensor, tolerance: float) -> tuple[float, float] | None:
    """Return the lowest and the highest output, or None if there is any other between them."""
    low, high = outputs.min(), outputs.max()
    is_either = outputs.isclose(low, rtol=tolerance) | outputs.isclose(high, rtol=tolerance)
    return (float(low), float(high)) if bool(is_either.all()) else None


def _as_mask(for_one: Tensor, for_three: Tensor, tolerance: float) -> Mask | None:
    """Read the outputs for the inputs 1 and 3 as a mask, if they are one."""
    values_for_one = _two_values(for_one, tolerance)
    values_for_three = _two_values(for_three, tolerance)
    if values_for_one is None or values_for_three is None:
        return None

    def is_same(a: float, b: float) -> bool:
        return math.isclose(a, b, rel_tol=tolerance)

    common = [a for a in values_for_one if any(is_same(a, b) for b in values_for_three)]
    # With no common value, either nothing was dropped, or a rare drop came with one input only.
    drops_nothing = is_same(*values_for_one) and is_same(*values_for_three)
    if not (common or drops_nothing or 0 in (*values_for_one, *values_for_three)):
        return None
    dropped_value = common[0] if common else 0.0
    kept_one = [value for value in values_for_one if not is_same(value, dropped_value)]
    kept_three = [value for value in values_for_three if not is_same(value, dropped_value)]
    scale = (kept_three[0] - kept_one[0]) / 2 if kept_one and kept_three else None
    shift = None if scale is None else kept_one[0] - scale

    outputs = torch.cat([for_one, for_three])
    dropped = outputs.isclose(torch.tensor(dropped_value, dtype=torch.float64), rtol=tolerance)
    axes = tuple(axis for axis in constant_axes(dropped) if axis)  # Axis 0 counts the calls.
    decisions = without_copies(dropped, axes).reshape(len(dropped), -1).numpy()
    return Mask(decisions, tuple(axis - 1 for axis in axes), dropped_value, scale, shift)


def probe(module: Module, example: Example, calls: int) -> Mask | Factors | None:
    """Call a module so often with each constant input. None means that it cannot be run alone."""
    if not math.prod(example.shape):
        return None
    shape = _probe_shape(module, example)
    try:
        for_one = _outputs(module, example, example.filled(shape, 1), calls)
        for_three = _outputs(module, example, example.filled(shape, 3), calls)
    except Exception:  # It may need state that only its place in the model gives it.
        return None
    if mask := _as_mask(for_one, for_three, example.tolerance):
        return mask
    factors = torch.cat([for_one, for_three / 3])
    axes = tuple(axis for axis in constant_axes(factors) if axis)
    return Factors(without_copies(factors, axes).reshape(len(factors), -1).numpy())
