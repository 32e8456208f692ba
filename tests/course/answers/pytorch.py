import numpy as np


def by_coins(rng, x, branch, p):
    return x + branch * rng.bernoulli(1 - p, (len(x), 1, 1)) / (1 - p)


OTHER_METHODS = {
    "pack-mask": [
        lambda kept: np.packbits(kept, bitorder="little"),
        lambda kept: [
            sum(int(bit) << i for i, bit in enumerate(kept[start : start + 8]))
            for start in range(0, len(kept), 8)
        ],
    ],
    "variance-in-inference": [lambda mean, variance, p: (variance + mean**2) * (1 - p) - mean**2],
    "stochastic-depth": [by_coins, lambda *arguments: by_coins(*arguments).astype(np.float32)],
}

MISTAKES = {
    "pack-mask": {"lowest bit": np.packbits, "shape (2,)": lambda kept: kept},
    "variance-in-inference": {
        "some of the mean": lambda mean, variance, p: (1 - p) * variance,
        "Solve for the other": lambda mean, variance, p: (variance + mean**2) / (1 - p) - mean**2,
    },
    "stochastic-depth": {
        "must be scaled": lambda rng, x, branch, p: by_coins(rng, x, branch * (1 - p), p),
        "Leave x as it is": lambda rng, x, branch, p: by_coins(rng, 0 * x, x + branch, p),
        "part of its branch": lambda rng, x, branch, p: x + rng.dropout(branch, p),
        "one fate": lambda rng, x, branch, p: x + rng.dropout(branch, p, noise_shape=()),
        "with chance p": lambda rng, x, branch, p: by_coins(rng, x, branch * p / (1 - p), 1 - p),
    },
}
