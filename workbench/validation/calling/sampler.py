"""Call a sampler that may raise, hang, change its arguments, or return anything at all.

`SamplerUnderTest` stands between the validator and the sampler. It passes the generator, times the
calls, checks each result's shape, and turns every mishap into one of the exceptions here. An audit
runs each *case*, one set of parameters with the way to judge their draws, until it passes or one of
those exceptions ends it.

A hang is caught by a second thread, which raises `Hung` in the calling thread once a call has taken
too long. Only Python code can be interrupted in that way. The commands run the sampler in a child
process, and so can stop native code too. A sampler that is another program is simply killed.
"""

import contextlib
import functools
import inspect
import math
import threading
import time
import traceback
import warnings
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.interrupts import raise_in_thread
from workbench.plumbing.printing import counted
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.programs import failures
from workbench.validation.programs.failures import ProgramError, SamplerFailed
from workbench.validation.programs.protocol import Request
from workbench.validation.programs.sampler import FlatValues, ProgramSampler
from workbench.validation.values.arguments import is_numeric, keyword_parameters, to_numpy

#: A traceback is for the sampler's author, so it leaves out the frames that only made the call.
_OUR_FOLDERS = tuple(
    str(Path(__file__).parents[1] / name) for name in ("auditing", "calling", "exact")
)
_MOST_FRAMES = 12
_MOST_MESSAGE_LENGTH = 300
#: The first call may compile the sampler, and so may take this long before it counts as hung.
WARM_UP_SECONDS = 120.0


class Ending(Exception):
    """Ends a case early. Its `code`, its text and any likely `cause` go into the case's row."""

    def __init__(self, code: str, text: str, cause: str = "") -> None:
        super().__init__(text)
        self.code, self.cause = code, cause


class WrongAnswer(Ending):
    """The sampler gave a result that is plainly wrong, with no need for statistics."""


class Departure(Ending):
    """The statistical `tests` of these names failed. The text already holds any likely cause.

    The `aspect` says whether the draws' "distribution" is wrong, or their "independence".
    """

    def __init__(
        self, code: str, text: str, cause: str, tests: Sequence[str], aspect: str = "distribution"
    ) -> None:
        super().__init__(code, text, cause)
        self.tests = tests
        self.aspect = aspect


class Remark(Ending):
    """The sampler follows a convention that is no fault, but is worth knowing about."""


class Skip(Ending):
    """The case could not be judged, for the reason in the text."""


class Raised(Exception):
    """The sampler raised `error`. That is a fault, unless it may refuse so extreme an input."""

    code = failures.RAISED

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}: {str(error)[:_MOST_MESSAGE_LENGTH]}")
        self.error = error
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if not frame.filename.startswith(_OUR_FOLDERS)]
        self.traceback = "".join(traceback.format_list(frames[-_MOST_FRAMES:])).rstrip()
        #: Errors of one type from one line have equal origins, and are reported only once.
        self.origin: Hashable = (
            type(error),
            *((frame.filename, frame.lineno) for frame in frames[-1:]),
        )
        #: The sentence for an ordinary input, and that for an input which it may refuse.
        self.as_fault = f"It raised {self}."
        self.as_refusal = f"It refuses this input, with {self}."
        #: The end of a sentence about what the sampler does at some random words.
        self.as_habit = f"raises {self}"
        #: What a finding should keep beside its message.
        self.details = {"traceback": self.traceback}


class ProgramRaised(Raised):
    """The sampler in another program raised an exception, or the program crashed."""

    def __init__(self, failure: SamplerFailed) -> None:
        super().__init__(failure)
        self.code = failure.code
        self.origin = (SamplerFailed, failure.what)
        self.as_fault = f"It {failure.what}.{failure.last_words}"
        self.as_refusal = f"On this extreme input, it {failure.what}.{failure.last_words}"
        self.as_habit = failure.habit
        self.details = failure.details


class Hung(BaseException):
    """A call took too long. This is no Exception, so that the sampler's handlers let it pass."""

    def __init__(self, failure: SamplerFailed | None = None) -> None:
        #: If the sampler is another program, how that was found to hang.
        self.failure = failure
        #: What a finding should keep beside its message.
        self.details = failure.details if failure else {}


