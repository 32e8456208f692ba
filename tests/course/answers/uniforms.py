from fractions import Fraction
from functools import partial

import numpy as np

M0, M1, WORD = 0xD2511F53, 0xCD9E8D57, 2**32


def gap_below(high, dtype):
    return high - float(np.nextafter(dtype(high), dtype(-np.inf)))


def undo(words, key, *, modulus=WORD, shift=32):
    # Euler's theorem gives the inverse of an odd number.
    c0, c2 = (words[i] * pow(m, 2**31 - 1, WORD) % modulus for i, m in ((3, M0), (1, M1)))
    return [c0, words[0] ^ key[0] ^ M1 * c2 >> shift, c2, words[2] ^ key[1] ^ M0 * c0 >> shift]


def undo_with_slip(words, key, *, places=(3, 1), multipliers=(M0, M1), high_halves=None):
    c0, c2 = (words[i] * pow(m, -1, WORD) % WORD for i, m in zip(places, multipliers, strict=True))
    for_c1, for_c3 = high_halves(M1 * c2, M0 * c0) if high_halves else (0, 0)
    return [c0, words[0] ^ key[0] ^ for_c1, c2, words[2] ^ key[1] ^ for_c3]


def squares_a_too_soon(x, a, c, m, n):
    while n:
        x = (a * x + c) % m if n % 2 else x
        a = a * a % m
        c = (a * c + c) % m
        n //= 2
    return x


