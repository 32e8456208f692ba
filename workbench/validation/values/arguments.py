"""Arguments that the entry points share."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any

from workbench.validation.values.wording import function_name


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    number: Any = value  # 1e9 is welcome
    if not lowest <= number <= highest or number % 1:
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}, but is {value}"
        )
    return int(number)


def read_seed(seed: Any, *, needed: bool) -> int | None:
    if seed is None:
        return 0 if needed else None
    return whole_number("seed", seed, 0, 2**64 - 1)


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        signature = inspect.signature(function, follow_wrapped=not inspect.isfunction(function))
    except (TypeError, ValueError):  # as for most compiled functions
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def require_call(function: Callable[..., Any], name: str, arguments: str, *, rng: bool) -> None:
    """Refuse a function that cannot be called with `arguments`, after a generator if `rng`."""
    count = len(arguments.split(",")) + rng
    if _accepts(function, count):
        return
    advice = ""
    if rng and _accepts(function, count - 1):
        advice = " With rng_library=, the generator or key comes first."
    elif not rng and _accepts(function, count + 1):
        advice = " If it takes a generator or a key first, name its library: rng_library='jax'."
        advice += " If it takes a seed after the size, pass seed=." * (arguments == "size")
    elif arguments.endswith("min_p") and _accepts(function, count + 2):
        advice = " If it takes seeds and steps last, pass seeded=True."
    raise TypeError(
        f"{name} is called as {name}({'rng, ' * rng}{arguments}), but {function_name(function)} "
        f"takes other arguments.{advice}"
    )
