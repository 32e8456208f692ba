"""How reports write numbers, lists and the names of functions."""

import inspect
import math
from collections.abc import Iterable
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from types import FunctionType
from typing import Any

_MOST_LISTED = 6


def number(x: float) -> str:
    """Write a value or a law's parameter: a whole number in full, and others to 6 digits."""
    if isinstance(x, int) and abs(x) < 2**65:
        return str(int(x))
    x = float(x)
    if x % 1 == 0 and abs(x) < 1e16:
        return str(int(x))
    # Values such as 1000000.0625 and 0.99999994 must not look like their whole neighbour.
    for digits in (6, 9, 12):
        text = f"{x:.{digits}g}"
        if float(text) % 1 != 0 or not abs(x) < 1e16:
            return text
    return repr(x)


def amount(expected: float) -> str:
    """Write an expected count: to three digits below 100, and else as a whole number."""
    return f"{expected:,.0f}" if expected >= 100 else f"{expected:.3g}"


def chance(p: float | None) -> str:
    """Write a p-value to two digits."""
    if p is None:
        return ""
    return "< 1e-300" if p < 1e-300 else f"{p:.2g}"


def probability(p: float) -> str:
    """Write a probability to three digits, and name a small one that is a power of two.

    >>> probability(2**-23)
    '1.19e-7 (2^-23)'
    """
    mantissa, exponent = math.frexp(p)
    text = f"{p:.3g}".replace("e-0", "e-")
    return f"{text} (2^{exponent - 1})" if mantissa == 0.5 and p < 0.01 else text


def literal(value: Any) -> str:
    """Write a number or a list as Python source, with long runs of one value shortened.

    >>> literal([1, 9, 65, 255, 255, 255, 255])
    '[1, 9, 65] + [255] * 4'
    """
    if not isinstance(value, list):
        is_named = isinstance(value, float) and not math.isfinite(value)
        return f"float('{value}')" if is_named else repr(value)
    runs = [(literal(each), len(list(same))) for each, same in groupby(value)]
    parts: list[str] = []
    for is_long, group in groupby(runs, lambda run: run[1] > 2):
        if is_long:
            parts += (f"[{text}] * {times}" for text, times in group)
        else:
            parts.append(f"[{', '.join(text for text, times in group for _ in range(times))}]")
    return " + ".join(parts) or "[]"


def threshold(p: float | None) -> str:
    """Write the p-value at which a test fails."""
    return "" if p is None else f"{p:.2g}"


def statistic(x: float | None) -> str:
    """Write a test's statistic: to four digits below 1,000, and else as a whole number."""
    if x is None:
        return ""
    return f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.4g}"


def listing(items: Iterable[str]) -> str:
    """Join the first few items with commas, and end with "..." if there are more.

    The later items are never read, so pass a generator for a law with many classes.
    """
    first = list(islice(items, _MOST_LISTED + 1))
    if len(first) > _MOST_LISTED:
        first[-1] = "..."
    return ", ".join(first)


def place_in_source(file: str, line: int, *, is_in_cell: bool) -> str:
    """Name a line of source, with no folder that is peculiar to this machine or run."""
    path = Path(file)
    if not path.is_file():  # IPython makes up a temporary file's name for each cell.
        return f"line {line} of its cell" if is_in_cell else f"line {line}"
    path = path.resolve()
    is_nearby = Path.cwd() in path.parents and "site-packages" not in path.parts
    shown = path.relative_to(Path.cwd()).as_posix() if is_nearby else path.name
    return f"{shown if shown.isprintable() else ascii(shown)}:{line}"


def place_of(function: FunctionType) -> str:
    """Say where a function was written."""
    code = function.__code__
    is_in_cell = "get_ipython" in function.__globals__
    return place_in_source(code.co_filename, code.co_firstlineno, is_in_cell=is_in_cell)


def function_name(function: Any) -> str:
    """Return the name that the user gave a function. Unlike a repr, it is the same in every run.

    A lambda has no name, so we give its file and line. A method is named with the class of its
    object, and an object that can be called with its class alone.

    >>> import random
    >>> function_name(partial(random.SystemRandom().gauss, 0))
    'SystemRandom.gauss'
    """
    if isinstance(function, partial):
        return function_name(function.func)
    name = getattr(function, "__name__", None)
    if not isinstance(name, str):
        return type(function).__name__
    if name == "<lambda>":
        # A decorator such as jax.jit copies the name, and keeps the lambda as `__wrapped__`.
        written = inspect.unwrap(getattr(function, "__func__", function))
        return f"lambda at {place_of(written)}" if inspect.isfunction(written) else "lambda"
    owner = getattr(function, "__self__", None)
    if owner is not None and not inspect.ismodule(owner):
        return f"{(owner if inspect.isclass(owner) else type(owner)).__name__}.{name}"
    if inspect.isbuiltin(function) and function.__module__:
        return f"{function.__module__}.{name}"
    return str(getattr(function, "__qualname__", name)).rpartition("<locals>.")[2]
