"""Draws without replacement: add Gumbel noise to each log-weight, and take the largest in order.

That is a race of exponential clocks, one for each class. They have no memory, so each winner is a
categorical draw from the classes that are left.
"""

import numpy as np

from workbench.backends.numpy.elementary import log
from workbench.backends.numpy.philox import long_words
from workbench.backends.numpy.uniform import open_unit_float64
from workbench.backends.protocol import Array, Rows, Stream


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a + b rounded, and what the rounding lost, by Knuth's two-sum.

    Without the second part, a huge logit would swallow its noise.
    """
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def without_replacement(stream: Stream, rows: Rows, out: Array) -> None:
    values = rows.values.astype(np.float64)
    possible = values > (-np.inf if rows.form == "logits" else 0)
    values[~possible] = 1
    units = open_unit_float64(long_words(stream, values.size)).reshape(values.shape)
    key, rest = _exact_sum(values if rows.form == "logits" else log(values), -log(-log(units)))
    key[~possible] = -np.inf
    out[...] = np.lexsort((-rest, -key))[:, : out.shape[1]]  # ties go to the first class
