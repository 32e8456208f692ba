"""Samplers whose fault a student must find by experiment, and not by reading.

A warning, a traceback or a repr could show a faulty sampler's name or source, so `HiddenSampler`
lets none of them out. That is enough for a lesson. In a homework, `Mystery` plays back recorded
draws, so there is no code to read at all.
"""

import warnings
from collections.abc import Callable
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from workbench.backends.protocol import Array

Result = TypeVar("Result")


def discreetly(call: Callable[[], Result], advice: str) -> Result:
    """Return `call()`, with no warnings. An error is replaced by one that says only `advice`."""
    failure: BaseException
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return call()
    except MemoryError:
        failure = MemoryError("the result is too large for this computer; ask for less")
    except (TypeError, AttributeError):
        failure = TypeError(advice)
    except Exception:
        failure = ValueError(advice)
    except BaseException as interruption:  # Jupyter's Stop button prints a traceback too.
        failure = type(interruption)()
    # This is raised outside the handlers, so that the first error is not chained to it.
    raise failure


class HiddenSampler:
    """A sampler that you may call, but not read. Each call draws fresh values."""

    def __init__(self, usage: str, make: Callable[[], Callable[..., Any]]) -> None:
        self._usage = usage
        self._make = make
        self.rewind()

    def rewind(self) -> None:
        """Go back to the start of its random numbers, so that an experiment can be repeated."""
        sampler = self._make()
        # The sampler is wrapped, since its repr would name its fault.
        self._call: Callable[..., Any] = lambda arguments, keywords: sampler(*arguments, **keywords)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        advice = f"these arguments do not suit {self._usage}"
        return discreetly(lambda: self._call(arguments, keywords), advice)

    def __repr__(self) -> str:
        return f"The suspect {self._usage}"


class Mystery:
    """A sampler that plays back the draws in a file: `mystery(size)` gives the next ones."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._draws: Array = np.load(path)
        self.rewind()

    def rewind(self) -> None:
        """Go back to the first draw."""
        self._used = 0

    def __call__(self, size: int) -> Array:
        left = len(self._draws) - self._used
        if not 0 <= size <= left:
            raise ValueError(
                f"size must be from 0 to the {left:,} draws that are left; call rewind()"
            )
        self._used += size
        return self._draws[self._used - size : self._used].copy()
