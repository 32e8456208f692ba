import numpy as np
from scipy import special, stats

import workbench as wb


def law(n, p):
    return stats.binom.pmf(np.arange(n + 1), n, p)


def over_the_middle(n, first, second):
    k = np.arange(n + 1)
    return stats.binom.pmf(k[:, None], k, 1 - second) @ law(n, 1 - first)


def apart(n, a, b):
    return n * a * (1 - a) + n * b * (1 - b)


def by_waiting(rng, n, probs, total, size):
    counts = rng.multinomial(n, probs, draws=6 * size)
    return counts[counts[:, 0] + counts[:, 1] == total][:size]


def in_parts(rng, n, probs, total, size, *, share=None, rest=None):
    first = rng.binomial(total, share or probs[0] / probs[:2].sum(), size)
    rest = probs[2:] if rest is None else rest
    return np.column_stack(
        [first, total - first, rng.multinomial(n - total, rest / rest.sum(), size)]
    )


def separate_binomials(rng, n, probs, total, size):
    counts = in_parts(rng, n, probs, total, size)
    counts[:, 2:] = rng.binomial(n - total, probs[2:] / probs[2:].sum(), counts[:, 2:].shape)
    return counts


def sorted_rows(*arguments):
    counts = in_parts(*arguments)
    return counts[np.argsort(counts[:, 0])]


def tails(probs):
    return np.cumsum(probs[::-1])[::-1]


def by_subtracting(probs):
    left = 1 - np.cumsum(probs) + probs
    return np.where(left > 1e-12, probs / left, 0)


def by_moments(n, a, b):
    lead = np.float32(np.arange(-n, n + 1))
    chances = np.polynomial.polynomial.polypow([b, 1 - a - b, a], n, maxpower=n)
    return np.float32(chances @ lead**2) - np.float32(chances @ lead) ** 2


def by_fourier(n, first, second):
    keep = (1 - first) * (1 - second)
    return np.fft.ifft(np.fft.fft([1 - keep, keep], n + 1) ** n).real


def row_by_row(rng, n, probs, total, size):
    rows = []
    while len(rows) < size:
        if (row := rng.multinomial(n, probs))[:2].sum() == total:
            rows.append(row)
    return rows


OTHER_METHODS = {
    "dropout-twice": [
        over_the_middle,
        by_fourier,
        lambda n, r, s: np.diff(
            np.float32(stats.binom.cdf(np.arange(-1, n + 1), n, (1 - r) * (1 - s)))
        ),
        lambda n, r, s: law(n, r + s - r * s)[::-1].tolist(),
    ],
    "variance-of-a-lead": [
        lambda n, a, b: apart(n, a, b) + 2 * n * a * b,
        by_moments,
        lambda n, a, b: [1, -1, 0] @ stats.multinomial.cov(n, [a, b, 1 - a - b]) @ [1, -1, 0],
    ],
    "tallies-given-a-total": [in_parts, by_waiting],
    "shares-of-the-rest": [
        lambda probs: [p and p / sum(probs[k:]) for k, p in enumerate(probs)],
        lambda probs: np.nan_to_num(probs / tails(probs)),
        lambda probs: np.nan_to_num(
            np.exp(np.log(probs) - np.logaddexp.accumulate(np.log(probs[::-1]))[::-1])
        ),
        lambda probs: np.float32(probs / np.maximum(tails(probs), 1e-300)),
    ],
}

SLOW_METHODS = {"tallies-given-a-total": [row_by_row]}

