"""One look at one case: running it, and wording how it ended as a row of the report.

A case that passes returns, and any other raises:

    exception     what happened                        its row
    Departure     a statistical test failed            a failure, with the test's p-value
    WrongAnswer   one result is plainly wrong          a failure, with a p-value of 0
    Raised        the sampler raised, or crashed       a failure; a note if the input is extreme
    Hung          a call did not return                a failure; a skip if the input is extreme
    Remark        the sampler has a convention         a note
    Skip          the case could not be judged         a skip

One fault often ends many cases with the same wrong answer or exception. The first of those cases
reports it, and the others are listed as skipped, so that the report counts faults and not cases.
A failure that `accept=` names becomes a note, and hides no other.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workbench.validation.auditing.budget import Allowance
from workbench.validation.auditing.cases import Case, Trial
from workbench.validation.auditing.effort import Effort
from workbench.validation.auditing.program_witnesses import with_last_call_as_witness
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.auditing.waivers import unless_accepted
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.calling.sampler import Departure, Hung, Raised, Remark, Skip, WrongAnswer
from workbench.validation.reports.findings import Finding, Status, status_of

SAME_FAULT = "same-fault"


class Look(NamedTuple):
    """One finished run of a case, with its row and what it cost."""

    case: Case
    trial: Trial
    row: Finding
    seconds: float
    #: The number of draws that the case needed, over the number that it got.
    shortfall: float
    #: The draws that the case asked for, that would have been enough, and that it got. `needed`
    #: is 0 for a case whose calls are fixed, so that more effort cannot give it more draws.
    wanted: int
    needed: int
    made: int

    @property
    def draws(self) -> int:
        """The draws that were judged, which are those of the largest check: checks share them."""
        return max((draws for draws, _ in self.trial.checks), default=0)

    @property
    def lacks_draws(self) -> bool:
        """Whether the case got too few draws for the audit to pass."""
        return self.case.level != "extreme" and self.shortfall > 1

    def can_deepen(self, factor: float) -> bool:
        """Say whether a look with this multiple of the usual draws could tell more.

        A wrong answer, an exception and a skip would only come again.
        """
        is_statistical = self.row.status in ("pass", "suspicious") or self.trial.has_departed
        most = self.wanted * (factor if self.needed else min(factor, 1))
        return is_statistical and (self.made < most or self.lacks_draws)


def row_with_call(
    name: str, code: str, text: str, call: str, *, pvalue: float | None, tests: Sequence[str] = ()
) -> Finding:
    """Make a failure, or a note if there is no p-value, that ends with the call that shows it."""
    status: Status = "note" if pvalue is None else "fail"
    ending = f" To reproduce: {call}."
    details = {"call": call, "tests": list(tests), "ending": ending}
    return Finding(name, status, text + ending, pvalue=pvalue, details=details, code=code)


def with_sentence(row: Finding, sentence: str) -> Finding:
    """Add a sentence to a row of `row_with_call`, ahead of the call, which may be long."""
    ending = row.details["ending"]
    return replace(row, message=f"{row.message.removesuffix(ending)} {sentence}{ending}")


def _noted_row(case: Case, trial: Trial, code: str, text: str) -> Finding:
    return row_with_call(case.name, code, text, trial.sampler.last_input, pvalue=None)


def _passed_row(case: Case, trial: Trial) -> Finding:
    """Make the row of a case that did not fail. It says what the keenest check would have shown."""
    reach, draws = min(((reach, n) for n, reach in trial.checks if reach), default=(None, 0))
    text = "As it should be."
    if reach:
        text = (
            f"{draws:,} draws would have shown a rate or a CDF that is off by {reach.cdf_gap:.2g}."
        )
    status = status_of(trial.pvalue, trial.alpha)
    code = CONSISTENT
    if status != "pass":
        code = "unusual"
        text = f"Unusual, but not below its share of alpha. {text}"
    return Finding(
        case.name, status, text, pvalue=trial.pvalue, code=code, reach=reach, threshold=trial.alpha
    )


@dataclass
class Examiner:
    """Takes looks at cases, remembering which faults have been reported already."""

    request: AuditRequest
    effort: Effort
    #: The share of the audit's alpha that each look gets.
    alpha: float
    _first_row_of_fault: dict[Hashable, Finding] = field(default_factory=dict)

    def aside(self) -> "Examiner":
        """Give an examiner for looks that are not reported, and so must hide no later fault."""
        return Examiner(self.request, self.effort, self.alpha)

    def look(self, case: Case, allowance: Allowance) -> Look:
        """Run the case once, from the start of its random stream."""
        sampler = self.effort.sampler
        budget = self.effort.budget
        sampler.patience = self.effort.patience_with(case)
        trial = Trial(
            sampler,
            budget,
            self.alpha,
            accepted=self.request.accepted,
            allows_for_last_bits=case.is_searched,
        )
        start = sampler.elapsed()
        row = self._row(case, trial, allowance)
        self.effort.allow_for(trial.judging)
        return Look(
            case,
            trial,
            row,
            seconds=sampler.elapsed() - start,
            shortfall=budget.shortfall,
            wanted=budget.wanted,
            needed=budget.needed,
            made=budget.made,
        )

    def _row(self, case: Case, trial: Trial, allowance: Allowance) -> Finding:
        is_extreme = case.level == "extreme"
        try:
            trial.budget.start_look(allowance, core=case.level == "core")
            with trial.sampler.stream(case.name):
                case.run(trial)
            if trial.waived:
                raise trial.waived
        except Departure as departure:
            trial.has_departed = True
            return self._failed_row(
                case,
                trial,
                departure.code,
                str(departure),
                cause=departure.cause,
                tests=departure.tests,
                aspect=departure.aspect,
            )
        except WrongAnswer as wrong:
            text = f"{wrong} Likely cause: {wrong.cause}." if wrong.cause else str(wrong)
            row = self._failed_row(
                case, trial, wrong.code, text, cause=wrong.cause, tests=["exact values"]
            )
            return self._unless_reported((wrong.code, wrong.cause), row)
        except Raised as error:
            if is_extreme:
                row = _noted_row(case, trial, "refused", error.as_refusal)
            else:
                row = self._failed_row(case, trial, error.code, error.as_fault, tests=["exception"])
                row = replace(row, details=row.details | error.details)
            return self._unless_reported(error.origin, row)
        except Hung as hung:
            text = f"A call did not return within {trial.sampler.patience:g} s."
            if hung.failure:
                text = f"A call {hung.failure.what}.{hung.failure.last_words}"
            if is_extreme:
                return Finding(case.name, "skipped", text, code="hang")
            row = self._failed_row(case, trial, "hang", text, tests=["hang"])
            return replace(row, details=row.details | hung.details)
        except Remark as remark:
            return _noted_row(case, trial, remark.code, str(remark))
        except Skip as reason:
            return Finding(case.name, "skipped", str(reason), code=reason.code)
        return _passed_row(case, trial)

    def _failed_row(
        self,
        case: Case,
        trial: Trial,
        code: str,
        text: str,
        *,
        tests: Sequence[str],
        cause: str = "",
        aspect: str | None = None,
    ) -> Finding:
        """Make a failure's row, with the way to reproduce it.

        The last call alone shows a plain fault. But a statistical failure, which has an `aspect`,
        rests on all the case's calls, and a sampler that takes a generator needs that generator's
        state. Those two are reproduced by the witness, which is the audit of this one case.
        """
        statistical = aspect is not None
        sizes = trial.budget.sizes
        last_call = trial.sampler.last_input
        witness = self.request.source(case.name, sizes)
        if statistical and len(sizes) > 1:
            call = f"{witness}, which pools {len(sizes):,} calls, the last being {last_call}"
        elif statistical:
            call = f"{witness}, which calls {last_call}"
        elif self.request.library:
            call = f"{witness}, which ends with {last_call}"
        else:
            call = last_call
        pvalue = trial.pvalue if statistical else 0.0
        row = row_with_call(case.name, code, text, call, pvalue=pvalue, tests=tests)
        details = row.details | {"call": last_call, "sizes": sizes}
        row = replace(row, details=details, cause=cause, threshold=trial.alpha, witness=witness)
        row = with_last_call_as_witness(row, trial.sampler, text, aspect)
        return unless_accepted(row, self.request.accepted)

    def _unless_reported(self, fault: Hashable, row: Finding) -> Finding:
        """Give `row`, or a skip if an earlier row has this fault. A note never hides a failure."""
        first = self._first_row_of_fault.get(fault)
        if first is None or (first.status == "note" and row.status == "fail"):
            self._first_row_of_fault[fault] = row
            return row
        return Finding(row.name, "skipped", f"It ends as {first.name!r} does.", code=SAME_FAULT)
