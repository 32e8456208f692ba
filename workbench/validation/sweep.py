"""`sweep`: a sampler's exact law, from every input that it has.

The arguments of `sweep`: checked, and written again as its call.

A sweep: every input if there are few enough, and else the extremes.
"""

import contextlib
import math
import numbers
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.validation.auditing.cases import drawn
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import (
    ForcedOnlyInput,
    Raised,
    SamplerUnderTest,
    Skip,
    WrongAnswer,
)
from workbench.validation.check import check
from workbench.validation.exact import findings as rates
from workbench.validation.exact import findings as telling
from workbench.validation.exact import sweep_findings
from workbench.validation.exact.exact_law import IndependentValues, ValuesShareWords, line_of
from workbench.validation.exact.forced_call import ForcedCall
from workbench.validation.exact.rare_values import ExtremeWordSearch
from workbench.validation.exact.staircase import (
    MOST_BITS,
    OutputTable,
    Steps,
    bits_that_matter,
    count_bits,
    steps_of_line,
    steps_of_table,
    table_of,
)
from workbench.validation.exact.sweep_findings import best_fit
from workbench.validation.forcing import needed_library
from workbench.validation.forcing.tape import CannotForce
from workbench.validation.laws.reading import is_normal_family, read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import require_call
from workbench.validation.values.grids import FloatGrid, Recording
from workbench.validation.values.wording import function_name, number


class SweepRequest:
    def __init__(
        self,
        draw: Callable[..., Any],
        law: Any,
        rng_library: str,
        rounding: Any,
        closed: bool,
        seconds: float,
    ) -> None:
        if not callable(draw):
            raise TypeError("draw must be a function draw(rng, size); for values, call wb.check")
        self.draw, self.library = draw, needed_library(rng_library)
        require_call(draw, "draw", "size", rng=True)
        if not (isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf):
            raise ValueError(f"seconds must be a positive number, but is {seconds!r}")
        self.seconds: float = float(seconds)
        self.recording: Recording = Recording.read(rounding, closed)
        self.law: Any = read_law(law)
        if is_normal_family(self.law):
            raise TypeError("a sweep fits nothing, so give the law in full, as in norm(0, 1)")
        if isinstance(self.law, LabelLaw):
            raise TypeError("a sweep judges numbers, so law cannot have labels; use class indices")
        if not isinstance(self.law, RowLaw):
            sound_laws(self.law, replace(self.recording, dtype=np.dtype(np.int64)))
        if isinstance(self.recording.stated, FloatGrid):
            rounding = str(self.recording.stated)
        given = {"rng_library": rng_library, "rounding": rounding, "closed": bool(closed)}
        #: Those that were given, which `check` takes too.
        self.options: dict[str, Any] = {name: value for name, value in given.items() if value}

    @property
    def source(self) -> str:
        return f"wb.sweep(fn, law, {', '.join(f'{k}={v!r}' for k, v in self.options.items())})"


_MIXTURES, _PROBES, _SECONDS_FOR_EXTREMES, _SECONDS_FOR_A_CALL = 240, 128, 6.0, 0.5
#: A multiple of every vector's length, so that no value falls to a scalar loop.
_WHOLE_VECTORS, _SMALL_CALL = 64, 256


