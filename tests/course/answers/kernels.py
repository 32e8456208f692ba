import math

import numpy as np
from scipy import stats


def by_unravelling(i, blocks, threads):
    k, block, thread = np.unravel_index(i // 4, (i + 1, blocks, threads))
    return [block, thread, k]


def tie(start, saved):
    return start / saved if saved > 0 else math.inf


def by_harmonic_sum(cpu, card, link, start):
    together = card * link / (card + link)
    return start * cpu * together / (8 * (together - cpu)) if together > cpu else math.inf


def stopwatch(summary, *, rounds=5, batch=1, warm=True, waits=True):
    def measure(launch, wait, clock):
        if warm:
            launch()
            wait()
        readings = []
        for _ in range(rounds):
            start = clock()
            for _ in range(batch):
                launch()
            if waits:
                wait()
            readings.append((clock() - start) / batch)
        return summary(readings)

    return measure


def kernel(elements, word=lambda i, thread: i, scale=lambda rate: 1 - rate):
    def run(block, thread, blocks, threads, n, x, words, rate, write):
        for i in elements(block * threads + thread, blocks * threads, n):
            write(i, x[i] / scale(rate) * (words[word(i, thread)] / 2**32 >= rate))

    return run


def strided(seat, seats, n):
    return range(seat, n, seats)


OTHER_METHODS = {
    "dropout-kernel": [
        kernel(lambda seat, seats, n: np.array_split(np.arange(n), seats)[seat]),
        kernel(lambda seat, seats, n: [i for i in range(n) if i // 4 % seats == seat]),
    ],
    "which-thread": [
        by_unravelling,
        lambda i, g, t: (i // (4 * t) % g, i % (4 * t) // 4, i // (4 * t * g)),
        lambda *given: np.array(by_unravelling(*given), float),
    ],
    "break-even-size": [
        by_harmonic_sum,
        lambda *given: by_harmonic_sum(*np.float32(given) * np.float32([1e-9, 1e-9, 1e-9, 1e9])),
        lambda cpu, card, link, t: t / np.maximum(8 * (1 / cpu - 1 / card - 1 / link), 0),
    ],
    "fair-stopwatch": [
        stopwatch(min, rounds=2),
        stopwatch(np.median, batch=20),
        stopwatch(np.median, rounds=7, warm=False),
        stopwatch(lambda readings: stats.trim_mean(readings, 0.2)),
        stopwatch(np.mean, rounds=1, batch=5000),
    ],
}

MISTAKES = {
    "dropout-kernel": {
        "50 is out of bounds": kernel(lambda seat, seats, n: [seat]),
        "is written twice": kernel(lambda seat, seats, n: range(seat, n)),
        "is never written": kernel(lambda seat, seats, n: range(n)[seat : seat + 1]),
        "different by shape": kernel(strided, word=lambda i, thread: thread),
        "0 is wrong": kernel(strided, scale=lambda rate: rate),
        "returns nothing": lambda *_: 0,
    },
    "which-thread": {
        "group of four": lambda i, *shape: by_unravelling(4 * i, *shape),
        "only so many blocks": lambda i, blocks, threads: (*divmod(i // 4, threads), 0),
        "within their block": lambda i, g, t: (i // 4 // t % g, i // 4 % (g * t), i // 4 // t // g),
        "passes from 0": lambda *given: np.add(by_unravelling(*given), [0, 0, 1]),
        "the order is": lambda *given: by_unravelling(*given)[::-1],
        "is [0, 0, 0], but should be [3, 13, 4]": lambda *given: (0, 0, 0),
    },
    "break-even-size": {
        "left out the link": lambda cpu, card, link, t: tie(t, 8 / cpu - 8 / card),
        "come back": lambda cpu, card, link, t: tie(t, 8 / cpu - 8 / card - 4 / link),
        "8 in all": lambda cpu, card, link, t: tie(t, 8 / cpu - 8 / card - 16 / link),
        "its own memory": lambda cpu, card, link, t: tie(t, 8 / cpu - 8 / link),
        "counts bytes": lambda *given: 8 * by_harmonic_sum(*given),
        "writes 4 more": lambda *given: 2 * by_harmonic_sum(*given),
        "never wins": lambda cpu, card, link, t: t / (8 / cpu - 8 / card - 8 / link),
        "solve for n": lambda *given: 1000,
        "card=1e+10": lambda cpu, card, link, t: (
            t / (8 / cpu - 8 / card - 8 / link) if link > cpu else math.inf
        ),
    },
    "fair-stopwatch": {
        "never launched": lambda launch, wait, clock: 0.001,
        "timed the launch": stopwatch(np.median, waits=False),
        "Warm up": stopwatch(np.mean, warm=False),
        "unlucky kernel": stopwatch(np.mean),
        "several readings": stopwatch(min, rounds=1),
        "milliseconds": stopwatch(lambda readings: 1000 * min(readings)),
        "too short": stopwatch(lambda readings: min(readings) / 5),
    },
}
