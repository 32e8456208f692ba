from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue.work import Job
from workbench.timing.clock import Call

#: By the name of their way, the usual one first.
Calls: TypeAlias = dict[str, Call]


class Library(NamedTuple):
    """`ways(work, job)` puts the job's input on the device, which is not timed."""

    name: str
    role: str  # as in a Measurement
    ways: Callable[[str, Job], Calls]
    to_host: Callable[[Any], Array] = np.asarray
    versions: tuple[tuple[str, str], ...] = ()
