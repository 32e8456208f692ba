"""Calling someone else's function: its results, its clock, its exceptions and its hangs.

The ways in which a case can end before it has passed.
"""

import contextlib
import math
import threading
import time
import traceback
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.interrupts import raise_in_thread
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.values.arguments import is_numeric, to_numpy

#: A traceback is for the sampler's author, so it leaves out the frames that only made the call.
_OUR_FOLDERS = tuple(
    str(Path(__file__).parents[1] / name) for name in ("auditing", "calling", "exact")
)
_MOST_FRAMES = 12


class Ending(Exception):
    def __init__(self, code: str, text: str, cause: str = "") -> None:
        super().__init__(text)
        self.code, self.cause = code, cause


class WrongAnswer(Ending):
    """No statistics are needed to see it."""


class Departure(Ending):
    """A statistical test failed. Its `text` holds the cause already, if it has one."""

    def __init__(self, code: str, text: str, cause: str, tests: Sequence[str]) -> None:
        super().__init__(code, text, cause)
        self.tests = tests


class Remark(Ending):
    """The sampler follows a convention that is worth knowing about."""


class Skip(Ending):
    """The case was not judged."""


class Raised(Exception):
    """The sampler raised. Whether that is a fault depends on the input."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}: {str(error)[:300]}")
        self.error = error
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if not frame.filename.startswith(_OUR_FOLDERS)]
        self.traceback = "".join(traceback.format_list(frames[-_MOST_FRAMES:])).rstrip()
        #: The same for errors of one type from one line.
        self.origin = (type(error), *((frame.filename, frame.lineno) for frame in frames[-1:]))


class Hung(BaseException):
    """Not an Exception, so that the sampler's own handlers let it pass."""


WARM_UP_SECONDS = 120.0


def patience(seconds: float | None) -> float:
    """How long one call may take. Calls are sized to take under a second."""
    return 30.0 if seconds is None else min(max(seconds, 5.0), 30.0)


class SamplerUnderTest:
    """Use it in a `with`, which watches for hangs. Only Python code can be interrupted so."""

    def __init__(
        self,
        fn: Any,
        inputs: Inputs,
        seconds: float | None,
        on_call: Callable[[str], None],
        library: ForcingLibrary | None = None,
        seed: int | None = None,
    ) -> None:
        self._fn, self.inputs, self.library, self._seed = fn, inputs, library, seed
        self._next_rng: Callable[[], Any] | None = None
        self.patience, self._on_call = patience(seconds), on_call
        self.last_call = ""
        #: Whether any call has ended well, and the exception of the last one that did not.
        self.has_returned = False
        self.last_error: BaseException | None = None
        self._start: float | None = None
        self._interrupt_at: float | None = None
        self._thread = threading.get_ident()
        self._lock, self._done = threading.Lock(), threading.Event()

    def __enter__(self) -> "SamplerUnderTest":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(min(self.patience / 4, 0.2)):
            with self._lock:
                if self._interrupt_at is not None and time.monotonic() > self._interrupt_at:
                    self._interrupt_at = None
                    raise_in_thread(self._thread, Hung)

    def seed_of(self, name: str) -> int:
        """A case's stream does not depend on how much other cases had time to draw."""
        entropy = [zlib.crc32(name.encode()), self._seed or 0]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0]) // 2

    @contextlib.contextmanager
    def using(self, generators: contextlib.AbstractContextManager[Any]) -> Iterator[None]:
        outer = self._next_rng
        try:
            with generators as self._next_rng:
                yield
        finally:
            self._next_rng = outer

    def stream(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Within it, the calls draw from a generator that starts from the seed and this name."""
        if self.library is None:
            return contextlib.nullcontext()
        return self.using(self.library.seeded(self.seed_of(name)))

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Within it, calls only look for the cause of a failure that has been found already.

        A call that goes wrong leaves the block. The failed call stays the one that is reported.
        """
        failed_call = self.last_call
        try:
            with contextlib.suppress(Ending, Raised, Hung):
                yield
        finally:
            self.last_call = failed_call

    def fn(self, *arguments: Any) -> Any:
        return self._fn(self._next_rng(), *arguments) if self._next_rng else self._fn(*arguments)

    def written(self, *arguments: str) -> str:
        return f"fn({'rng, ' * bool(self.library)}{', '.join(arguments)})"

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
                for part in result if isinstance(result, tuple) else [result]:
                    getattr(part, "block_until_ready", bool)()
                self.has_returned = True
                return result
        except NotImplementedError as error:
            self.last_error = error
            raise Skip("not-implemented", f"Not implemented. {error}".strip()) from None
        except MemoryError:
            raise Skip("no-memory", "It ran out of memory.") from None
        except (Exception, SystemExit) as error:
            self.last_error = error
            raise Raised(error) from None
        finally:
            with self._lock:
                self._interrupt_at = None
            self._start = self._start or time.monotonic()

    def draw(self, parameters: tuple[Any, ...], shape: tuple[int, ...]) -> NDArray[Any]:
        """One call fn(*parameters), whose result must have this shape."""
        arguments = [self.inputs.argument(each) for each in parameters]
        texts = [each.text if isinstance(each, Vector) else repr(each) for each in parameters]
        result = self.call(self.written(*texts), lambda: self.fn(*arguments))
        for given, argument in zip(parameters, arguments, strict=True):
            if isinstance(given, Vector) and not is_unchanged(argument, given.values):
                raise WrongAnswer("changed-input", "It changed the array that it was given.")
        return received(result, shape)

    def sample(
        self, parameters: tuple[Any, ...], size: int, row: tuple[int, ...] = ()
    ) -> NDArray[Any]:
        """One call fn(*parameters, size), whose draws each have the shape `row`."""
        return self.draw((*parameters, size), (size, *row))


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


class Draw(NamedTuple):
    """`call(subject, size)` gives that many draws from `law`."""

    call: Callable[[SamplerUnderTest, int], NDArray[Any]]
    law: Any
    #: The same call as an expression in `fn` and `rng`. Words are forced only where there is one.
    source: Callable[[SamplerUnderTest, int], str] | None = None
    #: Whether one call of `fn` makes many draws. If not, `source` gives one.
    is_sized: bool = True
    #: What it means if forced words give an impossible value, where the law alone does not say.
    rare_cause: str = ""


class ForcedOnlyInput(NamedTuple):
    """An input that is tried with forced words only, since draws would show nothing new."""

    name: str
    draw: Draw
    #: For a coin: the class whose rate to give, and words for it, as in (1, "p = 0.3 fires").
    event: tuple[int, str] | None = None
