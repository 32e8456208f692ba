"""Calling a user's log density, whether it takes NumPy arrays, tensors, or one number at a time.

A function does not say what it takes. So it is tried on a few points in each *style* of argument,
and the first style in which it gives a number for each point is kept.

A function may also change after it has been integrated, as a lambda does that reads a loop's
variable. The table would then state one law, and the function another. So a few of its values are
remembered, and asked for again at every later call.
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
from workbench.validation.values.wording import number

Style = Literal["floats", "integers", "tensor", "one by one"]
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
        #: Some points, the function's values there, and how far those may move. See `remember`.
        self._remembered: tuple[Floats, Floats, float] | None = None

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

    def _evaluate(self, x: Floats) -> Floats:
        if self._style != "integers" or math.isfinite(self._high - self._low):
            return self._call(x, self._style)
        # On the way to infinity a product would overflow in int64, but not in Python's integers.
        logs = np.empty(x.shape)
        is_near = abs(x) <= _SAFE_IN_INT64
        if is_near.any():
            logs[is_near] = self._call(x[is_near], "integers")
        logs[~is_near] = self._call(x[~is_near], "one by one")
        return logs

    def __call__(self, owner: Indices, x: Floats) -> Floats:
        self._require_unchanged()
        if not x.size:
            return np.empty(x.shape)
        return self._evaluate(x.ravel()).reshape(x.shape)

    def at(self, x: float) -> float:
        """Return the function's value at one point."""
        return float(self._evaluate(np.array([x]))[0])

    def remember(self, x: Floats, noise: float) -> None:
        """Record the values at x. Any later call is refused if one has moved by over `noise`."""
        self._remembered = x, self._evaluate(x), noise

    def _require_unchanged(self) -> None:
        if self._remembered is None:
            return
        x, before, noise = self._remembered
        now = self._evaluate(x)
        has_moved = ~np.isclose(now, before, rtol=1e-15, atol=noise, equal_nan=True)
        if has_moved.any():
            i = np.flatnonzero(has_moved)[has_moved.sum() // 2]
            raise ValueError(
                f"{self._name} has changed since the law was made: at {number(x[i])} it gave "
                f"{before[i]:.10g}, and now gives {now[i]:.10g}. Make the law again. If the "
                "function reads a loop's variable, bind it, as in lambda x, m=m: ..."
            )
