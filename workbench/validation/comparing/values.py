"""Running the tests of `differences.py` on two samples of single values, under one alpha.

Each test has a weight, and the tests that apply share alpha in proportion to their weights. Only
the pooled values decide which tests apply, so the shares do not depend on who holds which value.
`compare_values` gives each test a finding of its own. `worst_difference` folds all the tests into
one result, for a column or a total of two samples of rows.

A comparison that passes also states its *reach*: how large a difference it would have seen. A gap
between two CDFs is caught if it exceeds three things together:

- what the test needs in order to fail, by Serfling's inequality for draws without replacement;
- what may hide between two of the cuts at which the CDFs are compared;
- what luck may take from the gap in the samples, by Hoeffding's inequality.

`judging/notes.py` makes the same argument for one sample.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special, stats

from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.exact import combined
from workbench.validation.comparing import differences
from workbench.validation.comparing.pool import Pool
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import Side
from workbench.validation.judging.notes import POWER, USUAL_ALPHA
from workbench.validation.judging.numbers import finding_of, skipped_finding
from workbench.validation.reports.findings import Finding, Reach, note

#: The numbers of draws in a and in b.
Sizes: TypeAlias = tuple[int, int]

#: The code of notes that each hold a phrase. A pass gathers them into one note.
NOT_EXAMINED = "not-examined"
#: What a message says first, where a test that needs an order was given labels.
_IN_SORTED_ORDER = "With the labels sorted, and numbered from 0: "
#: The tests of narrow bands, digits and scatter need more different values than this.
_FEW_VALUES = 64
#: Samples whose CDFs could be further apart than this, and not fail, are too small.
_MOST_GAP_TO_FAIL = 0.6
_WHAT_REMAINS = "Smaller differences may remain, and so may a fault that both share."


class TwoSampleTest(NamedTuple):
    """A test of `differences.py`, with its weight and the pools that it applies to."""

    weight: float
    run: Callable[[Pool], Result]
    applies: Callable[[Pool], bool] = lambda _: True
    #: Of several tests that fail, the highest says most about the cause, and is shown first.
    priority: int = 0
    #: Whether the test needs values that have an order. Labels are then taken in sorted order.
    needs_order: bool = False

    def result(self, pool: Pool) -> Result:
        """Run the test, and give its alarm the test's priority unless the alarm has one."""
        result = self.run(pool)
        alarm = result.alarm._replace(priority=result.alarm.priority or self.priority)
        return replace(result, alarm=alarm)


def _has_many_values(pool: Pool) -> bool:
    return pool.distinct > _FEW_VALUES


def _has_many_integers(pool: Pool) -> bool:
    return pool.is_discrete and _has_many_values(pool)


_TESTS = {
    "chi-square": TwoSampleTest(2.5, differences.chi_square, priority=10),
    "gaps": TwoSampleTest(0.1, differences.gaps, _has_many_values, priority=5, needs_order=True),
    "kolmogorov-smirnov": TwoSampleTest(2, differences.kolmogorov_smirnov, needs_order=True),
    "tails": TwoSampleTest(1, differences.tails, priority=20, needs_order=True),
    "location": TwoSampleTest(1, differences.location, priority=40, needs_order=True),
    "spread": TwoSampleTest(0.5, differences.spread, priority=30, needs_order=True),
    "single-values": TwoSampleTest(0.5, differences.single_values, priority=45),
    "rare-classes": TwoSampleTest(0.3, differences.rare_classes, lambda pool: pool.is_discrete),
    "digits": TwoSampleTest(
        0.15, differences.digits, _has_many_integers, priority=15, needs_order=True
    ),
    "scatter": TwoSampleTest(0.15, differences.scatter, _has_many_integers, priority=12),
}


def _shares_of_alpha(pool: Pool) -> dict[str, float]:
    """Return the tests that apply, each with its share of alpha."""
    weights = {name: test.weight for name, test in _TESTS.items() if test.applies(pool)}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def nearly_as_small(pvalue: float) -> float:
    """Return the p-value up to which another result is sure enough to be shown in this one's place.

    That is one with half as many nats, or any that is overwhelming. It chooses only the message.
    """
    return float(max(pvalue**0.5, 1e-30))


