"""What `workbench bench` times.

A *work* is a task that several libraries can do, such as drawing float32 uniforms. A *job* is a
work at one size. A *way* is a function that does a job with one library, and a *peer* is a
library other than ours.
"""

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
    """One work at one size. Before a way gets it, `x` and `dtype` are converted for its library."""

    size: int
    #: The shape of each output.
    shape: Shape
    #: The name of the output's dtype, or None where each library may choose.
    dtype: Any
    #: The law of the draws that `Work.evidence` returns.
    law: Any
    #: The input array, if the work has one.
    x: Any = None
    #: The module of array functions: NumPy or CuPy.
    xp: Any = np
    #: The device, as PyTorch names it.
    device: str = "cpu"


class Prepared(NamedTuple):
    """A way with a setup that is not timed. `prepare` does the setup, and returns what to time."""

    prepare: Callable[[Any, Job], Callable[[], Any]]


def legacy_cupy(method: str) -> Prepared:
    """A way that calls a method of CuPy's older `RandomState`, a separate implementation."""
    return Prepared(
        lambda _, job: partial(getattr(job.xp.random.RandomState(0), method), job.size, job.dtype)
    )


def compiled(way: Callable[[Any, Job], Any]) -> Prepared:
    """One of PyTorch's ways, compiled by `torch.compile` for the shapes of one job."""
    return Prepared(lambda torch, job: torch.compile(lambda: way(torch, job), dynamic=False))


#: A library's ways to do a work, keyed by a short description. The usual way comes first.
Ways: TypeAlias = dict[str, Callable[[Any, Job], Any] | Prepared]


@dataclass(frozen=True)
class Work:
    """A task to time, with each library's ways to do it. `job(size)` may round the size.

    A way takes its library's generator and the job. PyTorch's ways take the module `torch` and the
    job, and JAX's one way takes `jax`, a key and the job. A peer with no way is left out.

    Outputs are also checked, so that a wrong sampler cannot win. For that, `evidence` turns a
    call's outputs into draws from the job's law, or raises `WrongOutputError`. It is given NumPy
    arrays or CuPy arrays. NumPy's functions serve both, since they hand CuPy's arrays on to CuPy.
    """

    title: str
    job: Callable[[int], Job]
    #: The size at which the libraries are ranked on a CPU.
    headline: int = 2**24
    #: How many times as fast as the best peer we aim to be, at the headline size.
    target: float | None = None
    evidence: Callable[[Job, list[Array]], Array] = lambda job, outputs: outputs[0]
    #: No single output of a right call is likelier than this. It tells a call that is stuck from
    #: one that rightly repeats. The default holds where no value has a chance above three quarters.
    greatest_chance: Callable[[Job], float] = lambda job: 0.75**job.size
    #: The bytes for each value in the plain copy that is timed for comparison.
    value_bytes: int = 4
    #: Our way. A `Prepared` one uses `workbench.torch`, and is called as PyTorch's ways are.
    ours: Callable[[Generator, Job], Any] | Prepared = field(kw_only=True)
    #: Sizes that a full run times as well as its usual ones.
    more_sizes: tuple[int, ...] = field(default=(), kw_only=True)
    numpy_and_cupy: Ways = field(default_factory=dict)
    numpy: Ways = field(default_factory=dict)
    cupy: Ways = field(default_factory=dict)
    mkl: Ways = field(default_factory=dict)
    scipy: Ways = field(default_factory=dict)
    torch: Ways = field(default_factory=dict)
    #: PyTorch's ways under `torch.compile`.
    compiled: Ways = field(default_factory=dict)
    jax: Callable[[Any, Any, Job], Any] | None = None
