"""How small a fault a number of draws can show, and the reverse."""

import math
import numbers
from typing import Any

from workbench.validation.battery import TESTS
from workbench.validation.battery.alpha import ORDER_SHARE, read_alpha
from workbench.validation.battery.tails import smallest_cut_caught


def _least_alpha(test: str, alpha: float) -> float:
    """The share of a test of distribution, when all tests apply."""
    weights = sum(each.weight for each in TESTS.values() if each.aspect == "distribution")
    return alpha * (1 - ORDER_SHARE) * TESTS[test].weight / weights


def least_values(alpha: float) -> int:
    """The n at which KS is sure to refuse data that lies wholly on one side of the median."""
    return math.ceil(2 * math.log(2 / _least_alpha("kolmogorov-smirnov", alpha)))


def cdf_gap_caught(n: int, alpha: float, power: float) -> float:
    """By the Dvoretzky-Kiefer-Wolfowitz and Hoeffding inequalities."""
    to_fail = math.sqrt(math.log(2 / _least_alpha("kolmogorov-smirnov", alpha)))
    return (to_fail + math.sqrt(-math.log1p(-power))) / math.sqrt(2 * n)


def tail_mass_caught(n: int, alpha: float) -> float:
    return smallest_cut_caught(n, _least_alpha("tails", alpha))


def _divergence(a: float, b: float) -> float:
    return a * math.log(a / b) + (1 - a) * (math.log1p(-a) - math.log1p(-b))


def _draws_for_rate(rate: float, wrong: float, alpha: float, power: float) -> float:
    """Chernoff's bounds on both errors, at the threshold between the rates that suits them best."""
    alarm, miss = math.log(2 / _least_alpha("location", alpha)), -math.log1p(-power)
    if not 0 < wrong < 1:
        return alarm / -math.log(rate if wrong >= 1 else 1 - rate)
    thresholds = (rate + (wrong - rate) * step / 200 for step in range(1, 200))
    return min(max(alarm / _divergence(t, rate), miss / _divergence(t, wrong)) for t in thresholds)


def _fraction(name: str, value: Any, lowest: float = 1e-100) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    if not lowest <= float(value) < 1:
        raise ValueError(f"{name} must be at least {lowest:.3g} and below 1, but is {value}")
    return float(value)


def draws_needed(
    *,
    cdf_gap: float | None = None,
    tail_mass: float | None = None,
    rate: float | None = None,
    rate_error: float | None = None,
    alpha: float = 1e-6,
    power: float = 0.99,
) -> int:
    """How many draws `check` needs to fail, with probability `power`, on a fault this small.

    The fault is a gap between CDFs, a missing tail's probability, or a rate that is off by
    `rate_error` in either direction. Given several, it is the draws for all of them. The answer
    comes from bounds, so it errs on the side of more.

    >>> draws_needed(cdf_gap=0.01)
    189772
    """
    alpha, power, needed = read_alpha(alpha), _fraction("power", power), []
    if cdf_gap is not None:
        needed.append((cdf_gap_caught(1, alpha, power) / _fraction("cdf_gap", cdf_gap)) ** 2)
    if tail_mass is not None:
        mass, n = _fraction("tail_mass", tail_mass), 1
        while (caught := tail_mass_caught(n, alpha)) > mass:  # more draws add depths to share with
            n = max(math.ceil(n * math.log1p(-caught) / math.log1p(-mass)), n + 1)
        needed.append(n)
    if (rate is None) != (rate_error is None):
        raise TypeError("rate and rate_error go together")
    if rate is not None:
        rate = _fraction("rate", rate)
        error = _fraction("rate_error", rate_error, 1e-6 * min(rate, 1 - rate))
        possible = [wrong for wrong in (rate - error, rate + error) if 0 <= wrong <= 1]
        if not possible:
            raise ValueError(f"rate_error {error} takes rate {rate} out of [0, 1] on both sides")
        needed += [_draws_for_rate(rate, wrong, alpha, power) for wrong in possible]
    if not needed:
        raise TypeError("pass cdf_gap, tail_mass, or rate with rate_error")
    return max(math.ceil(max(needed)), least_values(alpha))
