"""Draws that follow on from each other, as those of a Markov chain do.

The problem. Every p-value about a distribution assumes independent draws. A sound chain *lingers*:
each draw stays near the one before. So its histogram strays much further than that of independent
draws, and those p-values wrongly blame its location or its tails.

The idea. Taking only every k-th draw, which is called *thinning*, nearly restores independence if k
is a few times the chain's *correlation time*: the number of its draws that are worth one
independent draw. If each draw has a correlation of 0.9 with the last, and nothing else links them,
that time is (1 + 0.9) / (1 - 0.9) = 19. We estimate the time from the totals of long blocks of
draws, whose variance is that many times what independent draws would give. When a distribution
fails and the time is long, we judge the thinned draws too.

The invariant. This step can turn a failure into "inconclusive", but never into a pass. If the
thinned draws do not fail, nothing shows that the distribution is wrong, and yet not all the draws
have been found right. So the estimate may be rough, and its thresholds are our own rules of thumb.
The section "Chains" of docs/validator.md has an example.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.battery import TESTS_OF_ORDER
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import is_numeric, whole_number
from workbench.validation.values.sample import Floats

#: A variance of block totals is estimated from at least so many blocks.
_LEAST_BLOCKS = 16
#: The estimates read at most so many values, from at most so many columns.
_MOST_VALUES = 2**21
_MOST_COLUMNS = 256
#: After four correlation times, the correlation of a simple chain has fallen to exp(-8).
_TIMES_IN_A_STEP = 4
#: A correlation time below this does no harm.
_LEAST_TIME = 1.25
#: A longer time is believed only on so many nats of evidence, in the log of a likelihood ratio.
_LEAST_NATS = 15
#: A chain too slow to measure has at least this correlation within the longest blocks.
_LEAST_LINGERING = 0.1
#: A column counts as sorted if it never turns back, or if it has more steps than the first number
#: and no more than the second number's share of them go the rarer way.
_FEW_STEPS = 24
_MOST_TURNS_BACK = 0.15
#: A column that never returns to a value counts as grouped if it changes fewer times than this.
_MOST_GROUPS = 32


def read_thin(thin: Any) -> int:
    """Check the user's `thin=`."""
    return whole_number("thin", thin, 1, 10**15)


def thinned(values: NDArray[Any], step: int, axis: int = 0) -> NDArray[Any]:
    """Return a view of every step-th draw along the axis."""
    return values if step == 1 else values[(slice(None),) * axis + (slice(None, None, step),)]


def _ranks(values: NDArray[Any], axis: int | None) -> Floats:
    """Return centred ranks, along an axis or among all. Labels are numbered as they first come."""
    if not is_numeric(values):
        numbers: dict[Any, int] = {}
        coded = [numbers.setdefault(label, len(numbers)) for label in values.ravel().tolist()]
        values = np.reshape(coded, values.shape)
    ranks = stats.rankdata(np.nan_to_num(values.astype(np.float64)), axis=axis)
    return np.asarray(ranks - ranks.mean(axis=axis)).reshape(values.shape)


def lingering_axis(values: NDArray[Any], axes: list[int]) -> int:
    """Choose, of these axes, the one along which neighbours are most alike, or else the longest."""
    longest = max(axes, key=values.shape.__getitem__)
    axes = [axis for axis in axes if values.shape[axis] > 1]
    if len(axes) < 2 or not values.size:
        return longest
    side = round(_MOST_VALUES ** (1 / values.ndim))
    ranks = _ranks(values[(slice(side),) * values.ndim], axis=None)

    def likeness(axis: int) -> float:
        along = np.moveaxis(ranks, axis, 0)
        return float(abs((along[1:] * along[:-1]).mean()) / max(ranks.var(), 1e-9))

    likest = max(axes, key=likeness)
    # The correlation must lie six standard errors from 0, and be large enough to matter.
    least_likeness = max(6 / math.sqrt(ranks.size), 0.1)
    return likest if likeness(likest) > least_likeness else longest


def _is_sorted_or_grouped(ranks: Floats) -> bool:
    """Whether some column hardly ever turns back, or never returns to one of its few values.

    A chain goes up about as often as down, while values that were sorted, even in parts, do not.
    """
    steps = np.diff(ranks, axis=0)
    ups = (steps > 0).sum(axis=0)
    downs = (steps < 0).sum(axis=0)
    changes = ups + downs
    allowed_turns = np.where(changes > _FEW_STEPS, _MOST_TURNS_BACK * changes, 0)
    is_one_way = np.minimum(ups, downs) <= allowed_turns
    changes_if_sorted = np.count_nonzero(np.diff(np.sort(ranks, axis=0), axis=0), axis=0)
    # A chain that often stays put never returns to a value either, but it has very many values.
    is_grouped = (changes == changes_if_sorted) & (changes_if_sorted < _MOST_GROUPS)
    return bool(((is_one_way | is_grouped) & (changes_if_sorted > 0)).any())


