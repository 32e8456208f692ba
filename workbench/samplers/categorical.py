"""Categorical draws."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Rule, Screen
from workbench.samplers.arguments import NextStream, Size, flag, shape_argument, small_array
from workbench.samplers.distributions import Distributions, read_one_of, refuse_row
from workbench.samplers.outputs import dtype_argument, require_room, unwrapped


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