def patience(seconds: float | None) -> float:
    """Return how long one call may take in an audit of so many `seconds`, or of a fixed plan.

    Calls are sized to take under a second, so a call that takes this long has hung.
    """
    return 30.0 if seconds is None else min(max(seconds, 5.0), 30.0)


@dataclass(frozen=True, eq=False)
class Stream:
    """One run through the random numbers that a name seeds. A second run is another `Stream`."""

    name: str


class SamplerUnderTest:
    """Someone's function `fn`, with the means to call it. Use it in a `with`, to catch hangs.

    `inputs` makes its array arguments, and a function that takes none needs no `inputs`. `seconds`
    is the time for the whole audit, from which the patience with one call follows. `on_call` is
    given the text of each call before it is made, so that a supervising process can name a call
    that crashes. With a `library`, `fn` first gets that library's generator, made from `seed`.
    """

    def __init__(
        self,
        fn: Any,
        inputs: Inputs | None = None,
        seconds: float | None = None,
        on_call: Callable[[str], None] = lambda _: None,
        library: ForcingLibrary | None = None,
        seed: int | None = None,
    ) -> None:
        self.inputs = inputs or Inputs()
        self.library = library
        #: The seconds after which a call counts as hung.
        self.patience = patience(seconds)
        #: The text of the latest call, for a message that says how to repeat it.
        self.last_call = ""
        #: The same call as it was sent, if the sampler is another program.
        self.last_request: Request | None = None
        #: Whether any call has returned.
        self.has_returned = False
        #: The exception of the latest call that raised one.
        self.last_error: BaseException | None = None
        #: A call that makes seeds for the sampler starts them afresh whenever this changes.
        self.latest_stream = Stream("")
        #: The sampler itself, if it is another program.
        self.program = fn if isinstance(fn, ProgramSampler) else None
        self._fn = fn
        self._seed = seed
        self._on_call = on_call
        self._next_rng: Callable[[], Any] | None = None
        self._warmed_up_at: float | None = None
        #: The watching thread interrupts the calling thread at this time. Between calls it is None.
        self._interrupt_at: float | None = None
        self._calling_thread = threading.get_ident()
        self._lock = threading.Lock()
        self._done = threading.Event()

    def __enter__(self) -> "SamplerUnderTest":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        """Run in a thread of its own, and raise `Hung` in a call that has outlasted its time."""
        while not self._done.wait(min(self.patience / 4, 0.2)):
            with self._lock:
                if self._interrupt_at is not None and time.monotonic() > self._interrupt_at:
                    self._interrupt_at = None
                    raise_in_thread(self._calling_thread, Hung)

    def seed_of(self, name: str) -> int:
        """Derive a 31-bit seed from the audit's seed and a case's name.

        A case's random numbers then do not depend on how much other cases had time to draw.
        """
        entropy = [zlib.crc32(name.encode()), self._seed or 0]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0]) // 2

    @contextlib.contextmanager
    def using(self, generators: contextlib.AbstractContextManager[Any]) -> Iterator[None]:
        """Within the block, take `fn`'s generators from a library's `seeded` or `playing`."""
        outer = self._next_rng
        try:
            with generators as next_rng:
                self._next_rng = next_rng
                yield
        finally:
            self._next_rng = outer

    def stream(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Within the block, give `fn` a generator that starts from the seed and this name."""
        self.latest_stream = Stream(name)
        if self.library is None:
            return contextlib.nullcontext()
        return self.using(self.library.seeded(self.seed_of(name)))

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Mark a block whose calls only look for the cause of a failure that is known already.

        A call that goes wrong leaves the block. The failed call stays the one that is reported.
        """
        failed_call = self.last_call, self.last_request
        try:
            with contextlib.suppress(Ending, Raised, Hung):
                yield
        finally:
            self.last_call, self.last_request = failed_call

    @property
    def last_input(self) -> str:
        """The latest call, as the sampler's author would know it."""
        if self.program and self.last_request:
            return self.program.describe(self.last_request)
        return self.last_call

    def fn(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the function unguarded, with any generator first. Wrap this in `call`."""
        generator = (self._next_rng(),) if self._next_rng else ()
        return self._fn(*generator, *arguments, **keywords)

    @functools.cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        """The parameters that the function can be given as keywords, by name."""
        return keyword_parameters(self._fn)

    def written(self, *arguments: str) -> str:
        """Write a call with these arguments, such as "fn(rng, 0.3, 32)"."""
        generator = "rng, " if self.library else ""
        return f"fn({generator}{', '.join(arguments)})"

    def elapsed(self) -> float:
        """Return the seconds since the first call, the warm-up, ended. Until then, return 0."""
        if self._warmed_up_at is None:
            return 0.0
        return max(time.monotonic() - self._warmed_up_at, 1e-9)

    def call(self, text: str, function: Callable[[], Any]) -> Any:
        """Run `function`, which calls the sampler as `text` says, and return its result.

        Raise `Hung` if it takes too long, `Skip` if it is not implemented or runs out of memory,
        and `Raised` for any other exception.
        """
        self.last_call = text
        self._on_call(text)
        allowed = WARM_UP_SECONDS if self._warmed_up_at is None else self.patience
        start = time.monotonic()
        try:
            if self.program:
                self.program.patience = allowed
            else:
                self._interrupt_at = start + allowed
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")  # Extreme inputs are meant to strain the sampler.
                result = function()
                # JAX returns before it has computed, and would hang or raise outside this watch.
                for part in result if isinstance(result, tuple) else [result]:
                    if hasattr(part, "block_until_ready"):
                        part.block_until_ready()
                self.has_returned = True
                return result
        except ProgramError:
            raise
        except SamplerFailed as failure:
            if failure.code == failures.UNSUPPORTED:
                raise Skip("not-implemented", f"It {failure.what}.") from None
            is_hang = failure.code == failures.HANG
            raise Hung(failure) if is_hang else ProgramRaised(failure) from None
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
            self._warmed_up_at = self._warmed_up_at or time.monotonic()
            if self.program:
                self.program.patience = math.inf
                self.last_request = self.program.last_request

    def draw(self, parameters: tuple[Any, ...], shape: tuple[int, ...]) -> NDArray[Any]:
        """Call fn(*parameters), which must give this shape and leave its arrays unchanged."""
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
        """Call fn(*parameters, size), which must give that many draws, each of the shape `row`."""
        return self.draw((*parameters, size), (size, *row))


def is_unchanged(array: Any, values: NDArray[Any]) -> bool:
    """Whether an array that the sampler was given still holds these values."""
    return np.array_equal(to_numpy("", array).astype(float), values, equal_nan=True)


def received(result: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """Check a sampler's result, and return it as a NumPy array of this shape.

    The array is a copy, since a sampler may reuse its buffer. If just one draw was asked for, any
    shape with the right number of elements is accepted.
    """
    if isinstance(result, FlatValues):
        if result.size != math.prod(shape):
            text = (
                f"It returned {counted(result.size, 'value')}, where shape {shape} was asked for."
            )
            raise WrongAnswer("shape", text)
        return np.asarray(result).reshape(shape)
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
    """A way to draw from a sampler with one set of parameters, and the law that should result."""

    #: Takes the sampler and a size, and gives that many draws.
    call: Callable[[SamplerUnderTest, int], NDArray[Any]]
    law: Any
    #: Writes the same call as an expression in `fn` and `rng`. A witness needs that, so words are
    #: forced only if it is given.
    source: Callable[[SamplerUnderTest, int], str] | None = None
    #: Whether one call of `fn` makes many draws. If not, `source` writes a call for one draw.
    is_sized: bool = True
    #: The likely cause if forced words give an impossible class, where the law alone does not say.
    rare_cause: str = ""


class ForcedOnlyInput(NamedTuple):
    """Parameters that are tried with forced words only, since real draws would show nothing new."""

    name: str
    draw: Draw
    #: For a coin: the class whose rate to give, and words for it, as in (1, "p = 0.3 fires").
    event: tuple[int, str] | None = None
