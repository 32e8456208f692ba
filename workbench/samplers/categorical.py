"""Categorical draws.

Reading a batch of categorical distributions, given as probs, weights or logits.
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
    small_array,
)
from workbench.samplers.outputs import dtype_argument, require_room, unwrapped


class Distributions(NamedTuple):
    rows: Rows
    batch: Shape
    dtype: np.dtype[Any]  # of log-probabilities and gradients
    rule: Rule  # `rows` means nothing until this is enforced

    @property
    def classes(self) -> int:
        return int(self.rows.values.shape[1])


def float_array(form: Form, value: ArrayLike, device: Device) -> Array:
    array = device.adopt(form, value)
    if not array.ndim or not array.shape[-1]:
        if array.dtype.kind in "OUS":
            raise TypeError(f"{form} must be an array of real numbers, but is {show(value)}")
        raise ValueError(
            f"{form} must have a last axis of one or more classes, but has shape {array.shape}"
        )
    if format_of(array.dtype):
        return array
    if array.dtype != bool:
        array = real(form, value, device)
    return device.converted(array, np.dtype(np.float64))


def refuse_row(sound: Array, batch: Shape, message: str, found: Array | None = None) -> None:
    """Raise for the first row that is not `sound`, filling in {row} and {found}."""
    if sound.all():
        return
    first = int(np.argmin(sound))
    index = tuple(map(int, np.unravel_index(first, batch)))
    row = f"row {index[0] if len(index) == 1 else index}" if batch else "it"
    raise ValueError(message.format(row=row, found=None if found is None else found[first]))


def log_prob_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float16) if stored.char == "e" else working_dtype(stored)


def _sum_tolerance(dtype: np.dtype[Any]) -> float:
    """The root of the dtype's epsilon: a real float32 softmax is off by hundreds of epsilons."""
    return math.sqrt(FORMATS[dtype.type.__name__].epsilon)


@np.errstate(all="ignore")
def _check(form: Form, values: Array, summary: Summary, dtype: np.dtype[Any], advice: str) -> None:
    (maxima, minima, sums), batch = summary, values.shape[:-1]
    if form == "logits":
        if not (maxima < np.inf).all():
            require(values < np.inf, "logits must be finite or -inf", logits=values)
        refuse_row(maxima > -np.inf, batch, "logits need a finite entry, but {row} is all -inf")
    else:
        if not ((maxima < np.inf).all() and minima.min(initial=0) >= 0):
            rule = f"{form} must be finite and not negative"
            require((values >= 0) & (values < np.inf), rule, **{form: values})
        refuse_row(maxima > 0, batch, f"{form} need a positive entry, but {{row}} is all zero")
    if form == "probs":
        digits = 10 if dtype.itemsize == 8 else 6
        message = f"probs must sum to 1, but {{row}} sums to {{found:.{digits}g}}; {advice}"
        refuse_row(abs(sums - 1) <= _sum_tolerance(dtype), batch, message, sums)


def _screens(form: Form, summary: Summary, dtype: np.dtype[Any]) -> Iterator[Screen]:
    maxima, minima, sums = summary
    arrays = maxima, 0.0 if form == "logits" else minima, sums if form == "probs" else 1.0
    least_maximum = -sys.float_info.max if form == "logits" else math.ulp(0)
    yield Screen("rows", arrays, (least_maximum, _sum_tolerance(dtype)))


def read_distributions(form: Form, value: ArrayLike, device: Device, advice: str) -> Distributions:
    array = float_array(form, value, device)
    batch, classes, dtype = array.shape[:-1], array.shape[-1], array.dtype
    values = device.converted(array, working_dtype(dtype))
    matrix = values.reshape((math.prod(batch), classes))
    summary = (whole := device.summarise(matrix, form))[:3]

    def check() -> None:  # no parameters, which would be quoted as float64
        maxima, minima, sums = map(device.download, summary)
        _check(form, device.download(values), (maxima, minima, sums), dtype, advice)

    rule = Rule(check, (), _screens(form, summary, dtype))
    return Distributions(
        Rows(form, matrix, summary[0], *whole[3:]), batch, log_prob_dtype(dtype), rule
    )


def read_one_of(
    probs: ArrayLike | None, weights: ArrayLike | None, logits: ArrayLike | None, device: Device
) -> Distributions:
    options: dict[Form, ArrayLike | None] = {"probs": probs, "weights": weights, "logits": logits}
    given = {form: value for form, value in options.items() if value is not None}
    if len(given) != 1:
        got = " and ".join(given) or "none"
        raise TypeError(f"pass exactly one of probs, weights and logits, but got {got}")
    return read_distributions(*given.popitem(), device, "pass weights= to have it normalised")


def _enough_classes(given: Distributions, count: int, device: Device) -> Rule:
    form, values = given.rows[:2]
    impossible, possible = (-math.inf, "finite") if form == "logits" else (0.0, "positive")

    def check() -> None:
        found = np.count_nonzero(device.download(values) > impossible, axis=1)
        message = f"{count} draws without replacement need {count} {possible} {form}"
        refuse_row(found >= count, given.batch, message + ", but {row} has {found}", found)

    return Rule(check, (), [Screen("enough", (values,), (given.classes, count, impossible))])


def small_call(options: tuple[Any, Any, Any], draws: Any) -> tuple[Any, ...] | None:
    """The arguments of `Calls._small`, if one small row is given."""
    probs, weights, logits = options
    form = 0 if weights is None is logits else 1 if probs is None is logits else 2
    if (form == 2 and not probs is None is weights) or draws is None:
        return None
    if (row := small_array(options[form])) is None or not row.size or row.shape[-1:] != (row.size,):
        return None
    each = draws if type(draws) is tuple else (draws,)
    size = draws if row.ndim == 1 and type(draws) is int else row.shape[:-1] + each or None
    return ("categorical", "int32", row.dtype), size, row.ravel(), form


def categorical(
    backend: Backend,
    next_stream: NextStream,
    options: tuple[ArrayLike | None, ArrayLike | None, ArrayLike | None],
    draws: Size,
    dtype: DTypeLike | None,
    return_log_prob: bool,
    replace: bool,
) -> Array | tuple[Array, Array]:
    given, each = read_one_of(*options, backend.device), shape_argument("draws", draws)
    dtype = dtype_argument(np.int32 if dtype is None else dtype)
    require_room(dtype, given.classes - 1, "a class index")
    with_logs, replace = flag("return_log_prob", return_log_prob), flag("replace", replace)
    if with_logs and not replace:
        raise ValueError(
            "return_log_prob needs replace=True: without replacement each draw changes the law, "
            "so categorical_grad would not be its gradient"
        )
    flat, shape = (math.prod(given.batch), math.prod(each)), given.batch + each
    more_rules = () if replace else (_enough_classes(given, flat[1], backend.device),)
    backend.device.enforce(given.rule, *more_rules)
    samples = backend.empty(shape, dtype)
    logs = backend.empty(shape, given.dtype) if with_logs else None
    if replace:
        flat_logs = None if logs is None else logs.reshape(flat)
        backend.categorical(next_stream(), given.rows, samples.reshape(flat), flat_logs)
    else:
        backend.without_replacement(next_stream(), given.rows, samples.reshape(flat))
    backend.device.hand_back(options)
    return unwrapped(samples) if logs is None else (unwrapped(samples), unwrapped(logs))
