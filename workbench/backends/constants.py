"""Every number that decides a seed's values. All backends read them from here.

Library `log`, `exp`, `sin` and `cos` differ between machines in their last bit, so we evaluate
our own polynomials with `+ - * /` alone. tools/fit_polynomials.py derives the coefficients.
"""

import math
from typing import Any, NamedTuple

import numpy as np

PHILOX_ROUNDS = 10
PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)

# A binomial's attempt number sits in the top 8 bits of its block number.
ATTEMPT_SHIFT = 56
MAX_ATTEMPTS = 256
INVERSION_BELOW_MEAN = 10.0

# Substream s takes its seed from block 2**63 + s of its call, which no element reaches.
SUBSTREAM_BIT = 63

# A truncated normal is drawn from whole normals if it holds its peak and is this many sigmas wide.
WHOLE_NORMALS_FROM_WIDTH = 2.0

# Hörmann (1993), BTRS. Each pair is (constant, slope) of a formula in numpy/binomial.py.
BTRS_B = (1.15, 2.53)
BTRS_A = (-0.0873, 0.0248)
BTRS_A_PER_P = 0.01
BTRS_HEIGHT = (2.83, 5.1)
BTRS_SQUEEZE = (0.92, -4.2)
BTRS_SQUEEZE_MARGIN = 0.07

# log k! minus Stirling's formula at k + 1: a table below 10, then a series in 1 / (k + 1)**2.
STIRLING_TABLE = (
    0.08106146679532726,
    0.0413406959554093,
    0.02767792568499834,
    0.020790672103765093,
    0.016644691189821193,
    0.013876128823070748,
    0.01189670994589177,
    0.010411265261972096,
    0.009255462182712733,
    0.00833056343336287,
)
STIRLING_SERIES = (1 / 1260, -1 / 360, 1 / 12)


class Precision(NamedTuple):
    """The constants of one float type, as scalars of that type. Highest powers come first."""

    log: tuple[np.floating[Any], ...]
    sin: tuple[np.floating[Any], ...]
    cos: tuple[np.floating[Any], ...]
    exp: tuple[np.floating[Any], ...]
    ln2: np.floating[Any]
    ln2_head: np.floating[Any]
    ln2_tail: np.floating[Any]
    log2_e: np.floating[Any]
    sqrt_half: np.floating[Any]
    exp_floor: np.floating[Any]


def _precision(real: type[np.floating[Any]], **polynomials: tuple[float, ...]) -> Precision:
    return Precision(
        **{name: tuple(map(real, terms)) for name, terms in polynomials.items()},
        ln2=real(0.6931471805599453),
        # The head has 9 bits, so that its product with an exponent is exact.
        ln2_head=real(355 / 512),
        ln2_tail=real(-0.00021219444005469057),
        log2_e=real(1.4426950408889634),
        sqrt_half=real(math.sqrt(0.5)),
        # exp(-80) is a normal float32, and far too small to become a nonzero integer weight.
        exp_floor=real(-80),
    )


SINGLE = _precision(
    np.float32,
    log=(0.2957995, 0.3998878, 0.66666687),
    sin=(-0.004602149, 0.07968022, -0.6459635, 1.5707964),
    cos=(0.0009067399, -0.020861529, 0.2536694, -1.2337005),
    exp=(0.0013926176, 0.008363173, 0.041666556, 0.16666578, 0.5),
)
DOUBLE = _precision(
    np.float64,
    log=(
        0.14616449685043406,
        0.15331721600556042,
        0.18182889125261723,
        0.2222221113479508,
        0.28571428625975487,
        0.39999999999899505,
        0.666666666666667,
    ),
    sin=(
        5.633933781537854e-08,
        -3.59864335298231e-06,
        0.0001604411507421909,
        -0.004681754132340976,
        0.07969262624604301,
        -0.6459640975062443,
        1.5707963267948966,
    ),
    cos=(
        -6.329396344967424e-09,
        4.710678405505227e-07,
        -2.5202039028029178e-05,
        0.0009192602745468447,
        -0.020863480763340773,
        0.2536695079010478,
        -1.2337005501361697,
    ),
    exp=(
        2.0914679376583935e-09,
        2.510520637395701e-08,
        2.7557273661348637e-07,
        2.7557255425746435e-06,
        2.4801587325533363e-05,
        0.00019841269874800493,
        0.0013888888888883752,
        0.008333333333326141,
        0.04166666666666667,
        0.1666666666666667,
        0.5,
    ),
)
