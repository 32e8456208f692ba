"""From two samples of single values to the findings on their distributions.

What a comparison that passes would have seen, or why it has too few draws to pass.

A gap between two CDFs is caught if it exceeds three things together: what the test needs in order
to fail, by Serfling's inequality; what may hide between two cuts; and what luck may take from the
gap in the samples, by Hoeffding's inequality.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.exact import combined
from workbench.validation.comparing import differences
from workbench.validation.comparing.differences import DIFFERENCES, IN_SORTED_ORDER, shares_of_alpha
from workbench.validation.comparing.pool import Pool
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import Side
from workbench.validation.judging.notes import POWER
from workbench.validation.judging.numbers import finding_of
from workbench.validation.reports.findings import Finding, Reach, note

Sizes = tuple[int, int]

#: Samples whose CDFs could be further apart than this, and not fail, are too small.
_MOST_GAP_TO_FAIL = 0.6
_USUAL_ALPHA = "Measured data is usually judged at alpha=0.05."
_WHAT_REMAINS = "Smaller differences may remain, and so may a fault that both share."


def _worth(sizes: Sizes) -> float:
    return math.prod(sizes) / sum(sizes)


def _gap_to_fail(sizes: Sizes, alpha: float) -> float:
    return math.sqrt(math.log(2 / alpha) * (1 + 1 / max(sizes)) / (2 * _worth(sizes)))


def _gap_caught(sizes: Sizes, alpha: float, *, between_cuts: bool) -> float:
    hidden = 0.5 / math.sqrt(_worth(sizes)) if between_cuts else 0
    luck = math.sqrt(-math.log1p(-POWER) / (2 * _worth(sizes)))
    return min(_gap_to_fail(sizes, alpha) + hidden + luck, 1)


def _tail_mass(sizes: Sizes, alpha: float) -> float:
    """A tail that only one sample has must hold more of its values than luck explains."""
    needed = np.log(alpha / 2) / np.log(np.divide(sizes, sum(sizes))) * differences.TAIL_GROWTH + 2
    return min(float((stats.gamma.ppf(POWER, needed) / sizes).max()), 1)


def _note(reach: Reach, seen: str) -> Finding:
    text = f"With {POWER:.0%} certainty, this many {seen} {_WHAT_REMAINS}"
    return note("reach", text, details=reach._asdict(), reach=reach)


def of_values(pool: Pool, alphas: dict[str, float]) -> Finding:
    """`alphas` holds what each test may spend."""
    n, m = sizes = pool.sizes
    of_a_cut = alphas["kolmogorov-smirnov"] / max(differences.cdf_cuts(pool).size, 1)
    if _gap_to_fail(sizes, of_a_cut) > _MOST_GAP_TO_FAIL:
        text = f"{n:,} and {m:,} values are too few to compare at this alpha."
        return note("too-few", f"{text} {_USUAL_ALPHA}")
    if pool.labels is not None:
        # A label that is off by a gap holds a part of the pooled values, and so of alpha.
        least_part = min(sizes) / pool.total / math.sqrt(2 * pool.worth)
        gap = _gap_caught(sizes, alphas["single-values"] * least_part, between_cuts=False)
        seen = f"values would have shown an outcome whose probabilities differ by {gap:.2g}."
        return _note(Reach(gap, gap), seen)
    gap = _gap_caught(sizes, of_a_cut, between_cuts=True)
    mass = _tail_mass(sizes, alphas["tails"] / max(differences.tail_cuts(pool).size, 1))
    seen = (
        f"values would have shown CDFs that differ by {gap:.2g}, or a tail of probability "
        f"{mass:.2g} that one sample lacks."
    )
    return _note(Reach(gap, mass), seen)


def of_rows(
    sizes: Sizes, width: int, of_a_column: float, of_a_pair: tuple[Sizes, float]
) -> Finding:
    """One column may spend `of_a_column`. One pair has the rows and the alpha in `of_a_pair`."""
    n, m = sizes
    per_weight = of_a_column / sum(test.weight for test in DIFFERENCES.values())
    most_cuts = 8 * math.sqrt(_worth(sizes))
    of_a_cut = per_weight * DIFFERENCES["kolmogorov-smirnov"].weight / most_cuts
    if _gap_to_fail(sizes, of_a_cut) > _MOST_GAP_TO_FAIL:
        text = (
            f"Each row of {width:,} values is one draw, and {n:,} and {m:,} draws are too few to "
            "compare at this alpha. If every value is an independent draw from one law, ravel "
            "both samples, as in wb.compare(a.ravel(), b.ravel()). If each column is a draw, "
            f"transpose them. {_USUAL_ALPHA}"
        )
        return note("too-few", text)
    gap = _gap_caught(sizes, of_a_cut, between_cuts=True)
    most_tails = 4 * math.log(n + m, differences.TAIL_GROWTH)
    mass = _tail_mass(sizes, per_weight * DIFFERENCES["tails"].weight / most_tails)
    # This one rests on the normal approximation, which is why the note says "about".
    pair_sizes, alpha = of_a_pair
    z = math.sqrt(2 * math.log(2 / alpha) + math.log(2 * sum(pair_sizes))) + special.ndtri(POWER)
    correlation = z / math.sqrt(_worth(pair_sizes))
    seen = (
        f"rows would have shown, in any one of the {width:,} columns, CDFs that differ by "
        f"{gap:.2g}, or a tail of probability {mass:.2g} that one sample lacks."
    )
    if correlation < 1:
        seen += f" In a pair that was searched, correlations about {correlation:.2g} apart show."
    return _note(Reach(gap, mass), seen)


#: The code of notes that each hold a phrase. A pass gathers them into one note.
NOT_EXAMINED = "not-examined"


class ValueFindings(NamedTuple):
    """What the tests of distribution found on one scale. `notes` hold only if nothing fails."""

    findings: list[Finding]
    skipped: list[Finding]
    notes: list[Finding]
    scale: Scale


def _as_one(results: dict[str, Result], alphas: dict[str, float]) -> tuple[Result, float]:
    """Make one result of the tests that need an order, which fails exactly when one of them does.

    Labels get those tests too, so that naming the classes does not change a verdict. Five rows on
    the tails and the spread of words would only puzzle a reader.
    """
    alpha = sum(alphas[name] for name in results)
    worst = min(results, key=lambda name: results[name].pvalue / alphas[name])
    result = results[worst]
    pvalue = combined([result.pvalue], alphas[worst] / alpha)
    alarm = Alarm("counts-off", IN_SORTED_ORDER + result.alarm.text)
    pass_message = "No stretch of the labels, in sorted order, is commoner in one sample."
    return Result(result.statistic, pvalue, pass_message, alarm), alpha


def compare_values(a: Side, b: Side, scale: Scale, alpha: float) -> ValueFindings:
    """`alpha` is what all these tests may spend together."""
    pool = Pool.of_sides(a, b, scale)
    if not min(pool.sizes):  # a sample is all NaN
        return ValueFindings([], [], [], scale)
    alphas = {name: alpha * share for name, share in shares_of_alpha(pool).items()}
    results: dict[str, Result] = {}
    of_sorted_labels: dict[str, Result] = {}
    skipped = []
    for name in alphas:
        test = DIFFERENCES[name]
        is_folded = test.needs_order and pool.labels is not None
        try:
            result = test.run(pool)
        except CannotRun as reason:
            if not is_folded:
                skipped.append(Finding(name, "skipped", str(reason), code="cannot-run"))
            continue
        alarm = result.alarm._replace(priority=result.alarm.priority or test.priority)
        (of_sorted_labels if is_folded else results)[name] = replace(result, alarm=alarm)
    if of_sorted_labels:
        results["sorted-labels"], alphas["sorted-labels"] = _as_one(of_sorted_labels, alphas)

    def place(row: Finding) -> int:
        """The most telling failure comes first."""
        return -1 - (results[row.name].alarm.priority or 0) if row.status == "fail" else 0

    findings = [
        finding_of(name, "distribution", result, result.pvalue, alphas[name])
        for name, result in results.items()
    ]
    return ValueFindings(sorted(findings, key=place), skipped, [of_values(pool, alphas)], scale)
