"""From two samples to a report: what a draw is, which tests run, and what the notes must say.

`judge_samples`, at the end, is the way in. It settles whether a draw is a value or a row, and thins
the samples if the user asked for that. Then it tests three things. The first, `support`, refuses
any NaN, and infinite values that only one sample has, and spends no alpha. The others have fixed
shares of alpha: that the distributions agree, and that each sample's draws are independent.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.validation.battery import single_values
from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.order import MOST_JOINED_ROWS, judge_order
from workbench.validation.comparing.rows.findings import compare_rows
from workbench.validation.comparing.scales import narrowed, scales
from workbench.validation.comparing.sides import (
    MAX_VALUES,
    Side,
    blocks,
    rows_as_labels,
    with_shared_labels,
)
from workbench.validation.comparing.thinning import Steps, allow_for_chains, thinned
from workbench.validation.comparing.values import NOT_EXAMINED, DistributionFindings, compare_values
from workbench.validation.data.arrangement import MOST_KEPT
from workbench.validation.judging.notes import if_suspicious
from workbench.validation.judging.numbers import finding_of
from workbench.validation.reports.findings import INCONCLUSIVE, Finding, note, worst_by_name
from workbench.validation.reports.report import (
    Report,
    best_of_laws,
    build_report,
    pvalue_of_findings,
)
from workbench.validation.values.grids import Grid

#: The part of alpha for each sample's independence. It goes unspent where the order is not tested,
#: so that counts get the same verdict on their distribution as the draws that were counted.
_ORDER_SHARE = 0.08
_DISTRIBUTION_SHARE = 1 - 2 * _ORDER_SHARE


def _shape(side: Side) -> tuple[int, ...]:
    return (side.n, *side.row_shape)


def _as_draws(a: Side, b: Side) -> tuple[Side, Side, list[Finding]]:
    """Settle what one draw is. A note says so if it is not what a sample's shape suggests."""
    a, b = (side.ravelled() if math.prod(side.row_shape) == 1 else side for side in (a, b))
    if a.row_shape and b.row_shape and a.row_shape != b.row_shape:
        raise ValueError(
            f"a row is one draw, so the rows must have one shape, but a has shape {_shape(a)} and "
            f"b {_shape(b)}. If every value is an independent draw from one law, ravel both "
            "samples; if each column is a draw, transpose them"
        )
    if a.row_shape != b.row_shape:
        shaped, flat = (a, b) if a.row_shape else (b, a)
        text = (
            f"{flat.name} holds single values, so {shaped.name}, of shape {_shape(shaped)}, was "
            "ravelled, and each of its values taken as one draw. To compare rows, give both rows."
        )
        return a.ravelled(), b.ravelled(), [note("ravelled", text)]
    if a.row_shape and max(a.n, b.n) * math.prod(a.row_shape) > MAX_VALUES:
        text = "columns and their pairs, since the counts stand for too many rows to write out"
        a, b = with_shared_labels(rows_as_labels(a), rows_as_labels(b))
        return a, b, [note(NOT_EXAMINED, text)]
    return a, b, []


def _tally(side: Side) -> dict[Any, int]:
    """Map each draw of a counted sample to its count."""
    assert side.counts is not None
    draws = map(tuple, side.values.reshape(side.counts.size, -1).tolist())
    return {draw: count for draw, count in zip(draws, side.counts, strict=True) if count}


def _are_identical(a: Side, b: Side) -> bool:
    """Whether the samples are equal, with NaN equal to NaN. Counts may come in any order."""
    if _shape(a) != _shape(b):
        return False
    if a.counts is None and b.counts is None:
        parts = (
            (a.values[block], b.values[block]) for block in blocks(a.n, math.prod(a.row_shape))
        )
        return all(((x == y) | ((x != x) & (y != y))).all() for x, y in parts)
    if a.counts is None or b.counts is None:
        return False
    return _tally(a) == _tally(b)


def _support(a: Side, b: Side) -> Finding:
    """Fail if any value is NaN, or if only one sample has infinite values."""
    sides = a.ravelled(), b.ravelled()
    infinite_counts = [side.how_many(np.isinf(side.values)) for side in sides]
    problems = []
    for side, infinite in zip(sides, infinite_counts, strict=True):
        of_its_values = f"of {side.name}'s {side.n:,} values"
        nans = side.how_many(np.isnan(side.values))
        if nans:
            problems.append(f"{nans:,} {of_its_values} are NaN.")
        if infinite and not all(infinite_counts):
            problems.append(f"{infinite:,} {of_its_values} are infinite, and none of the other's.")
    pvalue = 0.0 if problems else 1.0
    pass_message = "No value is NaN, or infinite in one sample only."
    alarm = Alarm(single_values.NOT_FINITE, " ".join(problems))
    result = Result(len(problems), pvalue, pass_message, alarm)
    return finding_of("support", "distribution", result, pvalue, threshold=0.0)


def _failures(findings: list[Finding]) -> list[Finding]:
    return [row for row in findings if row.status == "fail"]


