"""Checking a contender's output, so that a wrong sampler cannot win."""

import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.backends.host import is_tensor
from workbench.backends.protocol import Array
from workbench.catalogue.work import Job, Work, WrongOutputError
from workbench.timing.clock import Call
from workbench.validation.check import check

#: A full run makes about a thousand checks.
ALPHA = 1e-9
_WINDOWS, _WINDOW = 64, 2**10  # stretches of a long output that are judged, and their values
_LEAST_DRAWS, _ENOUGH_DRAWS, _PATIENCE_SECONDS = 128, 1024, 0.02


def _read(job: Job, result: Any, as_array: Callable[[Any], Array]) -> list[Array]:
    outputs = [as_array(each) for each in (result if isinstance(result, tuple) else (result,))]
    for output in outputs:
        if output.shape != job.shape:
            raise WrongOutputError(f"its shape is {output.shape}, and not {job.shape}")
        if job.dtype not in (None, output.dtype.name):
            raise WrongOutputError(f"its dtype is {output.dtype}, and not {job.dtype}")
        if not np.isfinite(output).all():
            raise WrongOutputError("some values are not finite")
    return outputs


def _windows(draws: Array) -> Array:
    """Evenly spread, so that leaving out a part worth skipping cannot pass."""
    rows = _WINDOW * len(draws) // draws.size
    if len(draws) <= _WINDOWS * rows:
        return draws.copy()
    starts = np.linspace(0, len(draws) - rows, _WINDOWS).astype(int)
    return np.concatenate([draws[start : start + rows] for start in starts])


def fault_of(
    work: Work,
    job: Job,
    call: Call,
    as_array: Callable[[Any], Array],
    *,
    ordered: bool = True,
    fetch: Callable[[Array], Array] = np.asarray,
) -> str | None:
    """Why the output is wrong, or None. `ordered` adds the slower tests of independence."""
    parts: list[Array] = []
    beginnings, draws, deadline = set(), 0, time.monotonic() + _PATIENCE_SECONDS
    try:
        while (
            len(parts) < 2
            or draws < _LEAST_DRAWS
            or (draws < _ENOUGH_DRAWS and time.monotonic() < deadline)
        ):
            outputs = _read(job, call(), as_array)
            beginnings.add(fetch(outputs[0][:_WINDOW]).tobytes())
            parts.append(fetch(_windows(work.evidence(job, outputs))))
            draws += len(parts[-1])
    except WrongOutputError as error:
        return str(error)
    if len(beginnings) == 1 and job.size >= 50:  # a row of fewer classes may have a sure one
        return "every call gives the same values"
    failures = check(np.concatenate(parts), job.law, alpha=ALPHA, ordered=ordered).failures
    return failures[0].message if failures else None


def fault_on_card(work: Work, job: Job, call: Call, *, ordered: bool = True) -> str | None:
    """`fault_of`, with CuPy's own kernels going over the output. Only the windows cross the bus."""
    cupy = importlib.import_module("cupy")
    there = job if job.x is None else job._replace(x=cupy.asarray(job.x))
    return fault_of(
        work,
        there,
        call,
        lambda y: cupy.from_dlpack(y.detach() if is_tensor(y) else y),
        ordered=ordered,
        fetch=cupy.asnumpy,
    )
