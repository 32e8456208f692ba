import math

import numpy as np
from scipy import optimize, special, stats

norm = stats.norm
GRID = np.linspace(0, 6, 601)


def polar_with(stretch, pair=lambda x, y: (x, y)):
    def polar(a, b):
        s = a**2 + b**2
        return pair(*(side[s < 1] * stretch(s[s < 1]) for side in (a, b)))

    return polar


def right_stretch(s):
    return np.sqrt(-2 * np.log(s) / s)


def factor(width):
    return np.sqrt(2 / np.pi) * width * np.exp(0.5 / width**2)


def by_rejection(seed):
    def sample(u, limit):
        rng, kept = np.random.default_rng(seed), np.empty(0)
        while kept.size < u.size:
            z = rng.normal(size=u.size)
            kept = np.append(kept, z[z > limit])
        return kept[: u.size]

    return sample


def own_tail(seed, arranged=lambda z, u: z):
    return lambda u, limit: arranged(
        stats.truncnorm.rvs(limit, np.inf, size=u.size, random_state=seed), u
    )


def by_root_finding(u, limit):
    def excess(z, chance):
        return special.log_ndtr(-z) - special.log_ndtr(-limit) - np.log(chance)

    return [optimize.brentq(excess, limit, 40, args=(chance,)) for chance in u]


def dart_by_dart(a, b):
    darts = [(p, q, p * p + q * q) for p, q in zip(a.tolist(), b.tolist(), strict=True)]
    pairs = [(p * (k := math.sqrt(-2 * math.log(s) / s)), q * k) for p, q, s in darts if s < 1]
    return zip(*pairs, strict=True)


def by_angle(a, b):
    inside = np.hypot(a, b) < 1
    radius, angle = np.sqrt(-4 * np.log(np.hypot(a, b)[inside])), np.arctan2(b, a)[inside]
    return radius * np.cos(angle), radius * np.sin(angle)


def own_normals(seed):
    return lambda a, b: np.random.default_rng(seed).normal(size=(np.sum(a**2 + b**2 < 1), 2)).T


def own_radius(s):
    return np.sqrt(-2 * np.log(np.random.default_rng(1).random(s.size)) / s)


OTHER_METHODS = {
    "normal-beyond": [
        lambda u, limit: norm.isf((1 - u) * norm.sf(limit)),
        lambda u, limit: -special.ndtri_exp(np.log(u) + special.log_ndtr(-limit)),
        lambda u, limit: stats.truncnorm.ppf(u, limit, np.inf),
        lambda u, limit: np.float32(norm.isf(np.float32(u) * norm.sf(limit))),
        by_root_finding,
    ],
    "polar-method": [
        polar_with(right_stretch, lambda x, y: np.array([y, -x])),
        polar_with(lambda s: np.sqrt(-2 * np.log(1 - s) / s)),
        dart_by_dart,
        by_angle,
        lambda a, b: polar_with(right_stretch)(np.float32(a), np.float32(b)),
        lambda a, b: by_angle(a[::-1], b[::-1]),
    ],
    "laplace-cover": [
        lambda width: np.min(stats.laplace.pdf(GRID, scale=width) / norm.pdf(GRID)),
        lambda width: 1 / factor(width),
        lambda width: stats.laplace.pdf(1 / width, scale=width) / norm.pdf(1 / width),
        lambda width: (
            optimize.minimize_scalar(
                lambda x: np.exp(x**2 / 2 - x / width) * (np.pi / 2) ** 0.5 / width, bounds=(0, 9)
            ).fun
        ),
        lambda width: 1 / factor(np.float32(width)),
    ],
}

MISTAKES = {
    "normal-beyond": {
        "rounds to 1": lambda u, limit: norm.ppf(norm.cdf(limit) + u * norm.sf(limit)),
        "left tail": lambda u, limit: norm.ppf(u * norm.sf(limit)),
        "given whole arrays": lambda u, limit: math.sqrt(limit**2 - 2 * math.log(u)),
        "Clipping": lambda u, limit: np.maximum(norm.ppf(u), limit),
        "not the tail's inverse CDF": [
            lambda u, limit: np.sqrt(limit**2 - 2 * np.log(u)),
            lambda u, limit: norm.isf(np.maximum(u, 1e-4) * norm.sf(limit)),
            own_tail(1),
            own_tail(1, lambda z, u: np.sort(z)[u.argsort().argsort()]),
            by_rejection(1),
        ],
        "half a bell": [
            lambda u, limit: limit + abs(norm.ppf(u)),
            lambda u, limit: limit + norm.ppf((1 + u) / 2),
        ],
        "still probabilities": lambda u, limit: norm.cdf(limit) + u * norm.sf(limit),
        "tail holds the rest": lambda u, limit: norm.isf(u * norm.cdf(limit)),
        "Throw nothing away": lambda u, limit: norm.ppf(u)[norm.ppf(u) > limit],
        "Squeeze u into the range": lambda u, limit: limit + norm.ppf(u),
        "given 0 to 1": lambda u, limit: norm.ppf(norm.cdf(limit) + u),
        "The same u gave different values": [own_tail(None), by_rejection(None)],
    },
    "polar-method": {
        "none for those outside": lambda a, b: np.array([a, b]) * right_stretch(a**2 + b**2),
        "given whole arrays": lambda a, b: (a, b) if a**2 + b**2 < 1 else None,
        "too small": polar_with(lambda s: np.sqrt(-2 * np.log(s))),
        "variance is 1/2": polar_with(lambda s: np.sqrt(-2 * np.log(np.sqrt(s)) / s)),
        "mind the sign": polar_with(lambda s: np.sqrt(2 * np.log(s) / s)),
        "square of the radius": polar_with(lambda s: -2 * np.log(s) / np.sqrt(s)),
        "square of the factor": polar_with(lambda s: -2 * np.log(s) / s),
        "You divide by s": polar_with(lambda s: np.sqrt(-2 * np.log(s)) / s),
        "natural logarithm": polar_with(lambda s: np.sqrt(-2 * np.log10(s) / s)),
        "radius is wrong": polar_with(lambda s: np.sqrt(3 / s)),
        "a row for each dart": polar_with(right_stretch, lambda x, y: np.column_stack([x, y])),
        "copies": polar_with(right_stretch, lambda x, y: (x, x)),
        "not round": polar_with(right_stretch, lambda x, y: (abs(x), y)),
        "two arrays": polar_with(right_stretch, lambda x, y: x),
        "came in two calls": [own_normals(None), own_normals(1), polar_with(own_radius)],
    },
    "laplace-cover": {
        "That is M": factor,
        "thrown away": lambda width: 1 - 1 / factor(width),
        "meets the bell at 0": lambda width: stats.laplace.pdf(0, scale=width) / norm.pdf(0),
        "factor of two": lambda width: 2 / factor(width),
        "percentage": lambda width: 100 / factor(width),
        "x = width": lambda width: stats.laplace.pdf(width, scale=width) / norm.pdf(width),
        "x = 1 only": lambda width: stats.laplace.pdf(1, scale=width) / norm.pdf(1),
        "left it out": lambda width: np.exp(-0.5 / width**2) / (2 * width),
        "sign of the exponent": lambda width: np.sqrt(np.pi / 2) / width * np.exp(0.5 / width**2),
        "Put x = 1/width": lambda width: np.sqrt(np.pi / 2) / width * np.exp(-(width**2) / 2),
        "for 1 / width": lambda width: 1 / factor(1 / width),
        "at the best width": lambda width: 0.76,
        "width=1.6, your result is 0.5,": lambda width: 0.5,
    },
}
