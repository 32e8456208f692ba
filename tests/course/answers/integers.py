import itertools
import math
from fractions import Fraction

import numpy as np

CALLS = itertools.count()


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


def in_dictionary_order(number, n):
    left, order = list(range(n)), []
    while left:
        place, number = divmod(number, math.factorial(len(left) - 1))
        order.append(left.pop(place))
    return order


def by_inserting(number, n):
    order = []
    for card in range(n):
        number, place = divmod(number, card + 1)
        order.insert(place, card)
    return np.array(order)


def picking(split):
    def order(number, n):
        left, picked = list(range(n)), []
        while left:
            number, place = split(number, len(left))
            picked.append(left.pop(place))
        return picked

    return order


OTHER_METHODS = {
    "remainder-chance": [
        lambda value, n, bits: Fraction(-((value - 2**bits) // n), 2**bits),
        lambda value, n, bits: math.ceil((2**bits - value) / n) * 0.5**bits,
    ],
    "deal-a-hand": [
        lambda rng, n, k: rng.permutation(n)[:k],
        lambda rng, n, k: np.argsort(rng.uniform(size=n))[-k:],
    ],
    "inclusion-chances": [
        by_listing,
        lambda w: np.float32(w * (1 + np.sum(w / (1 - w)) - w / (1 - w))),
    ],
    "numbered-order": [in_dictionary_order, by_inserting],
}

MISTAKES = {
    "remainder-chance": {
        "That would be fair": lambda value, n, bits: 1 / n,
        "a number of words": lambda value, n, bits: len(range(value, 2**bits, n)),
        "values below": lambda value, n, bits: (2**bits // n + (value <= 2**bits % n)) / 2**bits,
        "full rounds only": lambda value, n, bits: 2**bits // n / 2**bits,
        "start at 0": lambda value, n, bits: len(range(value, 2**bits, n)) / (2**bits - 1),
    },
    "deal-a-hand": {
        "dealt twice": lambda rng, n, k: rng.integers(0, n, k),
        "no card": lambda rng, n, k: rng.permutation(n)[:k] + 1,
        "swap with itself": swapping(lambda rng, i, n: rng.integers(min(i + 1, n - 1), n)),
        "rising order": lambda rng, n, k: np.sort(rng.permutation(n)[:k]),
        "already leaves out high": swapping(lambda rng, i, n: rng.integers(i, max(n - 1, i + 1))),
        "wherever they now lie": swapping(lambda rng, i, n: rng.integers(0, n - i)),
        "not yet dealt": swapping(lambda rng, i, n: rng.integers(0, n)),
        "Draw from the rng": lambda rng, n, k: np.random.default_rng().permutation(n)[:k],
    },
    "inclusion-chances": {
        "weight that is left": [lambda w: 2 * w, lambda w: w + w * (w.sum() - w) / (1 - w)],
        "first draw alone": lambda w: w,
        "with replacement": lambda w: 1 - (1 - w) ** 2,
        "second draw alone": lambda w: by_listing(w) - w,
        "follow itself": lambda w: w + w * sum(w / (1 - w)),
    },
    "numbered-order": {
        "Use the number up": picking(lambda number, m: (number, number % m)),
        "only seeded": lambda number, n: np.random.default_rng(number).permutation(n),
        "Divide with //": picking(lambda number, m: (number / m, int(number) % m)),
        "A digit is no card": lambda number, n: [number // n**i % n for i in range(n)],
        "That is no card": lambda number, n: by_inserting(number, n) + 1,
        "make every choice itself": lambda number, n: np.roll(range(n), next(CALLS)),
    },
}
