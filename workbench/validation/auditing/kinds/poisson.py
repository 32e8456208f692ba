"""fn(mean, size). Most samplers switch their method at 10 or 30, and exp(-746) is 0."""

from scipy import stats

from workbench.validation.auditing.kind import Kind

KIND = Kind(
    "poisson",
    stats.poisson,
    ordinary=[(3.0,), (0.125,), (9.5,), (12.0,), (40.0,), (200.0,), (2000.0,)],
    extreme=[(0.0,), (2.0**15,), (2.0**20,), (2.0**30,)],
    arguments="mean, size",
    mistakes={"a count that is one too high": lambda mean: stats.poisson(mean, loc=1)},
    cost=lambda mean: max(mean, 1),
)
