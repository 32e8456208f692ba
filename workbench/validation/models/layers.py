"""Which of a model's modules are dropout layers, the rates that they state, and their probes."""

import numbers
import re
from dataclasses import dataclass
from typing import NamedTuple

from torch.nn import Module

from workbench.validation.independence.links import has_clear_order
from workbench.validation.models.probing import Example, Factors, Mask, probe

#: The names under which modules keep their rate: `p`, `rate`, `dropout`, `drop_prob`, `p_drop`,
#: `keep_prob` and their like. A name with any further word, such as `attention_dropout`, may
#: belong to some other part of the model.
_CHANCE = "(p|prob|probability|rate|ratio)"
_ACTION = "(drop|dropout|drop_?path|keep)"
_RATE_NAME = re.compile(f"_?(p|prob|rate|{_ACTION}(_?{_CHANCE})?|{_CHANCE}_{_ACTION})")

#: A probe makes the first number of calls with each input, or the second if each call makes fewer
#: decisions than `_FEW_DECISIONS`.
_CALLS = 32
_MANY_CALLS = 512
_FEW_DECISIONS = 256


class StatedRate(NamedTuple):
    """The attribute in which a module states its rate, and the value that it has."""

    attribute: str
    value: float

    @property
    def chance(self) -> float:
        """The chance of a drop. Some modules state the chance of keeping instead."""
        return 1 - self.value if "keep" in self.attribute else self.value

    @property
    def text(self) -> str:
        return f"{self.attribute}={self.value:.4g}"


def is_chance(value: object) -> bool:
    return (
        isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
    )


def stated_rate(module: Module) -> StatedRate | None:
    """Return the module's own rate. If it has several, `p` is preferred, and then a drop's."""
    stated = {
        name: float(value)
        for name, value in vars(module).items()
        if _RATE_NAME.fullmatch(name) and is_chance(value)
    }
    if not stated:
        return None
    name = min(stated, key=lambda name: (name != "p", "drop" not in name))
    return StatedRate(name, stated[name])


def is_named_as_dropout(module: Module) -> bool:
    """Whether the module's class, or one that it derives from, has "drop" in its name."""
    return any("drop" in sort.__name__.lower() for sort in type(module).__mro__)


def may_be_dropout(module: Module) -> bool:
    return is_named_as_dropout(module) or stated_rate(module) is not None


@dataclass(frozen=True)
class Layer:
    """A module that may be a dropout layer, with what it did to the probes in one mode."""

    module: Module
    example: Example
    behaviour: Mask | Factors | None
    #: This is the behaviour if it is a mask whose decisions look independent. Masks of patches,
    #: as in DropBlock and Cutout, are left out: their `p` is not the fraction that is dropped.
    mask: Mask | None


def probed(module: Module, example: Example, *, training: bool) -> Layer:
    """Probe a module in the mode that it is in."""
    behaviour = probe(module, example, _CALLS if training else 4)
    rate = stated_rate(module)
    should_drop = training and rate is not None and rate.chance > 0
    if should_drop and isinstance(behaviour, Mask) and behaviour.dropped.shape[1] < _FEW_DECISIONS:
        behaviour = probe(module, example, _MANY_CALLS)
    mask = None
    if isinstance(behaviour, Mask):
        # The call with the most drops is the one in which patches would show best.
        fullest = behaviour.dropped[behaviour.dropped.sum(axis=1).argmax()]
        mask = None if has_clear_order(fullest) else behaviour
    return Layer(module, example, behaviour, mask)
