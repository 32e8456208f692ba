"""Calling a student's function, and comparing what it returns with what is due.

Numbers and inputs, written short enough for a hint.

Answers that are random: how much to ask of them, and where their randomness comes from.
"""

import itertools
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workbench import backends
from workbench.course.checks.time_limit import OutOfTime, run_limited
from workbench.generator import Generator

_MOST_SHOWN = 12


def show(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        if value.size > _MOST_SHOWN:
            start = ", ".join(show(item) for item in value.ravel()[:3])
            return f"[{start}, …] of shape {value.shape}"
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = ", ".join(show(item) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length():,} bits"
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "dist"):
        return f"{value.dist.name}({show(value.args)[1:-1]})"
    return str(value)


def show_inputs(inputs: Mapping[str, Any]) -> str:
    """As "For n=3, p=0.5". Generators and functions have no value to show."""
    shown = [
        f"{name}={show(value)}"
        for name, value in inputs.items()
        if isinstance(value, type) or not (callable(value) or isinstance(value, Generator))
    ]
    return f"For {', '.join(shown)}" if shown else "Here"


def inputs_at(
    inputs: Mapping[str, Any], index: list[int], shape: tuple[int, ...]
) -> dict[str, Any]:
    """The inputs, with each long array of this shape cut down to its element at `index`."""
    narrowed = {}
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and value.shape == shape and value.size > _MOST_SHOWN:
            name, value = f"{name}{index}", value[tuple(index)]
        narrowed[name] = value
    return narrowed


Answer: TypeAlias = Callable[..., Any]
Floats: TypeAlias = NDArray[np.float64]

_ROUNDING = 1e-5  # room for a few dozen steps in float32
_LONGEST_TUPLE = 4  # that any exercise asks for
_LONGEST_ERROR = 300


class Hint(Exception):
    """The answer is wrong, and the message says where to look. So may a PNG."""

    def __init__(self, message: str, picture: bytes = b"") -> None:
        super().__init__(message)
        self.picture = picture


class StillOpen(Exception):
    """The answer has not been written yet."""


def _agree(
    values: ArrayLike, target: ArrayLike, scale: ArrayLike, rtol: float
) -> NDArray[np.bool_]:
    due = np.asarray(target, np.float64)
    near = np.abs(np.subtract(values, due)) <= rtol * np.maximum(np.abs(due), scale)
    return np.where(np.isfinite(due), near, due == values)


def close(
    values: ArrayLike, target: ArrayLike, scale: ArrayLike = 0, rtol: float = _ROUNDING
) -> bool:
    """Equal but for rounding, even that of float32.

    `scale` is the size of the terms that a right method may add and subtract. A smaller target
    keeps their rounding error. Leave it at 0 where a tiny value must be right in its own digits.
    """
    return bool(_agree(values, target, scale, rtol).all())


@dataclass(frozen=True)
class Reply:
    """One call of an answer. `value` is plain data, or None if the result cannot be read."""

    inputs: Mapping[str, Any]
    value: NDArray[Any] | Generator | None
    description: str
    seconds: float = 0.0

    def hint(self, advice: str, got: Any, due: Any, what: str = "your result") -> Hint:
        """Every hint about a value is made here, and gives the input and both values."""
        facts = f"{show_inputs(self.inputs)}, {what} is {show(got)}, but should be {show(due)}."
        return Hint(f"{advice} {facts}")

    def hint_at(self, advice: str, wrong: NDArray[np.bool_], got: ArrayLike, due: Any) -> Hint:
        """A hint about the first element that is `wrong`. `due` is an array, or words."""
        index = np.argwhere(wrong)[0].tolist()
        yours, right = (np.broadcast_to(side, wrong.shape)[tuple(index)] for side in (got, due))
        narrowed = replace(self, inputs=inputs_at(self.inputs, index, wrong.shape))
        return narrowed.hint(advice, yours, right, f"your result{index or ''}")

    def forbid(self, wrong: NDArray[np.bool_], advice: str, due: Any) -> None:
        if wrong.any():
            raise self.hint_at(advice, wrong, self.floats(wrong.shape), due)

    def wrong_type(self, wanted: str) -> Hint:
        return Hint(f"Return {wanted}; yours is {self.description}".rstrip(".") + ".")

    def array(self, shape: tuple[int, ...] = ()) -> NDArray[Any]:
        """The result in its own dtype. It must have this shape."""
        wanted = f"an array of shape {shape}" if shape else "a single number"
        if not isinstance(self.value, np.ndarray):
            raise self.wrong_type(wanted)
        if self.value.shape != shape:
            raise Hint(
                f"{show_inputs(self.inputs)}, return {wanted}; yours has shape {self.value.shape}."
            )
        return self.value

    def floats(self, shape: tuple[int, ...] = ()) -> Floats:
        try:
            return self.array(shape).astype(np.float64)
        except OverflowError:
            raise Hint(
                f"{show_inputs(self.inputs)}, your result is too large for a float."
            ) from None

    def require(
        self,
        right: ArrayLike,
        mistakes: Mapping[str, ArrayLike],
        otherwise: str,
        *,
        scale: ArrayLike = 0,
        rtol: float = _ROUNDING,
    ) -> None:
        """Accept what is `close` to `right`. `mistakes` maps advice to the result that earns it."""
        values = self.floats(np.shape(right))
        wrong = ~_agree(values, right, scale, rtol)
        if not wrong.any():
            return
        earned = (advice for advice, made in mistakes.items() if close(values, made, scale, rtol))
        advice = next(earned, otherwise)
        if values.size <= _LONGEST_TUPLE:
            raise self.hint(advice, values, right)
        raise self.hint_at(advice, wrong, values, right)


