"""Draws that follow on from each other, as those of a Markov chain do.

Every p-value about a distribution assumes independent draws. A sound chain lingers, so its
histogram strays much further than that of independent draws, and those p-values wrongly blame its
location or its tails. Taking only every k-th draw, which is called thinning, restores independence
if k is a few times the chain's *correlation time*: the number of its draws that are worth one
independent draw.

So when a distribution fails, we estimate that time, and judge the thinned draws too. If those do
not fail, nothing shows that the distribution is wrong. Nor have all the draws been found right,
and the report is inconclusive.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.battery import TESTS
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import whole_number
from workbench.validation.values.sample import Floats
from workbench.validation.values.sources import is_numeric

_LEAST_BLOCKS, _MOST_VALUES, _MOST_COLUMNS = 16, 2**21, 256
#: After four correlation times, the correlation of a simple chain has fallen to exp(-8).
_TIMES_IN_A_STEP = 4
#: A time below the first does no harm. The second is the evidence needed for one, in nats.
_LEAST_TIME, _LEAST_NATS = 1.25, 15


def read_thin(thin: Any) -> int:
    return whole_number("thin", thin, 1, 10**15)


def thinned(values: NDArray[Any], step: int, axis: int = 0) -> NDArray[Any]:
    return values if step == 1 else values[(slice(None),) * axis + (slice(None, None, step),)]


def _ranks(values: NDArray[Any]) -> Floats:
    """Each column's ranks, centred. Labels are numbered as they first come, in all the columns."""
    if not is_numeric(values):
        numbers: dict[Any, int] = {}
        coded = [numbers.setdefault(label, len(numbers)) for label in values.ravel().tolist()]
        values = np.reshape(coded, values.shape)
    ranks = stats.rankdata(np.nan_to_num(values.astype(np.float64)), axis=0)
    return np.asarray(ranks - ranks.mean(axis=0))


def _is_sorted_or_grouped(ranks: Floats) -> bool:
    """Whether some column never turns back, or never returns to a value of its few."""
    steps = np.diff(ranks, axis=0)
    changes = np.count_nonzero(steps, axis=0)
    others = np.count_nonzero(np.diff(np.sort(ranks, axis=0), axis=0), axis=0)
    is_monotone = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    # A chain that often stays put never returns to a value either, but it has very many.
    is_grouped = (changes == others) & (others < 32)
    return bool(((is_monotone | is_grouped) & (changes > 0)).any())


def _correlation_time(scores: Floats) -> float:
    """The most by which any column's block totals vary more than independent draws' would."""
    scores = scores[:, scores.std(axis=0) > 0]
    totals, length, time = (scores - scores.mean(axis=0)) / scores.std(axis=0), 1, 1.0
    while totals.size and len(totals) >= 2 * _LEAST_BLOCKS:
        totals, length = totals[:-1:2] + totals[1::2], 2 * length
        ratio = float((totals**2).mean(axis=0).max()) / length
        if ratio > _LEAST_TIME and len(totals) / 2 * (ratio - 1 - math.log(ratio)) > _LEAST_NATS:
            time = max(time, ratio)
    return time


def thinning_step(values: NDArray[Any]) -> int:
    """A step along the first axis that makes these draws nearly independent; 1 if they seem so.

    It is 1 for sorted values too, which are no chain: their order merely means nothing.
    """
    if len(values) < 2 * _LEAST_BLOCKS or not values.size:
        return 1
    draws = values.reshape(len(values), -1)[:_MOST_VALUES]
    columns = min(_MOST_COLUMNS, _MOST_VALUES // len(draws))
    ranks = _ranks(draws[:, :: -(-draws.shape[1] // columns)])
    if _is_sorted_or_grouped(ranks):
        return 1
    # A chain that swings from side to side lingers in its distance from the middle.
    time = max(_correlation_time(ranks), _correlation_time(abs(ranks)))
    if time == 1:
        return 1
    # A prime step does not keep landing on the same one of several interleaved chains.
    steps = count(math.ceil(_TIMES_IN_A_STEP * time))
    return next(k for k in steps if all(k % divisor for divisor in range(2, math.isqrt(k) + 1)))


def may_be_a_false_alarm(report: Report) -> bool:
    """Whether dependence between the draws could be all that made some test fail.

    An impossible value is proof whatever the order, and a test of order is meant to fail.
    """
    names = {row.name for row in report.failures}
    of_order = {name for name, test in TESTS.items() if test.aspect == "independence"}
    return "support" not in names and bool(names - (of_order - {"element-pairs"}))


def allow_for_dependence(
    report: Report, step: int, judge_thinned: Callable[[int], Report], thin: int = 1
) -> Report:
    """The report, without the failures of distribution that the draws' dependence explains.

    `judge_thinned(step)` judges every step-th draw, without the tests of their order. Those tests
    keep their rows of the first report. `thin` is the step that the user had already asked for.
    """
    if step == 1:
        return report
    second, step = judge_thinned(step), step * thin
    text = (
        "Nearby draws depend on each other, as in a Markov chain, and the p-values of the "
        f"distribution assume that they do not. Thinned to one draw in {step:,}, "
    )
    details = {"thin": step}
    judged_again = {row.name for row in second.findings + second.skipped if row.code != "unordered"}
    of_order = [row for row in report.findings if row.name not in judged_again]
    of_order = [row for row in of_order if row.aspect == "independence"]
    if all(row in of_order for row in report.failures):
        return report
    if second.failures:
        text += f"they still fail. {second.failures[0].message}"
        return replace(report, notes=[*report.notes, note("thinned", text, details=details)])
    if second.passed:
        text += f"they pass, as the rows above show. To judge them so, pass thin={step}."
    else:
        text += f"they are too few to judge. Run the chain for longer, and pass thin={step}."
    failures = [row for row in of_order if row.status == "fail"]
    others = [row for row in of_order if row.status != "fail"]
    return replace(
        report,
        findings=[*failures, *second.findings, *others],
        pvalue=min([second.pvalue, *(_whole_pvalue(row, report.alpha) for row in of_order)]),
        conclusive=False,
        notes=[note("dependent", text, details=details)],
    )


def _whole_pvalue(row: Finding, alpha: float) -> float:
    """A row's p-value over its share of alpha."""
    return (row.pvalue or 0) * alpha / (row.threshold or alpha)
