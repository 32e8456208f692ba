import functools
import hashlib
import math
from fractions import Fraction

import numpy as np

import workbench as wb


def from_a_seed_sequence(seed, epoch, rank):
    return wb.Generator(int(np.random.SeedSequence([seed, epoch, rank]).generate_state(1, "u8")[0]))


def by_unravelling(i, shape, grid):
    place = np.array(np.unravel_index(i, shape))
    return np.concatenate([place % grid, place // grid])


def in_blocks(rounded):
    def locate(i, shape, grid):
        return np.concatenate(np.divmod(divmod(i, shape[1]), rounded(np.divide(shape, grid))))

    return locate


def by_covariances(runs, workers):
    gaps = abs(np.subtract.outer(np.arange(runs), np.arange(runs)))
    correlation = np.maximum(1 - gaps / workers, 0)
    return (runs - correlation.sum() / runs) / (runs - 1)


def hashed(digits):
    return lambda *given: wb.Generator(
        int(hashlib.sha256(repr(given).encode()).hexdigest()[:digits], 16)
    )


def seeded(arithmetic):
    return lambda *given: wb.Generator(arithmetic(*given))


def spawned(arithmetic):
    return lambda *given: wb.Generator(arithmetic(*given)).spawn(1)[0]


def calls_apart(calls):
    return lambda s, e, r: wb.Generator.from_state(
        wb.Generator(s << 10 | r).state | {"calls": calls * e}
    )


GOLDEN, OTHER = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9
ONE_TO_ONE = [
    lambda s, e, r: s + 2**32 * r + 2**42 * e,
    lambda s, e, r: s * 10**8 + e * 10**4 + r,
    lambda s, e, r: (s * 1031 + e) * 1033 + r,
    lambda s, e, r: s ^ e << 32 ^ r << 48,
    lambda s, e, r: (s << 20 | e << 10 | r) * GOLDEN % 2**64,
    lambda s, e, r: int(f"{s}{e:04}{r:04}"),
]
COLLIDING = [
    lambda s, e, r: s + 1024 * r + 1024**2 * e,
    lambda s, e, r: s + 7919 * r + 104_729 * e,
    lambda s, e, r: s + (2**32 - 1) * r + 2**50 * e,
    lambda s, e, r: s + 2**32 * r + (2**42 - 12_345) * e,
    lambda s, e, r: s * 1_000_003 + e * 1021 + r,
    lambda s, e, r: s * 2**32 + e * 1013 + r * 1019,
    lambda s, e, r: s * 999_999_937 + e * 999_999_929 + r * 999_999_893,
    lambda s, e, r: s << 32 | e << 9 | r,
    lambda s, e, r: s | r << 31 | e << 54,
    lambda s, e, r: (s << 40 | e << 20 | r) % 2**64,
    lambda s, e, r: (s + 1_000_003 * r + 2**50 * e) * GOLDEN % 2**64,
    lambda s, e, r: (s + 1_000_003 * r + 2**50 * e) * GOLDEN % (2**61 - 1),
    lambda s, e, r: (s + e * GOLDEN + r * OTHER) & 0xFFFFFFFF,
    lambda s, e, r: s ^ r * 0x9E3779B9 ^ e << 50,
    lambda s, e, r: s * 73_856_093 ^ e * 19_349_663 ^ r * 83_492_791,
    lambda s, e, r: (s + 1) * (e + 1) * (r + 1),
    lambda s, e, r: int(f"{s}{e}{r}"),
    lambda s, e, r: int(s * 2.0**30 + e * 1024 + r),
]


OTHER_METHODS = {
    "worker-generator": [
        lambda seed, epoch, rank: wb.Generator(seed << 20 | epoch << 10 | rank),
        from_a_seed_sequence,
        hashed(16),
        calls_apart(2**40),
        lambda s, e, r: wb.Generator(s).spawn(r + 1)[r].spawn(e + 1)[-1],
        lambda s, e, r: wb.Generator(s * 1024 + e).spawn(r + 1)[r],
        *map(seeded, ONE_TO_ONE),
        *map(spawned, ONE_TO_ONE),
    ],
    "locate-element": [
        by_unravelling,
        lambda i, s, g: [i // s[1] % g[0], i % s[1] % g[1], i // s[1] // g[0], i % s[1] // g[1]],
        lambda *given: by_unravelling(*given).reshape(2, 2).tolist(),
        lambda *given: tuple(map(float, by_unravelling(*given))),
    ],
    "shrunken-error-bar": [
        by_covariances,
        lambda *given: np.float32(by_covariances(*given)),
        lambda n, w: sum(Fraction((n - d) * min(d, w), w) for d in range(n)) / math.comb(n, 2),
    ],
}

MISTAKES = {
    "worker-generator": {
        "epoch and rank cancels out": lambda seed, epoch, rank: wb.Generator(seed + epoch + rank),
        "(0, 1, 0) and (0, 0, 1000)": lambda s, e, r: wb.Generator(s * 10**6 + e * 1000 + r),
        "seed and rank cancels out": lambda s, e, r: wb.Generator(s + r + (e << 40)),
        "epoch makes no difference": lambda s, e, r: wb.Generator(s).spawn(r + 1)[r],
        "rank makes no difference": lambda s, e, r: wb.Generator(s).spawn(e + 1)[e],
        "only 1 ahead": calls_apart(1),
        "cannot be repeated": [
            lambda seed, epoch, rank: wb.Generator(),
            functools.cache(from_a_seed_sequence),
        ],
        "Return a wb.Generator": lambda seed, epoch, rank: seed,
        "not NumPy's kind": lambda *given: np.random.default_rng(given),
        "multiplied by 0": seeded(lambda s, e, r: s * e * r),
        "share their draws": [*map(seeded, COLLIDING), *map(spawned, COLLIDING)],
        "(0, 0, 1) and (1024, 0, 0)": seeded(COLLIDING[0]),
        "(0, 0, 1) and (7919, 0, 0)": spawned(COLLIDING[1]),
        "only 32 bits": hashed(8),
        "only 1,000 ahead": calls_apart(1000),
    },
    "locate-element": {
        "swapped": lambda i, *rest: np.roll(by_unravelling(i, *rest), 2),
        "first the worker": lambda *given: by_unravelling(*given)[[0, 2, 1, 3]],
        "the matrix's": lambda i, s, g: (*by_unravelling(i, s, g)[:2], *divmod(i, s[1])),
        "not shape[0]": lambda i, shape, grid: by_unravelling(i, shape[::-1], grid),
        "Each full row": lambda i, s, g: by_unravelling(i // s[0] * s[1] + i % s[1], (99, s[1]), g),
        "is the quotient": lambda i, s, g: by_unravelling(i % s[1] * 99 + i // s[1], (99, 99), g),
        "round grid[0] workers": lambda i, shape, grid: by_unravelling(i, shape, grid[::-1]),
        "like cards": [in_blocks(np.ceil), in_blocks(np.floor)],
        "Divide with //": lambda i, s, g: (i / s[1] % g[0], *by_unravelling(i, s, g)[1:]),
        "is [0, 0, 0, 0], but should be [2, 2, 1, 3]": lambda i, shape, grid: (0, 0, 0, 0),
        "yours has shape (2,)": lambda i, shape, grid: divmod(i, shape[1]),
    },
    "shrunken-error-bar": {
        "neighbouring seeds": lambda runs, workers: 1 / workers,
        "standard deviation": lambda runs, workers: by_covariances(runs, workers) ** 0.5,
        "goes missing": lambda runs, workers: 1 - by_covariances(runs, workers),
        "those of both": lambda runs, workers: by_covariances(runs, workers) / 2,
        "takes half": lambda runs, workers: by_covariances(runs, workers) * 2,
        "by one run's": lambda runs, workers: by_covariances(runs, workers) / workers,
        "Take their mean": lambda runs, workers: by_covariances(runs, workers) * math.comb(runs, 2),
        "the first and the last": lambda runs, workers: min(runs - 1, workers) / workers,
        "not the number of runs": lambda runs, workers: min(runs, workers) / workers,
        "with itself": lambda runs, workers: by_covariances(runs, workers) * (1 - 1 / runs),
        "more workers than they have": lambda runs, workers: (runs + 1) / 3 / workers,
        "not over gaps": lambda runs, workers: runs / 2 / workers,
        "your result is 1,": lambda runs, workers: 1,
    },
}
