"""A sweep: every input if there are few enough, and else the extremes."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.validation.auditing.cases import Edge, drawn
from workbench.validation.auditing.endings import Raised, Skip, WrongAnswer
from workbench.validation.auditing.exact import rates, telling
from workbench.validation.auditing.exact.extremes import Search
from workbench.validation.auditing.exact.lanes import Lanes, Tangled
from workbench.validation.auditing.exact.line import line_of
from workbench.validation.auditing.exact.rig import Rig
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.subject import Subject
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.forcing.tape import CannotForce
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.report import Report
from workbench.validation.sweeping import findings
from workbench.validation.sweeping.bits import bits_that_matter
from workbench.validation.sweeping.gaps import best_fit
from workbench.validation.sweeping.request import SweepRequest
from workbench.validation.sweeping.steps import Steps, steps_of_line, steps_of_table
from workbench.validation.sweeping.table import MOST_BITS, Table, count_bits, table_of
from workbench.validation.values.wording import function_name, number

_MIXTURES, _PROBES, _SECONDS_FOR_EXTREMES, _SECONDS_FOR_A_CALL = 240, 128, 6.0, 0.5
#: A multiple of every vector's length, so that no value falls to a scalar loop.
_WHOLE_VECTORS, _SMALL_CALL = 64, 256


class Sweep:
    def __init__(self, request: SweepRequest) -> None:
        self._request, self._input = request, drawn((), request.law)
        self._against, self._rows = "", list[Finding]()
        self._facts: dict[str, Any] = {"exhaustive": False}

    def _lanes(self, rig: Rig, most: float) -> Lanes:
        words = self._request.library.traits.most_swept / max(rig.words_a_draw, 1)
        return Lanes(rig, max(int(min(most, words)) // _WHOLE_VECTORS * _WHOLE_VECTORS, rig.size))

    def _table(self, rig: Rig, lanes: Lanes) -> Table:
        masks = bits_that_matter(lanes)
        self._facts["bits"] = bits = count_bits(masks)
        if bits > MOST_BITS:
            raise Tangled(f"a value depends on {bits} bits or more, and {MOST_BITS} is the limit")
        start = time.monotonic()
        lanes.values(lanes.ends)
        quick = lanes.size * _SECONDS_FOR_A_CALL / max(time.monotonic() - start, 1e-6)
        return table_of(self._lanes(rig, 2 ** int(math.log2(quick))), masks, self._request.seconds)

    def _judge_steps(self, rig: Rig, steps: Steps, *, exhaustive: bool) -> None:
        fit = best_fit(steps, rig.rule.laws)
        self._against = fit.law.description
        self._facts |= {"lowest": steps.tails[0].values[0], "highest": steps.tails[1].values[0]}
        self._rows += [
            findings.tails(rig, steps, fit.law),
            findings.cdf_gap(rig, fit, self._request.source, exhaustive=exhaustive),
            *(findings.rare_class(steps, fit.law) if exhaustive else ()),
        ]

    def _exhaustive(self, rig: Rig, table: Table) -> Report:
        finite, total = np.isfinite(table.values), table.values.size
        endless, ordered = table.values[~finite], table.values[finite]
        bits = table.bits
        del table, finite
        # With AVX-512, NumPy 2.4's default sort leaves negative float16 values out of order.
        ordered.sort(stable=ordered.dtype == np.float16)
        steps = steps_of_table(ordered, total, int((endless < 0).sum()))
        del ordered
        self._facts |= {"exhaustive": True, "bits": bits, "distinct": steps.values.size}
        self._rows += findings.impossible_values(rig, steps, endless)
        subject = f"all {total:,} inputs, which give {steps.values.size:,} distinct finite values"
        if steps.values.size:
            self._judge_steps(rig, steps, exhaustive=True)
            subject += f" from {number(self._facts['lowest'])} to {number(self._facts['highest'])}"
        text = (
            f"A value depends on {bits} bits, and every input was run, so these figures are exact."
        )
        told = note("exhaustive", text, details=self._facts)
        return self._report(Report(subject, self._against, total, 0.0, 1.0, True, []), told)

    def _extremes(self, rig: Rig) -> Search:
        search = Search(rig, time.monotonic() + _SECONDS_FOR_EXTREMES)
        search.run(_MIXTURES)
        seen = np.concatenate(
            [call.values.ravel() for call in (rig.plain, *search.calls) if not call.ending]
        )
        if (seen := seen[np.isfinite(seen)]).size:
            self._facts |= {"lowest": float(seen.min()), "highest": float(seen.max())}
        return search

    def _bisect(self, rig: Rig, lanes: Lanes, search: Search) -> None:
        if not (line := line_of(lanes, _PROBES)):
            return
        if not rates.has_few_classes(rig.rule.laws):
            if steps := steps_of_line(line):
                self._judge_steps(rig, steps, exhaustive=False)
        elif own := rates.rates_of(Edge("this law", rig.draw), line):
            self._rows += rates.findings([own], self._request.source)
            search.examine(
                own._replace(line=replace(line, lanes=Lanes(rig, rig.size))).forced_steps()
            )

    def _probed(self, rig: Rig, lanes: Lanes | None, why: str) -> Finding:
        search = self._extremes(rig)
        if lanes and not search.has_hung:
            with contextlib.suppress(Tangled):
                self._bisect(rig, lanes, search)
        deadline = time.monotonic() + findings.SECONDS_FOR_SEEDS
        told = telling.worth_telling(search.faults)
        rows = [telling.of_fault(rig, telling.NAME, f, deadline) for f in told]
        if not any(row.status == "fail" for row in rows) and not rig.plain.codes:
            text = (
                f"Extreme words at each position, in {len(search.calls)} calls, give no impossible "
                f"value with a chance of {telling.LEAST_CHANCE_TO_FAIL:g} or more."
            )
            rows.append(Finding(telling.NAME, "pass", text, aspect="distribution", code=CONSISTENT))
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

    def _forced(self, subject: Subject) -> Report | Finding:
        with self._request.library.prepared():
            rig = Rig(
                subject, self._request.library, self._input, lambda *_: self._request.recording
            )
            rig.require_own_words()
            lanes, self._against = None, rig.rule.description
            try:
                lanes = self._lanes(rig, _SMALL_CALL)
                return self._exhaustive(rig, self._table(rig, lanes))
            except Tangled as why:
                return self._probed(rig, lanes, str(why))

    def run(self, check: Callable[..., Report], on_call: Callable[[str], None]) -> Report:
        """Where it cannot run every input, `check` judges real draws too."""
        inputs = Inputs("numpy", "float64", None, "upscale_in_train", False, False)
        with Subject(self._request.draw, inputs, 5, on_call, self._request.library, 0) as subject:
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
