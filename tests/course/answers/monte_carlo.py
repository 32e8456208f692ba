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

OTHER_METHODS = {
    "draws-for-error": [
        lambda values, error: (values.std() / error) ** 2,
        lambda values, error: math.ceil(len(values) * (stats.sem(values) / error) ** 2),
    ],
    "both-tails": [lambda x, scale, limit: weights(x[abs(x) > limit], scale).sum() / len(x)],
    "keep-gradient": [right],
}

MISTAKES = {
    "draws-for-error": {
        "square that": lambda values, error: values.std(ddof=1) / error,
        "Square the error": lambda values, error: values.var() / error,
        "Subtract the mean": lambda values, error: np.mean((values / error) ** 2),
    },
    "both-tails": {
        "needs its weight": lambda x, scale, limit: np.mean(abs(x) > limit),
        "in front of it": lambda x, s, limit: np.mean(weights(x, s) * (abs(x) > limit)) / s,
        "left tail": lambda x, scale, limit: np.mean(weights(x, scale) * (x > limit)),
        "all the draws": lambda x, scale, limit: weights(x[abs(x) > limit], scale).mean(),
        "upside down": lambda x, scale, limit: np.mean((abs(x) > limit) / weights(x, scale)),
    },
    "keep-gradient": {
        "Subtract the baseline": lambda kept, losses, keep, baseline: right(kept, losses, keep, 0),
        "has a score too": with_scores(lambda keep: 1 / keep, lambda keep: 0),
        "is negative": with_scores(lambda keep: 1 / keep, lambda keep: 1 / (1 - keep)),
        "in the logit": with_scores(lambda keep: 1 - keep, lambda keep: -keep),
        "Take the mean": lambda kept, *rest: len(kept) * right(kept, *rest),
    },
}