class Sweep:
    def __init__(self, request: SweepRequest) -> None:
        self._request, self._input = request, drawn((), request.law)
        self._against, self._rows = "", list[Finding]()
        self._facts: dict[str, Any] = {"exhaustive": False}

    def _lanes(self, rig: ForcedCall, most: float) -> IndependentValues:
        words = self._request.library.traits.most_swept / max(rig.words_a_draw, 1)
        return IndependentValues(
            rig, max(int(min(most, words)) // _WHOLE_VECTORS * _WHOLE_VECTORS, rig.size)
        )

    def _table(self, rig: ForcedCall, lanes: IndependentValues) -> OutputTable:
        masks = bits_that_matter(lanes)
        self._facts["bits"] = bits = count_bits(masks)
        if bits > MOST_BITS:
            raise ValuesShareWords(
                f"a value depends on {bits} bits or more, and {MOST_BITS} is the limit"
            )
        start = time.monotonic()
        lanes.values(lanes.ends)
        quick = lanes.size * _SECONDS_FOR_A_CALL / max(time.monotonic() - start, 1e-6)
        return table_of(self._lanes(rig, 2 ** int(math.log2(quick))), masks, self._request.seconds)

    def _judge_steps(self, rig: ForcedCall, steps: Steps, *, exhaustive: bool) -> None:
        fit = best_fit(steps, rig.rule.laws)
        self._against = fit.law.description
        self._facts |= {"lowest": steps.tails[0].values[0], "highest": steps.tails[1].values[0]}
        self._rows += [
            sweep_findings.tails(rig, steps, fit.law),
            sweep_findings.cdf_gap(rig, fit, self._request.source, exhaustive=exhaustive),
            *(sweep_findings.rare_class(steps, fit.law) if exhaustive else ()),
        ]

    def _exhaustive(self, rig: ForcedCall, table: OutputTable) -> Report:
        finite, total = np.isfinite(table.values), table.values.size
        endless, ordered = table.values[~finite], table.values[finite]
        bits = table.bits
        del table, finite
        # With AVX-512, NumPy 2.4's default sort leaves negative float16 values out of order.
        ordered.sort(stable=ordered.dtype == np.float16)
        steps = steps_of_table(ordered, total, int((endless < 0).sum()))
        del ordered
        self._facts |= {"exhaustive": True, "bits": bits, "distinct": steps.values.size}
        self._rows += sweep_findings.impossible_values(rig, steps, endless)
        subject = f"all {total:,} inputs, which give {steps.values.size:,} distinct finite values"
        if steps.values.size:
            self._judge_steps(rig, steps, exhaustive=True)
            subject += f" from {number(self._facts['lowest'])} to {number(self._facts['highest'])}"
        text = (
            f"A value depends on {bits} bits, and every input was run, so these figures are exact."
        )
        told = note("exhaustive", text, details=self._facts)
        return self._report(Report(subject, self._against, total, 0.0, 1.0, True, []), told)

    def _extremes(self, rig: ForcedCall) -> ExtremeWordSearch:
        search = ExtremeWordSearch(rig, time.monotonic() + _SECONDS_FOR_EXTREMES)
        search.run(_MIXTURES)
        seen = np.concatenate(
            [call.values.ravel() for call in (rig.plain, *search.calls) if not call.ending]
        )
        if (seen := seen[np.isfinite(seen)]).size:
            self._facts |= {"lowest": float(seen.min()), "highest": float(seen.max())}
        return search

    def _bisect(self, rig: ForcedCall, lanes: IndependentValues, search: ExtremeWordSearch) -> None:
        if not (line := line_of(lanes, _PROBES)):
            return
        if not rates.has_few_classes(rig.rule.laws):
            if steps := steps_of_line(line):
                self._judge_steps(rig, steps, exhaustive=False)
        elif own := rates.rates_of(ForcedOnlyInput("this law", rig.draw), line):
            self._rows += rates.findings([own], self._request.source)
            search.examine(
                own._replace(
                    line=replace(line, lanes=IndependentValues(rig, rig.size))
                ).forced_steps()
            )

    def _probed(self, rig: ForcedCall, lanes: IndependentValues | None, why: str) -> Finding:
        search = self._extremes(rig)
        if lanes and not search.has_hung:
            with contextlib.suppress(ValuesShareWords):
                self._bisect(rig, lanes, search)
        deadline = time.monotonic() + sweep_findings.SECONDS_FOR_SEEDS
        told = telling.worth_telling(search.faults)
        rows = [telling.of_fault(rig, telling.TELLING_NAME, f, deadline) for f in told]
        if not any(row.status == "fail" for row in rows) and not rig.plain.codes:
            text = (
                f"Extreme words at each position, in {len(search.calls)} calls, give no impossible "
                f"value with a chance of {telling.LEAST_CHANCE_TO_FAIL:g} or more."
            )
            rows.append(
                Finding(telling.TELLING_NAME, "pass", text, aspect="distribution", code=CONSISTENT)
            )
        self._rows = rows + self._rows + telling.if_unmeasured(search.unmeasured)
        text = f"The sweep was not exhaustive: {why}."
        if "lowest" in self._facts:
            ends = (number(self._facts[end]) for end in ("lowest", "highest"))
            text += " Extreme words gave values from {} to {}.".format(*ends)
        return note("not-exhaustive", text, details=self._facts)

    def _report(self, base: Report, told: Finding) -> Report:
        own = [replace(row, pvalue=None) for row in self._rows if row.status != "note"]
        rows = own + base.findings
        fails = any(row.status == "fail" for row in self._rows)
        return replace(
            base,
            pvalue=0.0 if fails else base.pvalue,
            findings=sorted(rows, key=lambda row: row.status != "fail"),
            notes=[told, *(row for row in self._rows if row.status == "note"), *base.notes],
            function=function_name(self._request.draw),
        )

    def _forced(self, subject: SamplerUnderTest) -> Report | Finding:
        with self._request.library.prepared():
            rig = ForcedCall(
                subject, self._request.library, self._input, lambda *_: self._request.recording
            )
            rig.require_own_words()
            lanes, self._against = None, rig.rule.description
            try:
                lanes = self._lanes(rig, _SMALL_CALL)
                return self._exhaustive(rig, self._table(rig, lanes))
            except ValuesShareWords as why:
                return self._probed(rig, lanes, str(why))

    def run(self, check: Callable[..., Report], on_call: Callable[[str], None]) -> Report:
        """Where it cannot run every input, `check` judges real draws too."""
        inputs = Inputs("numpy", "float64", None, "upscale_in_train", False, False)
        with SamplerUnderTest(
            self._request.draw, inputs, 5, on_call, self._request.library, 0
        ) as subject:
            try:
                with subject.stream("first"):
                    self._input.call(subject, 32)
            except (Raised, Skip, WrongAnswer) as error:
                raise ValueError(f"draw(rng, 32) must give 32 draws. {error}") from getattr(
                    error, "error", None
                )
            try:
                found, is_forced = self._forced(subject), True
            except CannotForce as reason:
                text = f"No words were forced, so only its draws are judged. {reason}"
                found, is_forced = note("cannot-force", text, details=self._facts), False
        if isinstance(found, Report):
            return found
        if any(row.status == "fail" for row in self._rows):
            return self._report(
                Report("extreme words (not exhaustive)", self._against, 0, 0.0, 0.0, True, []),
                found,
            )
        draws = check(self._request.draw, self._request.law, **self._request.options)
        subject_text = f"{'extreme words (not exhaustive), and ' * is_forced}{draws.subject}"
        return self._report(
            replace(draws, subject=subject_text, conclusive=draws.conclusive and is_forced), found
        )


def sweep(
    draw: Callable[..., Any],
    law: Any,
    *,
    rng_library: str,
    rounding: Any = None,
    closed: bool = False,
    seconds: float = 120.0,
) -> Report:
    """Run `draw(rng, size)` on every input, and compare its exact law with `law`.

    `rng` is a generator or key of `rng_library` ("numpy", "torch", "jax", "random" or "workbench")
    whose words we choose. `law`, `rounding` and `closed` are as for `check`. It fails for an
    impossible value with a chance of 1e-12 or more, or a CDF gap or a lost tail above 1e-6.

    If a value depends on over 24 bits, or the inputs would take over `seconds`, or the sampler
    rejects words, it probes the extremes and checks a million real draws, and a note says that
    it was not exhaustive. `report.notes[0].details` holds the bits and the range that it found.

    >>> import numpy as np
    >>> from scipy import stats
    >>> narrowed = lambda rng, size: rng.random(size).astype(np.float32)
    >>> report = sweep(narrowed, stats.uniform(), rng_library="numpy")
    >>> report.failures[0].code, report.failures[0].chance == 2**-25
    ('at-upper-bound', True)
    """
    request = SweepRequest(draw, law, rng_library, rounding, closed, seconds)
    return Sweep(request).run(check, lambda _: None)
