"""Checking a contender's output, so that a wrong sampler cannot win.

The fastest way to fill an array is to do it wrong, so every way that is timed is also judged. Its
output must have the job's shape and dtype, must not repeat from call to call beyond what chance
explains, and must pass `check` against the job's law. Judging 2**28 values would take far longer
than timing them, so only 64 evenly spread *windows* of a long output are judged.
"""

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

#: A full run makes about a thousand checks, so a false alarm comes once in a million runs.
ALPHA = 1e-9
_WINDOWS = 64
_WINDOW_SIZE = 2**10
#: A small call is repeated until it has given the least draws, and then while there is time.
_LEAST_DRAWS = 128
_ENOUGH_DRAWS = 1024
_PATIENCE_SECONDS = 0.02


def _read(job: Job, result: Any, as_array: Callable[[Any], Array]) -> list[Array]:
    """Return a call's outputs as arrays, or raise if one cannot be what the job asked for."""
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
    """Pick the draws to judge. They are evenly spread, so a sampler that skips a part fails."""
    rows = _WINDOW_SIZE * len(draws) // draws.size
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
    """Say why the output of `call` is wrong, or return None if nothing is found.

    `as_array` turns an output into an array on its own device, and `fetch` brings an array to the
    host. `ordered` adds the slower tests of independence.
    """
    parts: list[Array] = []
    beginnings = set()
    draws = 0
    deadline = time.monotonic() + _PATIENCE_SECONDS
    try:
        while (
            len(parts) < 2
            or draws < _LEAST_DRAWS
            or (draws < _ENOUGH_DRAWS and time.monotonic() < deadline)
        ):
            outputs = _read(job, call(), as_array)
            beginnings.add(fetch(outputs[0][:_WINDOW_SIZE]).tobytes())
            parts.append(fetch(_windows(work.evidence(job, outputs))))
            draws += len(parts[-1])
    except WrongOutputError as error:
        return str(error)
    # A row of logits may have one class so likely that hundreds of calls rightly draw it.
    if len(beginnings) == 1 and work.greatest_chance(job) ** (len(parts) - 1) < ALPHA:
        return "every call gives the same values"
    failures = check(np.concatenate(parts), job.law, alpha=ALPHA, ordered=ordered).failures
    return failures[0].message if failures else None


def fault_on_card(work: Work, job: Job, call: Call, *, ordered: bool = True) -> str | None:
    """Do as `fault_of` with CuPy's own kernels, so that only the windows are copied to the host."""
    cupy = importlib.import_module("cupy")
    job_on_card = job if job.x is None else job._replace(x=cupy.asarray(job.x))
    return fault_of(
        work,
        job_on_card,
        call,
        lambda y: cupy.from_dlpack(y.detach() if is_tensor(y) else y),
        ordered=ordered,
        fetch=cupy.asnumpy,
    )
