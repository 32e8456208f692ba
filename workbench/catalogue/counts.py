"""The entries that draw whole numbers: random words, coin flips, counts, integers and shuffles."""

from operator import methodcaller
from typing import Any

import numpy as np

from workbench.backends import to_host
from workbench.backends.protocol import Array
from workbench.catalogue.categorical import uneven_probs
from workbench.catalogue.entry import (
    GOLDEN_SIZE,
    Cases,
    CatalogueEntry,
    Golden,
    SuiteCase,
    laws,
    stats,
)
from workbench.catalogue.work import Job, Prepared, Work, WrongOutputError
from workbench.generator import Generator

#: The parameters with which the Bernoulli, binomial and multinomial samplers are timed.
_P = 0.3
_TRIALS = 1000
_CLASSES = 16
#: The timed integers lie below this bound, which is the size of GPT-2's vocabulary.
_HIGH = 50_257

# Random words, and the streams of successive calls and of spawned generators

_BITS_GOLDEN = {
    "bits": Golden(lambda rng: (rng.bits(GOLDEN_SIZE), rng.bits(5)), "6800c8e888614ee4"),
    "spawn": Golden(lambda rng: tuple(child.bits(3) for child in rng.spawn(3)), "f3e8176c5b94c867"),
}


def _bits_cases(n: int) -> Cases:
    byte = np.full(256, 1 / 256)
    yield SuiteCase("bits, top byte", lambda rng: rng.bits(n), byte, lambda words: words >> 24)
    yield SuiteCase("bits, low byte", lambda rng: rng.bits(n), byte, lambda words: words & 255)

    def across(rngs: list[Generator]) -> Array:
        """A column of uniforms from each call, so that neighbours come from different streams."""
        return np.stack([to_host(rng.uniform(size=n // 500)) for rng in rngs], axis=1)

    yield SuiteCase("successive calls", lambda rng: across([rng] * 500), stats.uniform())
    yield SuiteCase("spawned generators", lambda rng: across(rng.spawn(500)), stats.uniform())


_BITS_WORKS = {
    "bits": Work(
        "32-bit words",
        lambda size: Job(size, (size,), "uint32", stats.randint(0, 2**32)),
        ours=lambda rng, job: rng.bits(job.size),
        numpy_and_cupy={"integers": lambda rng, job: rng.integers(0, 2**32, job.size, "uint32")},
        jax=lambda jax, key, job: jax.random.bits(key, job.shape, "uint32"),
    )
}
BITS = CatalogueEntry(_BITS_GOLDEN, _bits_cases, _BITS_WORKS)


# Bernoulli

_BERNOULLI_GOLDEN = {
    "bernoulli": Golden(methodcaller("bernoulli", 0.3, GOLDEN_SIZE), "d6c839e912607f7f")
}


def _bernoulli_cases(n: int) -> Cases:
    for p in (1e-4, 0.5, 0.99):
        yield SuiteCase(f"bernoulli({p})", methodcaller("bernoulli", p, n), [1 - p, p])


_BERNOULLI_WORKS = {
    "bernoulli": Work(
        "Bernoulli",
        lambda size: Job(size, (size,), "bool", stats.bernoulli(_P)),
        value_bytes=1,
        ours=lambda rng, job: rng.bernoulli(_P, job.size),
        numpy_and_cupy={"random < p": lambda rng, job: rng.random(job.size, "float32") < _P},
        mkl={"random_sample < p": lambda rng, job: rng.random_sample(job.size) < _P},
        torch={
            "bernoulli_": lambda torch, job: torch.empty(
                job.size, dtype=job.dtype, device=job.device
            ).bernoulli_(_P),
            "rand < p": lambda torch, job: torch.rand(job.size, device=job.device) < _P,
        },
        jax=lambda jax, key, job: jax.random.bernoulli(key, _P, job.shape),
    )
}
BERNOULLI = CatalogueEntry(_BERNOULLI_GOLDEN, _bernoulli_cases, _BERNOULLI_WORKS)


# Binomial

_BINOMIAL_GRID = methodcaller("binomial", [7, 99, 2**40], [[1e-12], [0.1], [0.75]], (999, 3, 3))
_BINOMIAL_GOLDEN = {"binomial": Golden(_BINOMIAL_GRID, "ed0634d08d3c4f35")}


def _binomial_cases(n: int) -> Cases:
    small_means = [(1, 0.5), (20, 0.4), (100, 0.0999), (30, 0.9), (2**40, 1e-12)]
    large_means = [(20, 0.5), (100, 0.1), (1459, 0.4), (1000, 0.97), (10**8, 0.5), (2**40, 0.3)]
    for trials, p in small_means + large_means:
        name = f"binomial({'2**40' if trials == 2**40 else trials}, {p})"
        yield SuiteCase(name, methodcaller("binomial", trials, p, n // 2), stats.binom(trials, p))


def _torch_binomial(torch: Any, job: Job) -> Any:
    trials, chances = (torch.full(job.shape, float(v), device=job.device) for v in (_TRIALS, _P))
    return lambda: torch.binomial(trials, chances)


_BINOMIAL_WORKS = {
    "binomial": Work(
        f"binomial({_TRIALS}, {_P})",
        lambda size: Job(size, (size,), None, stats.binom(_TRIALS, _P)),
        headline=2**21,
        target=3,
        value_bytes=8,
        ours=lambda rng, job: rng.binomial(_TRIALS, _P, job.size),
        numpy_and_cupy={"binomial": lambda rng, job: rng.binomial(_TRIALS, _P, job.size)},
        mkl={"binomial": lambda rng, job: rng.binomial(_TRIALS, _P, job.size)},
        torch={"binomial": Prepared(_torch_binomial)},
        jax=lambda jax, key, job: jax.random.binomial(key, _TRIALS, _P, job.shape),
    )
}
BINOMIAL = CatalogueEntry(_BINOMIAL_GOLDEN, _binomial_cases, _BINOMIAL_WORKS)


# Multinomial

_FEW_AND_MANY_TRIALS = methodcaller("multinomial", [5, 10**9], [0.5, 0, 0.125, 0.375], 999)
_MULTINOMIAL_GOLDEN = {"multinomial": Golden(_FEW_AND_MANY_TRIALS, "6171499f45558163")}


def _multinomial_cases(n: int) -> Cases:
    # Six trials give counts from 0 to 6, so a row of four counts reads as one number in base 7.
    probs = [0.5, 0.0, 0.2, 0.3]
    places = 7 ** np.arange(4)[::-1]
    joint = stats.multinomial(6, probs).pmf(np.indices((7,) * 4).reshape(4, -1).T)
    draw = methodcaller("multinomial", 6, probs, n // 4, dtype="uint8")
    yield SuiteCase("multinomial(6), joint", draw, joint, lambda counts: counts @ places)

    # The classes have the weights 1 to 16, which sum to 136. Every second one adds up to 72.
    draw = methodcaller("multinomial", 1000, np.arange(1, 17) / 136, n // 16)
    odd = stats.binom(1000, 72 / 136)
    yield SuiteCase("multinomial(1000), odd classes", draw, odd, lambda c: c[:, 1::2].sum(axis=1))

    draw = methodcaller("multinomial", 2**40, [0.5, 0.5 - 1e-11, 1e-11], n // 4)
    rare = stats.binom(2**40, 1e-11)
    yield SuiteCase("multinomial(2**40), rare class", draw, rare, lambda counts: counts[:, 2])


def _multinomial_job(size: int) -> Job:
    rows = max(size // _CLASSES, 1)
    probs = uneven_probs(_CLASSES)
    return Job(rows * _CLASSES, (rows, _CLASSES), None, stats.multinomial(_TRIALS, probs), probs)


def _torch_multinomial(torch: Any, job: Job) -> Any:
    if job.shape[0] * _TRIALS > 2**27:
        raise MemoryError("it holds every trial, and would need over 2 GB")
    law = torch.distributions.Multinomial(_TRIALS, job.x, validate_args=False)
    return lambda: law.sample(job.shape[:1])


_MULTINOMIAL_WORKS = {
    "multinomial": Work(
        f"multinomial, {_CLASSES} classes",
        _multinomial_job,
        headline=100_000 * _CLASSES,
        target=3,
        value_bytes=8,
        ours=lambda rng, job: rng.multinomial(_TRIALS, job.x, job.shape[0]),
        numpy={"multinomial": lambda rng, job: rng.multinomial(_TRIALS, job.x, job.shape[0])},
        mkl={"multinomial": lambda rng, job: rng.multinomial(_TRIALS, job.x, job.shape[0])},
        torch={"Multinomial": Prepared(_torch_multinomial)},
        jax=lambda jax, key, job: jax.random.multinomial(key, _TRIALS, job.x, shape=job.shape),
    )
}
MULTINOMIAL = CatalogueEntry(_MULTINOMIAL_GOLDEN, _multinomial_cases, _MULTINOMIAL_WORKS)


# Uniform integers, and shuffles

_INTEGERS_GOLDEN = {
    "integers": Golden(
        lambda rng: (
            rng.integers(-3, 100, GOLDEN_SIZE, dtype="int8"),
            rng.integers(-(2**63), 1, GOLDEN_SIZE),  # This rejects half of its words.
            rng.integers(0, 2**64, GOLDEN_SIZE, dtype="uint64"),
        ),
        "16e7a6d397949b13",
    ),
    # A shuffle sorts by random keys. The second one here is so long that some keys tie.
    "permutation": Golden(
        lambda rng: (rng.permutation(52), rng.permutation(300_000)), "a6c931e24851399b"
    ),
}


def _integers_cases(n: int) -> Cases:
    for low, high in ((1, 7), (0, 200_000_000), (-(2**63), 2**62)):
        draw = methodcaller("integers", low, high, n)
        yield SuiteCase(f"integers({low:.3g}, {high:.3g})", draw, stats.randint(low, high))

    def decks(rng: Generator) -> Array:
        return np.stack([to_host(rng.permutation(52)) for _ in range(max(n // 500, 100))])

    yield SuiteCase("permutation(52)", decks, laws.Permutation(52))
    yield SuiteCase(
        "one long permutation", methodcaller("permutation", n), laws.Permutation(n), np.atleast_2d
    )


def _ascents(job: Job, outputs: list[Array]) -> Array:
    """Whether each separate pair of neighbours rises. In a fair shuffle, these are fair coins."""
    (order,) = outputs
    ranked = np.sort(order)
    if not ((ranked[:1] == 0).all() and (ranked[1:] - ranked[:-1] == 1).all()):
        raise WrongOutputError("it does not hold each item once")
    return order[:-1:2] < order[1::2]


_INTEGERS_WORKS = {
    "integers": Work(
        "integers below 50,257",
        lambda size: Job(size, (size,), "int64", stats.randint(0, _HIGH)),
        target=1,
        value_bytes=8,
        ours=lambda rng, job: rng.integers(0, _HIGH, job.size),
        numpy_and_cupy={"integers": lambda rng, job: rng.integers(0, _HIGH, job.size)},
        mkl={"randint": lambda rng, job: rng.randint(0, _HIGH, job.size, "int64")},
        torch={"randint": lambda torch, job: torch.randint(_HIGH, job.shape, device=job.device)},
    ),
    "permutation": Work(
        "permutation",
        lambda size: Job(size, (size,), "int64", stats.bernoulli(0.5)),
        target=1,
        evidence=_ascents,
        value_bytes=8,
        ours=lambda rng, job: rng.permutation(job.size),
        numpy={"permutation": lambda rng, job: rng.permutation(job.size)},
        mkl={"permutation": lambda rng, job: rng.permutation(job.size)},
        cupy={"permutation": lambda _, job: job.xp.random.permutation(job.size)},
        torch={"randperm": lambda torch, job: torch.randperm(job.size, device=job.device)},
    ),
}
INTEGERS = CatalogueEntry(_INTEGERS_GOLDEN, _integers_cases, _INTEGERS_WORKS)
