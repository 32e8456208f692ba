"""The samplers of Python's `random` module."""

from collections.abc import Iterator

from ..entry import Entry

#: Each call makes one draw, and is paired with its law.
_SINGLE_DRAWS = {
    "rng.random()": "stats.uniform()",
    "rng.betavariate(alpha=0.5, beta=2)": "stats.beta(0.5, 2)",
    "rng.betavariate(alpha=0.001, beta=0.001)": "stats.beta(0.001, 0.001)",
    "rng.choices(range(3), weights=[1, 0, 3])[0]": "[0.25, 0, 0.75]",
    "rng.expovariate(lambd=1)": "stats.expon()",
    "rng.gammavariate(alpha=0.5, beta=1)": "stats.gamma(0.5)",
    "rng.gammavariate(alpha=2.5, beta=1)": "stats.gamma(2.5)",
    "rng.gauss()": "stats.norm()",
    "rng.lognormvariate(mu=0, sigma=1)": "stats.lognorm(1)",
    "rng.normalvariate()": "stats.norm()",
    "rng.paretovariate(alpha=3)": "stats.pareto(3)",
    "rng.randrange(200_000_000)": "stats.randint(0, 200_000_000)",
    "rng.triangular(low=0, high=1, mode=0.25)": "stats.triang(0.25)",
    "rng.vonmisesvariate(mu=np.pi, kappa=4)": "stats.vonmises(4, loc=np.pi)",
    "rng.weibullvariate(alpha=1, beta=1.5)": "stats.weibull_min(1.5)",
}


def python_entries() -> Iterator[Entry]:
    for call, law in _SINGLE_DRAWS.items():
        yield Entry("random", "float64", f"[{call} for _ in range(size)]", law=law)
