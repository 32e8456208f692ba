from operator import methodcaller as call

import numpy as np

from workbench.catalogue.entry import Cases, OnFirstUse, SuiteCase, per_float, ramp
from workbench.catalogue.work import Work

_laws = OnFirstUse("workbench.laws")

GOLDEN = per_float(
    "without replacement",
    lambda rng, dtype: (
        rng.categorical(weights=abs(ramp(dtype)[1]), draws=50, replace=False),
        rng.categorical(logits=ramp(dtype)[1][:2], draws=1000, replace=False),
    ),
    *("0e3c69bec6882616", "1ba30e2e38310e59", "1ba30e2e38310e59"),
)


def cases(n: int) -> Cases:
    weights = np.array([4, 0, 1, 2, 0.25, 8])
    rows = np.broadcast_to(weights, (n // 10, weights.size))
    draw = call("categorical", weights=rows, draws=3, replace=False)
    yield SuiteCase("categorical without replacement", draw, _laws.WithoutReplacement(weights, 3))


WORKS: dict[str, Work] = {}
