"""Samples that come from a Markov chain, whose draws follow on from each other.

`judging/chains.py` explains why such draws fail tests that assume independence, and how thinning
mends that. Two things are new here. Each sample has its own step, so that a chain can be compared
with a few independent draws. And a chain that rejects a proposal repeats its last draw, which shows
beside a sample that never repeats, even if it is too rare to lengthen the correlation time.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from workbench.validation.comparing.order import MOST_JOINED_ROWS, series_of
from workbench.validation.comparing.rows.table import row_hashes
from workbench.validation.comparing.sides import Side
from workbench.validation.judging import chains
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import FLOAT64

Steps: TypeAlias = tuple[int, int]

_MOST_DRAWS, _LONGEST_STAY = 2**21, 64
#: `chains.thinning_step` may pass over some columns of a wider row.
_NARROW = 16


def read_steps(thin: Any) -> Steps:
    pair = thin if isinstance(thin, tuple | list) else (thin, thin)
    if len(pair) != 2:
        raise ValueError(f"thin must be one step or a pair, but is {thin!r}")
    return chains.read_thin(pair[0]), chains.read_thin(pair[1])


def thinned(a: Side, b: Side, steps: Steps) -> tuple[Side, Side]:
    """Counts have no order, so they stay whole."""
    asked = [side for side, step in zip((a, b), steps, strict=True) if step > 1]
    if asked and all(side.counts is not None for side in asked):
        raise ValueError("thin= needs draws in their order, and not counts")
    first, second = (
        side._replace(values=side.values[::step]) if side.counts is None else side
        for side, step in zip((a, b), steps, strict=True)
    )
    return first, second


def _step_past_repeats(side: Side) -> int:
    """The longest run of equal draws, if far more neighbours are equal than luck explains."""
    draws = side.values[:_MOST_DRAWS]
    draws = draws.reshape(len(draws), -1)
    first_column = draws[:, 0].astype(np.float64)
    if (np.diff(first_column) >= 0).all() or (np.diff(first_column) <= 0).all():
        return 1  # sorting brings equal draws together too
    hashes = row_hashes(draws, FLOAT64.dtype)
    stays = np.diff(np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True]))
    repeats = len(draws) - stays.size
    times = np.unique(hashes, return_counts=True)[1]
    if_shuffled = times @ (times - 1) / len(draws)
    return 1 if repeats < 2 * if_shuffled + 8 else min(int(stays.max()), _LONGEST_STAY)


def _step(side: Side) -> int:
    if side.counts is not None:
        return 1
    steps = [chains.thinning_step(side.values), _step_past_repeats(side)]
    if side.values[0].size > _NARROW:
        first_rows = side._replace(values=side.values[:MOST_JOINED_ROWS])
        if series := [own.values.astype(np.float64) for own in series_of(first_rows)]:
            steps.append(chains.thinning_step(np.column_stack(series)))
    return max(steps)


def allow_for_chains(
    report: Report, a: Side, b: Side, judge: Callable[[Side, Side], Report], asked: Steps
) -> Report:
    """The report, without the failures of distribution that thinning removes.

    `judge` compares two samples' distributions, and `asked` holds the steps already taken.
    """
    if not chains.may_be_a_false_alarm(report):
        return report
    steps = _step(a), _step(b)
    if steps == (1, 1):
        return report
    whole = (steps[0] * asked[0], steps[1] * asked[1])
    mended = chains.allow_for_dependence(report, max(whole), lambda _: judge(*thinned(a, b, steps)))
    if mended is report:
        return report
    *_, diagnosis = mended.notes
    text = diagnosis.message
    if whole[0] != whole[1]:
        text += f" Each sample was thinned by its own step here, as by thin={whole}."
    details = diagnosis.details | {"steps": list(whole)}
    return replace(mended, notes=[replace(diagnosis, message=text, details=details)])
