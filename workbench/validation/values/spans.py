"""A few spans that stand for all: any span is mostly covered by one that is not much longer."""

import numpy as np

from workbench.validation.values.sample import Counts


def overlapping_spans(count: int) -> Counts:
    """The starts and stops of spans of 1, 2, 4 and more of so many things, overlapping by half."""
    lengths = [2**power for power in range((count - 1).bit_length())]
    starts = [np.arange(0, count - length // 2, max(length // 2, 1)) for length in lengths]
    stops = [np.minimum(own + length, count) for own, length in zip(starts, lengths, strict=True)]
    return np.array([np.concatenate(starts), np.concatenate(stops)])
