"""Words, and the streams of successive calls and of spawned generators."""

import numpy as np

from workbench.backends import to_host
from workbench.backends.protocol import Array
from workbench.catalogue.entry import GOLDEN_SIZE, Cases, Golden, SuiteCase, stats
from workbench.catalogue.work import Job, Work
from workbench.generator import Generator

GOLDEN = {
    "bits": Golden(lambda rng: (rng.bits(GOLDEN_SIZE), rng.bits(5)), "6800c8e888614ee4"),
    "spawn": Golden(lambda rng: tuple(child.bits(3) for child in rng.spawn(3)), "f3e8176c5b94c867"),
}


def cases(n: int) -> Cases:
    byte = np.full(256, 1 / 256)
    yield SuiteCase("bits, top byte", lambda rng: rng.bits(n), byte, lambda words: words >> 24)
    yield SuiteCase("bits, low byte", lambda rng: rng.bits(n), byte, lambda words: words & 255)

    def across(rngs: list[Generator]) -> Array:
        """Transposed, so that neighbours come from different streams."""
        return np.stack([to_host(rng.uniform(size=n // 500)) for rng in rngs], axis=1)

    yield SuiteCase("successive calls", lambda rng: across([rng] * 500), stats.uniform())
    yield SuiteCase("spawned generators", lambda rng: across(rng.spawn(500)), stats.uniform())


WORKS = {
    "bits": Work(
        "32-bit words",
        lambda size: Job(size, (size,), "uint32", stats.randint(0, 2**32)),
        ours=lambda rng, job: rng.bits(job.size),
        numpy_and_cupy={"integers": lambda rng, job: rng.integers(0, 2**32, job.size, "uint32")},
        jax=lambda jax, key, job: jax.random.bits(key, job.shape, "uint32"),
    )
}
