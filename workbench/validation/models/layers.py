"""Which of a model's modules are dropout layers, the rates that they state, and their probes."""

import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module

from workbench.validation.independence.links import has_clear_order
from workbench.validation.models.probing import Example, Factors, Mask, probe

#: The names under which modules keep their rate: `p`, `rate`, `dropout`, `drop_prob`, `p_drop`,
#: `keep_prob` and their like. A name with any further word, such as `attention_dropout`, may
#: belong to some other part of the model, so it is only a *possible* rate.
_CHANCE = "(p|prob|probability|rate|ratio)"
_ACTION = "(drop|dropout|drop_?path|keep)"
_RATE_NAME = re.compile(f"_?(p|prob|rate|{_ACTION}(_?{_CHANCE})?|{_CHANCE}_?{_ACTION})")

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


def _chances(attributes: Mapping[str, Any]) -> dict[str, float]:
    """Return those attributes that are numbers from 0 to 1. A tensor of one fixed value counts."""
    chances = {}
    for name, value in attributes.items():
        is_fixed_tensor = type(value) is Tensor and value.numel() == 1 and not value.requires_grad
        number = value.item() if is_fixed_tensor else value
        if isinstance(number, numbers.Real) and not isinstance(number, bool):
            chances[name] = float(number)
    return {name: number for name, number in chances.items() if 0 <= number <= 1}


def _own_chances(module: Module) -> dict[str, float]:
    return _chances(vars(module) | dict(module.named_buffers(recurse=False)))


def chances_in_reach(module: Module) -> dict[str, float]:
    """Return by name each number from 0 to 1 that a module or its `config` holds."""
    config = vars(module).get("config")
    in_config = _chances(config if isinstance(config, dict) else getattr(config, "__dict__", {}))
    return _own_chances(module) | {f"config.{name}": value for name, value in in_config.items()}


def stated_rate(module: Module) -> StatedRate | None:
    """Return the module's own rate. If it has several, `p` is preferred, and then a drop's."""
    chances = _own_chances(module)
    names = [name for name in chances if _RATE_NAME.fullmatch(name)]
    if not names and is_named_as_dropout(module):
        names = [name for name in chances if "drop" in name]
    if not names:
        return None
    name = min(names, key=lambda name: (name != "p", "drop" not in name))
    return StatedRate(name, chances[name])


def possible_rates(module: Module) -> list[StatedRate]:
    """Return the numbers in a module's reach that have "drop" in their names, one for each value.

    A value is left out if it, or 1 minus it, is there under some other name too, such as
    `mask_ratio`. A mask with that rate need be no dropout at all.
    """
    chances = chances_in_reach(module)
    others = [value for name, value in chances.items() if "drop" not in name]
    rates = {value: StatedRate(name, value) for name, value in chances.items() if "drop" in name}
    return [
        rate
        for value, rate in rates.items()
        if 0 < value < 1
        and not any(math.isclose(other, each) for other in others for each in (value, 1 - value))
    ]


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
