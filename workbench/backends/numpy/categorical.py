"""Categorical draws by the inverse CDF over integer weights.

Lay a row's weights end to end, throw a uniform point on their total length, and take the class that
it lands in. Each weight is first scaled by a power of two and cut to a whole number. Lesson 05
derives the method.

Integer sums are the same in any order and lose nothing, so the tail of a long row keeps its
mass, a zero weight is never drawn, and no draw falls past the last class.
"""

import numpy as np

from workbench.backends.numpy.elementary import exp, log
from workbench.backends.numpy.integers import multiply_high
from workbench.backends.numpy.philox import long_words_by_row
from workbench.backends.protocol import Array, Rows, Stream


@np.errstate(all="ignore")
def summarise(matrix: Array, form: str) -> tuple[Array, Array, Array]:
    """Return each row's maximum, minimum and sum. The maxima stand in for unneeded ones."""
    maxima = matrix.max(axis=1)
    minima = maxima if form == "logits" else matrix.min(axis=1)
    return maxima, minima, matrix.sum(axis=1, dtype=np.float64) if form == "probs" else maxima


def scaled_weights(rows: Rows) -> Array:
    """Scale each row by the power of two that puts its maximum just under 2**weight_bits."""
    weights = exp(rows.values - rows.maxima[:, None]) if rows.form == "logits" else rows.values
    _, exponent = np.frexp(weights.max(axis=1, keepdims=True))
    return np.asarray(np.ldexp(weights.astype(np.float64), rows.weight_bits - exponent))


def choose(cumulative: Array, long_words: Array) -> Array:
    """For each word, the first class whose cumulative weight exceeds word / 2**64 of the total."""
    target = multiply_high(long_words, cumulative[:, -1:])
    last = cumulative.shape[1] - 1
    passed = np.zeros(target.shape, np.intp)
    for bit in reversed(range(last.bit_length())):  # a binary search in all rows at once
        candidate = passed + (1 << bit)
        reached = np.take_along_axis(cumulative, np.minimum(candidate - 1, last), axis=1)
        passed = np.where(reached <= target, candidate, passed)
    return passed


def row_totals(scaled: Array, weight_bits: int) -> Array:
    """Sum rows as two integers, the whole parts and the fractions, so that order cannot matter."""
    whole = np.floor(scaled)
    fractions = (scaled - whole) * 2.0**weight_bits
    whole_sum, fraction_sum = (
        part.astype(np.uint64).sum(axis=1, keepdims=True).astype(np.float64)
        for part in (whole, fractions)
    )
    return np.asarray(whole_sum + fraction_sum * 2.0**-weight_bits)


def log_probabilities(rows: Rows, scaled: Array, classes: Array) -> Array:
    chosen = np.take_along_axis(rows.values, classes, axis=1).astype(np.float64)
    if rows.form == "probs":
        return log(chosen)
    total = row_totals(scaled, rows.weight_bits)
    if rows.form == "weights":
        return log(np.take_along_axis(scaled, classes, axis=1) / total)
    return (chosen - rows.maxima[:, None]) - log(total * 2.0 ** (1 - rows.weight_bits))


@np.errstate(over="ignore", under="ignore")
def categorical(stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
    scaled = scaled_weights(rows)
    cumulative = np.cumsum(scaled.astype(np.uint64), axis=1)
    classes = choose(cumulative, long_words_by_row(stream, *out.shape))
    out[...] = classes
    if log_prob is not None:
        log_prob[...] = log_probabilities(rows, scaled, classes)
