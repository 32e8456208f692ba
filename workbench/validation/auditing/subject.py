"""Calling someone else's function: its results, its clock, its exceptions and its hangs."""

import math
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.interrupts import raise_in_thread
from workbench.validation.auditing.endings import Hung, Raised, Skip, WrongAnswer
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.values.sources import is_numeric, to_numpy

WARM_UP_SECONDS = 120.0


def patience(seconds: float | None) -> float:
    """How long one call may take. Calls are sized to take under a second."""
    return 30.0 if seconds is None else min(max(seconds, 5.0), 30.0)


class Subject:
    """Use it in a `with`, which watches for hangs. Only Python code can be interrupted so."""

    def __init__(
        self, fn: Any, inputs: Inputs, seconds: float | None, on_call: Callable[[str], None]
    ) -> None:
        self.fn, self.inputs = fn, inputs
        self.patience, self._on_call = patience(seconds), on_call
        self.last_call = ""
        self._start: float | None = None
        self._interrupt_at: float | None = None
        self._thread = threading.get_ident()
        self._lock, self._done = threading.Lock(), threading.Event()

    def __enter__(self) -> "Subject":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(0.2):
            with self._lock:
                if self._interrupt_at is not None and time.monotonic() > self._interrupt_at:
                    self._interrupt_at = None
                    raise_in_thread(self._thread, Hung)

    def elapsed(self) -> float:
        """Seconds since the first call, the warm-up, ended."""
        return 0.0 if self._start is None else max(time.monotonic() - self._start, 1e-9)

    def call(self, text: str, function: Callable[[], Any]) -> Any:
        self.last_call = text
        self._on_call(text)
        start = time.monotonic()
        try:
            self._interrupt_at = start + (WARM_UP_SECONDS if self._start is None else self.patience)
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")  # extreme inputs are meant to strain it
                result = function()
                # JAX returns before it has computed, and would hang or raise outside this watch.
                return getattr(result, "block_until_ready", lambda: result)()
        except NotImplementedError as error:
            raise Skip("not-implemented", f"Not implemented. {error}".strip()) from None
        except MemoryError:
            raise Skip("no-memory", "It ran out of memory.") from None
        except (Exception, SystemExit) as error:
            raise Raised(error) from None
        finally:
            with self._lock:
                self._interrupt_at = None
            self._start = self._start or time.monotonic()

    def sample(
        self, parameters: tuple[Any, ...], size: int, row: tuple[int, ...] = ()
    ) -> NDArray[Any]:
        """One call fn(*parameters, size), whose draws each have the shape `row`."""
        arguments = [self.inputs.argument(each) for each in parameters]
        texts = [each.text if isinstance(each, Vector) else repr(each) for each in parameters]
        result = self.call(
            f"fn({', '.join([*texts, str(size)])})", lambda: self.fn(*arguments, size)
        )
        for given, argument in zip(parameters, arguments, strict=True):
            if isinstance(given, Vector) and not is_unchanged(argument, given.values):
                raise WrongAnswer("changed-input", "It changed the array that it was given.")
        return received(result, (size, *row))


def is_unchanged(array: Any, values: NDArray[Any]) -> bool:
    return np.array_equal(to_numpy("", array).astype(float), values, equal_nan=True)


def received(result: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """A copy of the result on the host, since a sampler may reuse its buffer."""
    try:
        array = to_numpy("the result", result)
    except (TypeError, ValueError) as error:
        raise WrongAnswer("no-array", f"It returned no array: {error}.") from None
    if not is_numeric(array):
        kind = type(result).__name__
        raise WrongAnswer("no-array", f"It returned {kind}, and not an array of numbers.")
    if array.shape != shape and not (array.size == math.prod(shape) and shape[:1] == (1,)):
        raise WrongAnswer("shape", f"It returned shape {array.shape}, where {shape} was asked for.")
    return array.reshape(shape).copy()
