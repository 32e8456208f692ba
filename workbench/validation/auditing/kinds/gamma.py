"""fn(shape, scale, size). Most samplers switch their method at shape 1."""

from scipy import stats

from workbench.validation.auditing.kind import Kind

KIND = Kind(
    "gamma",
    lambda shape, scale: stats.gamma(shape, scale=scale),
    ordinary=[(2.5, 1.0), (0.5, 2.0), (1.0, 1.0), (30.0, 0.25)],
    extreme=[(2.0**-6, 1.0), (4096.0, 1.0), (2.0**20, 2.0**-10)],
    arguments="shape, scale, size",
    mistakes={"scale taken for the rate": lambda a, scale: stats.gamma(a, scale=1 / scale)},
    cost=lambda shape, scale: max(shape, 1),
    probe=(1.0, 1.0),
)