def _correlation_time(scores: Floats) -> float:
    """Estimate the longest correlation time of any column.

    We double the length of the blocks in turns, and take the ratio of their totals' variance to
    what independent draws would give. For a chain that ratio levels off, at the correlation time,
    once the blocks are longer than its memory. If the ratio is still growing with the longest
    blocks, the time is beyond measure, or else this is no chain at all.
    """
    scores = scores[:, scores.std(axis=0) > 0]
    totals = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    # A column with a few rare values holds only about that many observations, whatever its length.
    observations = 3 * len(scores) / (totals**4).mean(axis=0)
    length = 1
    time = 1.0
    largest_ratios = [1.0]
    while totals.size and len(totals) >= 2 * _LEAST_BLOCKS:
        totals = totals[:-1:2] + totals[1::2]
        length *= 2
        ratios = np.maximum((totals**2).mean(axis=0) / length, 1)
        # This is the log of how much likelier normal totals are with that variance than with 1.
        nats = np.minimum(len(totals), observations) / 2 * (ratios - 1 - np.log(ratios))
        largest_ratios.append(float(ratios.max()))
        time = float(ratios[(ratios > _LEAST_TIME) & (nats > _LEAST_NATS)].max(initial=time))
    last = largest_ratios[-1]
    three_doublings_before = largest_ratios[max(len(largest_ratios) - 4, 0)]
    if time == 1 or last <= 4 * three_doublings_before:
        return time
    # Independent draws whose law shifts a little along the way grow so too, but hardly linger.
    return float(len(scores)) if last > _LEAST_LINGERING * length else 1.0


def _time_of(draws: NDArray[Any]) -> float | None:
    """Return the correlation time down the columns of a matrix, or None if they are sorted."""
    draws = draws[:_MOST_VALUES]
    if len(draws) < 2 * _LEAST_BLOCKS:
        return 1.0
    columns = min(_MOST_COLUMNS, _MOST_VALUES // len(draws))
    ranks = _ranks(draws[:, :: math.ceil(draws.shape[1] / columns)], axis=0)
    if _is_sorted_or_grouped(ranks):
        return None
    # A chain that swings from side to side lingers in its distance from the middle.
    return max(_correlation_time(ranks), _correlation_time(abs(ranks)))


def _next_prime(least: int) -> int:
    return next(k for k in count(least) if all(k % d for d in range(2, math.isqrt(k) + 1)))


def thinning_step(values: NDArray[Any], *, of_one_law: bool = False) -> int:
    """Return a step along the first axis that makes these draws nearly independent.

    The step is 1 if they seem so already. It is 1 for sorted values too, which are no chain: their
    order merely means nothing. If all columns are `of_one_law`, they are chains side by side, and
    many of those are measured end to end, since each may be short.
    """
    if not values.size:
        return 1
    draws = values.reshape(len(values), -1)
    is_pooled = of_one_law and draws.shape[1] >= _LEAST_BLOCKS
    time = _time_of(draws.T.reshape(-1, 1) if is_pooled else draws)
    if time is None or time == 1:
        return 1
    # A prime step does not keep landing on the same one of several interleaved chains.
    return _next_prime(min(math.ceil(_TIMES_IN_A_STEP * time), max(len(draws), 2)))


def may_be_a_false_alarm(report: Report) -> bool:
    """Whether dependence between the draws could be all that made some test fail.

    An impossible value is proof whatever the order, and a test of order is meant to fail. But
    `element-pairs` compares columns, and two independent chains side by side can look related.
    Where the order was tested and passed, there is no dependence to blame.
    """
    names = {row.name for row in report.failures}
    was_ordered = any(row.name == "serial-dependence" for row in report.findings)
    if "support" in names or (was_ordered and not names & TESTS_OF_ORDER):
        return False
    return bool(names - (TESTS_OF_ORDER - {"element-pairs"}))


def _pvalue_over_share(row: Finding, alpha: float) -> float:
    """Divide a row's p-value by its share of alpha, so that it can stand for a whole report."""
    return (row.pvalue or 0) * alpha / (row.threshold or alpha)


def allow_for_dependence(
    report: Report, step: int, judge_thinned: Callable[[int], Report], thin: int = 1
) -> Report:
    """Return the report without the failures of distribution that the draws' dependence explains.

    `judge_thinned(step)` judges every step-th draw, without the tests of their order. Those tests
    keep their rows of the first report. `thin` is the step that the user had already asked for.
    """
    if step == 1:
        return report
    second = judge_thinned(step)
    step *= thin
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
    pvalues = [_pvalue_over_share(row, report.alpha) for row in of_order]
    return replace(
        report,
        findings=[*failures, *second.findings, *others],
        pvalue=min([second.pvalue, *pvalues]),
        conclusive=False,
        notes=[note("dependent", text, details=details)],
    )
