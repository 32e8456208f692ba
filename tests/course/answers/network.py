import numpy as np
from scipy import optimize, special, stats

import workbench as wb


def every_mask(size):
    return (np.arange(2**size)[:, None] >> np.arange(size)) & 1


def chances(masks, rate):
    return np.prod(np.where(masks, 1 - rate, rate), axis=1)


def least_squares_over_every_mask(x, y, rates):
    masks = every_mask(rates.size)
    roots = np.sqrt(chances(masks, rates))
    rows = (roots[:, None] * masks / (1 - rates))[:, None] * x
    return np.linalg.lstsq(rows.reshape(-1, rates.size), np.outer(roots, y).ravel())[0]


def with_penalty(penalty):
    return lambda x, y, rates: np.linalg.solve(x.T @ x + np.diag(penalty(x, rates)), x.T @ y)


def by_recursion(w, x, rate, total=0):
    if not w.size:
        return max(total, 0)
    kept = by_recursion(w[1:], x[1:], rate, total + w[0] * x[0] / (1 - rate))
    return (1 - rate) * kept + rate * by_recursion(w[1:], x[1:], rate, total)


def outputs(w, x, rate):
    return np.maximum(every_mask(x.size) @ (w * x) / (1 - rate), 0)


def by_sampling(w, x, rate):
    return np.maximum(wb.Generator(1).dropout(np.tile(x, (100_000, 1)), rate) @ w, 0).mean()


def bits(p):
    return stats.entropy(p, base=2, axis=-1)


def unguarded_bits(p):
    return -np.sum(p * np.log2(p), axis=-1)


def deviation(rate):
    return (rate / (1 - rate)) ** 0.5


def by_minimising(x, y, rates):
    penalties = rates / (1 - rates) * np.sum(x**2, axis=0)
    return optimize.minimize(lambda w: np.sum((y - x @ w) ** 2) + penalties @ w**2, 0 * rates).x


def smoothed_bits(p):
    return -np.sum(p * np.log2(p + 1e-12), axis=-1)


def sorted_factors(rng, x, rate):
    return x * np.sort(rng.normal(1, deviation(rate), x.shape), axis=1)


OTHER_METHODS = {
    "dropout-regression": [
        least_squares_over_every_mask,
        by_minimising,
        lambda *given: with_penalty(lambda x, r: np.diag(x.T @ x) / (1 - r) - np.diag(x.T @ x))(
            *map(np.float32, given)
        ),
    ],
    "relu-over-masks": [
        by_recursion,
        lambda w, x, r: by_recursion(np.float32(w), np.float32(x), r),
        lambda w, x, r: w @ x + by_recursion(-w, x, r),
    ],
    "mask-disagreement": [
        lambda p: special.rel_entr(p, p.mean(0)).sum(1).mean() / np.log(2),
        lambda p: smoothed_bits(p.mean(0)) - smoothed_bits(p).mean(),
        lambda p: bits(np.float32(p).mean(0)) - bits(np.float32(p)).mean(),
        lambda p: np.mean([stats.entropy(row, p.mean(0), base=2) for row in p]),
    ],
    "gaussian-dropout": [
        lambda rng, x, r: rng.normal(x, abs(x) * deviation(r)),
        lambda rng, x, r: x + x * deviation(r) * special.ndtri(rng.uniform(size=x.shape)),
        lambda rng, x, r: x * rng.normal(1, deviation(r), x.shape, dtype=np.float32),
    ],
}

SLOW_METHODS = {
    "gaussian-dropout": [
        lambda rng, x, r: [[value * rng.normal(1, deviation(r)) for value in row] for row in x]
    ]
}

