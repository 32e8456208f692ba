import itertools
from fractions import Fraction

import numpy as np


def swapping(partner):
    def deal(rng, n, k):
        deck = list(range(n))
        for i in range(k):
            j = partner(rng, i, n)
            deck[i], deck[j] = deck[j], deck[i]
        return deck[:k]

    return deal


def by_listing(w):
    chances = np.zeros(len(w))
    for i, j in itertools.permutations(range(len(w)), 2):
        chances[[i, j]] += w[i] * w[j] / (1 - w[i])
    return chances


OTHER_METHODS = {
    "remainder-chance": [lambda value, n, bits: Fraction(-((value - 2**bits) // n), 2**bits)],
    "deal-a-hand": [
        lambda rng, n, k: rng.permutation(n)[:k],
        lambda rng, n, k: np.argsort(rng.uniform(size=n))[-k:],
    ],
    "inclusion-chances": [by_listing],
}

MISTAKES = {
    "remainder-chance": {
        "That would be fair": lambda value, n, bits: 1 / n,
        "a number of words": lambda value, n, bits: len(range(value, 2**bits, n)),
        "values below": lambda value, n, bits: (2**bits // n + (value <= 2**bits % n)) / 2**bits,
    },
    "deal-a-hand": {
        "dealt twice": lambda rng, n, k: rng.integers(0, n, k),
        "no card": lambda rng, n, k: rng.permutation(n)[:k] + 1,
        "never came": [
            swapping(lambda rng, i, n: rng.integers(min(i + 1, n - 1), n)),
            lambda rng, n, k: np.sort(rng.permutation(n)[:k]),
        ],
        "not yet dealt": swapping(lambda rng, i, n: rng.integers(0, n)),
        "Draw from the rng": lambda rng, n, k: np.random.default_rng().permutation(n)[:k],
    },
    "inclusion-chances": {
        "drawn twice": lambda w: 2 * w,
        "with replacement": lambda w: 1 - (1 - w) ** 2,
        "second draw alone": lambda w: by_listing(w) - w,
        "follow itself": lambda w: w + w * sum(w / (1 - w)),
    },
}
