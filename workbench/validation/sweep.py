"""`sweep`: find a sampler's exact law by running it on every input that it has.

`exact/__init__.py` explains the methods and their terms. This module chooses among them.

* If a table of every input can be made, the report comes from that table alone.
* If not, the sampler is probed with extreme words, and bisected if it is monotone. Unless that
  finds a failure, `check` judges real draws too.
* If no words can be forced, only `check` is left, and the report cannot be a pass.
"""

import contextlib
import math
import numbers
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.validation.auditing.cases import sized_draw
from workbench.validation.battery.exact import read_alpha
from workbench.validation.calling.sampler import Raised, SamplerUnderTest, Skip, WrongAnswer
from workbench.validation.check import check
from workbench.validation.exact import sweep_findings
from workbench.validation.exact.bisection import as_monotone, has_few_classes
from workbench.validation.exact.every_input import (
    IndependentValues,
    OutputTable,
    TooManyInputs,
    ValuesShareWords,
    bits_that_matter,
    count_bits,
    require_few_bits,
    table_of,
)
from workbench.validation.exact.findings import EXTREME_WORDS
from workbench.validation.exact.forced_call import ForcedCall
from workbench.validation.exact.probing import (
    ProbePlan,
    ProbeTarget,
    cannot_force_text,
    no_fault_row,
    probe,
)
from workbench.validation.exact.staircase import (
    SamplerSteps,
    best_fit,
    steps_of_monotone,
    steps_of_table,
)
from workbench.validation.forcing import ForcingLibrary, needed_library
from workbench.validation.forcing.program import Position
from workbench.validation.forcing.tape import CannotForce
from workbench.validation.laws.reading import is_normal_family, read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.programs.failures import SamplerFailed
from workbench.validation.programs.program import library_for, running
from workbench.validation.programs.reporting import report_of_failure, with_program_facts
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.programs.source import in_language
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.repeating import plain_rounding
from workbench.validation.reports.report import Report, build_report, stamped
from workbench.validation.values.arguments import read_seed, require_call
from workbench.validation.values.grids import Recording
from workbench.validation.values.wording import number

#: The size of the calls that explore a sampler. Those that fill a table are sized by their time.
_SMALL_CALL = 256
_SECONDS_PER_TABLE_CALL = 0.5
#: A call's size is a multiple of every vector's length, so that no value falls to a scalar loop.
_WHOLE_VECTORS = 64
_SECONDS_FOR_EXTREME_WORDS = 6.0
_SECONDS_TO_HANG = 5
_PROBED = "extreme words (not exhaustive)"


def sweep(
    draw: Callable[..., Any],
    law: Any,
    *,
    rng_library: str | None = None,
    rounding: Any = None,
    closed: bool = False,
    seconds: float = 120.0,
    alpha: float = 1e-6,
    seed: int | None = None,
) -> Report:
    """Run `draw(rng, size)` on every input, and compare its exact law with `law`.

    `rng` is a generator or key of `rng_library` ("numpy", "torch", "jax", "random" or "workbench")
    whose words we choose. `draw` may also be a `Program`, which needs no `rng_library`.
    `law`, `rounding` and `closed` are as for `check`. The sampler fails for
    an impossible value with a chance of 1e-12 or more, or a CDF gap or a lost tail above 1e-6.

    If a value depends on over 24 bits, or the inputs would take over `seconds`, or the sampler
    rejects words, the sweep probes the extremes and checks a million real draws, and a note says
    that it was not exhaustive. `report.notes[0].details` holds the bits and the range found.
    Only that check of real draws can fail by chance, and `alpha` and `seed` are for it alone.

    >>> import numpy as np
    >>> from scipy import stats
    >>> narrowed = lambda rng, size: rng.random(size).astype(np.float32)
    >>> report = sweep(narrowed, stats.uniform(), rng_library="numpy")
    >>> report.failures[0].code, report.failures[0].chance == 2**-25
    ('at-upper-bound', True)
    """
    with running(draw) as sampler:
        request = SweepRequest(
            sampler,
            law,
            rng_library=rng_library,
            rounding=rounding,
            closed=closed,
            seconds=seconds,
            alpha=alpha,
            seed=seed,
        )
        return Sweep(request).run(lambda _: None)