MISTAKES = {
    "dropout-regression": {
        "plain least squares": lambda x, y, rates: np.linalg.lstsq(x, y)[0],
        "not of length 1": with_penalty(lambda x, r: r / (1 - r)),
        "not a mean": with_penalty(lambda x, r: r / (1 - r) * np.mean(x**2, axis=0)),
        "squared length": with_penalty(lambda x, r: r / (1 - r) * np.linalg.norm(x, axis=0)),
        "do not centre": with_penalty(lambda x, r: r / (1 - r) * len(x) * x.var(axis=0)),
        "not rate": with_penalty(lambda x, r: r * np.sum(x**2, axis=0)),
        "divided by 1 - rate": with_penalty(lambda x, r: r * (1 - r) * np.sum(x**2, axis=0)),
        "square the entries first": with_penalty(lambda x, r: r / (1 - r) * x.sum(axis=0) ** 2),
        "Use np.diag": lambda x, y, r: np.linalg.solve(
            x.T @ x + r / (1 - r) * np.sum(x**2, axis=0), x.T @ y
        ),
        "independent coins": lambda x, y, r: np.linalg.solve(x.T @ x / (1 - r), x.T @ y),
        "on the diagonal": with_penalty(lambda x, r: r**2 * np.sum(x**2, axis=0)),
    },
    "relu-over-masks": {
        "weight scaling": lambda w, x, r: max(w @ x, 0),
        "not equally likely": lambda w, x, r: outputs(w, x, r).mean(),
        "unscaled": lambda w, x, r: chances(every_mask(x.size), r) @ outputs(w, x, 0),
        "not of keeping": lambda w, x, r: chances(every_mask(x.size), 1 - r) @ outputs(w, x, r),
        "whole sum": lambda w, x, r: np.maximum(w * x, 0).sum(),
        "by its chance, and divide": lambda w, x, r: outputs(w, x, 0).mean(),
        "already sum to 1": lambda w, x, r: np.mean(
            chances(every_mask(x.size), r) * outputs(w, x, r)
        ),
        "instead of sampling": by_sampling,
        "List every mask": lambda w, x, r: by_recursion(w, abs(x), r),
    },
    "mask-disagreement": {
        "whole doubt": lambda p: bits(p.mean(0)),
        "own doubt": lambda p: bits(p).mean(),
        "sign is wrong": lambda p: bits(p).mean() - bits(p.mean(0)),
        "base 2": lambda p: stats.entropy(p.mean(0)) - stats.entropy(p, axis=1).mean(),
        "do not add": lambda p: bits(p.mean(0)) - bits(p).sum(),
        "over the classes first": lambda p: bits(p.mean(0)) + np.mean(p * np.log2(p)),
        "a number for each mask": lambda p: bits(p.mean(0)) - bits(p),
        "Rows are masks": lambda p: bits(p.mean(1)) - bits(p.T).mean(),
        "0 log 0": lambda p: unguarded_bits(p.mean(0)) - unguarded_bits(p).mean(),
    },
    "gaussian-dropout": {
        "not a mask": lambda rng, x, r: rng.dropout(x, r),
        "factor of its own": lambda rng, x, r: x * rng.normal(1, deviation(r)),
        "not a variance": lambda rng, x, r: x * rng.normal(1, r / (1 - r), x.shape),
        "bare mask": lambda rng, x, r: x * rng.normal(1, (r * (1 - r)) ** 0.5, x.shape),
        "mean 0, but": lambda rng, x, r: x * rng.normal(0, deviation(r), x.shape),
        "is added": lambda rng, x, r: x + rng.normal(0, deviation(r), x.shape),
        "not the spread": lambda rng, x, r: x * rng.normal(1, r, x.shape),
        "more than the rate": lambda rng, x, r: x * rng.normal(1, r**0.5, x.shape),
        "is not scaled": lambda rng, x, r: x * rng.normal(1 - r, (r * (1 - r)) ** 0.5, x.shape),
        "not of keeping": lambda rng, x, r: x * rng.normal(1, deviation(1 - r), x.shape),
        "mean square": lambda rng, x, r: x * rng.normal(1, (1 - r) ** -0.5, x.shape),
        "should be Gaussian": lambda rng, x, r: (
            x * (1 + 3**0.5 * deviation(r) * rng.uniform(-1, 1, x.shape))
        ),
        "NaN or infinity": lambda rng, x, r: x * np.sqrt(rng.normal(1, 1, x.shape)),
        "in a row": lambda rng, x, r: x * wb.Generator(1).normal(1, deviation(r), x.shape),
        "with the same seed": lambda rng, x, r: (
            x * np.random.default_rng().normal(1, deviation(r), x.shape)
        ),
        "not independent": sorted_factors,
        "rate=0.7, the factor's": lambda rng, x, r: x * rng.normal(1, 0.5, x.shape),
    },
}
