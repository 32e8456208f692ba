"""What an entry's timed works are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.backends.protocol import Array, Shape
from workbench.generator import Generator


class WrongOutputError(Exception):
    """An output that no right sampler could give."""


class Job(NamedTuple):
    """One work at one size. A way gets it with `x`, `dtype` and the rest as its library's own."""

    size: int
    shape: Shape  # of each output
    dtype: Any  # a name, or None where each library may use its own
    law: Any  # of what `Work.evidence` returns
    x: Any = None  # the input array
    xp: Any = np  # NumPy or CuPy
    device: str = "cpu"  # as PyTorch names it


class Prepared(NamedTuple):
    """A way with a part that is not timed: `prepare` does that, and returns the call to time."""

    prepare: Callable[[Any, Job], Callable[[], Any]]


def legacy_cupy(method: str) -> Prepared:
    """Through CuPy's older generator, which is a separate implementation."""
    return Prepared(
        lambda _, job: partial(getattr(job.xp.random.RandomState(0), method), job.size, job.dtype)
    )


def compiled(way: Callable[[Any, Job], Any]) -> Prepared:
    """One of PyTorch's ways, as a graph for this job alone."""
    return Prepared(lambda torch, job: torch.compile(lambda: way(torch, job), dynamic=False))


#: A library's ways to do a work, by a short description and with the usual one first.
Ways: TypeAlias = dict[str, Callable[[Any, Job], Any] | Prepared]


@dataclass(frozen=True)
class Work:
    """Something to time. `job(size)` may round the size.

    A way takes its library's generator and the job. PyTorch's take the module `torch` and the job,
    and JAX's one way takes `jax`, a key and the job. A peer with no way is left out.

    `evidence` turns a call's outputs into draws from the job's law. It is given NumPy arrays, or
    CuPy arrays, to which NumPy's functions pass the work on.
    """

    title: str
    job: Callable[[int], Job]
    headline: int = 2**24  # the size at which it is ranked on a CPU
    target: float | None = None  # times the best peer's speed, at that size
    evidence: Callable[[Job, list[Array]], Array] = lambda job, outputs: outputs[0]
    value_bytes: int = 4  # for the copy that it is compared with
    #: A `Prepared` one is a way of `workbench.torch`, and is called as PyTorch's are.
    ours: Callable[[Generator, Job], Any] | Prepared = field(kw_only=True)
    more_sizes: tuple[int, ...] = field(default=(), kw_only=True)  # beside a full run's usual ones
    numpy_and_cupy: Ways = field(default_factory=dict)
    numpy: Ways = field(default_factory=dict)
    cupy: Ways = field(default_factory=dict)
    mkl: Ways = field(default_factory=dict)
    scipy: Ways = field(default_factory=dict)
    torch: Ways = field(default_factory=dict)
    compiled: Ways = field(default_factory=dict)  # PyTorch's, for `torch.compile`
    jax: Callable[[Any, Any, Job], Any] | None = None
