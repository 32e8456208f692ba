"""Telling a sampler that wants another type of array from one that is broken.

Suppose that the first call raises. The sampler may be broken, or it may be written for tensors and
have been given NumPy's arrays. Libraries refuse each other's arrays with all sorts of exceptions,
so the exception cannot decide. An experiment can: the first call is made again with each other
library's arrays. If the sampler takes one of those, and still refuses the first, then the caller
has passed a wrong option, and is told which.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from workbench.plumbing.formats import FORMATS
from workbench.validation.auditing.budget import Budget
from workbench.validation.auditing.cases import Case, Trial
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.calling.sampler import Hung, Raised, SamplerUnderTest, Skip

#: The libraries and devices to try, the cheapest to start first.
_ARRAY_TYPES = (
    ("numpy", None),
    ("torch", None),
    ("jax", None),
    ("cupy", None),
    ("torch", "cuda"),
)


class WrongArrays(TypeError):
    """The sampler refuses the type of array that the audit was told to give it."""


class _Returned(BaseException):
    """Ends a case as soon as the sampler has taken one input."""


class _FirstCall(SamplerUnderTest):
    """Stops a case after one call of the sampler, and notes whether that call passed any array."""

    was_given_arrays = False

    def fn(self, *arguments: Any, **keywords: Any) -> Any:
        self.was_given_arrays = any(getattr(each, "ndim", 0) for each in arguments)
        return super().fn(*arguments, **keywords)

    def call(self, text: str, function: Callable[[], Any]) -> Any:
        super().call(text, function)
        raise _Returned


def _first_call(request: AuditRequest, case: Case, on_call: Callable[[str], None]) -> _FirstCall:
    """Run the case up to the end of its first call, and return the record of that call."""
    sampler = _FirstCall(
        request.fn, request.inputs, request.seconds, on_call, request.library, request.seed
    )
    with sampler, sampler.stream(case.name), contextlib.suppress(_Returned, Raised, Skip, Hung):
        case.run(Trial(sampler, Budget(None, sampler), request.alpha))
    return sampler


def _other_options(request: AuditRequest, error: BaseException) -> Iterator[dict[str, Any]]:
    """Yield the changes to the options that would give the sampler another type of array."""
    # A sampler has most likely imported its own library by now, which spares us importing others.
    imported_first = sorted(_ARRAY_TYPES, key=lambda each: each[0] not in sys.modules)
    for library, device in imported_first:
        if (library, device) != (request.options.arrays, request.options.device):
            yield {"arrays": library, "device": device}
    # Any other exception may come from rounding in this dtype, which is a fault of the sampler.
    if isinstance(error, TypeError):
        widest_first = sorted(FORMATS, key=lambda name: -FORMATS[name].bits)
        yield from ({"dtype": name} for name in widest_first if name != request.inputs.name)


def _advice(request: AuditRequest, refusal: BaseException, change: dict[str, Any]) -> str:
    """Word the error that tells the caller to make this change to the options."""
    given = {name: value for name, value in change.items() if value is not None}
    keywords = ", ".join(f"{name}={value!r}" for name, value in given.items())
    flags = " ".join(f"--{name} {value}" for name, value in given.items())
    inputs = request.inputs
    return (
        f"fn refuses its first input with arrays={inputs.library!r} and dtype={inputs.name!r}, but "
        f"takes it as another type; pass {keywords} (on the command line, {flags}). "
        f"It raised {Raised(refusal)}"
    )


def require_accepted(request: AuditRequest, first: Case, on_call: Callable[[str], None]) -> None:
    """Raise `WrongArrays` if the sampler refuses this case's first input only for its type."""
    as_given = _first_call(request, first, on_call)
    refusal = as_given.last_error
    if refusal is None or not as_given.was_given_arrays:
        return
    for change in _other_options(request, refusal):
        try:
            other = AuditRequest(request.kind, request.fn, replace(request.options, **change))
        except ValueError:  # This library or device is missing.
            continue
        if _first_call(other, first, on_call).has_returned:
            # A sampler that fails only until it has warmed up would now take either type.
            if _first_call(request, first, on_call).has_returned:
                return
            raise WrongArrays(_advice(request, refusal, change)) from refusal
