"""The puzzle that opens lesson 00. Reading this file spoils it."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.course.secrecy import discreetly
from workbench.generator import Generator

Samples = tuple[NDArray[np.float64], NDArray[np.float64]]


def _draw(seed: int, size: int) -> Samples:
    rng = Generator(seed, backend="numpy")
    coarse = ((rng.bits(size) >> 21) + 0.5) / 2**11
    return rng.normal(size=size), stats.norm.ppf(coarse)


def two_samples(seed: int, size: int) -> Samples:
    """Two samples that claim to be standard normal. One of them is not."""
    advice = "seed and size must be whole numbers from 0 to 2**64 - 1, such as 1_000 and not 1e3"
    return discreetly(lambda: _draw(seed, size), advice)
