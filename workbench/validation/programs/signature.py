"""A program's signature, such as "rng, loc=0, scale=1, size", and how values are matched to it.

Four names have a meaning of their own. `rng` says that the sampler draws from the adapter's
generator, and `seed` that it starts a generator of its own from that number. `training` is a
dropout's switch, and `grad` says that a dropout can also give its gradient. Every other name is a
*parameter*, which gets its value from the validator, from the user, or from its default.
"""

import ast
import math
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.validation.programs.failures import ProgramError
from workbench.validation.programs.protocol import Value
from workbench.validation.values.arguments import is_numeric, to_numpy
from workbench.validation.values.wording import literal

RNG, SEED, TRAINING, GRAD = _SPECIAL_NAMES = "rng", "seed", "training", "grad"
SIZE = "size"
_MOST_QUOTED_VALUES = 8


def read_value(text: str) -> Any:
    """Read a number, or a list of numbers in brackets, as a signature or a command gives it."""
    for read in (int, float, ast.literal_eval):
        try:
            return read(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    raise ValueError(f"{text!r} is no number, nor a list of numbers such as [0.25, 0.75]")


def as_sent(name: str, value: Any) -> Value:
    """Turn an argument into what the protocol carries: an int64, or an array of float64."""
    if isinstance(value, numbers.Integral | np.bool_):
        if not -(2**63) <= int(value) < 2**63:
            raise ProgramError(f"{name} must fit a signed integer of 64 bits, but is {value}")
        return int(value)
    array = to_numpy(name, value)
    if not is_numeric(array):
        raise ProgramError(
            f"a program takes numbers and arrays of numbers, but {name} is {reprlib.repr(value)}"
        )
    return array.astype(np.float64)


def in_words(arguments: Mapping[str, Value]) -> str:
    """Write the arguments for a message, as in "probs=[0.5, 0.5], size=9"."""

    def written(value: Value) -> str:
        if isinstance(value, int):
            return str(value)
        if math.prod(value.shape) > _MOST_QUOTED_VALUES:
            return f"an array of shape {value.shape}"
        return literal(value.tolist())

    return ", ".join(f"{name}={written(value)}" for name, value in arguments.items())


class Signature:
    """The names that a program has declared. `owner` is what a message calls the program."""

    def __init__(self, text: str, owner: str) -> None:
        self.names: list[str] = []
        self.defaults: dict[str, Any] = {}
        self._has = f"{owner} has the signature {text!r}"
        for part in text.split(","):
            name, has_default, default = (each.strip() for each in part.partition("="))
            if not (name.isascii() and name.isidentifier()) or name in self.names:
                raise ProgramError(
                    f"{self._has}, but a signature lists different names, with commas between "
                    "them and any default a single number, as in 'rng, loc=0, scale=1, size'"
                )
            self.names.append(name)
            if has_default:
                try:
                    self.defaults[name] = read_value(default)
                except ValueError as error:
                    raise ProgramError(f"{self._has}, but {error}") from None
        self.parameters = [name for name in self.names if name not in _SPECIAL_NAMES]
        if RNG in self.names and SEED in self.names:
            raise ProgramError(f"{self._has}, but it may name only one of rng and seed")

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def require_known(self, given: Mapping[str, Any]) -> None:
        """Raise unless the user's values are all for names that can be given one."""
        for name in given:
            if name not in self or name in (RNG, SEED, GRAD):
                raise ProgramError(f"{self._has}, so it has no parameter {name!r} to set")

    def first_names(self, count: int, fixed: Mapping[str, Any]) -> list[str]:
        """Name the first so many parameters that are not `fixed`."""
        free = [name for name in self.parameters if name not in fixed]
        if count > len(free):
            raise ProgramError(f"{self._has}, which has no room for {count} more arguments")
        return free[:count]

    def names_for_values(self, count: int, fixed: Mapping[str, Any]) -> list[str]:
        """Say which parameters get so many values that have no names.

        They go in order to the parameters that are not `fixed`, except that the size comes last,
        even if there are too few values for those before it.
        """
        names = self.first_names(count, fixed)
        if count and SIZE in self and SIZE not in fixed:
            return [*self.first_names(count - 1, {**fixed, SIZE: None}), SIZE]
        return names

    def names_for_call(self, call: Sequence[str], fixed: Mapping[str, Any]) -> list[str]:
        """Say which parameters get the values that the validator passes under the names in `call`.

        A value goes to the parameter of its own name. Any others go, in order, to those left.
        """
        passed = ", ".join(call)
        free = [name for name in self.parameters if name not in fixed]
        if clashing := [name for name in call if name in fixed]:
            raise ProgramError(f"the validator chooses {clashing[0]}, so it cannot be set")
        unmatched = [name for name in call if name not in free]
        spare = [name for name in free if name not in call]
        if SIZE in unmatched or len(unmatched) not in (0, len(spare)):
            advice = ". It must take a size, and give so many draws" if SIZE in unmatched else ""
            raise ProgramError(f"{self._has}, but is to be called with {passed}{advice}")
        renamed = dict(zip(unmatched, spare, strict=False))
        names = [renamed.get(name, name) for name in call]
        if missing := [name for name in free if name not in (*names, *self.defaults)]:
            name = missing[0]
            advice = f"Add --parameter {name}=VALUE, or in Python parameters={{{name!r}: VALUE}}"
            if missing == ["seeds", "steps"]:
                advice = "Add --seeded, or in Python seeded=True"
            raise ProgramError(f"{self._has}, but is called with only {passed}. {advice}")
        return names

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Value]:
        """Add the defaults to these values. A value of None is switched off, and is left out."""
        values = {TRAINING: 1} | self.defaults | dict(given)
        if missing := [name for name in self.parameters if name not in values]:
            raise ProgramError(f"{self._has}, but was given no {missing[0]}")
        return self.sendable(values)

    def sendable(self, values: Mapping[str, Any]) -> dict[str, Value]:
        """Convert those values that the signature names, and put them in its order."""
        names = [name for name in self.names if values.get(name) is not None]
        return {name: as_sent(name, values[name]) for name in names}