def _library_of(draw: Callable[..., Any], rng_library: str | None) -> ForcingLibrary:
    """Find whose generator the sampler takes, and check that it takes a size too."""
    if not isinstance(draw, ProgramSampler):
        library = needed_library(rng_library)
        require_call(draw, "draw", "size", rng=True)
        return library
    draw.expect(["size"])
    if own := library_for(draw, rng_library):
        return own
    raise TypeError("a sweep chooses the generator's words, so the signature must begin with rng")


class SweepRequest:
    """The arguments of `sweep`, checked before the sampler is first called.

    If the shell `command` that runs the sweep is given, reports show it in place of Python.
    """

    def __init__(
        self,
        draw: Callable[..., Any],
        law: Any,
        rng_library: str | None,
        rounding: Any,
        closed: bool,
        seconds: float,
        alpha: float = 1e-6,
        seed: int | None = None,
        command: str = "",
    ) -> None:
        if not callable(draw):
            raise TypeError("draw must be a function draw(rng, size); for values, call wb.check")
        self.draw = draw
        self._command = command
        self.library = _library_of(draw, rng_library)
        if not (isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf):
            raise ValueError(f"seconds must be a positive number, but is {seconds!r}")
        self.seconds: float = float(seconds)
        self.recording: Recording = Recording.read(rounding, closed)
        self.alpha: float = read_alpha(alpha)
        self.seed: int | None = read_seed(seed, needed=True)
        self.given_law: Any = law
        self.law: Any = read_law(law)
        if is_normal_family(self.law):
            raise TypeError("a sweep fits nothing, so give the law in full, as in norm(0, 1)")
        if isinstance(self.law, LabelLaw):
            raise TypeError("a sweep judges numbers, so law cannot have labels; use class indices")
        if not isinstance(self.law, RowLaw):
            # Building the law raises any error in it. The values' real dtype is not yet known.
            sound_laws(self.law, replace(self.recording, dtype=np.dtype(np.int64)))
        rounding = plain_rounding(rounding)
        options = {"rng_library": rng_library, "rounding": rounding, "closed": bool(closed)}
        #: The options that were given and that `check` takes too.
        self.options: dict[str, Any] = {name: value for name, value in options.items() if value}

    @property
    def source(self) -> str:
        """The command that repeats this sweep, or Python that does, given `fn` and `law`."""
        if self._command:
            return in_language("sh", self._command)
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        return f"wb.sweep({', '.join(['fn', 'law', *options])})"


