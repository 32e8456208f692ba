"""`sweep`: a sampler's exact law, from every input that it has."""

from collections.abc import Callable
from typing import Any

from workbench.validation.check import check
from workbench.validation.reports.report import Report
from workbench.validation.sweeping.request import SweepRequest
from workbench.validation.sweeping.runner import Sweep


def sweep(
    draw: Callable[..., Any],
    law: Any,
    *,
    rng_library: str,
    rounding: Any = None,
    closed: bool = False,
    seconds: float = 120.0,
) -> Report:
    """Run `draw(rng, size)` on every input, and compare its exact law with `law`.

    `rng` is a generator or key of `rng_library` ("numpy", "torch", "jax", "random" or "workbench")
    whose words we choose. `law`, `rounding` and `closed` are as for `check`. It fails for an
    impossible value with a chance of 1e-12 or more, or a CDF gap or a lost tail above 1e-6.

    If a value depends on over 24 bits, or the inputs would take over `seconds`, or the sampler
    rejects words, it probes the extremes and checks a million real draws, and a note says that
    it was not exhaustive. `report.notes[0].details` holds the bits and the range that it found.

    >>> import numpy as np
    >>> from scipy import stats
    >>> narrowed = lambda rng, size: rng.random(size).astype(np.float32)
    >>> report = sweep(narrowed, stats.uniform(), rng_library="numpy")
    >>> report.failures[0].code, report.failures[0].chance == 2**-25
    ('at-upper-bound', True)
    """
    request = SweepRequest(draw, law, rng_library, rounding, closed, seconds)
    return Sweep(request).run(check, lambda _: None)
