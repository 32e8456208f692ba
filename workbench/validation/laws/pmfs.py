"""From SciPy's discrete families to staircases."""

import functools
import math
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from workbench.validation.laws.staircase import Staircase
from workbench.validation.values.sample import Floats

#: A user's own pmf need not be smooth, so more of it is summed one by one.
_SINGLY, _SINGLY_FOR_OWN = 2**12, 2**20
_LARGE_MEAN = 1e4
_MOST_PARAMETER = {"poisson": 2**63, "randint": 2**64}
MOST_PARAMETER = 10**15


def most_parameter(family: str) -> int:
    return _MOST_PARAMETER.get(family, MOST_PARAMETER)


def _constant(log_p: float, k: Floats) -> Floats:
    return np.full(k.shape, log_p)


@np.errstate(all="ignore")
def _large_poisson(mean: float, k: Floats) -> Floats:
    """By Stirling's series. SciPy subtracts numbers of the size of the mean, and loses the rest."""
    d = (k - mean) / mean
    series = d * d * (1 / 2 - d * (1 / 6 - d * (1 / 12 - d * (1 / 20 - d / 30))))
    deviance = mean * np.where(abs(d) < 1e-3, series, k / mean * np.log(k / mean) - d)
    return np.where(k > 0, -deviance - np.log(2 * math.pi * k) / 2 - 1 / (12 * k), -mean)


@np.errstate(all="ignore")
def scipy_log_pmf(frozen: Any, k: Floats) -> Floats:
    """Its pmf is the more precise, and its logpmf does not underflow."""
    result = np.log(np.asarray(frozen.pmf(k), np.float64))
    if (tiny := ~(result > -700)).any():
        result[tiny] = frozen.logpmf(k[tiny])
    return np.where(np.isnan(result), -np.inf, result)


def even_staircase(values: int) -> Staircase:
    return Staircase(partial(_constant, -math.log(values)), 0, float(values - 1), _SINGLY)


def _of_frozen(frozen: Any, singly: int) -> Staircase:
    low, high = map(float, frozen.support())
    return Staircase(partial(scipy_log_pmf, frozen), low, high, singly)


@functools.lru_cache(maxsize=64)
def _of_scipy(family: str, *shapes: Any) -> Staircase:
    if family == "poisson" and shapes[0] > _LARGE_MEAN:
        return Staircase(partial(_large_poisson, float(shapes[0])), 0, math.inf, 0)
    return _of_frozen(getattr(stats, family)(*shapes), _SINGLY)


def own_staircase(frozen: Any) -> Staircase:
    return _of_frozen(frozen, _SINGLY_FOR_OWN)


def staircase_of(family: Any, shapes: list[Any]) -> Staircase:
    name: str = family.name
    if type(getattr(stats, name, None)) is type(family):
        return _of_scipy(name, *shapes)
    return own_staircase(family(*shapes))
