from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from workbench.backends.protocol import Array
from workbench.timing.clock import Call
from workbench.timing.works import Job

Role: TypeAlias = Literal["ours", "peer", "copy", "transfer"]
#: Calls by a short description, the usual one first.
Ways: TypeAlias = dict[str, Call]


class Library(NamedTuple):
    """`ways(work, job)` puts the job's input on the device, which is not timed."""

    name: str
    role: Role
    ways: Callable[[str, Job], Ways]
    to_host: Callable[[Any], Array] = np.asarray
    versions: tuple[tuple[str, str], ...] = ()
    detach: Callable[[Any], Any] = lambda output: output  # so that DLPack will take it
