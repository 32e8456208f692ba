"""fn(a, b, size). Most samplers switch their method where a or b is 1."""

from scipy import stats

from workbench.validation.auditing.kind import Kind

KIND = Kind(
    "beta",
    stats.beta,
    ordinary=[(2.0, 5.0), (0.5, 0.5), (1.0, 1.0), (0.25, 3.0), (30.0, 70.0)],
    extreme=[(2.0**-6, 2.0**-5), (4096.0, 8192.0), (1.0, 4096.0)],
    arguments="a, b, size",
    mistakes={"a and b that are swapped": lambda a, b: stats.beta(b, a)},
    cost=lambda a, b: max(a + b, 1),
    probe=(1.0, 1.0),
)