def worst_difference(pool: Pool) -> Result:
    """Run all the tests as one, whose p-value pays for them all.

    The alarm is the one that says most about the cause, among the tests that are nearly the surest.
    """
    results = []
    for name, share in _shares_of_alpha(pool).items():
        test = _TESTS[name]
        with suppress(CannotRun):
            result = test.result(pool)
            alarm = result.alarm
            if test.needs_order and pool.labels is not None:
                alarm = alarm._replace(text=_IN_SORTED_ORDER + alarm.text, priority=-1)
            results.append(replace(result, pvalue=combined([result.pvalue], share), alarm=alarm))
    least = min(result.pvalue for result in results)
    nearly_least = [result for result in results if result.pvalue <= nearly_as_small(least)]
    chosen = max(nearly_least, key=lambda result: result.alarm.priority or 0)
    return Result(chosen.statistic, least, "", chosen.alarm)


class DistributionFindings(NamedTuple):
    """What the tests of distribution found on one scale. `notes` hold only if nothing fails."""

    findings: list[Finding]
    skipped: list[Finding]
    notes: list[Finding]
    scale: Scale


def _fold_sorted_labels(
    results: dict[str, Result], alphas: dict[str, float]
) -> tuple[Result, float]:
    """Make one result, and one alpha, of the tests that need an order.

    Labels get those tests too, so that naming the classes does not change a verdict. But five rows
    on the tails and the spread of words would only puzzle a reader. The one result fails exactly
    when one of those tests does.
    """
    alpha = sum(alphas[name] for name in results)
    worst = min(results, key=lambda name: results[name].pvalue / alphas[name])
    result = results[worst]
    pvalue = combined([result.pvalue], alphas[worst] / alpha)
    alarm = Alarm("counts-off", _IN_SORTED_ORDER + result.alarm.text)
    pass_message = "No stretch of the labels, in sorted order, is commoner in one sample."
    return Result(result.statistic, pvalue, pass_message, alarm), alpha


def compare_values(a: Side, b: Side, scale: Scale, alpha: float) -> DistributionFindings:
    """Compare two samples of single values. All the tests together may spend `alpha`."""
    pool = Pool.of_sides(a, b, scale)
    if not min(pool.sizes):  # A sample is all NaN.
        return DistributionFindings([], [], [], scale)
    alphas = {name: alpha * share for name, share in _shares_of_alpha(pool).items()}
    results: dict[str, Result] = {}
    of_sorted_labels: dict[str, Result] = {}
    skipped = []
    for name in alphas:
        test = _TESTS[name]
        if test.needs_order and pool.labels is not None:
            with suppress(CannotRun):
                of_sorted_labels[name] = test.result(pool)
            continue
        try:
            results[name] = test.result(pool)
        except CannotRun as reason:
            skipped.append(skipped_finding(name, reason))
    if of_sorted_labels:
        folded = _fold_sorted_labels(of_sorted_labels, alphas)
        results["sorted-labels"], alphas["sorted-labels"] = folded

    def place(row: Finding) -> int:
        """Sort failures first, and first among them the one of highest priority."""
        return -1 - (results[row.name].alarm.priority or 0) if row.status == "fail" else 0

    findings = [
        finding_of(name, "distribution", result, result.pvalue, alphas[name])
        for name, result in results.items()
    ]
    closing = _reach_of_values(pool, alphas)
    return DistributionFindings(sorted(findings, key=place), skipped, [closing], scale)


def _effective_size(sizes: Sizes) -> float:
    """Return what `Pool.effective_size` would be for samples of these sizes."""
    return math.prod(sizes) / sum(sizes)


def _gap_to_fail(sizes: Sizes, alpha: float) -> float:
    """Return a gap between the samples' CDFs, at one cut, that is sure to fail at `alpha`."""
    return math.sqrt(math.log(2 / alpha) * (1 + 1 / max(sizes)) / (2 * _effective_size(sizes)))


def _gap_caught(sizes: Sizes, alpha: float, *, between_cuts: bool) -> float:
    """Return a gap between the laws' CDFs that fails with a chance of at least `POWER`."""
    hidden = 0.5 / math.sqrt(_effective_size(sizes)) if between_cuts else 0
    luck = math.sqrt(-math.log1p(-POWER) / (2 * _effective_size(sizes)))
    return min(_gap_to_fail(sizes, alpha) + hidden + luck, 1)


