import math

import numpy as np
from scipy import stats


def weights(x, scale):
    return np.exp(stats.norm.logpdf(x) - stats.norm.logpdf(x, scale=scale))


def with_scores(of_kept, of_dropped):
    return lambda kept, losses, keep, baseline: np.mean(
        (losses - baseline) * np.where(kept, of_kept(keep), of_dropped(keep))
    )


right = with_scores(lambda keep: 1 / keep, lambda keep: 1 / (keep - 1))


def both_ways(motion=lambda x, z, sigma: z, score=lambda z, sigma: (z**2 - 1) / sigma):
    def answer(x, values, slopes, mu, sigma):
        z = (x - mu) / sigma
        return np.mean(slopes * motion(x, z, sigma)), np.mean(values * score(z, sigma))

    return answer


def by_nudging_the_weights(x, values, slopes, mu, sigma, step=1e-5):
    wider, narrower = (stats.norm.pdf(x, mu, sigma + h) for h in (step, -step))
    change = (wider - narrower) / stats.norm.pdf(x, mu, sigma) / (2 * step)
    return [slopes @ (x - mu) / sigma / x.size, np.mean(values * change)]


OTHER_METHODS = {
    "draws-for-error": [
        lambda values, error: (values.std() / error) ** 2,
        lambda values, error: math.ceil(len(values) * (stats.sem(values) / error) ** 2),
    ],
    "both-tails": [
        lambda x, scale, limit: weights(x[abs(x) > limit], scale).sum() / len(x),
        lambda x, scale, limit: np.mean(np.float32(weights(x, scale)) * (x**2 > limit**2)),
    ],
    "keep-gradient": [
        right,
        lambda kept, losses, keep, baseline: (
            np.float32(losses - baseline) @ np.float32(kept - keep) / (keep - keep**2) / kept.size
        ),
    ],
    "spread-gradient": [
        by_nudging_the_weights,
        lambda x, *rest: both_ways()(np.float32(x), *rest),
    ],
}

MISTAKES = {
    "draws-for-error": {
        "square that": lambda values, error: values.std(ddof=1) / error,
        "Square the error": lambda values, error: values.var() / error,
        "Subtract the mean": lambda values, error: np.mean((values / error) ** 2),
        "Square the standard deviation": lambda values, error: values.std() / error**2,
        "a square already": lambda values, error: (values.var() / error) ** 2,
        "how many more": lambda values, error: values.var(ddof=1) / error**2 - len(values),
        "of one value": lambda values, error: (stats.sem(values) / error) ** 2,
        "two standard errors": lambda values, error: (2 * values.std() / error) ** 2,
    },
    "both-tails": {
        "needs its weight": lambda x, scale, limit: np.mean(abs(x) > limit),
        "in front of it": lambda x, s, limit: np.mean(weights(x, s) * (abs(x) > limit)) / s,
        "left tail": lambda x, scale, limit: np.mean(weights(x, scale) * (x > limit)),
        "all the draws": lambda x, scale, limit: weights(x[abs(x) > limit], scale).mean(),
        "weight is upside down": lambda x, s, limit: np.mean((abs(x) > limit) / weights(x, s)),
        "constant is upside": lambda x, s, limit: np.mean(weights(x, s) * (abs(x) > limit)) / s**2,
        "Take their mean": lambda x, scale, limit: weights(x[abs(x) > limit], scale).sum(),
        "sum of the weights": lambda x, s, limit: np.average(abs(x) > limit, weights=weights(x, s)),
        "Doubling one tail": lambda x, scale, limit: 2 * np.mean(weights(x, scale) * (x > limit)),
        "exact chance": lambda x, scale, limit: math.erfc(limit / 2**0.5),
        "not the variance": lambda x, s, limit: np.mean(weights(x, s**0.5) * (abs(x) > limit)),
        "by name": lambda x, scale, limit: np.mean(
            stats.norm.pdf(x) / stats.norm.pdf(x, scale) * (abs(x) > limit)
        ),
    },
    "keep-gradient": {
        "Subtract the baseline": lambda kept, losses, keep, baseline: right(kept, losses, keep, 0),
        "has a score too": with_scores(lambda keep: 1 / keep, lambda keep: 0),
        "is negative": with_scores(lambda keep: 1 / keep, lambda keep: 1 / (1 - keep)),
        "in the logit": with_scores(lambda keep: 1 - keep, lambda keep: -keep),
        "Take the mean": lambda kept, *rest: len(kept) * right(kept, *rest),
        "log-probability itself": with_scores(np.log, lambda keep: np.log(1 - keep)),
        "logarithm first": with_scores(lambda keep: 1, lambda keep: -1),
        "not in the rate": lambda *inputs: -right(*inputs),
        "before you multiply": lambda kept, losses, keep, b: right(kept, losses, keep, 0) - b,
    },
    "spread-gradient": {
        "swapped": lambda *inputs: both_ways()(*inputs)[::-1],
        "Take their means": lambda x, *rest: np.multiply(both_ways()(x, *rest), x.size),
        "derivative in mu": [
            both_ways(motion=lambda x, z, sigma: 1),
            both_ways(motion=lambda x, z, sigma: 1, score=lambda z, sigma: z / sigma),
        ],
        "left out the division": both_ways(motion=lambda x, z, sigma: z * sigma),
        "not by x": both_ways(motion=lambda x, z, sigma: x),
        "score in mu": both_ways(score=lambda z, sigma: z / sigma),
        "adds a term": both_ways(score=lambda z, sigma: z**2 / sigma),
        "in log(sigma)": both_ways(score=lambda z, sigma: z**2 - 1),
        "in the variance": both_ways(score=lambda z, sigma: (z**2 - 1) / (2 * sigma**2)),
        "is negative": both_ways(score=lambda z, sigma: (z**2 + 1) / sigma),
        "The first is right": both_ways(score=lambda z, sigma: z**3),
        "For the first": both_ways(motion=lambda x, z, sigma: z**3),
    },
}