def by_series(x, a, c, m, n):
    power = pow(a, n, m * (a - 1))
    return (power * x + (power - 1) // (a - 1) * c) % m


def by_recursion(x, a, c, m, n):
    if n == 0:
        return x
    return by_recursion((a * x + c) % m if n % 2 else x, a * a % m, (a + 1) * c % m, m, n // 2)


def step_by_step(x, a, c, m, n):
    for _ in range(n):
        x = (a * x + c) % m
    return x


def by_matrix_power(x, a, c, m, n):
    step, state = np.array([[a, c], [0, 1]], object), np.array([x, 1], object)
    for digit in reversed(f"{n:b}"):
        state = step @ state % m if digit == "1" else state
        step = step @ step % m
    return state[0]


def own_uniforms(seed):
    def convert(words):
        return np.float32(
            (np.random.default_rng(seed).integers(2**23, size=words.size) + 0.5) / 2**23
        )

    return convert


OTHER_METHODS = {
    "chance-of-high": [
        lambda low, high, dtype: gap_below(high, dtype) / (2 * high - 2 * low),
        lambda low, high, dtype: (high - np.nextafter(dtype(high), dtype(low))) / 2 / (high - low),
        lambda low, high, dtype: Fraction(gap_below(high, dtype)) / 2 / Fraction(high - low),
    ],
    "open-uniform": [
        lambda words: np.float32(((words >> 8) | 1) / 2**24),
        lambda words: np.float32((words % 2**23 + 0.5) / 2**23),
        lambda words: np.clip(np.float32(words / 2**32), 2**-33, 1 - 2**-24),
        lambda words: ((words >> 9) | 0x3F800000).view(np.float32) - np.float32(1 - 2**-24),
        lambda words: np.float32(((words >> 9) + 1.0) / (2**23 + 1)),
        lambda words: [np.float32((word // 512 + 0.5) / 2**23) for word in words.tolist()],
    ],
    "undo-philox-round": [
        undo,
        lambda words, key: np.array(undo(words, key), np.uint32),
        lambda words, key: (word for word in undo(words, key)),
        lambda words, key: [np.uint64(undo(words, key)[0]), *undo(words, key)[1:]],
    ],
    "lcg-jump": [
        by_series,
        by_recursion,
        by_matrix_power,
        lambda *given: np.uint64(by_series(*given)),
    ],
}

MISTAKES = {
    "chance-of-high": {
        "gap above": lambda low, high, dtype: float(np.spacing(dtype(high))) / 2 / (high - low),
        "whole of the last gap": lambda low, high, dtype: gap_below(high, dtype) / (high - low),
        "a length": lambda low, high, dtype: gap_below(high, dtype) / 2,
        "last gap's length": lambda low, high, dtype: gap_below(high, dtype),
        "chance for [0, 1)": lambda low, high, dtype: 2.0 ** -(np.finfo(dtype).nmant + 2),
        "gap just above 1": lambda low, high, dtype: np.finfo(dtype).eps / 2 / (high - low),
        "float64's gap": lambda low, high, dtype: gap_below(high, np.float64) / 2 / (high - low),
        "your result is 0, but should be 5.960464e-08": lambda low, high, dtype: 0,
        "dtype=float64": lambda low, high, dtype: max(
            gap_below(high, dtype) / 2 / (high - low), 1e-16
        ),
    },
    "open-uniform": {
        "For words[4128]=4294967295, your result[4128] is 1, but should be below 1": lambda words: (
            np.float32(((words >> 8) + 0.5) / 2**24)
        ),
        "gives exactly 0": lambda words: np.float32((words >> 8) / 2**24),
        "wraps round": lambda words: np.float32((words + 1) / (2**32 + 2)),
        "is float64, but should be float32": lambda words: (words + 0.5) / 2**32,
        "at least 23 bits": lambda words: np.float32(((words >> 10) + 0.5) / 2**22),
        "only part of (0, 1)": lambda words: np.float32(((words >> 9) + 0.5) / 2**24),
        "not spread evenly": lambda words: np.float32((((words >> 9) + 0.5) / 2**23) ** 2),
        "what you divide by": lambda words: np.float32(((words >> 8) + 0.5) / 2**23),
        "came in two calls": [own_uniforms(None), own_uniforms(1)],
    },
    "undo-philox-round": {
        "key is still mixed": lambda words, key: undo(words, (0, 0)),
        "does not fit": lambda words, key: undo(words, key, modulus=2**64),
        "changed places": lambda words, key: np.roll(undo(words, key), 2),
        "high halves": lambda words, key: undo(words, key, shift=33),
        "multipliers are swapped": partial(undo_with_slip, multipliers=(M1, M0)),
        "c0 went into words[3]": partial(undo_with_slip, places=(1, 3)),
        "key words are swapped": lambda words, key: undo(words, key[::-1]),
        "high halves are still mixed in": undo_with_slip,
        "products are swapped": partial(
            undo_with_slip, high_halves=lambda p, q: (q >> 32, p >> 32)
        ),
        "low halves": partial(undo_with_slip, high_halves=lambda p, q: (p % WORD, q % WORD)),
        "Start with c0 and c2": lambda words, key: (words[3] // M0, 0, words[1] // M1, 0),
        "not float": lambda words, key: (words[3] / M0, 0, words[1] / M1, 0),
        "shape (4,)": lambda words, key: 7,
    },
    "lcg-jump": {
        "too slow": step_by_step,
        "after every product": lambda x, a, c, m, n: (a**n * x + (a**n - 1) // (a - 1) * c) % m,
        "every later step": lambda x, a, c, m, n: (pow(a, n, m) * x + n * c) % m,
        "already squared": squares_a_too_soon,
        "has not moved": lambda x, a, c, m, n: x,
        "no longer sums": [
            lambda x, a, c, m, n: (pow(a, n, m) * x + (pow(a, n, m) - 1) // (a - 1) * c) % m,
            lambda x, a, c, m, n: (pow(a, n, m) * x + c * (pow(a, n, m) - 1) // (a - 1)) % m,
        ],
        "too large for a float": lambda x, a, c, m, n: by_series(x, a, c, m, int(n / 1)),
        "sum of powers of two": lambda x, a, c, m, n: by_series(x, a, c, m, n.bit_length()),
        "has no inverse": lambda x, a, c, m, n: (
            (pow(a, n, m) * x + (pow(a, n, m) - 1) * pow(a - 1, -1, m) * c) % m
        ),
        "one step out": lambda x, a, c, m, n: by_series(x, a, c, m, n + 1),
        "at the end": lambda x, a, c, m, n: by_series(x, a, c, m, n) + m,
        "not float": lambda x, a, c, m, n: (a**n * x + (a**n - 1) / (a - 1) * c) % m,
        "should be 193": lambda x, a, c, m, n: 0,
    },
}
