"""Running a puzzle's code so that no slip shows its name or its source."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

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


class Suspect:
    """A sampler that you may call, but not read. Each call draws fresh values."""

    def __init__(self, usage: str, make: Callable[[], Callable[..., Any]]) -> None:
        self._usage, self._make = usage, make
        self.rewind()

    def rewind(self) -> None:
        """Go back to the start of its random numbers, so that an experiment can be repeated."""
        sampler = self._make()
        self._call = lambda arguments, keywords: sampler(*arguments, **keywords)  # has no name

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        advice = f"these arguments do not suit {self._usage}"
        return discreetly(lambda: self._call(arguments, keywords), advice)

    def __repr__(self) -> str:
        return f"The suspect {self._usage}"
