"""Tokens: each filter is a threshold on a row's logits, and the draw is a categorical one.

Ties at a threshold are all kept, and masses are sums of integers. So the result does not depend
on an order among the tokens, and the other backends find the same thresholds without sorting.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.backends.numpy.categorical import choose, row_totals
from workbench.backends.numpy.elementary import exp, log, precision_of
from workbench.backends.numpy.philox import long_words_by_row
from workbench.backends.protocol import Array, Filters, Stream, weight_bits_for, working_dtype

_BLOCK = 2**16  # logits at a time, in whole rows, so that memory does not grow with the batch


class _TokenLaw(NamedTuple):
    """The law of the next token in each row, after the temperature and the filters."""

    exponents: Array  # (logit - maximum) / temperature, in the working precision
    exact_exponents: Array  # the same in float64, for log-probabilities
    weights: Array  # scaled as categorical's are, and 0 where a filter has cut
    weight_bits: int

    @property
    def totals(self) -> Array:
        return row_totals(self.weights, self.weight_bits)


def _top_k_cut(descending: Array, k: Array) -> Array:
    """Return each row's k-th largest logit. Where k is 0, that is the last, which cuts nothing."""
    return np.take_along_axis(descending, k.astype(np.intp) - 1, axis=1)


def _top_p_cut(descending: Array, weights: Array, p: Array) -> Array:
    """Return the logit of the token at which the running mass reaches p of the whole."""
    running = np.cumsum(weights.astype(np.uint64), axis=1)
    needed = np.maximum((p * running[:, -1:]).astype(np.uint64), 1)
    crossing = (running >= needed).argmax(axis=1, keepdims=True)
    return np.where(p < 1, np.take_along_axis(descending, crossing, axis=1), -np.inf)


@np.errstate(all="ignore")
def _law(logits: Array, filters: Filters) -> _TokenLaw:
    bits, greedy = weight_bits_for(logits.shape[1]), filters.sharpness == 0
    maxima, sharpness = logits.max(axis=1, keepdims=True), np.where(greedy, 1, filters.sharpness)
    exponents = (logits - maxima) * sharpness.astype(logits.dtype)
    weights = np.ldexp(exp(exponents).astype(np.float64), bits - 1)

    order = np.argsort(-logits, axis=1, kind="stable")
    descending = np.take_along_axis(logits, order, axis=1)
    weights *= logits >= _top_k_cut(descending, filters.top_k)
    in_order = np.take_along_axis(weights, order, axis=1)
    weights *= logits >= _top_p_cut(descending, in_order, filters.top_p)
    weights *= logits >= maxima + filters.least_offset
    weights *= ~greedy | (np.arange(logits.shape[1]) == order[:, :1])
    exact = np.where(greedy, 0, (logits.astype(np.float64) - maxima) * sharpness)
    return _TokenLaw(exponents, exact, weights, bits)


def _laws(logits: Array, filters: Array) -> Iterator[tuple[slice, _TokenLaw]]:
    """Yield the laws of a few rows at a time, each with the slice of rows that it is for."""
    logits = np.atleast_2d(logits)
    step = math.ceil(_BLOCK / logits.shape[-1])
    for first in range(0, len(filters), step):
        rows = slice(first, min(first + step, len(filters)))
        block = logits[np.unravel_index(np.arange(rows.start, rows.stop), logits.shape[:-1])]
        columns = Filters(*filters[rows].T[:, :, None])
        yield rows, _law(block.astype(working_dtype(block.dtype)), columns)


@np.errstate(invalid="ignore")
def _is_sound(logits: Array) -> bool:
    """Return whether every row has a finite maximum and no NaN."""
    return bool(np.isfinite(logits.max(axis=-1)).all())


@np.errstate(over="ignore", under="ignore")
def sample_tokens(
    stream: Stream, logits: Array, filters: Array, out: Array, log_prob: Array | None
) -> bool:
    if not _is_sound(logits):
        return False
    words = long_words_by_row(stream, out.size, 1)
    for rows, law in _laws(logits, filters):
        tokens = choose(np.cumsum(law.weights.astype(np.uint64), axis=1), words[rows])
        out[rows] = tokens[:, 0]
        if log_prob is not None:
            chosen = np.take_along_axis(law.exact_exponents, tokens, axis=1)
            log_prob[rows] = (chosen - log(law.totals * 2.0 ** (1 - law.weight_bits)))[:, 0]
    return True


def token_probs(logits: Array, filters: Array, out: Array) -> bool:
    if not _is_sound(logits):
        return False
    for rows, law in _laws(logits, filters):
        in_reach = law.exponents > precision_of(law.exponents).exp_floor  # A masked logit is not.
        out[rows] = law.weights * in_reach / law.totals
    return True
