import bisect
import math
from fractions import Fraction

import numpy as np

ROWS = 2**24


def by_bits(sampler, high):
    row = 0
    for bit in reversed(range(25)):
        if row + 2**bit <= ROWS and sampler(row + 2**bit - 1) < high:
            row += 2**bit
    return row


def stretched(rows, low, high):
    return np.float32(low + rows / ROWS * (high - low))


def rounded_down(rows, low, high):
    x = stretched(rows, low, high)
    return np.where(x > low + rows / ROWS * (high - low), np.nextafter(x, np.float32(low)), x)


def wrapped(rows, low, high):
    x = stretched(rows, low, high)
    return np.where(x == high, np.float32(low), x)


OTHER_METHODS = {
    "exact-rate": [
        lambda p, bits: np.mean(np.arange(2**bits) < p * 2**bits),
        lambda p, bits: Fraction(-(-Fraction(p) * 2**bits // 1), 2**bits),
    ],
    "first-row-at-high": [
        by_bits,
        lambda sampler, high: bisect.bisect_left(range(ROWS), high, key=sampler),
    ],
    "repair-uniform": [rounded_down, wrapped],
}

MISTAKES = {
    "exact-rate": {
        "only whole rows": lambda p, bits: p,
        "Row 0 counts too": lambda p, bits: int(p * 2**bits) / 2**bits,
        "equals p does not count": lambda p, bits: (int(p * 2**bits) + 1) / 2**bits,
        "a number of rows": lambda p, bits: math.ceil(p * 2**bits),
    },
    "first-row-at-high": {
        "last good row": lambda sampler, high: by_bits(sampler, high) - 1,
        "No row of this table": lambda sampler, high: min(by_bits(sampler, high), ROWS - 1),
        "Halve the range": lambda sampler, high: (
            ROWS - (sampler(np.arange(ROWS - 9999, ROWS)) == high).sum()
        ),
        "should be 16777214": lambda sampler, high: 5,
    },
    "repair-uniform": {
        "still reaches high": [
            stretched,
            lambda rows, low, high: np.minimum(stretched(rows, low, high), high - 1e-6),
        ],
        "should be float32": lambda rows, low, high: low + rows / ROWS * (high - low),
        "moved too much": lambda rows, low, high: stretched(0.99 * rows, low, high),
        "below low": lambda rows, low, high: np.nextafter(
            stretched(rows, low, high), np.float32(-99)
        ),
    },
}