def _tail_mass(sizes: Sizes, alpha: float) -> float:
    """Return the probability of a tail that, if only one sample has it, fails with chance `POWER`.

    Luck gives the k outermost values to a sample of size n with a chance of at most (n / total)**k.
    That says how many values the tail needs, and a few more allow for the spacing of the cuts. A
    gamma quantile then gives the mean count that yields so many values often enough.
    """
    needed = np.log(alpha / 2) / np.log(np.divide(sizes, sum(sizes))) * differences.TAIL_GROWTH + 2
    return min(float((stats.gamma.ppf(POWER, needed) / sizes).max()), 1)


def _reach_note(reach: Reach, shown: str) -> Finding:
    text = f"With {POWER:.0%} certainty, this many {shown} {_WHAT_REMAINS}"
    return note("reach", text, details=reach._asdict(), reach=reach)


def _reach_of_values(pool: Pool, alphas: dict[str, float]) -> Finding:
    """Make the note on what a pass would have seen, or on why the values are too few to pass.

    `alphas` holds what each test may spend.
    """
    n, m = sizes = pool.sizes
    of_a_cut = alphas["kolmogorov-smirnov"] / max(differences.cdf_cuts(pool).size, 1)
    if _gap_to_fail(sizes, of_a_cut) > _MOST_GAP_TO_FAIL:
        text = f"{n:,} and {m:,} values are too few to compare at this alpha."
        return note("too-few", f"{text} {USUAL_ALPHA}")
    if pool.labels is not None:
        # A label that is off by a gap holds a part of the pooled values, and so of alpha.
        least_part = min(sizes) / pool.total / math.sqrt(2 * pool.effective_size)
        gap = _gap_caught(sizes, alphas["single-values"] * least_part, between_cuts=False)
        shown = f"values would have shown an outcome whose probabilities differ by {gap:.2g}."
        return _reach_note(Reach(gap, gap), shown)
    gap = _gap_caught(sizes, of_a_cut, between_cuts=True)
    mass = _tail_mass(sizes, alphas["tails"] / max(differences.tail_cuts(pool).size, 1))
    shown = (
        f"values would have shown CDFs that differ by {gap:.2g}, or a tail of probability "
        f"{mass:.2g} that one sample lacks."
    )
    return _reach_note(Reach(gap, mass), shown)


def reach_of_rows(
    sizes: Sizes, width: int, *, of_a_column: float, of_a_pair: float, pair_sizes: Sizes
) -> Finding:
    """Make the same note for two samples of rows, of `width` values each.

    One column may spend the alpha `of_a_column`. The search for pairs of columns reads samples of
    `pair_sizes`, and one pair may spend the alpha `of_a_pair`.
    """
    n, m = sizes
    per_weight = of_a_column / sum(test.weight for test in _TESTS.values())
    # Ties can double the number of cuts, so these counts of cuts and of tails allow for that.
    most_cuts = 8 * math.sqrt(_effective_size(sizes))
    of_a_cut = per_weight * _TESTS["kolmogorov-smirnov"].weight / most_cuts
    if _gap_to_fail(sizes, of_a_cut) > _MOST_GAP_TO_FAIL:
        text = (
            f"Each row of {width:,} values is one draw, and {n:,} and {m:,} draws are too few to "
            "compare at this alpha. If every value is an independent draw from one law, ravel "
            "both samples, as in wb.compare(a.ravel(), b.ravel()). If each column is a draw, "
            f"transpose them. {USUAL_ALPHA}"
        )
        return note("too-few", text)
    gap = _gap_caught(sizes, of_a_cut, between_cuts=True)
    most_tails = 4 * math.log(n + m, differences.TAIL_GROWTH)
    mass = _tail_mass(sizes, per_weight * _TESTS["tails"].weight / most_tails)
    # The figure for pairs rests on the normal approximation, which is why the note says "about".
    z_to_fail = math.sqrt(2 * math.log(2 / of_a_pair) + math.log(2 * sum(pair_sizes)))
    z = z_to_fail + special.ndtri(POWER)
    correlation = z / math.sqrt(_effective_size(pair_sizes))
    shown = (
        f"rows would have shown, in any one of the {width:,} columns, CDFs that differ by "
        f"{gap:.2g}, or a tail of probability {mass:.2g} that one sample lacks."
    )
    if correlation < 1:
        shown += f" In a pair that was searched, correlations about {correlation:.2g} apart show."
    return _reach_note(Reach(gap, mass), shown)
