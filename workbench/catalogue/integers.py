"""Uniform integers, and shuffles."""

from operator import methodcaller as call

import numpy as np

from workbench.backends import to_host
from workbench.backends.protocol import Array
from workbench.catalogue.entry import GOLDEN_SIZE, Cases, Golden, OnFirstUse, SuiteCase, stats
from workbench.catalogue.work import Job, Work, WrongOutputError
from workbench.generator import Generator

_laws = OnFirstUse("workbench.laws")

GOLDEN = {
    "integers": Golden(
        lambda rng: (
            rng.integers(-3, 100, GOLDEN_SIZE, dtype="int8"),
            rng.integers(-(2**63), 1, GOLDEN_SIZE),  # which rejects half of its words
            rng.integers(0, 2**64, GOLDEN_SIZE, dtype="uint64"),
        ),
        "16e7a6d397949b13",
    ),
    # The second is so long that some keys tie.
    "permutation": Golden(
        lambda rng: (rng.permutation(52), rng.permutation(300_000)), "a6c931e24851399b"
    ),
}


def cases(n: int) -> Cases:
    for low, high in ((1, 7), (0, 200_000_000), (-(2**63), 2**62)):
        draw = call("integers", low, high, n)
        yield SuiteCase(f"integers({low:.3g}, {high:.3g})", draw, stats.randint(low, high))

    def decks(rng: Generator) -> Array:
        return np.stack([to_host(rng.permutation(52)) for _ in range(max(n // 500, 100))])

    yield SuiteCase("permutation(52)", decks, _laws.Permutation(52))
    yield SuiteCase(
        "one long permutation", call("permutation", n), _laws.Permutation(n), np.atleast_2d
    )


def _ascents(job: Job, outputs: list[Array]) -> Array:
    """Pairs that do not overlap rise or fall as fair coins do."""
    (order,) = outputs
    ranked = np.sort(order)
    if not ((ranked[:1] == 0).all() and (ranked[1:] - ranked[:-1] == 1).all()):
        raise WrongOutputError("it does not hold each item once")
    return order[:-1:2] < order[1::2]


_HIGH = 50_257
WORKS = {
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
