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
    """Return a single value as a 0-d array, and anything else flat, with an entry for each row."""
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
    """Refuse the first row where `holds` is false, saying that `name` must be `rule`."""
    if not values.ndim and not holds:
        raise ValueError(f"{name} must be {rule}, but is {values} for every row")
    refuse_row(holds, batch, f"{name} must be {rule}, but is {{found}} for {{row}}", values)


def _reals(name: str, value: Any, batch: Shape) -> Array:
    """Read a real setting, which is one for all rows or one for each, as a host array."""
    values = real(name, to_host(value) if on_gpu(value) else value, load("numpy").device)
    return _for_each_row(name, np.asarray(values), batch)


def _unsigned(name: str, value: Any, batch: Shape, rule: str = "from 0 to 2**64 - 1") -> Array:
    """Read a whole setting, which is one for all rows or one for each, as a uint64 host array."""
    # Lists are read as objects: NumPy would round a mix of large and small integers to floats.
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
    """Return a stream in which row i draws from call steps[i] of seed seeds[i]."""
    rows = math.prod(batch)
    row_seeds = _unsigned("seeds", seeds, batch)
    if rows > 1 and math.prod(np.shape(seeds)) != rows:
        raise ValueError(
            f"seeds must have one entry for each row of logits, shape {batch}, but has shape "
            f"{tuple(np.shape(seeds))}; rows with one seed and step would share one uniform"
        )
    return Stream.for_rows(
        np.full(rows, row_seeds), np.full(rows, _unsigned("steps", steps, batch))
    )


@np.errstate(divide="ignore", over="ignore", under="ignore")
def read_filters(
    temperature: ArrayLike,
    top_k: ArrayLike | None,
    top_p: ArrayLike | None,
    min_p: ArrayLike | None,
    shape: Shape,
    working: np.dtype[Any],
) -> Array:
    """Check the filters for logits of this shape, and return a host matrix of `Filters`, one a row.

    `working` is the dtype that the logits are computed in.
    """
    batch = shape[:-1]
    all_off = Filters(sharpness=1.0, top_k=0.0, top_p=1.0, least_offset=-np.inf)
    matrix = np.full((math.prod(batch), len(all_off)), all_off)
    filters = Filters(*matrix.T)  # Each field is a view of one column.
    limits = np.finfo(working)

    t = _reals("temperature", temperature, batch)
    _require((t >= 0) & (t < np.inf), "temperature", "finite and not negative", t, batch)
    # The sharpness is kept finite and above 0, so that its product with a logit's distance from the
    # largest, which may be 0 or -inf, is never NaN. Only a temperature of 0 gets a sharpness of 0.
    sharpness = np.minimum(np.maximum(1 / t, limits.tiny), limits.max).astype(working)
    filters.sharpness[:] = sharpness * (t > 0)
    if top_k is not None:
        k = _unsigned("top_k", top_k, batch, "a count of tokens, or 0 for off")
        filters.top_k[:] = k * (k < shape[-1])  # To keep every token is to be off.
    if top_p is not None:
        p = _reals("top_p", top_p, batch)
        _require((p > 0) & (p <= 1), "top_p", "above 0 and at most 1, which is off", p, batch)
        filters.top_p[:] = p
    if min_p is not None:
        m = _reals("min_p", min_p, batch)
        _require((m >= 0) & (m <= 1), "min_p", "from 0, which is off, to 1", m, batch)
        filters.least_offset[:] = np.where(m > 0, t * log(np.where(m > 0, m, 1)), -np.inf)
    return matrix
