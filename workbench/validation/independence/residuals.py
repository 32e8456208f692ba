"""Taking a stream's own order out of it, so that what is left can be tested for a link.

The problem. Two independent random walks are correlated, and so are two masks that drop the same
columns more often. The bets on a link are fair only if one stream is in random order.

The idea. An ordered stream is usually fresh noise passed through a pattern, and a shared seed shows
in the noise. A *remedy* undoes one kind of pattern and returns the *residuals*: it drops exact
repeats, or takes differences, or subtracts a prediction from the values before.

The most general remedy sorts the positions into *strata*, such as the columns, within each of which
the values are in random order. Each stratum's values are replaced by as many fresh uniforms, dealt
out in the same order of size, with ties broken at random. Uniforms that are sorted and then put in
a random order are independent uniforms again, so the residuals are exactly in random order. Each
stream has its own fixed seed for this, so the same data always gets the same report.

We do not know the pattern, so we try the remedies, a few in a row if need be, until `order.py`
finds no order left. That look is a heuristic, and so a p-value from residuals is approximate.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from workbench.validation.data.arrangement import LEVEL, ways_to_slice
from workbench.validation.independence.copies import mixed
from workbench.validation.independence.order import Order, order_of, runs_of
from workbench.validation.independence.stream import Stream
from workbench.validation.values.sample import Floats

Shape: TypeAlias = tuple[int, ...]

_MOST_REMEDIES_IN_A_ROW = 3
#: One call may try remedies on this many values in all. After that it only reuses what has worked.
_VALUES_TO_TRY = 2**25
_MOST_PREDICTORS = 24
_MOST_FITTED = 2**15
_MOST_PREDICTED_COLUMNS = 64
_LEAST_VALUES = 8
#: Where long runs fill more of a stream than this, they are its noise, and not padding.
_MOST_PADDING = 0.25
#: This keeps the fresh uniforms apart from any stream that a user is likely to have seeded.
_SEED = 0x7E51D0A15


class Residuals(NamedTuple):
    """A stream after some remedies, with the shape that its values have."""

    stream: Stream
    shape: Shape
    #: The names of the remedies, in the order in which they were applied.
    remedies: tuple[str, ...] = ()

    @property
    def order(self) -> Order:
        return order_of(self.stream, self.shape)


#: A remedy returns the new values, or None where it does not apply.
_Remedy: TypeAlias = Callable[[Residuals, np.random.Generator], NDArray[Any] | None]


def without_constant_axes(array: NDArray[Any]) -> tuple[NDArray[Any], list[int]]:
    """Keep one slice of each axis along which the array only repeats, and list those axes.

    >>> without_constant_axes(np.array([[0, 0, 0], [1, 1, 1]]))[1]
    [1]
    """
    axes = []
    for axis, length in enumerate(array.shape):
        first = array[(slice(None),) * axis + (slice(1),)]
        if length > 1 and ((array == first) | ((array != array) & (first != first))).all():
            array = first
            axes.append(axis)
    return array, axes


# Remedies that lose none of the noise.


def _shortest_period(stream: Stream) -> int:
    """Return the length of the start that the stream repeats to its end, at least twice in all.

    A period is a place from which the first half comes again. Sums of hashes find those places.
    """
    half = stream.n - stream.n // 2
    bits = stream.bits
    pair_hashes = mixed(mixed(bits[:-1] + np.uint64(1)) + bits[1:])
    totals = np.append(np.uint64(0), np.cumsum(pair_hashes))
    sums = totals[half - 1 :] - totals[: totals.size - half + 1]
    candidates = np.flatnonzero((sums[1:] == sums[0]) & (bits[1 : sums.size] == bits[0])) + 1
    # In a mask the sums often agree by chance, so the first few values are compared as well.
    for offset in range(1, min(half, 256)):
        candidates = candidates[bits[candidates + offset] == bits[offset]]
    periods = (p for p in candidates[:64].tolist() if np.array_equal(bits[p:], bits[:-p]))
    return next(periods, stream.n)


def _without_repeats(given: Residuals, _: np.random.Generator) -> NDArray[Any] | None:
    """Keep one round of a stream that goes in circles, and one of each k values that are copies."""
    values = given.stream.values[: _shortest_period(given.stream)]
    bits = values.view(np.uint64)
    copies = max(int(np.gcd.reduce(np.flatnonzero(bits[1:] != bits[:-1]) + 1)), 1)
    values = values[::copies]
    return values if values.size < given.stream.n else None


def _without_repeated_rows(given: Residuals, _: np.random.Generator) -> NDArray[Any] | None:
    """Keep the first of each set of equal rows, as when a mask is drawn anew only now and then."""
    if len(given.shape) < 2:
        return None
    rows = given.stream.values.reshape(given.shape[0], -1)
    place_hashes = mixed(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    hashes = mixed(rows.view(np.uint64) + place_hashes).sum(axis=1)
    firsts = np.sort(np.unique(hashes, return_index=True)[1])
    # Short rows repeat by chance, and dropping those would only put the streams out of step.
    is_by_design = firsts.size < len(rows) and rows.shape[1] * given.stream.counts.size >= 128
    return rows[firsts].reshape(-1, *given.shape[1:]) if is_by_design else None


def _without_padding(given: Residuals, rng: np.random.Generator) -> NDArray[Any] | None:
    """Fill runs that are too long for chance with other values. The rest keep their places."""
    lengths, excess = runs_of(given.stream)
    is_padding = np.repeat(excess > 0, lengths)
    if not 0 < is_padding.mean() < _MOST_PADDING:
        return None
    values = given.stream.values.copy()
    values[is_padding] = rng.choice(values[~is_padding], is_padding.sum())
    return values.reshape(given.shape)


def _finite_values(stream: Stream) -> Floats:
    """Return the values scaled to at most 1, or their levels if some are not finite."""
    values = stream.values.astype(np.float64)
    if not np.isfinite(values).all():
        return stream.scored(LEVEL).astype(np.float64)
    return np.asarray(np.ldexp(values, -math.frexp(abs(values).max())[1]))


def _at_full_length(late: NDArray[Any], given: Residuals, rng: np.random.Generator) -> NDArray[Any]:
    """Fill in for the first values, which have no residuals, so that the rest keep their places."""
    return np.append(rng.choice(late, given.stream.n - late.size), late).reshape(given.shape)


def _differences(given: Residuals, rng: np.random.Generator) -> NDArray[Any]:
    """Return the steps of a walk. For two values, that is whether the value changed."""
    steps = np.diff(_finite_values(given.stream))
    return _at_full_length(abs(steps) if given.stream.counts.size == 2 else steps, given, rng)


def _prediction_errors(given: Residuals, rng: np.random.Generator) -> NDArray[Any] | None:
    """Subtract from each value its least-squares prediction from the few values before it."""
    if given.stream.counts.size < _LEAST_VALUES:
        return None
    values = _finite_values(given.stream)
    predictors = min(values.size // 64 + 1, _MOST_PREDICTORS)
    windows = sliding_window_view(values - values.mean(), predictors + 1)
    fitted = windows[:: windows.shape[0] // _MOST_FITTED + 1]
    weights = np.linalg.lstsq(fitted[:, :-1], fitted[:, -1], rcond=None)[0]
    return _at_full_length(windows[:, -1] - windows[:, :-1] @ weights, given, rng)


def _row_differences(given: Residuals, rng: np.random.Generator) -> NDArray[Any] | None:
    """Subtract from each row its prediction from the row before, as for several chains at once."""
    if len(given.shape) < 2 or given.shape[0] < _LEAST_VALUES:
        return None
    rows = _finite_values(given.stream).reshape(given.shape[0], -1)
    rows = rows - rows.mean(axis=0)
    weights = (rows[1:] * rows[:-1]).sum(axis=0) / (rows[:-1] ** 2).sum(axis=0).clip(1e-300)
    return _at_full_length((rows[1:] - weights * rows[:-1]).ravel(), given, rng)


def _uncorrelated_columns(given: Residuals, rng: np.random.Generator) -> NDArray[Any] | None:
    """Subtract from each column its prediction from the columns before it."""
    width = given.shape[-1]
    if not 1 < width <= min(_MOST_PREDICTED_COLUMNS, given.stream.n // width // _LEAST_VALUES):
        return None
    rows = _finite_values(given.stream).reshape(-1, width)
    # Where values tie, the prediction alone would break the ties, and so copy the other columns.
    if any(2 * np.unique(column).size < len(rows) for column in rows.T):
        return None
    columns, triangle = np.linalg.qr(rows - rows.mean(axis=0))
    errors = Residuals(Stream(columns * np.sign(triangle.diagonal())), given.shape)
    # The columns now have one mean and variance, but their laws may still differ in shape.
    return _by_slice((len(given.shape) - 1,), errors, rng)


# Remedies by strata, which also lose whatever tells one stratum from another.


def _within(strata: NDArray[Any], given: Residuals, rng: np.random.Generator) -> NDArray[Any]:
    """Replace the values of each stratum by fresh uniforms, in the same order of size."""
    n = given.stream.n
    shuffled = rng.permutation(n)
    keys = strata.astype(np.int64) * n + given.stream.ranks
    by_size = shuffled[np.argsort(keys[shuffled], kind="stable")]
    fresh = rng.random(n)
    uniforms = np.empty(n)
    uniforms[by_size] = fresh[np.argsort(strata + fresh)]
    return uniforms.reshape(given.shape)


def _by_the_value_before(given: Residuals, rng: np.random.Generator) -> NDArray[Any]:
    return _within(np.roll(given.stream.cells, 1), given, rng)


def _by_slice(
    axes: tuple[int, ...], given: Residuals, rng: np.random.Generator
) -> NDArray[Any] | None:
    lengths = [length if axis in axes else 1 for axis, length in enumerate(given.shape)]
    slices = np.arange(math.prod(lengths)).reshape(lengths)
    return _within(np.broadcast_to(slices, given.shape).ravel(), given, rng)


def _by_period(given: Residuals, rng: np.random.Generator) -> NDArray[Any] | None:
    period = given.order.period
    if not 1 < period <= given.stream.n // 2:
        return None
    return _within(np.arange(given.stream.n) % period, given, rng)


def _by_stretch(given: Residuals, rng: np.random.Generator) -> NDArray[Any]:
    return _within(np.arange(given.stream.n) // math.isqrt(given.stream.n), given, rng)


# The search for remedies that work.


def _remedies(shape: Shape) -> Iterator[tuple[str, _Remedy]]:
    """Yield each remedy with the name of what it takes out, starting with those that lose least."""
    yield "exact repeats", _without_repeats
    yield "repeated rows", _without_repeated_rows
    yield "long runs of one value", _without_padding
    yield "the value before", _differences
    yield "a prediction from the values before", _prediction_errors
    yield "the links among the columns", _uncorrelated_columns
    yield "a prediction from the row before", _row_differences
    for axes in ways_to_slice(shape):
        # A pattern that differs from row to row and within a row too is noise, as channel dropout
        # is, and taking it out would hide a link.
        if axes == (0,) or 0 not in axes:
            where = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
            yield f"the pattern along {where}", partial(_by_slice, axes)
    yield "a pattern that comes round again", _by_period
    yield "the effect of the value before", _by_the_value_before
    yield "a trend", _by_stretch


class ResidualFinder:
    """Finds the residuals of one call's streams. They tend to be alike, so it reuses remedies."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(_SEED)
        self._worked: list[tuple[str, ...]] = []
        self._values_left = _VALUES_TO_TRY

    def _applied(self, name: str, given: Residuals) -> Residuals | None:
        remedy = dict(_remedies(given.shape)).get(name)
        values = remedy(given, self._rng) if remedy and given.stream.n >= _LEAST_VALUES else None
        if values is None:
            return None
        result = Residuals(Stream(values), values.shape, (*given.remedies, name))
        return result if result.stream.varies else None

    def _reused(self, given: Residuals) -> Residuals | None:
        for names in self._worked:
            result: Residuals | None = given
            for name in names:
                result = result and self._applied(name, result)
            if result and result.order.is_random:
                return result
        return None

    def _best_next(self, given: Residuals) -> Residuals | None:
        """Return the result of the first remedy that leaves no order, or else of the best one."""
        best = None
        for name, _ in _remedies(given.shape):
            if self._values_left <= 0:
                break
            if name in given.remedies or not (result := self._applied(name, given)):
                continue
            self._values_left -= result.stream.n
            if result.order.is_random:
                return result
            best = min(best or result, result, key=lambda each: each.order.excess)
        return best

    def residuals(self, stream: Stream, shape: Shape) -> Residuals | None:
        """Return residuals that seem to be in random order, or None if no remedies give any."""
        given = Residuals(stream, shape)
        if reused := self._reused(given):
            return reused
        for _ in range(_MOST_REMEDIES_IN_A_ROW):
            result = self._best_next(given)
            if result is None:
                break
            if result.order.is_random:
                self._worked = [result.remedies, *self._worked[:2]]
                return result
            given = result
        return None
