"""Reading off what some noise does at the moment when an operator applies it to the data.

There are many ways to write one mask, such as `x * keep`, `x.masked_fill(drop, 0)`,
`torch.where(keep, x, 0)` and `x[drop] = 0`. Each becomes the same thing here: an array that is True
for each dropped element.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.validation.models.calling import tensors_in
from workbench.validation.models.draws import Draw, constant_axes, sample_of, without_copies

#: The operators that work element by element, and those that overwrite chosen elements of their
#: first argument. An operator that works in place has an underscore after its name.
ELEMENTWISE = ("mul", "div", "add", "sub", "rsub", "addcmul", "lerp", "where", "masked_fill")
OVERWRITING = ("index_put", "index_fill", "scatter")
#: No model writes this number, so it shows which elements an operator has left alone.
_UNTOUCHED = 113
#: Adding a number below this to a score gives it a weight of zero in a softmax.
_SILENCING = -1000


class Effect(NamedTuple):
    """The noise as it met the data. The other fields are for noise that is a mask."""

    noise: Tensor
    dropped: Tensor | None = None
    drops_to_zero: bool = True
    #: The factor for the elements that are not dropped, if that is a part of the mask.
    scale: float | None = None


def _is_zero(filling: Any) -> bool:
    return not torch.as_tensor(filling).any()


def _distinct_part(noise: Tensor, draw: Draw) -> Tensor:
    """Leave out the copies of a decision that is shared along an axis."""
    if draw.sighting != "operator":
        return without_copies(noise, constant_axes(noise))
    # We saw the draw's own shape, so only `expand` can have made copies. Looking for constant axes
    # would also shrink a small mask that happens to drop nothing, and so bias its rate.
    return without_copies(noise, tuple(i for i, step in enumerate(noise.stride()) if step == 0))


def elementwise_effect(
    name: str, arguments: Any, position: int, is_data: list[bool], draw: Draw
) -> Effect:
    """Describe the noise at this position among the arguments of an elementwise operator."""
    noise = _distinct_part(arguments[position].detach(), draw)
    if name == "masked_fill" and position == 1:
        return Effect(noise, noise, _is_zero(arguments[2]))
    if name == "where" and position == 0 and is_data[1] != is_data[2]:
        filling = arguments[2] if is_data[1] else arguments[1]
        return Effect(noise, ~noise if is_data[1] else noise, _is_zero(filling))
    if name == "mul" and noise.numel() and not noise.is_complex():
        largest = noise.max()
        if ((noise == 0) | (noise == largest)).all():
            return Effect(noise, noise == 0, scale=float(largest))
    if name == "add" and noise.numel() and noise.is_floating_point():
        lowest = noise.min()
        if lowest < _SILENCING and ((noise == 0) | (noise == lowest)).all():
            return Effect(noise, noise != 0, drops_to_zero=False)
    return Effect(noise)


def overwriting_effect(operator: Any, arguments: Any, keywords: dict[str, Any]) -> Effect:
    """Find the elements that an operator overwrites, by running it on a tensor of our own."""
    marked = operator(torch.full_like(arguments[0], _UNTOUCHED), *arguments[1:], **keywords)
    is_written = marked != _UNTOUCHED
    chooser = list(tensors_in(arguments))[1]
    if chooser.dtype == torch.bool:
        return Effect(chooser, chooser, _is_zero(marked[is_written]))
    # Indices do not say how many decisions were made, so they give no rate.
    return Effect(without_copies(is_written, constant_axes(is_written)))


def record_mask(draw: Draw, dropped: Tensor, *, drops_to_zero: bool = True) -> None:
    draw.decisions = dropped.numel()
    draw.dropped = int(dropped.sum())
    draw.mask = sample_of(dropped).astype(bool)
    draw.drops_to_zero = drops_to_zero
    draw.has_effect |= draw.dropped > 0


def record(draw: Draw, effect: Effect, module: str) -> None:
    """Note on a draw that it has been applied in this module. It may have been before."""
    if draw.mask is not None:
        # In `m * a + (1 - m) * b`, as in zoneout and CutMix, the mask chooses and drops nothing.
        if effect.dropped is not None and np.array_equal(sample_of(effect.dropped), ~draw.mask):
            draw.decisions = draw.dropped = 0
        return
    draw.applied_in = module
    if draw.sighting != "operator":
        draw.sample = sample_of(effect.noise)
    if effect.dropped is None:
        draw.has_effect |= bool((effect.noise != effect.noise.reshape(-1)[:1]).any())
    else:
        record_mask(draw, effect.dropped, drops_to_zero=effect.drops_to_zero)
