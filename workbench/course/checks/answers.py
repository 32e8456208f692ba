"""Calling a student's function, and turning a wrong result into a hint that says where to look.

The student's function is an *answer*, and the function that judges it is a *check*. A check calls
the answer through `ask`, which gives a `Reply`. The check then returns if all is well, and raises a
`Hint` if not. It knows the right result, and also the result of each usual mistake, so a hint can
name the mistake:

>>> reply = ask(lambda side: 2 * side, side=3)
>>> try:
...     reply.require(9, {"Square it; do not double it.": 6}, "Multiply the two sides.")
... except Hint as hint:
...     print(hint)
Square it; do not double it. For side=3, your result is 6, but should be 9.

The slips that look alike in every exercise, such as a wrong axis, are left to `clues`.

Two rules hold for every check. Any correct method passes, so results are compared with room for
rounding, and random results are judged by their distribution (`ask_for_many`). And no answer can
break its check: the student's code runs only inside `ask`, under a time limit, and only a copy of
its result comes out.
"""

import itertools
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workbench import backends
from workbench.course.checks import clues
from workbench.course.checks.showing import inputs_at, show_apart, show_inputs
from workbench.course.checks.time_limit import OutOfTime, run_limited
from workbench.generator import Generator

Answer: TypeAlias = Callable[..., Any]
Floats: TypeAlias = NDArray[np.float64]

_ROUNDING = 1e-5  # This relative error leaves room for a few dozen steps in float32.
_LONGEST_TUPLE = 4  # No exercise asks for a tuple of more numbers.
_LONGEST_ERROR = 300  # A hint quotes this many characters of an exception's message.


class Hint(Exception):
    """The answer is wrong. The message says where to look, and `picture` may add a PNG."""

    def __init__(self, message: str, picture: bytes = b"") -> None:
        super().__init__(message)
        self.picture = picture


class Raised(Hint):
    """The answer raised an exception of the type `kind`, which the message describes."""

    def __init__(self, message: str, kind: type[BaseException]) -> None:
        super().__init__(message)
        self.kind = kind


class StillOpen(Exception):
    """The answer has not been written yet."""


def _agree(
    values: ArrayLike, target: ArrayLike, scale: ArrayLike, rtol: float
) -> NDArray[np.bool_]:
    """Say for each value whether it is `close` to its target. An infinite target must be met."""
    due = np.asarray(target, np.float64)
    near = np.abs(np.subtract(values, due)) <= rtol * np.maximum(np.abs(due), scale)
    return np.where(np.isfinite(due), near, due == values)


def close(
    values: ArrayLike, target: ArrayLike, scale: ArrayLike = 0, rtol: float = _ROUNDING
) -> bool:
    """Say whether all the values equal their targets but for rounding, even that of float32.

    The error allowed is `rtol` times the target, or times `scale` if that is larger. `scale` is the
    size of the terms that a right method may add and subtract, whose rounding error stays in a
    small result. Leave it at 0 where a tiny value must be right in its own digits.
    """
    return bool(_agree(values, target, scale, rtol).all())


