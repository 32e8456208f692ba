"""The search itself: rounds of screening, and the confirmation of what they turn up.

`__init__.py` explains the method, and why it keeps to the audit's alpha.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.validation.auditing.budget import Allowance
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.looks import SAME_FAULT, Examiner, Look
from workbench.validation.auditing.ranges import NO_LAW, SEARCH, Point, Space
from workbench.validation.auditing.search.regions import Region, locate
from workbench.validation.auditing.search.screening import MOST_WORK_IN_A_BATCH, screen
from workbench.validation.auditing.waivers import waived_by
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.calling.sampler import Skip
from workbench.validation.reports.findings import ACCEPTED, Finding, note
from workbench.validation.values.wording import number

#: Each round's batch, as a multiple of the first, and the share of inputs that it keeps.
_BATCH_FACTORS = (1, 5 / 3, 10 / 3)
_SHARE_KEPT = 1 / 3
#: In a timed audit, each round has this share of the search's time that is left.
_TIME_SHARES = (0.7, 0.6, 1.0)
#: An input is confirmed at once if a batch has a least p-value below the first of these. After the
#: last round, it is enough that the last batch is below the second.
_GROSS_BELOW = 1e-7
_SUSPECT_BELOW = 1e-3
#: A confirmation has this many times the draws of the batch that called for it.
_CONFIRMING_FACTOR = 3
#: Each confirmation has a share of alpha, so their number is fixed beforehand.
MOST_CONFIRMATIONS = 8
#: After so many faults the search stops, since the user has enough to mend.
_MOST_FAULTS = 3
#: Effort beyond this multiple of the usual goes into more inputs, and not into larger batches.
_MOST_BATCH_FACTOR = 4
#: A timed search that gets less than this share of its draws says so in a note.
_SHALLOW_BELOW = 0.5


@dataclass
class _Input:
    """One input of the search, with what its batches have shown so far."""

    space: Space
    point: Point
    case: Case
    batches: int = 0
    #: The sum, over its batches, of minus the log of the least p-value.
    suspicion: float = 0
    #: Of its latest batch: the least p-value, and the size as a multiple of the case's demand.
    least_pvalue: float = 1
    factor: float = 1

    def next_batch(self) -> Case:
        """Give the case under a new name. The name seeds the stream, so its draws are fresh."""
        self.batches += 1
        return self.case._replace(name=f"{self.case.name} (batch {self.batches})")


@dataclass
class Search:
    """The search of one audit. It also says where the listed cases' faults begin and end."""

    examiner: Examiner
    spaces: Sequence[Space]
    #: The rows of the searched inputs that failed, were refused, or stayed suspicious.
    rows: list[Finding] = field(default_factory=list)
    #: How many inputs have had a batch, and the draws of all batches and confirmations.
    inputs_judged: int = 0
    draws: int = 0
    _inputs: list[_Input] = field(default_factory=list)
    _regions: list[Region] = field(default_factory=list)
    _first_batches: list[Look] = field(default_factory=list)
    #: How many inputs were too slow or were skipped, and how many the sampler refused.
    _left_out: int = 0
    _refused: int = 0
    #: Why a space had no input to try, if one had none.
    _obstacle: Skip | None = None
    _attempts_to_locate: int = 0
    _confirmations: int = 0
    _unconfirmed: list[_Input] = field(default_factory=list)
    _has_hung: bool = False

    def choose_inputs(self, density: int = 1) -> None:
        """Spread inputs over the ranges. Stated ranges that hold no law are a `ValueError`."""
        rng = np.random.default_rng(self.examiner.effort.sampler.seed_of(SEARCH))
        inputs = []
        for space in self.spaces:
            try:
                cases = space.spread_cases(rng, density)
            except Skip as reason:
                if reason.code == NO_LAW and self.examiner.request.kind.ranges:
                    raise ValueError(f"ranges must hold some input with a law. {reason}") from None
                self._obstacle = reason
            else:
                inputs += [_Input(space, point, case) for point, case in cases.items()]
        # The order is random, so that a round which runs out of time has still looked all over.
        self._inputs = [inputs[index] for index in rng.permutation(len(inputs))]

    @property
    def cases(self) -> list[Case]:
        return [each.case for each in self._inputs]

    @property
    def usual_draws(self) -> float:
        """The draws that all rounds take together, at the usual effort."""
        rounds = sum(factor * _SHARE_KEPT**index for index, factor in enumerate(_BATCH_FACTORS))
        return rounds * sum(case.demand.draws for case in self.cases if case.demand)

    def _region_holding(self, space: Space, point: Point) -> Region | None:
        return next((r for r in self._regions if r.space is space and r.holds(point)), None)

    def _with_region(self, failed: Look, space: Space, point: Point) -> Finding:
        region = self._region_holding(space, point)
        if region is None and self._attempts_to_locate < _MOST_FAULTS:
            self._attempts_to_locate += 1
            region = locate(self.examiner, space, point, failed)
            self._regions += [region] if region else []
        parameters = {each.name: x for each, x in zip(space.ranges, point, strict=True)}
        row = replace(failed.row, details=failed.row.details | {"parameters": parameters})
        return region.added_to(row) if region else row

    def with_region(self, look: Look) -> Look:
        """Add to a failed case's row where its fault shows, if its input lies in a space."""
        if look.row.status != "fail" or "parameters" in look.row.details:
            return look
        for space in self.spaces:
            point = space.point_named(look.case.name) or space.point_of(look.case.parameters)
            if point:
                return look._replace(row=self._with_region(look, space, point))
        return look

    def _waivers_of(self, each: _Input) -> list[str]:
        """List the entries of `accept` that name the whole search, or bounds around this input."""
        accepted = self.examiner.request.accepted
        return [
            text for text in accepted if text == SEARCH or each.space.is_within(each.point, text)
        ]

    def _is_waived(self, each: _Input) -> bool:
        """Say whether a waiver holds this input, and has already met the fault that it is for."""
        used = {
            text for row in self.rows if row.code == ACCEPTED for text in row.details["entries"]
        }
        return bool(used and used.intersection(self._waivers_of(each)))

    def _is_open(self, each: _Input) -> bool:
        """Say whether an input may still show a fault that has not been reported."""
        if self._has_hung and each.case.level == "extreme":
            return False
        if self._is_waived(each):
            return False
        faults = sum(row.status == "fail" for row in self.rows)
        return faults < _MOST_FAULTS and not self._region_holding(each.space, each.point)

    def _report(self, look: Look, each: _Input) -> None:
        """Keep the row of a look that did not pass, if it tells the user something new."""
        # A waived failure is not located, since its region might hide more than was waived.
        row = waived_by(look.row, self._waivers_of(each))
        self._has_hung |= row.code == "hang"
        self._refused += row.code in ("refused", SAME_FAULT) and each.batches == 1
        if row.status == "fail":
            self.rows.append(self._with_region(look, each.space, each.point))
        elif row.status == "skipped" and row.code != "hang":
            self._left_out += row.code != SAME_FAULT and each.batches == 1
        elif row.code == ACCEPTED or row.code not in (earlier.code for earlier in self.rows):
            self.rows.append(row)

    def _screen(self, inputs: list[_Input], factor: float, end: float) -> list[_Input]:
        """Give each input a batch, and return those whose batch was judged."""
        judged = []
        usual = Allowance(factor, most_work=factor * MOST_WORK_IN_A_BATCH)
        for index, each in enumerate(inputs):
            if not self._is_open(each):
                continue
            share = 1 / (len(inputs) - index)
            allowance = self.examiner.effort.timed(usual, share, end)
            batch = screen(self.examiner, each.next_batch(), allowance)
            self.draws += batch.look.made
            if not batch.was_judged:
                self._report(batch.look, each)
                continue
            if each.batches == 1:
                self.inputs_judged += 1
                self._first_batches.append(batch.look)
            each.least_pvalue = batch.least_pvalue
            each.suspicion -= math.log(max(batch.least_pvalue, 1e-300))
            each.factor = batch.look.made / batch.look.wanted
            judged.append(each)
        return judged

    def _confirm(self, each: _Input) -> None:
        """Judge a suspect on fresh draws, and again on more for as long as it stays suspicious."""
        effort = self.examiner.effort
        look = None
        while self._confirmations < MOST_CONFIRMATIONS:
            self._confirmations += 1
            each.factor *= _CONFIRMING_FACTOR
            with effort.overtime() as end:
                allowance = effort.timed(Allowance(each.factor), share=1 / 2, stage_end=end)
                again = self.examiner.look(each.next_batch(), allowance)
            self.draws += again.made
            has_grown = look is None or again.made > look.made
            if again.row.status == "skipped":
                break
            look = again
            if look.row.status != "suspicious" or not has_grown:
                break
        if look and look.row.status != "pass":
            self._report(look, each)
        # With no look, or only a suspicious one, the suspect is neither cleared nor convicted.
        is_in_doubt = look is None or look.row.status == "suspicious"
        if is_in_doubt and each.least_pvalue < _GROSS_BELOW:
            self._unconfirmed.append(each)

    def run(self, effort_factor: float, end_of_round: Callable[[float], float]) -> None:
        """Search with this multiple of the usual draws. See `Effort.searching` for the times."""
        density = math.ceil(effort_factor / _MOST_BATCH_FACTOR)
        if density > 1:
            self.choose_inputs(density)
        inputs = self._inputs
        rounds = zip(_BATCH_FACTORS, _TIME_SHARES, strict=True)
        for index, (batch_factor, round_share) in enumerate(rounds, start=1):
            end = end_of_round(round_share)
            inputs = self._screen(inputs, batch_factor * effort_factor / density, end)
            inputs.sort(key=lambda each: -each.suspicion)
            line = _SUSPECT_BELOW if index == len(_BATCH_FACTORS) else _GROSS_BELOW
            for each in inputs:
                if each.least_pvalue < line and self._is_open(each):
                    self._confirm(each)
            rest = [each for each in inputs if each.least_pvalue >= line and self._is_open(each)]
            inputs = rest[: math.ceil(len(rest) * _SHARE_KEPT)]

    def _why_nothing_was_judged(self) -> list[Finding]:
        """Give the row or the note for a search that judged no input, if it had any to judge."""
        codes = {row.code for row in self.rows}
        if "refused" in codes and self.examiner.request.kind.ranges:
            text = "It refused every input that the search tried, so its ranges were not judged."
            return [note("not-searched", text)]
        if self._left_out:
            text = f"None of its {self._left_out} inputs could be tried."
            return [Finding(SEARCH, "skipped", text, code="no-time")]
        if self._obstacle and not self._inputs:
            text = f"No input could be tried. {self._obstacle}"
            return [Finding(SEARCH, "skipped", text, code=self._obstacle.code)]
        return []

    def _row_of_search(self) -> Finding:
        """Make the row that says where the search looked, and how deeply."""
        ranges = "; ".join(
            f"{each.name} from {number(each.low)} to {number(each.high)}"
            for space in self.spaces
            for each in space.ranges
        )
        typical = int(np.median([look.made for look in self._first_batches]))
        has_fault = any(row.status == "fail" or row.code == ACCEPTED for row in self.rows)
        found = "no other fault" if self._regions or has_fault else "no fault"
        text = (
            f"It found {found} at {self.inputs_judged} inputs, with {ranges}. A typical input got "
            f"{typical:,} draws, and those that looked worst got more."
        )
        if self._left_out:
            text += f" {self._left_out} more inputs were too slow, or could not be tried."
        if self._refused:
            text += f" {self._refused} more were refused, or ended as an earlier one did."
        if waived := sum(map(self._is_waived, self._inputs)):
            text += (
                f" After a waived failure, the {waived} inputs under its waiver were left alone."
            )
        details = {"inputs": self.inputs_judged, "left_out": self._left_out, "first_batch": typical}
        return Finding(SEARCH, "pass", text, pvalue=1.0, details=details, code=CONSISTENT)

    def summary(self) -> list[Finding]:
        """Give the row that says what was searched, and notes on what is still in doubt."""
        if not self.inputs_judged:
            return self._why_nothing_was_judged()
        notes = []
        if doubts := [each for each in self._unconfirmed if not self._is_waived(each)]:
            text = (
                f"The draws at {doubts[0].case.name!r} look wrong, but no effort was left to "
                "confirm that. Run that input alone with case=, or give the audit more effort."
            )
            notes.append(note("too-little-time", text))
        depth = sum(min(look.made / look.wanted, 1) for look in self._first_batches)
        depth /= self.inputs_judged + self._left_out
        if depth < _SHALLOW_BELOW and self.examiner.effort.seconds and not self._regions:
            text = (
                f"There was time for only {depth:.0%} of the search's usual draws, so it could "
                "have missed a slight fault. More seconds, or draws=, would take it deeper."
            )
            notes.append(note("shallow-search", text))
        return [*notes, self._row_of_search()]
