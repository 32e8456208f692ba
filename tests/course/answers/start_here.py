import math
from decimal import Decimal

import mpmath
import numpy as np
from scipy import integrate, stats

import workbench as wb

OTHER_METHODS = {
    "tail-count": [
        lambda n, limit: n * (1 - math.erf(limit / 2**0.5)),
        lambda n, limit: n - n * (stats.norm.cdf(limit) - stats.norm.cdf(-limit)),
        lambda n, limit: np.float32(n) * np.float32(stats.chi2.sf(limit**2, 1)),
        lambda n, limit: 2 * n * integrate.quad(stats.norm.pdf, limit, np.inf)[0],
        lambda n, limit: n * mpmath.erfc(limit / mpmath.sqrt(2)),
        lambda n, limit: Decimal(n * math.erfc(limit / 2**0.5)),
    ],
    "fair-die": [
        lambda rng, size: np.random.default_rng(rng.bits(4)).integers(1, 7, size),
        lambda rng, size: rng.categorical(weights=np.ones(6), draws=size) + 1,
        lambda rng, size: (rng.bits(size) % 6 + 1).tolist(),
        lambda rng, size: np.round(rng.uniform(0.5, 6.5, size, dtype=np.float32)),
    ],
}

SLOW_METHODS = {"fair-die": [lambda rng, size: [int(rng.uniform(1, 7)) for _ in range(size)]]}

MISTAKES = {
    "tail-count": {
        "one tail": lambda n, limit: n * stats.norm.sf(limit),
        "chance for one value": lambda n, limit: 2 * stats.norm.sf(limit),
        "inside the limits": lambda n, limit: n * (1 - 2 * stats.norm.sf(limit)),
        "you need above": lambda n, limit: 2 * n * stats.norm.cdf(limit),
        "above -limit": lambda n, limit: n * stats.norm.sf(-limit),
        "add up to 1": lambda n, limit: n * (stats.norm.sf(limit) + stats.norm.sf(-limit)),
        "density": lambda n, limit: 2 * n * stats.norm.pdf(limit),
        "do not round": lambda n, limit: round(2 * n * stats.norm.sf(limit)),
        "For n=1000000, limit=3.5, your result is 7, but should be 465.2582.": lambda n, limit: 7,
        "a single number; yours is of type str": lambda n, limit: "465.2582",
        "raised ZeroDivisionError": lambda n, limit: n / 0,
        "should be 465.2582": lambda n, limit: n * 4.65e-4,
        "limit=1,": lambda n, limit: 2 * n * stats.norm.sf(3.5),
        "too large for a float": lambda n, limit: 10**400,
        "returns nothing": lambda n, limit: 2 * n * stats.norm.sf(limit) if limit > 3 else None,
    },
    "fair-die": {
        "half as often": lambda rng, size: np.round(rng.uniform(1, 6, size)),
        "faces is [1, 2, 3, 4, 5], but": lambda rng, size: np.floor(rng.uniform(1, 6, size)),
        "faces is [0, 1, 2, 3, 4, 5]": lambda rng, size: rng.bits(size) % 6,
        "No 6 comes up": lambda rng, size: rng.integers(1, 6, size),
        "No 1 comes up": lambda rng, size: np.ceil(rng.uniform(1, 6, size)),
        "they start at 0": lambda rng, size: np.floor(rng.uniform(0, 6, size)),
        "seven faces": lambda rng, size: np.round(rng.uniform(1, 7, size)),
        "stretch of the same length": lambda rng, size: np.floor(rng.uniform(size=size)),
        "not whole": lambda rng, size: rng.uniform(1, 7, size),
        "should be 0.1667 each": lambda rng, size: (rng.bits(size) >> 24) % 6 + 1,
        "about the next": lambda rng, size: np.sort(rng.bits(size) % 6 + 1),
        "in a row": [
            lambda rng, size: wb.Generator(1).bits(size) % 6 + 1,
            lambda rng, size: np.random.default_rng(rng.seed).integers(1, 7, size),
        ],
        "yours has shape ()": lambda rng, size: 4,
        "with the same seed": lambda rng, size: np.random.default_rng().integers(1, 7, size),
    },
}
