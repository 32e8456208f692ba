"""Reading a batch of categorical distributions, and drawing from them.

The parameters have the shape batch + (K,), so each *row* is one distribution over K classes. They
come in one of three *forms*: probs, which sum to 1; weights, of any scale; or logits, the logs of
weights. Multinomials, tokens and the gradient read their parameters with these functions too.

Rows can be long, so their values are not checked one by one. The backend summarises each row in one
pass, as its maximum, its minimum and its sum, and the checks look at those. Only if a check fails
are the rows read again, to name the bad entry.
"""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.backends.protocol import (
    Array,
    Backend,
    Device,
    Form,
    Rows,
    Rule,
    Screen,
    Shape,
    Summary,
    working_dtype,
)
from workbench.plumbing.formats import FORMATS, format_of
from workbench.samplers.arguments import (
    NextStream,
    Size,
    flag,
    real,
    require,
    shape_argument,
    show,
)
from workbench.samplers.outputs import dtype_argument, require_room, unwrapped


class Distributions(NamedTuple):
    """A batch of distributions that has been read, but whose values are still to be checked."""

    rows: Rows
    #: The parameters' shape without its last axis, which is that of the classes.
    batch: Shape
    #: The dtype of log-probabilities and gradients.
    dtype: np.dtype[Any]
    #: The check of the values. `rows` means nothing until a device has enforced it.
    rule: Rule

    @property
    def classes(self) -> int:
        return int(self.rows.values.shape[1])


def float_array(name: str, value: ArrayLike, device: Device) -> Array:
    """Read parameters as a float array with a last axis of classes. Others become float64."""
    array = device.adopt(name, value)
    if not array.ndim or not array.shape[-1]:
        if array.dtype.kind in "OUS":
            raise TypeError(f"{name} must be an array of real numbers, but is {show(value)}")
        raise ValueError(
            f"{name} must have a last axis of one or more classes, but has shape {array.shape}"
        )
    if format_of(array.dtype):
        return array
    if array.dtype != bool:
        array = real(name, value, device)
    return device.converted(array, np.dtype(np.float64))


def refuse_row(sound: Array, batch: Shape, message: str, found: Array | None = None) -> None:
    """Raise ValueError for the first row that is not `sound`, if there is one.

    In `message`, {row} becomes that row's name, and {found} its entry of `found`.
    """
    if sound.all():
        return
    first = int(np.argmin(sound))
    index = tuple(map(int, np.unravel_index(first, batch)))
    row = f"row {index[0] if len(index) == 1 else index}" if batch else "it"
    raise ValueError(message.format(row=row, found=None if found is None else found[first]))


def log_prob_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype of log-probabilities: the parameters' dtype, but float32 for bfloat16."""
    return np.dtype(np.float16) if stored.char == "e" else working_dtype(stored)


def _sum_tolerance(dtype: np.dtype[Any]) -> float:
    """Return how far from 1 a row of probs may sum: the square root of the dtype's epsilon.

    A real float32 softmax is off by hundreds of epsilons, so a tighter rule would refuse good
    input.
    """
    return math.sqrt(FORMATS[dtype.type.__name__].epsilon)


@np.errstate(all="ignore")
def _check_rows(
    form: Form, name: str, values: Array, summary: Summary, dtype: np.dtype[Any], advice: str
) -> None:
    """Refuse the first bad entry or row. `advice` says what to do if probs do not sum to 1."""
    maxima, minima, sums = summary
    batch = values.shape[:-1]
    if form == "logits":
        if not (maxima < np.inf).all():
            require(values < np.inf, "logits must be finite or -inf", logits=values)
        refuse_row(maxima > -np.inf, batch, "logits need a finite entry, but {row} is all -inf")
    else:
        if not ((maxima < np.inf).all() and minima.min(initial=0) >= 0):
            rule = f"{name} must be finite and not negative"
            require((values >= 0) & (values < np.inf), rule, **{name: values})
        need = "need" if name == form else "needs"  # The forms' names are plurals.
        refuse_row(maxima > 0, batch, f"{name} {need} a positive entry, but {{row}} is all zero")
    if form == "probs":
        digits = 10 if dtype.itemsize == 8 else 6
        message = f"{name} must sum to 1, but {{row}} sums to {{found:.{digits}g}}; {advice}"
        refuse_row(abs(sums - 1) <= _sum_tolerance(dtype), batch, message, sums)


