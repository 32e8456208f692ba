"""Raw words, Bernoulli trials, and binomial and multinomial counts."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Parameter
from workbench.samplers.arguments import NextStream, Size, real, shape_argument, shape_of
from workbench.samplers.distributions import read_distributions
from workbench.samplers.outputs import (
    dtype_argument,
    hand_back,
    require_room,
    result_shape,
    unwrapped,
    whole_number_limit,
)
from workbench.samplers.rules import Rule, enforce, fetched, probability, require, within

#: Beyond this, float64 no longer keeps the acceptance test within 1e-8 of exact.
MAX_TRIALS = 2**40


def _trials_rule(trials: Parameter, dtype: np.dtype[Any], device: Device | None) -> Rule:
    def check() -> None:
        n = fetched(trials, device)
        require((n >= 0) & (n <= MAX_TRIALS), "n must be between 0 and 2**40", n=n)
        require(n % 1 == 0, "n must be a whole number", n=n)
        require_room(dtype, int(n if type(n) is float else n.max(initial=0)), "a count")

    most = min(MAX_TRIALS, whole_number_limit(dtype))
    return Rule(check, (within(trials, 0, most, whole=True),))


def bits(backend: Backend, next_stream: NextStream, size: Size | None) -> Any:
    result = backend.empty(result_shape(size, None), np.dtype(np.uint32))
    backend.bits(next_stream(), result)
    return unwrapped(result, size is None)


def bernoulli(backend: Backend, next_stream: NextStream, p: ArrayLike, size: Size | None) -> Any:
    device = backend.device
    chance = real("p", p, device)
    result = backend.empty(result_shape(size, None, p=chance), np.dtype(np.bool_))
    enforce(device, probability("p", chance, device))
    backend.bernoulli(next_stream(), chance, result)
    if device is not None:
        hand_back(device, p)
    return unwrapped(result, size is None)


def binomial(
    backend: Backend,
    next_stream: NextStream,
    n: ArrayLike,
    p: ArrayLike,
    size: Size | None,
    dtype: DTypeLike | None,
) -> Any:
    device, dtype = backend.device, dtype_argument(np.int64 if dtype is None else dtype)
    trials, chance = real("n", n, device), real("p", p, device)
    shape = result_shape(size, None, n=trials, p=chance)
    enforce(device, _trials_rule(trials, dtype, device), probability("p", chance, device))
    result = backend.empty(shape, dtype)
    backend.binomial(next_stream(), trials, chance, result)
    if device is not None:
        hand_back(device, n, p)
    return unwrapped(result, size is None)


def multinomial(
    backend: Backend,
    next_stream: NextStream,
    n: ArrayLike,
    probs: ArrayLike,
    draws: Size,
    dtype: DTypeLike | None,
) -> Array:
    device, dtype = backend.device, dtype_argument(np.int64 if dtype is None else dtype)
    trials = real("n", n, device)
    given = read_distributions("probs", probs, backend, advice="divide it by its sum")
    each = shape_argument("draws", draws)
    try:
        batch = np.broadcast_shapes(shape_of(trials), given.batch)
    except ValueError:
        raise ValueError(
            f"n of shape {shape_of(trials)} does not broadcast with the rows of probs, "
            f"of shape {given.batch}"
        ) from None
    enforce(device, _trials_rule(trials, dtype, device), given.rule)

    over_draws = (1,) * len(each)
    row = np.arange(math.prod(given.batch)).reshape(given.batch + over_draws)
    if type(trials) is not float:
        trials = trials.reshape(trials.shape + over_draws)  # only adds axes, so it is a view
    result = backend.empty((*batch, *each, given.classes), dtype)
    backend.multinomial(next_stream(), trials, row, given.rows, result)
    if device is not None:
        hand_back(device, n, probs)
    return result
