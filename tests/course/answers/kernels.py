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


def writing(value):
    """A kernel that shares out the elements rightly, and writes `value(x, u, rate)` unless None."""

    def run(block, thread, blocks, threads, n, x, words, rate, write):
        for i in range(block * threads + thread, n, blocks * threads):
            if (result := value(x[i], words[i] / 2**32, rate)) is not None:
                write(i, result)

    return run


def running_total(launch, wait, clock):
    launch()
    wait()
    start = clock()
    return np.median([(launch(), wait(), clock() - start)[-1] for _ in range(10)])


def warm_up_left_in_the_queue(launch, wait, clock):
    launch()
    return stopwatch(np.mean, rounds=9, warm=False)(launch, wait, clock)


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
        lambda *given: np.ceil(by_harmonic_sum(*given)),
        lambda *given: np.floor(by_harmonic_sum(*given)),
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
        "thread 0 of block 0 and thread 0 of block 1 share one": kernel(
            lambda seat, seats, n: range(seat, n, min(seats, 4))
        ),
        "write it once": kernel(lambda *given: 2 * list(strided(*given))),
        "never calls write": [writing(lambda x, u, rate: None), lambda *_: None],
        "dropped element must be written too": [
            writing(lambda x, u, rate: x / (1 - rate) if u >= rate else None),
            writing(lambda x, u, rate: x if u > rate else None),
        ],
        "Write the kept ones too": writing(lambda x, u, rate: 0 if u < rate else None),
        "more elements than threads": kernel(lambda seat, seats, n: range(n)[seat : seat + 1]),
        "have no owner": [
            kernel(lambda seat, seats, n: range(n // seats * seat, n // seats * (seat + 1))),
            kernel(lambda seat, seats, n: strided(seat, seats, n - 1)),
        ],
        "different by shape": kernel(strided, word=lambda i, thread: thread),
        "should be x[i] divided by 1 - rate": kernel(strided, scale=lambda rate: rate),
        "do not scale": kernel(strided, scale=lambda rate: 1),
        "rate=0.25, you wrote 7, and not 0.": writing(
            lambda x, u, rate: x / (1 - rate) if u >= rate else 7
        ),
        "must become 0": writing(lambda x, u, r: x / (1 - r) if u >= r else x),
        "You drop nothing": writing(lambda x, u, rate: x / (1 - rate) * (u * 2**32 >= rate)),
        "wrong way round": writing(lambda x, u, rate: x / (1 - rate) * (u < rate)),
        "exactly on the threshold": writing(lambda x, u, rate: x / (1 - rate) * (u > rate)),
        "the wrong elements": writing(lambda x, u, rate: x / (1 - rate) * (u >= 1 - rate)),
        "a whole number first": lambda *given: given[-1](1.5, 0),
        "one element at a time": lambda *given: given[-1](np.arange(3), np.ones(3)),
        "returns nothing": lambda *_: 0,
    },
    "which-thread": {
        "group of four": lambda i, *shape: by_unravelling(4 * i, *shape),
        "only so many blocks": lambda i, blocks, threads: (*divmod(i // 4, threads), 0),
        "within their block": lambda i, g, t: (i // 4 // t % g, i // 4 % (g * t), i // 4 // t // g),
        "a remainder there too": lambda i, g, t: (*divmod(i // 4, t), i // 4 // t // g),
        "swapped": lambda i, blocks, threads: by_unravelling(i, threads, blocks),
        "Round down": lambda i, *shape: by_unravelling(i + 3, *shape),
        "Divide with //": lambda i, g, t: (i / 4 // t % g, i / 4 % t, i / 4 // t // g),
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
        "a float32 has 4": lambda *given: 4 * by_harmonic_sum(*given),
        "so it moves 8": lambda cpu, card, link, t: tie(t, 4 / cpu - 4 / card - 8 / link),
        "check your signs": lambda cpu, card, link, t: tie(t, 8 / card + 8 / link - 8 / cpu),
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
        "simulated time": lambda launch, wait, clock: stopwatch(min)(launch, wait, lambda: 0),
        "several kernels": [running_total, stopwatch(sum)],
        "before you start the clock": warm_up_left_in_the_queue,
        "unlucky kernel": stopwatch(np.mean),
        "several readings": stopwatch(min, rounds=1),
        "milliseconds": stopwatch(lambda readings: 1000 * min(readings)),
        "too short": stopwatch(lambda readings: min(readings) / 5),
    },
}
