from operator import methodcaller as call

from workbench.catalogue.entry import GOLDEN_SIZE, Cases, Golden, SuiteCase, stats
from workbench.catalogue.work import Job, Work

P = 0.3
GOLDEN = {"bernoulli": Golden(call("bernoulli", 0.3, GOLDEN_SIZE), "d6c839e912607f7f")}


def cases(n: int) -> Cases:
    for p in (1e-4, 0.5, 0.99):
        yield SuiteCase(f"bernoulli({p})", call("bernoulli", p, n), [1 - p, p])


WORKS = {
    "bernoulli": Work(
        "Bernoulli",
        lambda size: Job(size, (size,), "bool", stats.bernoulli(P)),
        value_bytes=1,
        ours=lambda rng, job: rng.bernoulli(P, job.size),
        numpy_and_cupy={"random < p": lambda rng, job: rng.random(job.size, "float32") < P},
        mkl={"random_sample < p": lambda rng, job: rng.random_sample(job.size) < P},
        torch={
            "bernoulli_": lambda torch, job: torch.empty(
                job.size, dtype=job.dtype, device=job.device
            ).bernoulli_(P),
            "rand < p": lambda torch, job: torch.rand(job.size, device=job.device) < P,
        },
        jax=lambda jax, key, job: jax.random.bernoulli(key, P, job.shape),
    )
}