class Sweep:
    """One run of a sweep, which gathers rows and facts as it goes, and ends with the report."""

    def __init__(self, request: SweepRequest) -> None:
        self._request = request
        self._draw = sized_draw((), request.law)
        #: The rows that forced words have given, notes included.
        self._rows: list[Finding] = []
        #: The details of the report's first note: the bits, the range and so on, as far as known.
        self._facts: dict[str, Any] = {"exhaustive": False}
        self._law_description = ""

    def run(self, on_call: Callable[[str], None]) -> Report:
        """Make the report. `on_call` is given the text of each call that the sweep itself makes."""
        request = self._request
        try:
            report = self._judge(on_call)
        except SamplerFailed as failure:
            report = report_of_failure(failure, 0.0, request.draw)
        libraries = [request.options.get("rng_library")]
        report = stamped(report, request.draw, given=[request.given_law], libraries=libraries)
        return with_program_facts(report, request.draw)

    def _judge(self, on_call: Callable[[str], None]) -> Report:
        request = self._request
        sampler = SamplerUnderTest(
            request.draw, seconds=_SECONDS_TO_HANG, on_call=on_call, library=request.library
        )
        was_forced = True
        with sampler:
            self._require_draws(sampler)
            try:
                with request.library.prepared():
                    first_note = self._force_words(sampler)
            except CannotForce as reason:
                first_note = note("cannot-force", cannot_force_text(reason), details=self._facts)
                was_forced = False

        if self._facts["exhaustive"]:
            return self._exact_report(first_note, self._table_in_words(), 2 ** self._facts["bits"])
        if any(row.status == "fail" for row in self._rows):
            return self._exact_report(first_note, _PROBED, 0)
        checked = check(
            request.draw,
            request.given_law,
            alpha=request.alpha,
            seed=request.seed,
            **request.options,
        )
        return replace(
            checked,
            subject=f"{_PROBED}, and {checked.subject}" if was_forced else checked.subject,
            conclusive=checked.conclusive and was_forced,
            findings=_failures_first(self._findings() + checked.findings),
            notes=[first_note, *self._notes(), *checked.notes],
        )

    def _require_draws(self, sampler: SamplerUnderTest) -> None:
        """Raise ValueError if the sampler does not work even with an ordinary generator.

        If it is a program that crashes, hangs or raises, that is a finding, and `SamplerFailed`.
        """
        try:
            if sampler.program:
                sampler.program(Position(seed=0), 32)
            with sampler.stream("first"):
                self._draw.call(sampler, 32)
        except (Raised, Skip, WrongAnswer) as error:
            cause = error.error if isinstance(error, Raised) else None
            raise ValueError(f"draw(rng, 32) must give 32 draws. {error}") from cause

    def _force_words(self, sampler: SamplerUnderTest) -> Finding:
        """Judge a table if one can be made, and else probe. Return the note that says which."""
        request = self._request
        call = ForcedCall(sampler, request.library, self._draw, lambda *_: request.recording)
        call.require_more_than_a_seed()
        self._law_description = call.support.description
        independent = None
        try:
            independent = _independent_values(call, _SMALL_CALL)
            return self._judge_table(call, self._make_table(independent))
        except (ValuesShareWords, TooManyInputs) as reason:
            return self._probe(call, independent, str(reason))

    def _make_table(self, independent: IndependentValues) -> OutputTable:
        masks = bits_that_matter(independent)
        self._facts["bits"] = count_bits(masks)
        require_few_bits(masks)
        # One small call is timed, to find how large the table's calls can be.
        start = time.monotonic()
        independent.values(independent.ends)
        seconds = max(time.monotonic() - start, 1e-6)
        size = 2 ** int(math.log2(independent.size * _SECONDS_PER_TABLE_CALL / seconds))
        return table_of(_independent_values(independent.call, size), masks, self._request.seconds)

    def _judge_table(self, call: ForcedCall, table: OutputTable) -> Finding:
        bits = table.bits
        finite = np.isfinite(table.values)
        not_finite = table.values[~finite]
        ordered = table.values[finite]
        # These arrays are large, so each is freed as soon as it has served.
        del table, finite
        # With AVX-512, NumPy 2.4's default sort leaves negative float16 values out of order.
        ordered.sort(stable=ordered.dtype == np.float16)
        steps = steps_of_table(ordered, total=2**bits, below=int((not_finite < 0).sum()))
        del ordered
        self._facts |= {"exhaustive": True, "bits": bits, "distinct": steps.values.size}
        self._rows += sweep_findings.support_rows(call, steps, not_finite)
        if steps.values.size:
            self._judge_steps(call, steps, exhaustive=True)
        text = (
            f"A value depends on {bits} bits, and every input was run, so these figures are exact."
        )
        return note("exhaustive", text, details=self._facts)

    def _probe(self, call: ForcedCall, independent: IndependentValues | None, why: str) -> Finding:
        """Do what can be done without a table. `independent` is None if the values share words."""
        target = ProbeTarget(
            call=call,
            name="this law",
            row_name=EXTREME_WORDS,
            bisection_size=independent.size if independent else None,
        )
        plan = ProbePlan(
            mixtures=240,
            monotone_sample=128,
            deadline=time.monotonic() + _SECONDS_FOR_EXTREME_WORDS,
            seed_deadline=lambda: time.monotonic() + sweep_findings.SECONDS_FOR_SEEDS,
            shares_time=False,
            has_our_parameters=False,
            repeat=self._request.source,
        )
        result = probe([target], plan)
        self._rows += result.fault_rows
        # A sampler that is wrong with no word forced has had no fault measured, and gets no pass.
        if not result.has_failing_fault and not call.unforced.fault_codes:
            self._rows.append(no_fault_row(f"in {result.tapes_tried} calls"))
        self._rows += result.rate_rows

        values = np.concatenate([part.ravel() for part in result.values])
        values = values[np.isfinite(values)]
        if values.size:
            self._facts |= {"lowest": float(values.min()), "highest": float(values.max())}
        # The probe has measured the rates of a law with few classes. Any other gets a staircase.
        if independent and not result.has_hung and not has_few_classes(call.support.laws):
            with contextlib.suppress(ValuesShareWords):
                monotone = as_monotone(independent, plan.monotone_sample)
                steps = steps_of_monotone(monotone) if monotone else None
                if steps:
                    self._judge_steps(call, steps, exhaustive=False)
        self._rows += result.unmeasured_rows

        text = f"The sweep was not exhaustive: {why}."
        if "lowest" in self._facts:
            text += f" Extreme words gave values {self._range_in_words()}."
        return note("not-exhaustive", text, details=self._facts)

    def _judge_steps(self, call: ForcedCall, steps: SamplerSteps, *, exhaustive: bool) -> None:
        call.support.look_near(steps.values, most=2**20)
        fit = best_fit(steps, call.support.laws)
        self._law_description = fit.law.description
        self._facts["lowest"] = steps.lower_tail.values[0]
        self._facts["highest"] = steps.upper_tail.values[0]
        self._rows += [
            sweep_findings.tails_row(call, steps, fit.law),
            sweep_findings.gap_row(call, fit, self._request.source, exhaustive=exhaustive),
        ]
        rare_class = sweep_findings.rare_class_note(steps, fit.law) if exhaustive else None
        if rare_class:
            self._rows.append(rare_class)

    def _range_in_words(self) -> str:
        return f"from {number(self._facts['lowest'])} to {number(self._facts['highest'])}"

    def _table_in_words(self) -> str:
        inputs = 2 ** self._facts["bits"]
        distinct = self._facts["distinct"]
        text = f"all {inputs:,} inputs, which give {distinct:,} distinct finite values"
        return f"{text} {self._range_in_words()}" if distinct else text

    def _findings(self) -> list[Finding]:
        """Return the rows that pass or fail. They rest on no statistics, so have no p-value."""
        return [replace(row, pvalue=None) for row in self._rows if row.status != "note"]

    def _notes(self) -> list[Finding]:
        return [row for row in self._rows if row.status == "note"]

    def _exact_report(self, first_note: Finding, subject: str, inputs: int) -> Report:
        """Make a report that rests on forced words alone, which an alpha of 0 marks."""
        return build_report(
            _failures_first(self._findings()),
            subject=subject,
            against=self._law_description,
            n=inputs,
            alpha=0.0,
            notes=[first_note, *self._notes()],
            conclusive=True,
        )


def _independent_values(call: ForcedCall, most_size: float) -> IndependentValues:
    """Set up calls of up to this size, or smaller ones if the library cannot force so much."""
    forceable_size = call.library.traits.most_swept_words / max(call.words_per_draw, 1)
    size = int(min(most_size, forceable_size)) // _WHOLE_VECTORS * _WHOLE_VECTORS
    return IndependentValues(call, max(size, call.size))


def _failures_first(rows: list[Finding]) -> list[Finding]:
    return sorted(rows, key=lambda row: row.status != "fail")
