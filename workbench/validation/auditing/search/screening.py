"""A screening: a quick measure of how wrong a batch of draws looks. It decides no verdict.

The measure is the least p-value among the tests of distribution, which cost little more than a
sort. So whatever those tests could show with many draws, a screening leans towards with fewer. The
tests of order cost twenty times as much, and one correlation of neighbours stands in for them.

All that a screening does report is proof, such as a wrong gradient or a value that cannot occur.
That needs no confirming, and may be too rare to come again.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.auditing.budget import Allowance
from workbench.validation.auditing.cases import LEAST_ALPHA, Case, Trial
from workbench.validation.auditing.looks import Examiner, Look
from workbench.validation.auditing.ranges import NO_LAW
from workbench.validation.calling.sampler import Skip

#: Where a draw costs more at a larger scale, a first batch keeps draws × scale within this.
MOST_WORK_IN_A_BATCH = 2**23
#: Signs that are more lopsided than this have too few of one sort for a normal approximation.
_LEAST_SHARE_OF_A_SIGN = 0.02
#: The median that splits the draws into signs is taken from this many.
_DRAWS_FOR_A_MEDIAN = 1001


class Screening(NamedTuple):
    """How one batch looked."""

    #: Its row is a pass, unless the sampler gave an impossible value, raised, hung or was skipped.
    look: Look
    #: This is the least of several p-values, and so is no p-value itself.
    least_pvalue: float = 1.0
    #: How many of the draws cannot occur.
    impossible: int = 0

    @property
    def was_judged(self) -> bool:
        """Whether the batch was drawn, and nothing plainly went wrong."""
        return self.look.row.status == "pass"


def _neighbours_pvalue(data: NDArray[Any]) -> float:
    """Give the approximate p-value of a link between each draw's side of the median and the next's.

    For n independent draws, the correlation of those sides is near normal with variance 1 / n.
    """
    if data.ndim != 1:
        return 1.0
    values = data.astype(np.float64, copy=False)
    median = np.median(values[:_DRAWS_FOR_A_MEDIAN])
    is_high = values > median
    if not is_high.any():  # The median is the largest value, as for a coin that mostly gives 1.
        is_high = values >= median
    share = np.count_nonzero(is_high) / is_high.size
    if min(share, 1 - share) < _LEAST_SHARE_OF_A_SIGN:
        return 1.0
    both_high = np.count_nonzero(is_high[1:] & is_high[:-1]) / (is_high.size - 1)
    correlation = (both_high - share**2) / (share * (1 - share))
    return float(2 * special.ndtr(-abs(correlation) * math.sqrt(is_high.size)))


def screen(
    examiner: Examiner, case: Case, allowance: Allowance, *, ordered: bool = False
) -> Screening:
    """Draw a batch at the case's input, and see how it looks. `ordered` adds all tests of order."""
    draw, demand = case.draw, case.demand
    assert draw is not None, "a searched case must say how it draws"
    assert demand is not None, "a searched case must say how much it draws"
    least_pvalue = 1.0
    impossible = 0

    def run(trial: Trial) -> None:
        nonlocal least_pvalue, impossible
        if case.exact_checks:
            case.exact_checks(trial)
        data = trial.budget.gather(partial(draw.call, trial.sampler), demand)
        views = list(case.views(data)) if case.views else [(data, draw.law)]
        try:
            reports = [trial.check(*view, LEAST_ALPHA, ordered=ordered) for view in views]
        except ValueError as error:
            raise Skip(NO_LAW, f"The law cannot be worked out here: {error}") from None
        rows = [row for report in reports for row in report.findings]
        standing = [row for row in rows if row.code not in trial.accepted]
        pvalues = [row.pvalue for row in standing if row.pvalue is not None]
        least_pvalue = min(*(_neighbours_pvalue(values) for values, _ in views), *pvalues, 1.0)
        # A test with no share of alpha fails only on proof, and its statistic counts such values.
        proofs = [row for row in standing if row.status == "fail" and not row.threshold]
        if proofs:
            impossible = int(proofs[0].statistic or 1)
            trial.judge(data, draw.law)  # This raises the failure, in the usual words.

    look = examiner.look(case._replace(run=run), allowance)
    return Screening(look, least_pvalue, impossible)