MISTAKES = {
    "dropout-twice": {
        "number dropped": lambda n, r, s: law(n, 1 - (1 - r) * (1 - s)),
        "kept twice": lambda n, r, s: law(n, r * s),
        "either dropout": lambda n, r, s: law(n, 1 - r * s),
        "do not add": lambda n, r, s: law(n, 1 - r - s),
        "first dropout alone": lambda n, r, s: law(n, 1 - r),
        "not the two laws": lambda n, r, s: law(n, 1 - r) * law(n, 1 - s),
        "One of your factors": lambda n, r, s: law(n, (1 - r) * s),
        "running totals": lambda n, r, s: over_the_middle(n, r, s).cumsum(),
        "How many sets": lambda n, r, s: over_the_middle(n, r, s) / special.comb(n, range(n + 1)),
        "is random": [
            lambda n, r, s: stats.binom.pmf(range(n + 1), round(n * (1 - r)), 1 - s),
            lambda n, r, s: stats.binom.pmf(range(n + 1), int(n * (1 - r)), 1 - s),
        ],
        "one unit's chance": lambda n, r, s: law(n, 1 - (r + s) / 2),
        "yours has shape (6,)": lambda n, r, s: over_the_middle(n, r, s)[:-1],
        "your result[0] is": lambda n, r, s: over_the_middle(n, r, s).round(3),
    },
    "variance-of-a-lead": {
        "independent": apart,
        "Mind the signs": lambda n, a, b: apart(n, a, b) - 2 * n * a * b,
        "enters twice": lambda n, a, b: apart(n, a, b) + n * a * b,
        "standard deviation": lambda n, a, b: (n * (a + b - (a - b) ** 2)) ** 0.5,
        "one voter": lambda n, a, b: a + b - (a - b) ** 2,
        "as a share": lambda n, a, b: (a + b - (a - b) ** 2) / n,
        "do not subtract": lambda n, a, b: n * a * (1 - a) - n * b * (1 - b),
        "no binomial": lambda n, a, b: n * (a - b) * (1 - (a - b)),
        "mean square": lambda n, a, b: n * (a + b),
        "covariance is for one": lambda n, a, b: apart(n, a, b) + 2 * a * b,
        "Start from": lambda n, a, b: n * (a - b),
        "n=50": lambda n, a, b: 727.5,
    },
    "tallies-given-a-total": {
        "whole numbers": lambda rng, n, probs, total, size: np.tile(n * probs, (size, 1)),
        "sum to total": lambda rng, n, probs, total, size: rng.multinomial(n, probs, size),
        "do not sum to n": separate_binomials,
        "split wrongly": lambda rng, n, probs, *more: in_parts(
            rng, n, probs, *more, share=probs[0]
        ),
        "keep their proportions": lambda rng, n, probs, *more: in_parts(
            rng, n, probs, *more, rest=np.ones(probs.size - 2)
        ),
        "rows are the same": lambda rng, n, probs, total, size: np.tile(
            in_parts(rng, n, probs, total, 1), (size, 1)
        ),
        "not independent": sorted_rows,
        "in a row": lambda rng, *more: in_parts(wb.Generator(1, backend="numpy"), *more),
        "with the same seed": lambda rng, *more: in_parts(np.random.default_rng(), *more),
    },
    "shares-of-the-rest": {
        "of the whole": lambda probs: probs,
        "classes so far": lambda probs: probs / np.cumsum(probs),
        "includes the class itself": lambda probs: probs / (1 - np.cumsum(probs)),
        "turn those sums back": lambda probs: probs / np.cumsum(probs[::-1]),
        "Reverse the classes first": lambda probs: probs / np.cumsum(probs)[::-1],
        "all the earlier classes": lambda probs: probs / (1 - np.append(0, probs[:-1])),
        "sum of probs[k:]": lambda probs: probs / (1 - probs),
        "do not divide": lambda probs: probs / tails(probs),
        "tiny tail": by_subtracting,
        "guards the division": [
            lambda probs: probs / (tails(probs) + 1e-12),
            lambda probs: probs / np.maximum(tails(probs), 1e-12),
        ],
        "a small remainder as 0": lambda probs: np.where(
            tails(probs) > 1e-12, probs / tails(probs), 0
        ),
        "1e-200": lambda probs: probs / (tails(probs) + 1e-30),
        "A tiny share is not 0": lambda probs: np.nan_to_num(
            1 - np.append(tails(probs)[1:], 0) / tails(probs)
        ),
    },
}
