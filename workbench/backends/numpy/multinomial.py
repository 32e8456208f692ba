"""Multinomial counts: each class takes a binomial share of the trials that are left."""

import numpy as np

from workbench.backends.numpy.binomial import rare_counts
from workbench.backends.protocol import Array, Parameter, Rows, Stream


@np.errstate(under="ignore")
def multinomial(stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
    classes = out.shape[-1]
    left, row = (np.broadcast_to(each, out.shape[:-1]).flatten() for each in (n, row))
    probs = rows.values.astype(np.float64)
    # The tails are summed from the end: 1 minus the classes so far would lose a small tail.
    tails = np.cumsum(probs[:, ::-1], axis=1)[:, ::-1]

    counts = np.zeros((left.size, classes), np.int64)
    for k in range(classes - 1):
        active = np.flatnonzero(left)  # once a tail is 0, no trials are left to meet 0 / 0
        if not active.size:
            break
        here, later, trials = probs[row[active], k], tails[row[active], k + 1], left[active]
        index = (active * classes + k).astype(np.uint64)
        rare = rare_counts(stream, index, trials, np.minimum(here, later) / (here + later))
        counts[active, k] = np.where(here > later, trials - rare, rare)
        left -= counts[:, k]
    counts[:, -1] = left
    out[...] = counts.reshape(out.shape)
