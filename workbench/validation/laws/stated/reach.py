"""Finding how far out a function of whole numbers can be asked.

The problem. The quadrature looks for mass as far out as 2**500, since a second mode may lie at any
distance from the first. But a function that uses `math.factorial` would never return from 10**9.

The idea. We walk towards each bound, doubling the distance at each step, and time each call. A
function that stays quick is searched all the way, however little mass it has shown on the road. If
it grows slow, or raises, the law is *cut* at the last step that worked, and its name says so.

The limit. A cut is made only where the mass is vanishingly small and still falling. Any other
function that grows slow is refused. Even so, nothing is known of what lies beyond a cut.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from workbench.validation.laws.stated.quadrature import CannotIntegrate
from workbench.validation.values.wording import number

LogMass = Callable[[float], float]

#: A call is slow if it takes so many seconds, and so many times as long as the first call.
_SLOW_SECONDS = 0.02
_SLOW_RATIO = 30
#: A call that seems slow is timed up to so often, since it may only have been compiled or delayed.
_TIMINGS = 3
#: At a cut, the log mass must be at least so far below the highest one on the way.
_LEAST_FALL = 200
#: NumPy's functions take a Python integer of this size, but refuse one that is much larger.
_FITS_IN_INT64 = 2.0**62
_FARTHEST_SEARCHED = 2.0**500


def _timed(log_mass: LogMass, k: float, slow: float) -> tuple[float, float]:
    """Return the value at k, and the best time of calls that are repeated while they are `slow`."""
    best = math.inf
    for _ in range(_TIMINGS):
        start = time.thread_time()
        value = log_mass(k)
        best = min(best, time.thread_time() - start)
        if best <= slow:
            break
    return -math.inf if math.isnan(value) else value, best


def usable_bound(log_mass: LogMass, origin: float, bound: float) -> float:
    """Walk from `origin` towards `bound`. Return that bound, or else the place of the cut."""
    value, seconds = _timed(log_mass, origin, slow=0)
    slow = max(_SLOW_SECONDS, _SLOW_RATIO * seconds)
    logs = [value]
    last = origin
    for distance in np.unique(np.minimum(2.0 ** np.arange(63), abs(bound - origin))).tolist():
        k = origin + math.copysign(distance, bound - origin)
        try:
            value, seconds = _timed(log_mass, k, slow)
        except (TypeError, AttributeError, RecursionError) as error:
            obstacle = f"raises {error!r}"
            break
        logs.append(value)
        if seconds > slow:
            obstacle = "grows too slow"
            break
        last = k
    else:
        return bound

    if max(logs[-2:]) < max(logs) - _LEAST_FALL and logs[-1] <= logs[-2]:
        return last
    raise CannotIntegrate(
        f"may have mass beyond {number(last)}, where it {obstacle}. Write it with floats, such as "
        "math.lgamma(k + 1) for the log of a factorial, or give a nearer bound"
    )


def largest_magnitude(log_mass: LogMass, low: float, high: float) -> float | None:
    """Return how large a number the function takes, or None if any that is searched will do."""
    try:
        for bound in (low, high):
            if math.isinf(bound):
                log_mass(math.copysign(_FARTHEST_SEARCHED, bound))
    except (TypeError, AttributeError):
        return _FITS_IN_INT64
    return None
