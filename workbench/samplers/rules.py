"""Rules about the values in arrays, enforced in the same words wherever the arrays live."""

from functools import partial
from typing import Any

import numpy as np

from workbench.backends.protocol import Parameter, Rule, Screen, Shape


def within(values: Parameter, lowest: float, highest: float, *, whole: bool = False) -> Screen:
    return Screen("range", (values,), (float(lowest), float(highest), whole))


def _element(name: str, value: Parameter, index: Shape) -> str:
    """Name and quote the element of `value` that broadcasts to `index`."""
    if np.ndim(value):
        own = tuple(i % n for i, n in zip(index[-value.ndim :], value.shape, strict=True))
        name, value = f"{name}[{', '.join(map(str, own))}]", value[own]
    return f"{name} is {str(value).removesuffix('.0')}"


def require(holds: Any, rule: str, **arguments: Parameter) -> None:
    """Raise ValueError with the first place where `holds` is false. Write it so that NaN is."""
    if holds is True or np.all(holds):
        return
    index = tuple(map(int, np.unravel_index(np.argmin(holds), np.shape(holds))))
    found = " and ".join(_element(name, value, index) for name, value in arguments.items())
    raise ValueError(f"{rule}, but {found}")


def require_probability(name: str, p: Parameter) -> None:
    require((p >= 0) & (p <= 1), f"{name} must be between 0 and 1", **{name: p})


def probability(name: str, p: Parameter) -> Rule:
    return Rule(partial(require_probability, name), (p,), [within(p, 0, 1)])
