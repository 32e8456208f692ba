import numpy as np
from scipy import stats

COIN = np.array([0.5, 0.5])


def classes_as(dtype_for):
    return lambda rng, probs, size: rng.categorical(probs, size).astype(dtype_for(len(probs)))


def smallest(count):
    return np.uint8 if count <= 2**8 else np.uint16 if count <= 2**16 else np.uint32


def is_half(flags):
    return stats.binomtest(int(np.sum(flags)), len(flags)).pvalue > 1e-8


def many_classes(sample):
    return is_half(sample(np.full(1024, 1 / 1024), 1000) >= 512)


def first_draws(sample):
    return any(sample(COIN, 1)[0] for _ in range(40))


def two_calls(sample):
    return is_half(sample(COIN, 1000) == sample(COIN, 1000))


def two_halves(sample):
    return is_half(np.equal(*sample(COIN, 1000).reshape(2, -1)))


def long_tail(sample):
    return sample(np.append(0.998, np.full(100_000, 2e-8)), 20_000).any()


def first_probes(count):
    probes = [many_classes, first_draws, two_calls, two_halves, long_tail][:count]
    return lambda sample: all(probe(sample) for probe in probes)


def by_narrowest_fit(rng, probs, size):
    classes = rng.categorical(probs, size)
    return classes.astype(np.min_scalar_type(classes.max()))


def in_blocks(rng, probs, size):
    return np.repeat(np.arange(len(probs)), rng.multinomial(size, probs)).astype(
        smallest(len(probs))
    )


OTHER_METHODS = {
    "innocent-repeats": [
        lambda n, m: np.sum(1 - (1 - 1 / m) ** np.arange(n)),
        lambda n, m: n - m + m * stats.binom.pmf(0, n, 1 / m),
        lambda n, m: n - m * (1 - np.float32(1 - 1 / m) ** n),
    ],
    "compact-classes": [
        classes_as(smallest),
        lambda rng, probs, size: rng.categorical(probs, size, dtype=smallest(len(probs))),
        lambda rng, probs, size: [smallest(len(probs))(k) for k in rng.categorical(probs, size)],
    ],
    "test-the-sampler": [
        first_probes(5),
        lambda sample: np.all([first_probes(count)(sample) for count in (3, 5)]),
    ],
}

MISTAKES = {
    "innocent-repeats": {
        "different values": lambda n, m: m * (1 - (1 - 1 / m) ** n),
        "never drawn": lambda n, m: m * (1 - 1 / m) ** n,
        "equal pairs": lambda n, m: n * (n - 1) / 2 / m,
        "later ones": lambda n, m: n - n * (1 - 1 / m) ** (n - 1),
        "exponential": lambda n, m: n - m * (1 - np.exp(-n / m)),
        "rough count": lambda n, m: n**2 / 2 / m,
        "Subtract those that are drawn": lambda n, m: n - m * (1 - 1 / m) ** n,
        "m such values": lambda n, m: n - (1 - (1 - 1 / m) ** n),
        "not by the n draws": lambda n, m: n - n * (1 - (1 - 1 / m) ** n),
        "changed places": lambda n, m: n - m * (1 - (1 - 1 / n) ** m),
        "m draws from n values": lambda n, m: n - n * (1 - (1 - 1 / n) ** m),
        "any repeat at all": lambda n, m: 1 - np.prod(1 - np.arange(n) / m),
        "Do not round": lambda n, m: round(n - m * (1 - (1 - 1 / m) ** n)),
        "n=23, m=365, your result is 0,": lambda n, m: 0,
    },
    "compact-classes": {
        "unsigned": classes_as(lambda count: np.int64),
        "class 256 does not fit": classes_as(lambda count: np.uint8),
        "last is number 255": classes_as(np.min_scalar_type),
        "do not fit probs": lambda rng, p, size: (rng.bits(size) % len(p)).astype(smallest(len(p))),
        "class 299 does not fit in uint8. The type must hold it even": by_narrowest_fit,
        "start at 1": lambda rng, p, size: (rng.categorical(p, size) + 1).astype(smallest(len(p))),
        "running totals": lambda rng, p, size: np.searchsorted(p, rng.uniform(size=size)).astype(
            smallest(len(p))
        ),
        "about the next": in_blocks,
        "with the same seed": lambda rng, p, size: (
            np.random.default_rng().choice(len(p), size, p=p).astype(smallest(len(p)))
        ),
    },
    "test-the-sampler": {
        "more classes": first_probes(0),
        "small calls": first_probes(1),
        "one call with the next": first_probes(2),
        "order within a call": first_probes(3),
        "running sum": first_probes(4),
        "threshold tiny": lambda sample: False,
        "wrong way round": lambda sample: not first_probes(5)(sample),
        "True or False": lambda sample: 0.3,
    },
}