def _screens(form: Form, summary: Summary, dtype: np.dtype[Any]) -> Iterator[Screen]:
    """Yield the GPU's form of `_check_rows`. Being a generator, it costs the host nothing."""
    maxima, minima, sums = summary
    # Where this form has no rule about the minima or the sums, a number that passes stands in.
    arrays = maxima, 0.0 if form == "logits" else minima, sums if form == "probs" else 1.0
    least_maximum = -sys.float_info.max if form == "logits" else math.ulp(0)
    yield Screen("rows", arrays, (least_maximum, _sum_tolerance(dtype)))


def read_distributions(
    form: Form, value: ArrayLike, device: Device, advice: str, name: str | None = None
) -> Distributions:
    """Read parameters of one form as a contiguous matrix, and summarise its rows.

    Errors call the argument `name`, or else by its form.
    """
    called = name or form
    array = float_array(called, value, device)
    batch = array.shape[:-1]
    classes = array.shape[-1]
    dtype = array.dtype
    values = device.converted(array, working_dtype(dtype))
    matrix = values.reshape((math.prod(batch), classes))
    with_by_product = device.summarise(matrix, form)
    summary = with_by_product[:3]

    # The arrays are not the rule's parameters, since a GPU would fetch those as float64, and the
    # message would then quote a float32 with too many digits.
    def check() -> None:
        maxima, minima, sums = map(device.download, summary)
        _check_rows(form, called, device.download(values), (maxima, minima, sums), dtype, advice)

    rule = Rule(check, (), _screens(form, summary, dtype))
    rows = Rows(form, matrix, summary[0], *with_by_product[3:])
    return Distributions(rows, batch, log_prob_dtype(dtype), rule)


def read_one_of(
    probs: ArrayLike | None, weights: ArrayLike | None, logits: ArrayLike | None, device: Device
) -> Distributions:
    """Read whichever of the three forms was given, and refuse none or several."""
    options: dict[Form, ArrayLike | None] = {"probs": probs, "weights": weights, "logits": logits}
    given = {form: value for form, value in options.items() if value is not None}
    if len(given) != 1:
        got = " and ".join(given) or "none"
        raise TypeError(f"pass exactly one of probs, weights and logits, but got {got}")
    return read_distributions(*given.popitem(), device, "pass weights= to have it normalised")


def enough_classes(given: Distributions, count: int, device: Device, entries: str) -> Rule:
    """Return the rule that each row has `count` classes or more that can be drawn.

    `entries` is what the error calls a row's entries.
    """
    form, values = given.rows[:2]
    impossible, possible = (-math.inf, "finite") if form == "logits" else (0.0, "positive")

    def check() -> None:
        found = np.count_nonzero(device.download(values) > impossible, axis=1)
        message = f"{count} draws without replacement need {count} {possible} {entries}"
        refuse_row(found >= count, given.batch, message + ", but {row} has {found}", found)

    return Rule(check, (), [Screen("enough", (values,), (given.classes, count, impossible))])


def categorical(
    backend: Backend,
    next_stream: NextStream,
    options: tuple[ArrayLike | None, ArrayLike | None, ArrayLike | None],
    draws: Size,
    dtype: DTypeLike | None,
    return_log_prob: bool,
    replace: bool,
) -> Array | tuple[Array, Array]:
    """Make a call of `Generator.categorical`. `options` is (probs, weights, logits)."""
    given = read_one_of(*options, backend.device)
    draws_shape = shape_argument("draws", draws)
    dtype = dtype_argument(np.int32 if dtype is None else dtype)
    require_room(dtype, given.classes - 1, "a class index")
    with_logs = flag("return_log_prob", return_log_prob)
    replace = flag("replace", replace)
    if with_logs and not replace:
        raise ValueError(
            "return_log_prob needs replace=True: without replacement each draw changes the law, "
            "so categorical_grad would not be its gradient"
        )
    flat_shape = (math.prod(given.batch), math.prod(draws_shape))
    shape = given.batch + draws_shape
    rules = [given.rule]
    if not replace:
        rules.append(enough_classes(given, flat_shape[1], backend.device, given.rows.form))
    backend.device.enforce(*rules)
    samples = backend.empty(shape, dtype)
    logs = backend.empty(shape, given.dtype) if with_logs else None
    if replace:
        flat_logs = None if logs is None else logs.reshape(flat_shape)
        backend.categorical(next_stream(), given.rows, samples.reshape(flat_shape), flat_logs)
    else:
        backend.without_replacement(next_stream(), given.rows, samples.reshape(flat_shape))
    backend.device.hand_back(options)
    return unwrapped(samples) if logs is None else (unwrapped(samples), unwrapped(logs))
