"""fn(scale, size)"""

from scipy import stats

from workbench.validation.auditing.kind import Kind

KIND = Kind(
    "exponential",
    lambda scale: stats.expon(scale=scale),
    ordinary=[(1.0,), (4.0,), (0.125,)],
    extreme=[(2.0**40,), (2.0**-40,)],
    arguments="scale, size",
    mistakes={"scale taken for the rate": lambda scale: stats.expon(scale=1 / scale)},
    probe=(1.0,),
)
