"""Which arguments `bits`, `bernoulli`, `binomial` and `multinomial` accept."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.backends.protocol import Array, Backend, Device, Parameter, Rule
from workbench.samplers.arguments import (
    NextStream,
    Size,
    probability,
    real,
    require,
    shape_argument,
    shape_of,
    within,
)
from workbench.samplers.categorical import read_distributions
from workbench.samplers.elementwise import Elementwise
from workbench.samplers.outputs import (
    dtype_argument,
    require_room,
    result_shape,
    unwrapped,
    whole_number_limit,
)

#: Beyond this, float64 no longer keeps a binomial's acceptance test within 1e-8 of exact.
MAX_TRIALS = 2**40
_WORD = np.dtype(np.uint32)
_BOOL = np.dtype(np.bool_)


def bits(backend: Backend, next_stream: NextStream, size: Size | None) -> Array:
    result = backend.empty(() if size is None else shape_argument("size", size), _WORD)
    backend.bits(next_stream(), result)
    return unwrapped(result) if size is None else result


def _count_dtype(dtype: DTypeLike | None, out: Array | None = None) -> np.dtype[Any]:
    """Return the dtype of counts, int64 by default. `Elementwise` passes `out`, which is unused."""
    result = dtype_argument(np.int64 if dtype is None else dtype)
    whole_number_limit(result)  # This refuses a dtype that cannot count, before any allocation.
    return result


def _check_trials(dtype: np.dtype[Any], n: Parameter) -> None:
    require((n >= 0) & (n <= MAX_TRIALS), "n must be between 0 and 2**40", n=n)
    require(n % 1 == 0, "n must be a whole number", n=n)
    require_room(dtype, int(n if type(n) is float else n.max(initial=0)), "a count")


def _trials_rule(dtype: np.dtype[Any], n: Parameter) -> Rule:
    """Return the rule that `n` is whole, from 0 to 2**40, and held exactly by `dtype`."""
    most = min(MAX_TRIALS, whole_number_limit(dtype))
    return Rule(partial(_check_trials, dtype), (n,), [within(n, 0, most, whole=True)])


def _accept_chance(device: Device, dtype: np.dtype[Any], p: Parameter) -> tuple[Parameter, ...]:
    if not (type(p) is float and 0 <= p <= 1):
        device.enforce(probability("p", p))
    return (p,)


def _accept_trials_and_chance(
    device: Device, dtype: np.dtype[Any], n: Parameter, p: Parameter
) -> tuple[Parameter, ...]:
    device.enforce(_trials_rule(dtype, n), probability("p", p))
    return n, p


BERNOULLI = Elementwise("bernoulli", lambda dtype, out: _BOOL, _accept_chance)
BINOMIAL = Elementwise("binomial", _count_dtype, _accept_trials_and_chance)


def multinomial(
    backend: Backend,
    next_stream: NextStream,
    n: ArrayLike,
    probs: ArrayLike,
    draws: Size,
    dtype: DTypeLike | None,
    size: Size | None,
) -> Array:
    """Make a call of `Generator.multinomial`, whose result has the shape batch + draws + (K,).

    Given NumPy's `size` in place of `draws`, the result has the shape size + (K,).
    """
    device = backend.device
    dtype = _count_dtype(dtype)
    trials = real("n", n, device)
    given = read_distributions("probs", probs, device, advice="divide it by its sum")
    draws_shape = shape_argument("draws", draws)
    try:
        batch = np.broadcast_shapes(shape_of(trials), given.batch)
    except ValueError:
        raise ValueError(
            f"n of shape {shape_of(trials)} does not broadcast with the rows of probs, "
            f"of shape {given.batch}"
        ) from None
    shape = (*batch, *draws_shape)
    if size is not None:
        if draws_shape:
            raise TypeError("pass draws or NumPy's size, but not both")
        shape = result_shape(size, {"the batch of n and probs": batch}, None, None)
    device.enforce(_trials_rule(dtype, trials), given.rule)

    # The kernel gets n, and the number of each row of probs, as arrays that broadcast to
    # batch + draws. So a row that many draws share is never copied.
    over_draws = (1,) * len(draws_shape)
    row = np.arange(math.prod(given.batch)).reshape(given.batch + over_draws)
    if type(trials) is not float:
        trials = trials.reshape(trials.shape + over_draws)  # Adding axes makes a view, not a copy.
    result = backend.empty((*shape, given.classes), dtype)
    backend.multinomial(next_stream(), trials, row, given.rows, result)
    device.hand_back((n, probs))
    return result
