"""A language model's next token: temperature, top-k, top-p and min-p, with a seed for each row."""

import math
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workbench import backends
from workbench.backends.protocol import Array, Backend, Floats, working_dtype
from workbench.plumbing.eager import eager
from workbench.samplers.arguments import flag
from workbench.samplers.categorical import float_array, log_prob_dtype, refuse_row
from workbench.samplers.outputs import require_room, unwrapped
from workbench.samplers.token_settings import read_filters, read_streams

_TOKEN = np.dtype(np.int32)


def _read_logits(logits: ArrayLike, name: str | None) -> tuple[Backend, Array]:
    """Return the backend called `name`, or else the one that suits the logits, and their array."""
    backend = backends.load(backends.needed_for(logits) if name is None else name)
    array = float_array("logits", logits, backend.device)
    require_room(_TOKEN, array.shape[-1] - 1, "a token")
    if not array.dtype.isnative:
        array = backend.device.converted(array, array.dtype.newbyteorder("="))
    return backend, array


@np.errstate(invalid="ignore")
def _refuse_logits(logits: Array) -> None:
    """Raise the error for logits that a kernel has found unsound, naming the first bad row.

    Kernels check the logits as they read them, which saves a pass. So this runs only after a
    failure.
    """
    maxima = np.ravel(logits.max(axis=-1)).astype(np.float64)
    batch = logits.shape[:-1]
    message = "logits must be finite or -inf, but {row} holds {found}"
    refuse_row(maxima < np.inf, batch, message, maxima)
    refuse_row(maxima > -np.inf, batch, "logits need a finite entry, but {row} is all -inf")


@overload
def sample_tokens(
    logits: ArrayLike,
    seeds: ArrayLike,
    steps: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    return_log_prob: Literal[False] = False,
    backend: str | None = None,
) -> NDArray[np.int32]: ...
@overload
def sample_tokens(
    logits: ArrayLike,
    seeds: ArrayLike,
    steps: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    return_log_prob: Literal[True],
    backend: str | None = None,
) -> tuple[NDArray[np.int32], Floats]: ...
@overload
def sample_tokens(
    logits: ArrayLike,
    seeds: ArrayLike,
    steps: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    return_log_prob: bool,
    backend: str | None = None,
) -> NDArray[np.int32] | tuple[NDArray[np.int32], Floats]: ...
@eager
def sample_tokens(
    logits: ArrayLike,
    seeds: ArrayLike,
    steps: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    return_log_prob: bool = False,
    backend: str | None = None,
) -> NDArray[np.int32] | tuple[NDArray[np.int32], Floats]:
    """Draw one token for each row of `logits`, from the law that `token_probs` gives.

    A token depends on its own row's logits, settings, seed and step, and not on the batch. Give
    each request a seed, and count its tokens in `steps`. `seeds` has an entry for each row; `steps`
    and the settings have one too, or are scalars. With no filter, row i gets what call steps[i] of
    `Generator(seeds[i])` gets from `categorical(logits=logits[i])`.

    With `return_log_prob`, return (tokens, log_prob), under the filtered law. The backend is by
    default "cupy" for logits on a GPU, and otherwise that of a `Generator`.

    >>> sample_tokens([[0.0, 9.0, 1.0], [3.0, 2.0, 1.0]], seeds=[7, 8], steps=0, top_k=1).tolist()
    [1, 0]
    """
    chosen, array = _read_logits(logits, backend)
    batch = array.shape[:-1]
    stream = read_streams(seeds, steps, batch)
    rows = (math.prod(batch),)
    settings = (temperature, top_k, top_p, min_p)
    filters = read_filters(*settings, array.shape, working_dtype(array.dtype))
    tokens = chosen.empty(batch, _TOKEN)
    wants_log_prob = flag("return_log_prob", return_log_prob)
    logs = chosen.empty(batch, log_prob_dtype(array.dtype)) if wants_log_prob else None
    flat_logs = None if logs is None else logs.reshape(rows)
    if not chosen.sample_tokens(stream, array, filters, tokens.reshape(rows), flat_logs):
        _refuse_logits(chosen.device.download(array))
    chosen.device.hand_back([logits])
    return unwrapped(tokens) if logs is None else (unwrapped(tokens), unwrapped(logs))


@eager
def token_probs(
    logits: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    backend: str | None = None,
) -> NDArray[np.float64]:
    """Return each token's probability, after these steps in order. Every tie at a cut is kept.

        temperature   divides the logits; 0 leaves the first largest
        top_k         keeps the k largest; 0 is off
        top_p         keeps the fewest of those that hold p of their mass; 1 is off
        min_p         keeps those at least min_p times as likely as the likeliest; 0 is off

    Logits of -inf are masked. The result is float64, but it has only float32's accuracy unless the
    logits are float64 too.

    >>> token_probs(np.log([0.5, 0.25, 0.15, 0.1]), top_p=0.6).round(3).tolist()
    [0.667, 0.333, 0.0, 0.0]
    """
    chosen, array = _read_logits(logits, backend)
    settings = (temperature, top_k, top_p, min_p)
    filters = read_filters(*settings, array.shape, working_dtype(array.dtype))
    probs = chosen.empty(array.shape, np.dtype(np.float64))
    if not chosen.token_probs(array, filters, probs.reshape((len(filters), array.shape[-1]))):
        _refuse_logits(chosen.device.download(array))
    chosen.device.hand_back([logits])
    return probs
