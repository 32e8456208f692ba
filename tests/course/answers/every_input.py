import bisect
import math
import operator
from fractions import Fraction

import numpy as np
from scipy import special

ROWS = 2**24


def by_bits(sampler, high):
    row = 0
    for bit in reversed(range(25)):
        if row + 2**bit <= ROWS and sampler(row + 2**bit - 1) < high:
            row += 2**bit
    return row


def stretched(rows, low, high):
    return np.float32(low + rows / ROWS * (high - low))


def rounded_down(rows, low, high):
    x = stretched(rows, low, high)
    return np.where(x > low + rows / ROWS * (high - low), np.nextafter(x, np.float32(low)), x)


def wrapped(rows, low, high):
    x = stretched(rows, low, high)
    return np.where(x == high, np.float32(low), x)


def stops_at_any_bad_row(sampler, high):
    good, bad = -1, ROWS
    while bad - good > 1:
        middle = (good + bad) // 2
        if sampler(middle) >= high:
            return middle
        good = middle
    return bad


def gives_up(sampler, high):
    return next(row for row in range(100) if sampler(row) >= high)


def never_steps_past(sampler, high):
    start, end = 0, ROWS
    for _ in range(100):
        middle = (start + end) // 2
        start, end = (middle, end) if sampler(middle) < high else (start, middle)
    raise TimeoutError  # This stands for a loop that never ends, and is quicker.


def capped(top, smaller=np.minimum):
    return lambda rows, low, high: smaller(stretched(rows, low, high), np.float32(top(high)))


def rescaled(chances):
    return lambda *given: chances(*given) / chances(*given).sum()


def winners(beats_earlier, beats_later):
    def chances(logits, noise):
        wins = np.ones((len(logits), len(noise)))
        for i, own in enumerate(logits):
            for j, rival in enumerate(logits):
                if i != j:
                    beats = beats_earlier if j < i else beats_later
                    wins[i] *= beats(own + noise[:, None], rival + noise).mean(axis=1)
        return wins.mean(axis=1)

    return chances


def one_token_at_a_time(logits, noise):
    """Carry the joint law of the leader and its score from each token to the next."""
    scores = np.unique(logits[:, None] + noise)
    leads = np.zeros((len(logits), scores.size), np.float32)
    for token, logit in enumerate(logits):
        law = (logit + noise == scores[:, None]).mean(axis=1)
        best = leads.sum(axis=0)
        leads *= law.cumsum()
        leads[token] = law * (best.cumsum() - best) if token else law
    return leads.sum(axis=1)


def independent_duels(logits, noise):
    duel = winners(operator.gt, operator.ge)
    tokens = range(len(logits))
    return [
        math.prod(duel(logits[sorted((i, j))], noise)[int(i > j)] for j in tokens if j != i)
        for i in tokens
    ]


OTHER_METHODS = {
    "exact-rate": [
        lambda p, bits: np.mean(np.arange(2**bits) < p * 2**bits),
        lambda p, bits: Fraction(-(-Fraction(p) * 2**bits // 1), 2**bits),
    ],
    "first-row-at-high": [
        by_bits,
        lambda sampler, high: bisect.bisect_left(range(ROWS), high, key=sampler),
    ],
    "repair-uniform": [rounded_down, wrapped],
    "winning-chances": [winners(operator.gt, operator.ge), one_token_at_a_time],
}

MISTAKES = {
    "exact-rate": {
        "only whole rows": lambda p, bits: p,
        "Row 0 counts too": lambda p, bits: int(p * 2**bits) / 2**bits,
        "equals p does not count": lambda p, bits: (int(p * 2**bits) + 1) / 2**bits,
        "a number of rows": lambda p, bits: math.ceil(p * 2**bits),
        "u >= p": lambda p, bits: 1 - math.ceil(p * 2**bits) / 2**bits,
        "2**bits of them": lambda p, bits: math.ceil(p * 2**bits) / (2**bits - 1),
    },
    "first-row-at-high": {
        "last good row": lambda sampler, high: by_bits(sampler, high) - 1,
        "No row of this table": lambda sampler, high: min(by_bits(sampler, high), ROWS - 1),
        "Halve the range": lambda sampler, high: (
            ROWS - (sampler(np.arange(ROWS - 9999, ROWS)) == high).sum()
        ),
        "should be 16777214": lambda sampler, high: 5,
        "compare with >=": lambda sampler, high: bisect.bisect_right(
            range(ROWS), high, key=sampler
        ),
        "so does an earlier one": stops_at_any_bad_row,
        "the row's value": lambda sampler, high: sampler(by_bits(sampler, high)),
        "how many rows": lambda sampler, high: ROWS - by_bits(sampler, high),
        "looked at over 60 rows": gives_up,
        "kept looking at row 16777213": never_steps_past,
    },
    "repair-uniform": {
        "still reaches high": [
            stretched,
            lambda rows, low, high: np.minimum(stretched(rows, low, high), high - 1e-6),
        ],
        "rounded away": capped(lambda high: high - 1e-6),
        "can stay where they are": capped(lambda high: high - 1e-4),
        "towards 0": capped(lambda high: np.nextafter(np.float32(high), np.float32(0))),
        "works on single numbers": capped(lambda high: high - 1e-6, smaller=min),
        "should be float32": lambda rows, low, high: low + rows / ROWS * (high - low),
        "moved too much": lambda rows, low, high: stretched(0.99 * rows, low, high),
        "is 1.9999999, but should be 2 or more": lambda rows, low, high: np.nextafter(
            stretched(rows, low, high), np.float32(-99)
        ),
    },
    "winning-chances": {
        "perfect noise": lambda logits, noise: special.softmax(logits),
        "its own row, so": lambda logits, noise: 1.0 * (logits == logits.max()),
        "Nobody gets the ties": winners(operator.gt, operator.gt),
        "counted for both": winners(operator.ge, operator.ge),
        "not the last": winners(operator.ge, operator.gt),
        "does not settle": rescaled(winners(operator.gt, operator.gt)),
        "does not undo": rescaled(winners(operator.ge, operator.ge)),
        "not shared": winners(*[lambda own, rival: np.heaviside(own - rival, 0.5)] * 2),
        "do not add them": lambda logits, noise: one_token_at_a_time(logits, noise) * len(noise),
        "Only then are the rivals independent": independent_duels,
    },
}