def describe(error: BaseException) -> str:
    name = type(error).__name__
    try:
        return f"{name}: {error}"[:_LONGEST_ERROR].removesuffix(": ")
    except BaseException:
        return name


def plain(result: Any) -> NDArray[Any] | Generator | None:
    """A copy that holds none of the student's code, and so cannot raise or hang later."""
    if isinstance(result, Generator):
        twin = Generator.from_state(result.state, backend="numpy")
        result.spawn(0)  # moves it on, as its user would, which shows up one that is shared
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
    """All that runs the student's code. Ctrl-C aside, it raises only Hint and StillOpen."""
    copies = [a.copy() if isinstance(a, np.ndarray) else a for a in inputs.values()]
    try:
        result = answer(*copies)
    except KeyboardInterrupt:
        raise
    except NotImplementedError:
        raise StillOpen(show_inputs(inputs)) from None
    except BaseException as error:
        raise Hint(f"{show_inputs(inputs)}, your function raised {describe(error)}") from None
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
    """Call `answer` with copies of the inputs, by position. Their names are for the hints."""
    try:
        reply, seconds = run_limited(lambda: _attempt(answer, inputs), patience)
    except OutOfTime:
        raise Hint(
            f"{show_inputs(inputs)}, your function ran so long that it was stopped. "
            "Look for a loop that never ends, or that would need far too many turns."
        ) from None
    return replace(reply, seconds=seconds)


_FEWEST, _GROWTH = 50, 4
_SLOW_SECONDS = 0.4

DRAW_FROM_RNG = "Draw from the rng that you are given, and from nothing else."


def ask_for_many(answer: Answer, most: int, /, **inputs: Any) -> tuple[Reply, int]:
    """The reply to `answer(rng, *inputs)`, and a size. Inputs that depend on it are functions.

    The size grows to `most`, unless the answer turns out to be slow. A loop that draws one value
    at a time is right too, and is judged on as many as it makes in about a second.
    """
    sizes = [most]
    while sizes[-1] >= _FEWEST * _GROWTH:
        sizes.append(sizes[-1] // _GROWTH)
    # The bits are the same. NumPy needs no compiling, and Numba is quicker in a loop.
    for backend in ("numpy", backends.load("auto").name):
        while True:
            size = sizes[-1]
            sized = {
                name: v(size) if isinstance(v, FunctionType) else v for name, v in inputs.items()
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
    """A hint about the value, or the row, whose share of the draws is furthest from its chance."""
    seen, counts = np.unique(np.asarray(draws, np.int64), axis=0, return_counts=True)
    shares, chances = counts / counts.sum(), chances_of(seen)
    worst = np.argmax(np.abs(shares - chances))
    subject = f"the share of {what or 'rows equal to'} {seen[worst].tolist()}"
    return reply.hint(advice, f"{shares[worst]:.2%}", f"about {chances[worst]:.2%}", subject)


def require_given_rng(answer: Answer, shape: tuple[int, ...], /, **inputs: Any) -> None:
    """The result must follow from the state of `rng`, and change when that has moved on."""
    rng, twin = Generator(1, backend="numpy"), Generator(1, backend="numpy")
    first, again, later = (ask(answer, rng=g, **inputs).floats(shape) for g in (rng, twin, rng))
    if not np.array_equal(first, again, equal_nan=True):
        raise Hint(f"Two generators with the same seed gave different results. {DRAW_FROM_RNG}")
    if np.array_equal(first, later, equal_nan=True):
        raise Hint(f"Two calls in a row gave the same result. {DRAW_FROM_RNG}")


def require_one_by_one(convert: Callable[[slice], Floats], whole: Floats, given: str) -> None:
    """Each result must follow from its own input, so cutting the inputs in two changes none.

    `convert` gives the results for a slice of the inputs. They may come in any order.
    """
    parts = np.concatenate([convert(np.s_[1::2]), convert(np.s_[::2])], axis=-1)
    if not close(np.sort(parts), np.sort(whole)):
        raise Hint(
            f"The same {given} gave other results when they came in two calls. Compute each "
            f"result from its own input alone: the {given} hold all the randomness that you need."
        )
