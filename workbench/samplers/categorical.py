"""Categorical draws."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.backends.protocol import Array, Backend
from workbench.samplers.arguments import NextStream, Size, flag, shape_argument
from workbench.samplers.distributions import read_one_of
from workbench.samplers.outputs import dtype_argument, require_room, unwrapped


def categorical(
    backend: Backend,
    next_stream: NextStream,
    options: tuple[ArrayLike | None, ArrayLike | None, ArrayLike | None],
    draws: Size,
    dtype: DTypeLike | None,
    return_log_prob: bool,
) -> Array | tuple[Array, Array]:
    given, each = read_one_of(*options, backend.device), shape_argument("draws", draws)
    dtype = dtype_argument(np.int32 if dtype is None else dtype)
    require_room(dtype, given.classes - 1, "a class index")
    backend.device.enforce(given.rule)
    flat, shape = (math.prod(given.batch), math.prod(each)), given.batch + each
    samples = backend.empty(shape, dtype)
    logs = backend.empty(shape, given.dtype) if flag("return_log_prob", return_log_prob) else None
    flat_logs = None if logs is None else logs.reshape(flat)
    backend.categorical(next_stream(), given.rows, samples.reshape(flat), flat_logs)
    backend.device.hand_back(options)
    return unwrapped(samples) if logs is None else (unwrapped(samples), unwrapped(logs))