@dataclass(frozen=True)
class Reply:
    """The inputs and the result of one call of an answer, with the ways to judge that result.

    `value` is a copy of the result, or None if the result is neither numbers nor a generator.
    `description` names the result's type for a hint, and `seconds` is how long the call worked.
    """

    inputs: Mapping[str, Any]
    value: NDArray[Any] | Generator | None
    description: str
    seconds: float = 0.0

    def hint(self, advice: str, got: Any, due: Any, what: str = "your result") -> Hint:
        """Make a hint that follows `advice` with the inputs, the value given and the value due."""
        yours, right = show_apart(got, due)
        facts = f"{show_inputs(self.inputs)}, {what} is {yours}, but should be {right}."
        return Hint(f"{advice} {facts}")

    def hint_at(self, advice: str, wrong: NDArray[np.bool_], got: ArrayLike, due: Any) -> Hint:
        """Make a hint about the first element that is `wrong`. `due` is an array, or words."""
        index = np.argwhere(wrong)[0].tolist()
        yours, right = (np.broadcast_to(side, wrong.shape)[tuple(index)] for side in (got, due))
        narrowed = replace(self, inputs=inputs_at(self.inputs, index, wrong.shape))
        return narrowed.hint(advice, yours, right, f"your result{index or ''}")

    def forbid(self, wrong: NDArray[np.bool_], advice: str, due: Any) -> None:
        """Raise a hint if any element of the result is `wrong`."""
        if wrong.any():
            raise self.hint_at(advice, wrong, self.floats(wrong.shape), due)

    def wrong_type(self, wanted: str) -> Hint:
        return Hint(f"Return {wanted}; yours is {self.description}".rstrip(".") + ".")

    def array(self, shape: tuple[int, ...] = ()) -> NDArray[Any]:
        """Return the result in its own dtype, or raise a hint if it lacks this shape."""
        wanted = f"an array of shape {shape}" if shape else "a single number"
        if not isinstance(self.value, np.ndarray):
            raise self.wrong_type(wanted)
        if self.value.shape != shape:
            facts = f"return {wanted}; yours has shape {self.value.shape}."
            clue = clues.from_shape(self.value.shape, shape)
            raise Hint(f"{show_inputs(self.inputs)}, {facts} {clue}".rstrip())
        return self.value

    def floats(self, shape: tuple[int, ...] = ()) -> Floats:
        """Return the result in float64, or raise a hint if it lacks this shape."""
        try:
            return self.array(shape).astype(np.float64)
        except OverflowError:
            raise Hint(
                f"{show_inputs(self.inputs)}, your result is too large for a float."
            ) from None

    def forbid_fractions(self, right: list[int]) -> None:
        """Raise a hint if the result has fractions, where `right` has only whole numbers."""
        values = self.floats((len(right),))
        if (values % 1 > 0).any():
            raise self.hint("These are whole numbers. Divide with //.", values, right)

    def require(
        self,
        right: ArrayLike,
        mistakes: Mapping[str, ArrayLike],
        otherwise: str,
        *,
        scale: ArrayLike = 0,
        rtol: float = _ROUNDING,
    ) -> None:
        """Raise a hint unless the result is `close` to `right`.

        `mistakes` maps each piece of advice to the wrong result that earns it, and the first match
        is used. A wrong result that matches none gets the advice `otherwise`, and any clue that its
        values hold.
        """
        values = self.floats(np.shape(right))
        wrong = ~_agree(values, right, scale, rtol)
        if not wrong.any():
            return
        earned = (advice for advice, made in mistakes.items() if close(values, made, scale, rtol))
        advice = next(earned, None)
        if advice is None:
            clue = clues.from_values(values, np.asarray(right, np.float64), rtol)
            advice = f"{otherwise} {clue}".rstrip()
        if values.size <= _LONGEST_TUPLE:
            raise self.hint(advice, values, right)
        raise self.hint_at(advice, wrong, values, right)


def describe(error: BaseException) -> str:
    """Give an exception's type and message, or only its type if reading the message raises."""
    name = type(error).__name__
    try:
        return f"{name}: {error}"[:_LONGEST_ERROR].removesuffix(": ")
    except BaseException:
        return name


def _describe_raising(error: BaseException) -> str:
    """Describe the exception that is being handled, and where in the student's code it arose."""
    description = describe(error)
    try:
        clue = clues.from_traceback(sys.exc_info()[2])
    except Exception:  # The source may have been edited since it ran, and then there is no quote.
        return description
    return f"{description.rstrip('. ')}. {clue}" if clue else description


def plain(result: Any) -> NDArray[Any] | Generator | None:
    """Copy a result into an array of numbers or a new generator, or return None if it is neither.

    The copy holds none of the student's code, and so cannot raise or hang later.
    """
    if isinstance(result, Generator):
        twin = Generator.from_state(result.state, backend="numpy")
        # Move the generator on, as its user would. An answer that hands out one shared generator
        # then gives a different state at its next call.
        result.spawn(0)
        return twin
    if isinstance(result, Iterator):
        result = list(itertools.islice(result, _LONGEST_TUPLE + 1))
        if len(result) > _LONGEST_TUPLE:
            return None
    array = np.array(result)
    if array.dtype != object:
        return array if np.can_cast(array.dtype, np.longdouble) else None
    if not all(hasattr(item, "__float__") for item in array.flat):
        return None
    items = [
        int(item) if isinstance(item, numbers.Integral) else float(item) for item in array.flat
    ]
    return np.array(items, object).reshape(array.shape)


def _attempt(answer: Answer, inputs: Mapping[str, Any]) -> Reply:
    """Call the answer and copy its result. All of the student's code runs within this call.

    Ctrl-C aside, whatever that code does ends as a `Reply`, a `Hint` or `StillOpen`.
    """
    copies = [value.copy() if isinstance(value, np.ndarray) else value for value in inputs.values()]
    try:
        result = answer(*copies)
    except KeyboardInterrupt:
        raise
    except NotImplementedError:
        raise StillOpen(show_inputs(inputs)) from None
    except BaseException as error:
        message = f"{show_inputs(inputs)}, your function raised {_describe_raising(error)}"
        raise Raised(message, type(error)) from None
    if result is None or result is Ellipsis:
        raise StillOpen(show_inputs(inputs))

    description = f"of type {type(result).__name__}"
    try:
        if isinstance(result, np.ndarray):
            description = f"an array of {result.dtype}"
        return Reply(inputs, plain(result), description)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Reply(inputs, None, f"{description}, and reading it raised {describe(error)}")