def _distributions(a: Side, b: Side, grid: Grid | None, alpha: float) -> DistributionFindings:
    """Compare the distributions, on the scale on which the samples agree best."""
    compare = compare_rows if a.row_shape else compare_values
    if a.row_shape:
        a, b = a.written_out(), b.written_out()

    def misfit(attempt: DistributionFindings) -> tuple[float, float]:
        return len(_failures(attempt.findings)), -pvalue_of_findings(attempt.findings, alpha)

    def agrees(attempt: DistributionFindings) -> bool:
        return all(row.status == "pass" for row in attempt.findings)

    attempts = (compare(a, b, scale, alpha * _DISTRIBUTION_SHARE) for scale in scales(a, b, grid))
    return best_of_laws(attempts, misfit=misfit, is_good_enough=agrees)


def _if_ravelled(a: Side, b: Side, grid: Grid | None, alpha: float) -> Iterator[Finding]:
    """For rows that are too few to judge, say what their values show. The note is no verdict."""
    failures = _failures(_distributions(a.ravelled(), b.ravelled(), grid, alpha).findings)
    if failures:
        text = f"If every value is an independent draw, the samples differ. {failures[0].message}"
        yield note("differ-if-ravelled", text)


def _place(row: Finding) -> tuple[bool, bool]:
    """Sort failures first, and first among them those of support and order, which void the rest."""
    is_off = row.status == "fail"
    return not is_off, is_off and row.aspect == "distribution" and row.name != "support"


def _describe_data(a: Side, b: Side) -> str:
    if not a.row_shape:
        return f"{a.n:,} values in a, and {b.n:,} in b"
    row_shape = " × ".join(f"{length:,}" for length in a.row_shape)
    return f"{a.n:,} rows of {row_shape} in a, and {b.n:,} in b"


def _report(a: Side, b: Side, *, grid: Grid | None, alpha: float, ordered: bool) -> Report:
    """Run all the tests once. A test of order shows its worst result on any series of a or b."""
    outcome = _distributions(a, b, grid, alpha)
    tested = [side for side in (a, b) if ordered and side.counts is None]
    of_order = [row for side in tested for row in judge_order(side, alpha, _ORDER_SHARE)]
    findings = [_support(a, b), *outcome.findings, *worst_by_name((0, row) for row in of_order)]
    findings.sort(key=_place)

    notes = [] if _failures(findings) else [*if_suspicious(findings), *outcome.notes]
    if a.row_shape and any(remark.code in INCONCLUSIVE for remark in notes):
        notes += _if_ravelled(a, b, grid, alpha)
    return build_report(
        findings,
        subject=_describe_data(a, b),
        against=f"any, if it is the same for both{outcome.scale.description}",
        n=a.n + b.n,
        alpha=alpha,
        pvalue=pvalue_of_findings(findings + of_order, alpha),
        notes=notes,
        skipped=outcome.skipped,
    )


def _not_examined(a: Side, b: Side, *, ordered: bool) -> list[str]:
    """List what a pass leaves out, whatever the tests of distribution have covered."""
    unordered = [side.name for side in (a, b) if not ordered or side.counts is not None]
    omitted = ["whether the two samples depend on each other"]
    if unordered:
        omitted.append(f"the order of {' and '.join(unordered)}, whose draws must be independent")
    if len(unordered) < 2 and max(a.n, b.n) > MOST_KEPT:
        omitted.append(f"all but {MOST_KEPT:,} draws, in the searches for patterns of order")
    if len(unordered) < 2 and a.row_shape and max(a.n, b.n) > MOST_JOINED_ROWS:
        omitted.append(f"the order of totals and of whole rows after row {MOST_JOINED_ROWS:,}")
    return omitted


@np.errstate(all="ignore")
def judge_samples(
    a: Side, b: Side, grid: Grid | None, alpha: float, steps: Steps, *, ordered: bool
) -> Report:
    """Compare two sides that have been through `with_shared_labels`.

    `grid` is the rounding that the user named, if any, and `steps` is how they asked to thin.
    """
    a, b, remarks = _as_draws(a, b)
    if _are_identical(a, b):
        text = (
            "The samples are identical, element for element. Independent samples seldom are, so "
            "this shows that they are equal, and little about their laws."
        )
        remarks.append(note("identical", text))
    a, b = map(narrowed, thinned(a, b, steps))
    judge = partial(_report, grid=grid, alpha=alpha)
    report = judge(a, b, ordered=ordered)
    report = allow_for_chains(report, a, b, partial(judge, ordered=False), steps)

    notes = [*remarks, *report.notes]
    omitted = [remark.message for remark in notes if remark.code == NOT_EXAMINED]
    notes = [remark for remark in notes if remark.code != NOT_EXAMINED]
    if report.passed:
        omitted += _not_examined(a, b, ordered=ordered)
        notes.append(note(NOT_EXAMINED, f"Not examined: {'; '.join(omitted)}."))
    return replace(report, notes=notes)
