"""Reading what each row of logits comes with: its seed, its step and its filters."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.backends import load, to_host
from workbench.backends.host import on_gpu
from workbench.backends.numpy.elementary import log
from workbench.backends.protocol import Array, Filters, Shape, Stream
from workbench.samplers.arguments import integer, real, show
from workbench.samplers.categorical import refuse_row


def _for_each_row(name: str, values: Array, batch: Shape) -> Array:
    """A scalar as it is, and anything else flat, with an entry for each row."""
    if values.size == 1:
        return values.reshape(())
    try:
        return np.broadcast_to(values, batch).ravel()
    except ValueError:
        raise ValueError(
            f"{name} must be a scalar or have one entry for each row of logits, shape {batch}, "
            f"but has shape {values.shape}"
        ) from None


def _require(holds: Array, name: str, rule: str, values: Array, batch: Shape) -> None:
    if not values.ndim and not holds:
        raise ValueError(f"{name} must be {rule}, but is {values} for every row")
    refuse_row(holds, batch, f"{name} must be {rule}, but is {{found}} for {{row}}", values)


def _reals(name: str, value: Any, batch: Shape) -> Array:
    values = real(name, to_host(value) if on_gpu(value) else value, load("numpy").device)
    return _for_each_row(name, np.asarray(values), batch)


def _unsigned(name: str, value: Any, batch: Shape, rule: str = "from 0 to 2**64 - 1") -> Array:
    # As objects, since NumPy would round a list of large and small integers to floats.
    values = to_host(value) if hasattr(value, "dtype") else np.array(value, object)
    if values.dtype == object:
        if set(map(type, values.flat)) - {int}:
            values = np.vectorize(lambda each: integer(name, each), [object])(values)
    elif values.dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer or an array of them, but is {show(values)}")
    values = _for_each_row(name, values, batch)
    _require(np.asarray((values >= 0) & (values < 2**64)), name, rule, values, batch)
    return values.astype(np.uint64)


def read_streams(seeds: ArrayLike, steps: ArrayLike, batch: Shape) -> Stream:
    rows = math.prod(batch)
    own = _unsigned("seeds", seeds, batch)
    if rows > 1 and math.prod(np.shape(seeds)) != rows:
        raise ValueError(
            f"seeds must have one entry for each row of logits, shape {batch}, but has shape "
            f"{tuple(np.shape(seeds))}; rows with one seed and step would share one uniform"
        )
    return Stream.for_rows(np.full(rows, own), np.full(rows, _unsigned("steps", steps, batch)))


@np.errstate(divide="ignore", over="ignore", under="ignore")
def read_filters(
    temperature: ArrayLike,
    top_k: ArrayLike | None,
    top_p: ArrayLike | None,
    min_p: ArrayLike | None,
    shape: Shape,
    working: np.dtype[Any],
) -> Array:
    """A `Filters` for each row of logits of this shape, as a matrix on the host."""
    batch = shape[:-1]
    matrix = np.full((math.prod(batch), 4), Filters(1.0, 0.0, 1.0, -np.inf))
    filters, limits = Filters(*matrix.T), np.finfo(working)

    t = _reals("temperature", temperature, batch)
    _require((t >= 0) & (t < np.inf), "temperature", "finite and not negative", t, batch)
    # Kept finite and above 0, so that neither the largest logit nor a masked one becomes NaN.
    sharpness = np.minimum(np.maximum(1 / t, limits.tiny), limits.max).astype(working)
    filters.sharpness[:] = sharpness * (t > 0)
    if top_k is not None:
        k = _unsigned("top_k", top_k, batch, "a count of tokens, or 0 for off")
        filters.top_k[:] = k * (k < shape[-1])
    if top_p is not None:
        p = _reals("top_p", top_p, batch)
        _require((p > 0) & (p <= 1), "top_p", "above 0 and at most 1, which is off", p, batch)
        filters.top_p[:] = p
    if min_p is not None:
        m = _reals("min_p", min_p, batch)
        _require((m >= 0) & (m <= 1), "min_p", "from 0, which is off, to 1", m, batch)
        filters.least_offset[:] = np.where(m > 0, t * log(np.where(m > 0, m, 1)), -np.inf)
    return matrix
