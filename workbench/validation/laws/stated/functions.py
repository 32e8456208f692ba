"""Calling a user's log density, whether it takes NumPy arrays, tensors, or one number at a time.

A function does not say what it takes. So it is tried on a few points in each *style* of argument,
and the first style in which it gives a number for each point is kept.
"""

import contextlib
import importlib
import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from workbench.validation.laws.stated.panels import Indices
from workbench.validation.values.arguments import to_numpy
from workbench.validation.values.sample import Floats

Style = Literal["floats", "integers", "tensor", "one by one"]
#: The search along the whole numbers stops once the log mass has fallen so far below its best.
_HOPELESS_FALL = 200
#: Products of two whole numbers up to this size fit in 64 bits, with room to spare.
_SAFE_IN_INT64 = 2.0**30


def _in_float64() -> contextlib.AbstractContextManager[Any]:
    """Make JAX keep float64 within a block, in this thread only. By default it uses float32."""
    jax = sys.modules.get("jax")
    if jax is None:
        return contextlib.nullcontext()
    home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    context: contextlib.AbstractContextManager[Any] = home.enable_x64(True)
    return context


class UserFunction:
    """The user's function as a `LogFunction` of one law. `name` is the argument's name."""

    def __init__(
        self, name: str, function: Callable[[Any], Any], low: float, high: float, *, whole: bool
    ) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function of one number, but is {function!r}")
        self._name = name
        self._function = function
        self._whole = whole
        self._low, self._high = low, high
        self._style = self._find_style()

    def _at_one(self, x: float) -> Any:
        try:
            return self._function(int(x) if self._whole else x)
        except (ArithmeticError, ValueError):  # `math` raises where NumPy gives NaN or infinity.
            return math.nan

    @np.errstate(all="ignore")
    def _call(self, x: Floats, style: Style) -> Floats:
        with _in_float64():
            if style == "one by one":
                result: Any = [self._at_one(each) for each in x.tolist()]
                result = [each.item() if hasattr(each, "item") else each for each in result]
            elif style == "tensor":
                result = self._function(importlib.import_module("torch").tensor(x))
            else:
                result = self._function(x.astype(np.int64 if style == "integers" else np.float64))
            logs = to_numpy(self._name, result)
        if logs.shape != x.shape or logs.dtype.kind in "bcOSU":
            raise TypeError(
                f"for {x.size} points it gave {logs.dtype} values of shape {logs.shape}"
            )
        return logs.astype(np.float64)

    def _find_style(self) -> Style:
        middle = min(max(0.0, self._low), self._high)
        first, last = max(self._low, middle - 8), min(self._high, middle + 8)
        x = first + (last - first) * np.array([0.11, 0.23, 0.41, 0.59, 0.67, 0.83, 0.97])
        x = np.round(x) if self._whole else x
        styles: list[Style] = ["floats", "integers"] if self._whole else ["floats"]
        if "torch" in sys.modules:
            styles.append("tensor")
        errors = []
        for style in styles:
            try:
                together, apart = self._call(x, style), self._call(x[2:5], style)
            except Exception as error:  # Each library refuses a wrong argument in its own way.
                errors.append(error)
                continue
            if not np.allclose(together[2:5], apart, rtol=1e-4, atol=1e-4, equal_nan=True):
                raise ValueError(
                    f"{self._name} must treat each point on its own, but its value at a point "
                    "changes from one call to the next"
                )
            return style
        try:
            self._call(x, "one by one")
        except Exception as error:
            raise TypeError(
                f"{self._name} must give a real number for each point, of an array or one at a "
                f"time. With an array: {errors[0]!r}. With one number: {error!r}"
            ) from error
        return "one by one"

    def __call__(self, owner: Indices, x: Floats) -> Floats:
        if not x.size:
            return np.empty(x.shape)
        return self._call(x.ravel(), self._style).reshape(x.shape)

    def reach(self) -> float | None:
        """Return how far out the function may be asked, or None if any float will do.

        A function of integers may use `math.factorial`, which would never return from 2**500. So we
        walk outwards, and stop when the mass is hopelessly small.
        """
        if not self._whole or self._style in ("floats", "tensor"):
            return None
        origin = min(max(0.0, self._low), self._high)
        sides = np.array([end for end in (self._low, self._high) if math.isinf(end)])
        if not sides.size:
            return None
        best = -math.inf
        for distance in 2.0 ** np.arange(31 if self._style == "integers" else 53):
            logs = self._call(origin + np.sign(sides) * distance, self._style)
            here = float(np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf).max())
            best = max(best, here)
            if distance >= 256 and here < best - _HOPELESS_FALL:
                return float(abs(origin) + distance)
        return _SAFE_IN_INT64 if self._style == "integers" else None
