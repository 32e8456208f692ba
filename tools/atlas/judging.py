"""The first step for an entry: the validator gives its report."""

import contextlib
import importlib
import os
import signal
import time
import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple
from unittest import mock

import workbench as wb
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.laws.reading import read_law

from .entry import Entry
from .languages import language_of
from .libraries import FIRST_PAGE, LIBRARIES

#: These times are those of the processor, so that a busy machine gives the same page.
_SECONDS_FOR_A_SWEEP = 180
_SECONDS_FOR_AN_AUDIT = 900
_TRIAL_SIZE = 1000
#: Where SciPy has no method for a family, it solves for each draw, and a million take too long.
_SECONDS_FOR_SCIPYS_TRIAL = 0.02
_AUDIT_DRAWS = 20_000_000
_AUDIT_DRAWS_ON_THE_SECOND_PAGE = 3_000_000
_CHECK_DRAWS = 1_000_000
#: One draw of these kinds can take thousands of words, so they get a time in place of the draws.
_COSTLY_KINDS = ("logits", "truncated-normal")
_SECONDS_IF_COSTLY = 30


class Judgement(NamedTuple):
    report: wb.Report
    #: Whether the sampler was run on every input that it has.
    exhaustive: bool = False
    #: Whether the sweep never returned, so that the report is on real draws alone.
    draws_only: bool = False


class NotJudged(NamedTuple):
    """Why an entry has no report."""

    reason: Literal["not-offered", "too-slow", "refused"]
    #: For a law that the validator refuses, its error.
    message: str = ""


def prepare(entry: Entry) -> None:
    """Set up this process for the entry's calls."""
    # Awkward parameters are meant to strain the sampler, which may warn of overflows.
    warnings.simplefilter("ignore")
    if entry.library == "jax":
        importlib.import_module("jax").config.update("jax_enable_x64", entry.needs_jax_x64)
    if backend := LIBRARIES[entry.library].backend:
        os.environ["KERAS_BACKEND"] = backend
        if importlib.import_module("keras").backend.backend() != backend:
            raise RuntimeError(f"Keras has been imported already, and not on {backend}")


@contextlib.contextmanager
def _on_processor_time(seconds: float) -> Iterator[None]:
    """Limit the block's processor time, and make the validator's own clock count that time too.

    A sweep decides by its clock whether it can run every input, and whether a call has hung. At
    the limit the whole process ends, since nothing less stops a loop in native code.
    """
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with mock.patch("time.monotonic", time.process_time):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _seconds_for_a_trial(entry: Entry) -> float:
    """Time a small call. It is made twice, since the first may compile the sampler."""
    draw = entry.function()
    with ForcingLibrary(entry.rng_library).seeded(0) as next_rng:
        draw(next_rng(), _TRIAL_SIZE)
        start = time.process_time()
        draw(next_rng(), _TRIAL_SIZE)
        return time.process_time() - start


def _options(entry: Entry) -> dict[str, str]:
    """Say whose generator the sampler takes. A program's signature says that for itself."""
    return {"rng_library": entry.rng_library} if _is_in_python(entry) else {}


def _is_in_python(entry: Entry) -> bool:
    return LIBRARIES[entry.library].language == "python"


def _check(entry: Entry) -> wb.Report:
    sampler = language_of(entry.library).sampler(entry)
    return wb.check(sampler, entry.built_law(), n=_CHECK_DRAWS, **_options(entry))


def _why_not_to_sweep(entry: Entry) -> NotJudged | None:
    """Try a call in Python and its law, and give any reason why they cannot be judged."""
    try:
        seconds = _seconds_for_a_trial(entry)
    except NotImplementedError:
        return NotJudged("not-offered")
    if entry.library == "scipy" and seconds > _SECONDS_FOR_SCIPYS_TRIAL:
        return NotJudged("too-slow")
    law = entry.built_law()
    try:
        read_law(law)
    except (TypeError, ValueError) as error:
        return NotJudged("refused", str(error))
    return None


def _sweep(entry: Entry) -> Judgement | NotJudged:
    if _is_in_python(entry) and (reason := _why_not_to_sweep(entry)):
        return reason
    draw = language_of(entry.library).sampler(entry)
    law = entry.built_law()
    report = wb.sweep(draw, law, **_options(entry))
    exhaustive = report.notes[0].details["exhaustive"]
    if exhaustive and report.passed:
        # A table of every input says nothing of the independence between values.
        report = wb.check(draw, law, **_options(entry))
    return Judgement(report, exhaustive)


def _effort(entry: Entry) -> dict[str, int | None]:
    """Return the audit's option that says how hard it should look."""
    if "size" not in entry.argument_names():
        return {"seconds": None}  # Each draw takes a call, so millions would take hours.
    if LIBRARIES[entry.library].page != FIRST_PAGE:
        return {"draws": _AUDIT_DRAWS_ON_THE_SECOND_PAGE}
    if entry.kind in _COSTLY_KINDS:
        return {"seconds": _SECONDS_IF_COSTLY}
    return {"draws": _AUDIT_DRAWS}


def _audit(entry: Entry) -> Judgement:
    report = wb.audit(
        entry.built_kind(),
        language_of(entry.library).sampler(entry),
        dtype=entry.dtype,
        arrays=entry.array_library,
        noise_shape=entry.noise_shape,
        accept=[convention.case for convention in entry.conventions],
        **_options(entry),
        **_effort(entry),
    )
    return Judgement(report)


def _judgement(entry: Entry) -> Judgement | NotJudged:
    if entry.kind:
        return _audit(entry)
    return Judgement(_check(entry)) if LIBRARIES[entry.library].takes_seed else _sweep(entry)


def judge(entry: Entry) -> Judgement | NotJudged | None:
    """Audit the entry if it has a kind, and else sweep it, or check it if it takes only a seed.

    A tally needs no report, and gets None.
    """
    if entry.tally:
        return None
    prepare(entry)
    if not _is_in_python(entry):
        # Our processor time stands still while a program runs, so a hang would never be noticed.
        return _judgement(entry)
    with _on_processor_time(_SECONDS_FOR_AN_AUDIT if entry.kind else _SECONDS_FOR_A_SWEEP):
        return _judgement(entry)


def judge_draws_only(entry: Entry) -> Judgement:
    """Check real draws, for a sampler that a forced word has sent into an endless loop."""
    prepare(entry)
    sampler = language_of(entry.library).sampler(entry)
    report = wb.check(sampler, entry.built_law(), **_options(entry))
    return Judgement(report, draws_only=True)