def ask(answer: Answer, patience: Callable[[], float] = lambda: 1, /, **inputs: Any) -> Reply:
    """Call `answer` with copies of the inputs, by position. Their names are for the hints.

    `patience()` multiplies the time limit, and is asked again while the answer runs.
    """
    try:
        reply, seconds = run_limited(lambda: _attempt(answer, inputs), patience)
    except OutOfTime:
        raise Hint(
            f"{show_inputs(inputs)}, your function ran so long that it was stopped. "
            "Look for a loop that never ends, or that would need far too many turns."
        ) from None
    return replace(reply, seconds=seconds)


def ask_elementwise(answer: Answer, /, **inputs: Any) -> Reply:
    """Call an answer that treats each element of its arrays alike, as `ask` does.

    An answer that raises is tried on the arrays' first elements, as plain Python numbers. If it
    works on those, then it was written for one value at a time, and the hint says so.
    """
    try:
        return ask(answer, **inputs)
    except Raised as error:
        firsts = {
            name: value.item(0) if isinstance(value, np.ndarray) else value
            for name, value in inputs.items()
        }
        try:
            ask(answer, **firsts)
        except (Hint, StillOpen):
            raise error from None
        raise Hint(
            "Your function works on single numbers, but is given whole arrays. `if` and the math "
            f"module take one number at a time: use masks and NumPy's functions, or a loop. {error}"
        ) from None


# A random answer is first asked for at least _FEWEST values. The request grows by the factor
# _GROWTH for as long as a call takes no more than _SLOW_SECONDS.
_FEWEST = 50
_GROWTH = 4
_SLOW_SECONDS = 0.4

DRAW_FROM_RNG = "Draw from the rng that you are given, and from nothing else."


def ask_for_many(answer: Answer, most: int, /, **inputs: Any) -> tuple[Reply, int]:
    """Call a random answer as `answer(rng, *inputs)`, and return its reply and the size asked for.

    An input that depends on the size is given as a function of the size. The size grows to `most`,
    unless the answer turns out to be slow. A loop that draws one value at a time is right too, and
    is judged on as many values as it makes in about a second.
    """
    sizes = [most]
    while sizes[-1] >= _FEWEST * _GROWTH:
        sizes.append(sizes[-1] // _GROWTH)
    # Both backends give the same bits. NumPy comes first because it needs no compiling. A slow
    # answer gets a second chance with Numba, whose small calls are quicker in a loop.
    for backend in ("numpy", backends.load("auto").name):
        while True:
            size = sizes[-1]
            sized = {
                name: value(size) if isinstance(value, FunctionType) else value
                for name, value in inputs.items()
            }
            reply = ask(answer, rng=Generator(0, backend=backend), **sized)
            if size == most:
                return reply, size
            if reply.seconds > _SLOW_SECONDS:
                break
            sizes.pop()
    return reply, size


def share_hint(
    reply: Reply, advice: str, draws: ArrayLike, chances_of: Callable[[Any], Any], what: str = ""
) -> Hint:
    """Make a hint about the value, or row, whose share of the draws is furthest from its chance."""
    outcomes, counts = np.unique(np.asarray(draws, np.int64), axis=0, return_counts=True)
    shares = counts / counts.sum()
    chances = chances_of(outcomes)
    worst = np.argmax(np.abs(shares - chances))
    quantity = f"the share of {what or 'rows equal to'} {outcomes[worst].tolist()}"
    return reply.hint(advice, f"{shares[worst]:.2%}", f"about {chances[worst]:.2%}", quantity)


def require_given_rng(answer: Answer, shape: tuple[int, ...], /, **inputs: Any) -> None:
    """Require a result that follows from the state of `rng`, and changes when that moves on."""
    rng, twin = Generator(1, backend="numpy"), Generator(1, backend="numpy")
    first, again, later = (ask(answer, rng=g, **inputs).floats(shape) for g in (rng, twin, rng))
    if not np.array_equal(first, again, equal_nan=True):
        raise Hint(f"Two generators with the same seed gave different results. {DRAW_FROM_RNG}")
    if np.array_equal(first, later, equal_nan=True):
        raise Hint(f"Two calls in a row gave the same result. {DRAW_FROM_RNG}")


def require_one_by_one(convert: Callable[[slice], Floats], whole: Floats, given: str) -> None:
    """Require each result to follow from its own input, so that splitting the inputs changes none.

    `convert` gives the results for a slice of the inputs, in any order, and `whole` holds the
    results for all of them. `given` is what the hint calls the inputs.
    """
    parts = np.concatenate([convert(np.s_[1::2]), convert(np.s_[::2])], axis=-1)
    if not close(np.sort(parts), np.sort(whole)):
        raise Hint(
            f"The same {given} gave other results when they came in two calls. Compute each "
            f"result from its own input alone: the {given} hold all the randomness that you need."
        )
