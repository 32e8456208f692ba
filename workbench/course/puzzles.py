"""Running a puzzle's code so that no slip shows its name or its source.

A student's own mystery sampler, as a handout loads it.
"""

import warnings
from collections.abc import Callable
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from workbench.backends.protocol import Array

Result = TypeVar("Result")


def discreetly(call: Callable[[], Result], advice: str) -> Result:
    """`call()` with no warnings. An error is replaced by a new one, which says only `advice`."""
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
    except BaseException as interruption:  # Stop prints a traceback too
        failure = type(interruption)()
    raise failure  # outside the handlers, so that the first error is not chained to it


class HiddenSampler:
    """A sampler that you may call, but not read. Each call draws fresh values."""

    def __init__(self, usage: str, make: Callable[[], Callable[..., Any]]) -> None:
        self._usage, self._make = usage, make
        self.rewind()

    def rewind(self) -> None:
        """Go back to the start of its random numbers, so that an experiment can be repeated."""
        sampler = self._make()
        # Wrapped, since the sampler's own repr names its fault.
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
        if not 0 <= size <= (left := len(self._draws) - self._used):
            raise ValueError(
                f"size must be from 0 to the {left:,} draws that are left; call rewind()"
            )
        self._used += size
        return self._draws[self._used - size : self._used].copy()
